"""A policy's weights, as arrays and from an SB3 zip."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import get_device

from research.algorithms.sb3_private import gymnasium_space
from research.core.contract import State
from research.core.errors import UserError
from research.runs.sources import Source

# Only training needs these, and they are functions that another Python version cannot unpickle.
_SCHEDULES = ("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule")


def _converted(value: Any, leaf_type: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _converted(item, leaf_type, convert) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_converted(item, leaf_type, convert) for item in value)
    return convert(value) if isinstance(value, leaf_type) else value


def to_arrays(value: Any) -> Any:
    return _converted(value, torch.Tensor, lambda tensor: tensor.detach().cpu().numpy())


def to_tensors(value: Any, device: torch.device | str = "cpu") -> Any:
    return _converted(value, np.ndarray, lambda array: torch.from_numpy(array).to(device))


def get_weights(policy: BasePolicy) -> State:
    return to_arrays(policy.state_dict())


def set_weights(policy: BasePolicy, weights: State, source: str, *, acting_only: bool = False) -> None:
    """Loads weights into a policy. `source` names the option that they came through.

    With `acting_only`, a value head of another shape is left out. It may depend on a map size that the actor
    does not.
    """
    if acting_only:
        weights = weights | {
            name: present
            for name, present in get_weights(policy).items()
            if name.startswith("value_net.") and np.shape(weights.get(name, ())) != present.shape
        }
    wanted = {name: tuple(tensor.shape) for name, tensor in policy.state_dict().items()}
    given = {name: array.shape for name, array in weights.items()}
    for name in wanted | given:
        if wanted.get(name) != given.get(name):
            raise UserError(
                f"{source} has another network: its {name} is {given.get(name, 'absent')}, "
                f"here {wanted.get(name, 'absent')}.\nKeep its algo, policy, wrappers, problem and map size."
            )
    policy.load_state_dict(to_tensors(weights))


def policy_in_zip(file: Any, device: str) -> tuple[BasePolicy, int]:
    """The policy of any of SB3's algorithms, and the steps that it was trained for.

    This unpickles the zip, so `find_policy` lets only trusted ones through.
    """
    data: Any
    data, weights, _ = load_from_zip_file(file, custom_objects=dict.fromkeys(_SCHEDULES), device=device)
    arguments = data["policy_kwargs"] | ({"use_sde": True} if data.get("use_sde") else {})
    observations, actions = (gymnasium_space(data[name]) for name in ("observation_space", "action_space"))
    policy = data["policy_class"](observations, actions, lambda _: 0.0, **arguments)
    policy.load_state_dict(weights["policy"])
    return policy.to(get_device(device)), data.get("num_timesteps", 0)


def load_zip(source: Source, device: str) -> tuple[BasePolicy, int]:
    try:
        policy, steps = policy_in_zip(source.file, device)
    except Exception as error:  # A zip from elsewhere can fail in any way.
        reason = " ".join(str(error).splitlines()[:1])
        raise UserError(
            f"{source.label} cannot be loaded as an SB3 model: {type(error).__name__}: {reason}"
        ) from None
    if hasattr(policy, "conversion"):
        # An export's `predict` converts the game's spaces, which the backend here has done already.
        vars(policy)["conversion"] = None
    return policy, steps
