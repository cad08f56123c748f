"""Lets several SB3 algorithms learn from one game.

Each runs its own `learn` as a coroutine, which pauses in a reset or a step until all have got that far.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from greenlet import getcurrent, greenlet

from research.backends.worlds.batch import Worlds
from research.backends.worlds.shared import ResetRequest
from research.contract import ResetResult, StepResult
from research.rows import Array
from research.training.signals import StopTraining


class Lockstep:
    def __init__(self, batches: list[Worlds]) -> None:
        self._worlds = batches[0].shared_worlds
        for batch in batches:
            batch.worlds_driver = self
        self._trainer = getcurrent()

    def run(self, loops: Mapping[str, Callable[[], object]], before_step: Callable[[], None]) -> None:
        """Once one of the `loops` returns, or anything raises, the others get a `StopTraining`.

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
                    coroutine.throw(StopTraining)

    def reset(self, requests: Mapping[str, ResetRequest]) -> dict[str, ResetResult]:
        return self._wait(*requests.values())

    def step(self, actions: Mapping[str, Array]) -> dict[str, StepResult]:
        return self._wait(*actions.values())

    def _wait(self, call: ResetRequest | Array) -> Any:
        # Coroutines share torch's mode, and a user's rollout may step without gradients.
        with torch.enable_grad():
            return self._trainer.switch(call)
