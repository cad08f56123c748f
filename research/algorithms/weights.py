"""Tensors as arrays, and a policy's weights as those."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from research.contract import State
from research.errors import UserError


def _converted(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _converted(item, kind, convert) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_converted(item, kind, convert) for item in value)
    return convert(value) if isinstance(value, kind) else value


def to_arrays(value: Any) -> Any:
    return _converted(value, torch.Tensor, lambda tensor: tensor.detach().cpu().numpy())


def to_tensors(value: Any, device: torch.device | str = "cpu") -> Any:
    return _converted(value, np.ndarray, lambda array: torch.from_numpy(array).to(device))


def get_weights(policy: BasePolicy) -> State:
    return to_arrays(policy.state_dict())


def set_weights(policy: BasePolicy, weights: State, source: str, *, acting_only: bool = False) -> None:
    """`source` names the option that the weights came through.

    With `acting_only`, a value head of another shape is left out. It may depend on a map size that the actor
    does not.
    """
    if acting_only:
        weights = weights | {
            name: present
            for name, present in get_weights(policy).items()
            if name.startswith("value_net.") and np.shape(weights.get(name)) != present.shape
        }
    own = {name: tuple(tensor.shape) for name, tensor in policy.state_dict().items()}
    given = {name: array.shape for name, array in weights.items()}
    for name in own | given:
        if own.get(name) != given.get(name):
            raise UserError(
                f"{source} has another network: its {name} is {given.get(name, 'absent')}, "
                f"here {own.get(name, 'absent')}.\nKeep its algo, policy, wrappers, problem and map size."
            )
    policy.load_state_dict(to_tensors(weights))
