"""Lets several kinds of agent learn or play in one game.

Each runs its own loop as a coroutine, which pauses in a reset or a step until all have got that far.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from greenlet import GreenletExit, getcurrent, greenlet
from gymnasium.vector import VectorEnv

from research.backends.shared.worlds.batch import ResetRequest, Worlds
from research.core.contract import ResetResult, StepResult, batch_of
from research.core.rows import Array


class Lockstep:
    """Joins the resets and steps of several kinds' stacks into those of their one game."""

    def __init__(self, stacks: Iterable[VectorEnv]) -> None:
        for batch in map(batch_of, stacks):
            assert isinstance(batch, Worlds)
            self._worlds = batch.shared_worlds
            batch.worlds_driver = self
        self._caller = getcurrent()

    def run(
        self,
        loops: Mapping[str, Callable[[], object]],
        before_step: Callable[[], None],
        stop: type[BaseException] = GreenletExit,
    ) -> None:
        """Runs the `loops` in turns. Once one returns, or anything raises, `stop` is raised in the others.

        In `before_step`, none of them is in an update.
        """
        coroutines = {kind: greenlet(loop) for kind, loop in loops.items()}
        try:
            asked = {kind: coroutine.switch() for kind, coroutine in coroutines.items()}
            while not any(coroutine.dead for coroutine in coroutines.values()):
                # Those whose episodes go on have their next actions ready, and wait for the others' resets.
                resets = {kind: call for kind, call in asked.items() if isinstance(call, ResetRequest)}
                if not resets:
                    before_step()
                results = self._worlds.reset(resets) if resets else self._worlds.step(asked)
                for kind in results:
                    asked[kind] = coroutines[kind].switch(results)
        finally:
            for coroutine in coroutines.values():
                if coroutine:  # It has begun, and not ended.
                    coroutine.throw(stop)

    def reset(self, requests: Mapping[str, ResetRequest]) -> dict[str, ResetResult]:
        return self._wait(*requests.values())

    def step(self, actions: Mapping[str, Array]) -> dict[str, StepResult]:
        return self._wait(*actions.values())

    def _wait(self, call: ResetRequest | Array) -> Any:
        # Coroutines share torch's mode, and a user's rollout may step without gradients.
        with torch.enable_grad():
            return self._caller.switch(call)
