"""Gymnasium's `AsyncVectorEnv`, with a deadline on every wait and no process left behind.

It uses some of Gymnasium's private names: two methods, and its workers' commands.
"""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from time import monotonic
from typing import Any, TypeAlias

import cloudpickle
import gymnasium
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from research.backends.shared.vector.results import ObservationReader, checked_reset, checked_step, name_of
from research.backends.shared.vector.scorekeeper import Tally, scorekeeper_of
from research.core.contract import DescribedEnv, ResetResult, StepResult, game_seed
from research.core.errors import RunError
from research.core.masks import find_mask
from research.core.reset_options import WatchedOptions
from research.core.rows import Array, Info
from research.core.spaces.conversion import Conversion
from research.system.processes import STOP_SIGNALS

CLOSE_SECONDS = 3


@dataclass(slots=True)
class Report:
    """What a slot gives as `info["report"]`, so that Gymnasium does not merge its info with the others'."""

    info: Info
    # None where no wrapper lies around the game.
    tally: Tally | None


class Slot(gymnasium.Wrapper):
    """A single environment as one slot of a batch.

    It shows the policy's spaces, finds the action mask, and takes the options and calls for it alone.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.conversion = Conversion(env.observation_space, env.action_space)
        self._actions = self.conversion.actions
        self.observation_space = self.conversion.observations.space
        self.action_space = self._actions.space
        self._name = name_of(env)
        self._shown = ObservationReader(self.conversion.observations, self._name).shown
        self._scorekeeper = scorekeeper_of(env)
        self._goes_on = False
        self._options: Info = {}
        self._given = WatchedOptions({})
        self._ask_mask = (
            env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        )

    def expect_options(self, options: Info) -> None:
        """Keeps reset options for the next reset."""
        self._options = options

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        goes_on = self._goes_on and seed is None
        self._goes_on = False
        if not goes_on:
            if seed is None:  # Otherwise the episode before may not have been played.
                self._given.require_read(self._name)
            self._given = WatchedOptions(self._options)
        self._options = {}
        # Our own games take the whole seed, as their batches do.
        if seed is not None and not isinstance(self.unwrapped, DescribedEnv):
            seed = game_seed(seed)
        observation, info = checked_reset(self.env.reset(seed=seed, options=self._given or None), self._name)
        tally = None if self._scorekeeper is None else Tally(0.0, 0, goes_on)
        return self._shown(observation), {"report": Report(self._with_mask(observation, info), tally)}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        if not self._actions.is_plain:
            action = self._actions.of_one(action)
        observation, reward, terminated, truncated, info = checked_step(self.env.step(action), self._name)
        if self._ask_mask or "action_mask" in info or isinstance(observation, dict):
            info = self._with_mask(observation, info)
        tally = None
        if self._scorekeeper is not None:
            tally = self._scorekeeper.take()
            self._goes_on = tally.goes_on
        report = {"report": Report(info, tally)} if info or tally else info
        return self._shown(observation), reward, terminated, truncated, report

    def visit(self, visit: "Visit") -> "Outcome":
        """Calls a function with this slot. An error is returned, since raising it would end a worker."""
        try:
            return visit(self), None
        except Exception as error:
            return None, error

    def _with_mask(self, observation: Any, info: Info) -> Info:
        given = self._ask_mask() if self._ask_mask else find_mask(observation, info)
        if given is not None:
            return {**info, "action_mask": self._actions.mask(given)}
        return {name: value for name, value in info.items() if name != "action_mask"}


Visit: TypeAlias = Callable[[Slot], Any]
Outcome: TypeAlias = tuple[Any, Exception | None]


def make_slot(make_single: Callable[[], gymnasium.Env], trainer_pid: int) -> Slot:
    if (parent := multiprocessing.parent_process()) and parent.pid == trainer_pid:
        # These reach the whole process group, and the trainer needs its workers in order to save.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
    return Slot(make_single())


class _PickledByValue:
    """A function for a worker. It may be a closure, which plain pickle refuses."""

    def __init__(self, visit: Visit) -> None:
        self._visit = visit

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (cloudpickle.dumps(self._visit),)


class Workers(AsyncVectorEnv):
    """Slots that each run in a process of their own."""

    def __init__(self, makers: Sequence[Callable[[], gymnasium.Env]], timeout: float) -> None:
        self._timeout = timeout
        self.processes = []
        self.parent_pipes = []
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
        """Calls each function in its slot's worker.

        Gymnasium's `call` would send every worker the arguments of all.
        """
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
            _, error_class, error, _ = self.error_queue.get(timeout=CLOSE_SECONDS)
            raise error_class(error)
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
