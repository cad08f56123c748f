"""The SB3 callbacks that a config lists."""

from collections.abc import Mapping
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from research.algorithms.part_state import PartState
from research.config.target import Target
from research.contract import State
from research.envs.stepper import Stepper
from research.errors import RunError, UserError


class UserCallbacks(CallbackList):
    def __init__(self, targets: Mapping[str, Target], stepper: Stepper) -> None:
        self._by_label = {label: _build(target) for label, target in targets.items()}
        super().__init__(list(self._by_label.values()))
        self._states = {label: PartState(callback) for label, callback in self._by_label.items()}
        self._stepper = stepper
        # The label of the one that has ended training.
        self.stopped_by: str | None = None

    def update_child_locals(self, locals_: dict[str, Any]) -> None:
        active = self._stepper.active
        if active is not None and "dones" in locals_:
            # An idle slot also reports an end, when its next episode is ready.
            locals_ = {**locals_, "dones": locals_["dones"] & active}
        super().update_child_locals(locals_)

    def _on_step(self) -> bool:
        for label, callback in self._by_label.items():
            going_on = callback.on_step()
            if going_on is None:
                raise RunError(
                    f"callbacks.{label}: _on_step gave None. Return True to go on, or False to stop."
                )
            if not going_on:
                self.stopped_by = self.stopped_by or label
        return self.stopped_by is None

    def get_states(self) -> State:
        return {label: state.get() for label, state in self._states.items()}

    def set_states(self, states: State) -> None:
        for label, state in self._states.items():
            if label in states:  # Otherwise the run has listed it as incidental, and has just gained it.
                state.set(states[label], self.model.device)


def _build(target: Target) -> BaseCallback:
    callback = target()
    if not isinstance(callback, BaseCallback):
        raise UserError(
            f"{target.label} must make an SB3 BaseCallback, but it made a {type(callback).__name__}."
        )
    return callback
