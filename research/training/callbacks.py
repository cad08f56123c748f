"""The SB3 callbacks that a config lists."""

from collections.abc import Iterator, Mapping
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EvalCallback
from stable_baselines3.common.logger import Logger

from research.algorithms.part_state import PartState
from research.config.target import Target
from research.core.contract import State
from research.core.errors import RunError, UserError
from research.envs.stepper import Stepper
from research.envs.vec_normalize import normalized_like


class QuickCallbackList(CallbackList):
    """A list that only passes steps on. Counting them and copying `locals` would slow a quick game by 2%."""

    def update_locals(self, locals_: dict[str, Any]) -> None:
        for callback in self.callbacks:
            callback.update_locals(locals_)

    def on_step(self) -> bool:
        return self._on_step()


class UserCallbacks(QuickCallbackList):
    def __init__(
        self, targets: Mapping[str, Target], stepper: Stepper, *, run_evaluates: bool = False
    ) -> None:
        """If the `run_evaluates` by itself, an `EvalCallback` logs under its label in place of `eval`."""
        self._by_label = {label: _build(target) for label, target in targets.items()}
        super().__init__(list(self._by_label.values()))
        self._states = {label: PartState(callback) for label, callback in self._by_label.items()}
        self._stepper = stepper
        self._renamed = {
            label
            for label, listed in self._by_label.items()
            if run_evaluates and any(isinstance(part, EvalCallback) for part in _with_children(listed))
        }
        # The label of the one that has ended training.
        self.stopped_by: str | None = None

    def _init_callback(self) -> None:
        for label, listed in self._by_label.items():
            for callback in _with_children(listed):
                if isinstance(callback, EvalCallback):
                    name = f"The eval_env of callbacks.{label}"
                    callback.eval_env = normalized_like(self.training_env, callback.eval_env, name)
        super()._init_callback()

    def update_locals(self, locals_: dict[str, Any]) -> None:
        active = self._stepper.active
        if active is not None and "dones" in locals_:
            # An idle slot also reports an end, when its next episode is ready.
            locals_ = {**locals_, "dones": locals_["dones"] & active}
        super().update_locals(locals_)

    def _on_step(self) -> bool:
        for label, callback in self._by_label.items():
            going_on = self._step_renamed(label) if label in self._renamed else callback.on_step()
            if going_on is None:
                raise RunError(
                    f"callbacks.{label}: _on_step gave None. Return True to go on, or False to stop."
                )
            if not going_on:
                self.stopped_by = self.stopped_by or label
        return self.stopped_by is None

    def _step_renamed(self, label: str) -> bool:
        logger = self.model.logger
        self.model.set_logger(_RenamingLogger(logger, label))
        try:
            return self._by_label[label].on_step()
        finally:
            self.model.set_logger(logger)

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


class _RenamingLogger(Logger):
    """A second name for a logger, through which `eval/NAME` is recorded as `LABEL_eval/NAME`."""

    def __init__(self, logger: Logger, label: str) -> None:
        vars(self).update(vars(logger))
        self._label = label

    def record(self, key: str, value: Any, exclude: Any = None) -> None:
        super().record(f"{self._label}_{key}" if key.startswith("eval/") else key, value, exclude)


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
