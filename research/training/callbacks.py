"""The SB3 callbacks that a config lists."""

from collections.abc import Iterator, Mapping
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EvalCallback

from research.algorithms.part_state import PartState
from research.config.target import Target
from research.core.contract import State
from research.core.errors import RunError, UserError
from research.envs.stepper import Stepper
from research.envs.vec_normalize import normalized_like


class UserCallbacks(CallbackList):
    def __init__(self, targets: Mapping[str, Target], stepper: Stepper) -> None:
        self._by_label = {label: _build(target) for label, target in targets.items()}
        super().__init__(list(self._by_label.values()))
        self._states = {label: PartState(callback) for label, callback in self._by_label.items()}
        self._stepper = stepper
        # The label of the one that has ended training.
        self.stopped_by: str | None = None

    def _init_callback(self) -> None:
        for label, listed in self._by_label.items():
            for callback in _with_children(listed):
                if isinstance(callback, EvalCallback):
                    name = f"The eval_env of callbacks.{label}"
                    callback.eval_env = normalized_like(self.training_env, callback.eval_env, name)
        super()._init_callback()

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

    def set_states(self, states: State) -> list[str]:
        """Restores the callbacks, and returns the attributes that start afresh."""
        # The run may have listed a callback as incidental, and have just gained it.
        known = [label for label in self._states if label in states]
        return [name for label in known for name in self._states[label].set(states[label], self.model.device)]

    def unsaved_in(self, states: State) -> list[str]:
        """The attributes that will start afresh, as far as that is known before training starts."""
        return [
            f"{type(callback).__name__}.{name}"
            for label, callback in self._by_label.items()
            for name in states.get(label, {}).get("unsaved", ())
        ]


def _with_children(callback: BaseCallback) -> Iterator[BaseCallback]:
    yield callback
    for name, value in vars(callback).items():
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, BaseCallback) and name != "parent":
                yield from _with_children(child)


def _build(target: Target) -> BaseCallback:
    callback = target()
    if not isinstance(callback, BaseCallback):
        raise UserError(
            f"{target.label} must make an SB3 BaseCallback, but it made a {type(callback).__name__}."
        )
    return callback
