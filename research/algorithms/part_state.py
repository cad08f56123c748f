"""The state of a user's algorithm or callback: what its `get_state` gives, or else its attributes."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.running_mean_std import RunningMeanStd
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from research.algorithms.weights import to_arrays, to_tensors
from research.core.contract import State, Stateful
from research.core.errors import UserError

_HAS_STATE_DICT = nn.Module | torch.optim.Optimizer | LRScheduler
# What SB3 hands each callback anew.
_OF_CALLBACKS = ("model", "parent", "locals", "globals")
# Objects from these packages are settings, or are saved by other means.
_SETTINGS = ("stable_baselines3.", "sb3_contrib.", "gymnasium.", "research.", "pathlib", "torch")
# Those from these report on a run, and do not steer it.
_REPORTERS = ("_io", "_csv", "logging", "rich.", "tqdm", "wandb", "matplotlib", "_thread")
_STATELESS = _SETTINGS + _REPORTERS


class PartState:
    """Saves and restores the attributes of a custom part.

    It leaves out the settings that are still as the part was built, since those follow the config.
    """

    def __init__(self, part: object, skipped: Collection[str] = _OF_CALLBACKS) -> None:
        self._part = part
        self._skipped = skipped
        self._as_built = {name: deepcopy(value) for name, value in vars(part).items() if _is_setting(value)}

    def get(self) -> State:
        now = {name: value for name, value in vars(self._part).items() if _is_setting(value)}
        unchanged = [name for name, value in self._as_built.items() if name in now and now[name] == value]
        return _get_part_state(self._part, {*self._skipped, *unchanged})

    def set(self, state: State, device: torch.device) -> list[str]:
        """Restores the state, and returns the attributes that start afresh, each as `CLASS.NAME`."""
        return _set_part_state(self._part, state, device)


def _get_part_state(part: object, skipped: Collection[str] = _OF_CALLBACKS) -> State:
    if isinstance(part, Stateful):
        # SB3 counts a callback's calls, so its own `get_state` will not think of them.
        return {"own": part.get_state(), "calls": part.n_calls if isinstance(part, BaseCallback) else None}
    attributes = {}
    unsaved = []
    for name, value in vars(part).items():
        if name in skipped:
            continue
        saved = _saved(value)
        if saved is not None:
            attributes[name] = saved
        elif not callable(value) and not type(value).__module__.startswith(_STATELESS):
            unsaved.append(name)
    return {"attributes": attributes, "unsaved": unsaved}


def _set_part_state(part: object, state: State, device: torch.device) -> list[str]:
    name = type(part).__name__
    if isinstance(part, Stateful) != ("own" in state):
        raise UserError(
            f"{name} has gained or lost get_state since the checkpoint, so its state does not fit."
        )
    if isinstance(part, Stateful):
        part.set_state(state["own"])
        if isinstance(part, BaseCallback):
            part.n_calls = state["calls"]
        return []
    lost = [f"{name}.{attribute}" for attribute in state["unsaved"]]
    for attribute, (form, saved) in state["attributes"].items():
        present = getattr(part, attribute, None)
        if form == "parts" and present is not None:
            for inner, inner_state in zip(
                present if isinstance(present, list) else [present], saved, strict=True
            ):
                lost += _set_part_state(inner, inner_state, device)
        elif not _restore(part, attribute, form, saved, device):
            lost.append(f"{name}.{attribute}")
    return lost


def require_exact(lost: list[str], *, accepted: bool) -> None:
    """Refuses to resume without the `lost` attributes."""
    if lost and not accepted:
        raise UserError(
            f"The checkpoint could not hold {', '.join(lost)}, which would start afresh.\n"
            "To accept that, add train.inexact_resume=true. For new runs, define get_state and set_state."
        )


def _saved(value: Any) -> tuple[str, Any] | None:
    """The form in which a value is saved, and what is saved. None if it cannot be."""
    if isinstance(value, _HAS_STATE_DICT):
        return "state_dict", to_arrays(value.state_dict())
    if isinstance(value, Tensor):
        return "tensor", to_arrays(value)
    if isinstance(value, np.random.Generator):
        return "generator", value.bit_generator.state
    if isinstance(value, BaseCallback | RunningMeanStd):
        return "parts", [_get_part_state(value)]
    if isinstance(value, list) and value and all(isinstance(item, BaseCallback) for item in value):
        return "parts", [_get_part_state(item) for item in value]
    if isinstance(value, np.generic) and _is_plain(value):
        return "scalar", value
    if isinstance(value, deque | set):
        return ("items", list(value)) if _is_plain(list(value)) else None
    if isinstance(value, defaultdict | Counter):
        return ("items", dict(value)) if _is_plain(dict(value)) else None
    return ("plain", value) if _is_plain(value) else None


def _is_setting(value: Any) -> bool:
    """Whether a config could hold the value."""
    if type(value) is dict:
        return all(map(_is_setting, value.values()))
    if type(value) in (list, tuple):
        return all(map(_is_setting, value))
    return value is None or type(value) in (bool, int, float, str)


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype != object
    if type(value) is dict:
        return all(isinstance(key, str | int) and _is_plain(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _restore(part: object, name: str, form: str, saved: Any, device: torch.device) -> bool:
    """Restores one attribute. Returns False if that needs an object which the part has not made yet."""
    present = getattr(part, name, None)
    if form == "plain":
        setattr(part, name, saved)
    elif form == "scalar":
        setattr(part, name, saved[()])
    elif form == "tensor" and isinstance(present, Tensor) and present.shape == saved.shape:
        present.data.copy_(to_tensors(saved))  # An optimiser may hold it.
    elif form == "tensor":
        setattr(part, name, to_tensors(saved, device))
    elif present is None:
        return False
    elif form == "state_dict":
        present.load_state_dict(to_tensors(saved))
    elif form == "generator":
        present.bit_generator.state = saved
    else:
        present.clear()
        add_all = present.extend if isinstance(present, deque) else present.update
        add_all(saved)
    return True
