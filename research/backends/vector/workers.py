"""Gymnasium's `AsyncVectorEnv`, with a deadline on every wait and no process left behind.

It uses some of Gymnasium's private names: two methods, and its workers' commands.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from time import monotonic
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from research.backends.vector.slot import Outcome, Visit
from research.contract import ResetResult, StepResult
from research.errors import RunError
from research.rows import Array, Info

CLOSE_SECONDS = 3


class _PickledByValue:
    """Arrives as the function that it holds, which plain pickle refuses if that is a closure."""

    def __init__(self, visit: Visit) -> None:
        self._visit = visit

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (cloudpickle.dumps(self._visit),)


class Workers(AsyncVectorEnv):
    def __init__(self, makers: Sequence[Callable[[], gymnasium.Env]], timeout: float) -> None:
        self._timeout = timeout
        self.processes, self.parent_pipes = [], []
        with self._supervised():
            # Forking is unsafe once torch has started threads.
            super().__init__(makers, context="spawn", autoreset_mode=AutoresetMode.DISABLED)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> ResetResult:
        with self._supervised():
            return super().reset(seed=seed, options=options)

    def step(self, actions: Array) -> StepResult:
        with self._supervised():
            return super().step(actions)

    def visit(self, visits: Mapping[int, Visit]) -> list[Outcome]:
        """Gymnasium's `call` would send every worker the arguments of all."""
        with self._supervised():
            for slot, visit in visits.items():
                self.parent_pipes[slot].send(("_call", ("visit", (_PickledByValue(visit),), {})))
            deadline = monotonic() + self._timeout
            return [self._answer(slot, deadline) for slot in visits]

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        pipes = [pipe for pipe in self.parent_pipes if pipe is not None]
        for pipe in pipes:
            with suppress(OSError):
                pipe.send(("close", None))
        deadline = monotonic() + CLOSE_SECONDS
        for process in self.processes:
            if process.pid is None:  # It could not be started.
                continue
            process.join(max(0, deadline - monotonic()))
            process.kill()
            process.join(CLOSE_SECONDS)
        for pipe in pipes:
            pipe.close()

    def _check_spaces(self) -> None:
        # Gymnasium's own check is the workers' first answer, and waits for it without a deadline.
        self.call("render_mode")
        super()._check_spaces()

    def _poll_pipe_envs(self, timeout: float | None = None) -> bool:
        if not super()._poll_pipe_envs(self._timeout):
            raise self._silence()
        return True

    def _answer(self, slot: int, deadline: float) -> Outcome:
        pipe = self.parent_pipes[slot]
        if not pipe.poll(max(0, deadline - monotonic())):
            raise self._silence()
        outcome, succeeded = pipe.recv()
        if not succeeded:
            _, kind, error, _ = self.error_queue.get(timeout=CLOSE_SECONDS)
            raise kind(error)
        return outcome

    def _silence(self) -> RunError:
        return RunError(
            f"A worker gave no answer for {self._timeout:g} s. If it is just slow, raise vec.timeout."
        )

    @contextmanager
    def _supervised(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError) as error:
            wait([process.sentinel for process in self.processes], CLOSE_SECONDS)
            dead = [f"{slot} (exit code {p.exitcode})" for slot, p in enumerate(self.processes) if p.exitcode]
            self.close()
            raise RunError(f"The worker of slot {', '.join(dead)} died. vec=dummy may show why.") from error
        except BaseException:
            self.close()
            raise
