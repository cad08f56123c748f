"""Reads an ordinary SB3 zip. That unpickles it, so `find_policy` lets only trusted ones through."""

from typing import Any

from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import get_device

from research.algorithms.sb3_private import gymnasium_space
from research.errors import UserError
from research.runs.sources import Source

# Only training needs these, and they are functions that another Python version cannot unpickle.
_SCHEDULES = ("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule")


def policy_in_zip(file: Any, device: str) -> tuple[BasePolicy, int]:
    """The policy of any of SB3's algorithms, and the steps that it was trained for."""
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
