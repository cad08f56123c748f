"""Builds an SB3 algorithm from a config."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sb3_contrib
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from research.config.parse import Config
from research.config.schemas import algo, policy
from research.config.schemas.schedule import Schedule
from research.contract import parts_of
from research.errors import UserError
from research.learning import replay, rollouts
from research.learning.cellular_policy import CellularPolicy
from research.learning.networks import CnnFeatures, FullyConvPolicy, PartFeatures
from research.learning.per_cell_policy import PerCellPolicy

MIN_EPISODE_WINDOW = 100
_CLASSES: dict[type, type[BaseAlgorithm]] = {
    algo.Ppo: rollouts.Ppo,
    algo.MaskablePpo: rollouts.MaskablePpo,
    algo.RecurrentPpo: sb3_contrib.RecurrentPPO,
    algo.A2c: rollouts.A2c,
    algo.Dqn: replay.Dqn,
    algo.Sac: replay.Sac,
}
_POLICIES = {policy.FullyConv: FullyConvPolicy, policy.Nca: CellularPolicy, policy.PerCell: PerCellPolicy}
_ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}


def build_model(config: Config, envs: VecEnv) -> BaseAlgorithm:
    _require_device(config.run.device)
    options = config.algo
    arguments, is_dict = dict(vars(options)), isinstance(envs.observation_space, spaces.Dict)
    policy_class, policy_arguments = _policy(config.policy)
    if isinstance(options, algo.OnPolicy):
        policy_arguments["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}  # SB3's eps.
        if isinstance(options.ent_coef, Schedule):
            arguments["ent_coef"] = options.ent_coef.start
    else:
        policy_arguments["optimizer_kwargs"] = {"fused": True}
    if isinstance(options, algo.Sac):
        arguments["ent_coef"] = arguments.pop("temperature") or "auto"
    if is_dict and any(map(is_image_space, parts_of(envs.observation_space).values())):
        policy_arguments["features_extractor_class"] = PartFeatures
    suffix = "Policy"
    if isinstance(options, algo.RecurrentPpo):
        suffix = "LstmPolicy"
        policy_arguments["lstm_hidden_size"] = arguments.pop("lstm_size")
        policy_arguments["n_lstm_layers"] = arguments.pop("lstm_layers")
    stock_policy = ("MultiInput" if is_dict else "Mlp") + suffix
    return _CLASSES[type(options)](
        policy_class or stock_policy,
        envs,
        policy_kwargs=policy_arguments,
        stats_window_size=max(MIN_EPISODE_WINDOW, envs.num_envs),
        seed=config.run.seed,
        device=config.run.device,
        **arguments,
    )


def build_player(config: Config, envs: VecEnv) -> BaseAlgorithm:
    """The same networks, with next to no memory set aside for training."""
    sizes = {"n_steps": 2, "batch_size": 2, "buffer_size": 1}
    small = replace(config.algo, **{name: size for name, size in sizes.items() if hasattr(config.algo, name)})
    return build_model(replace(config, algo=small), envs)


def follow_budget(model: BaseAlgorithm, config: Config, remaining: Callable[[int], float]) -> None:
    """Makes every schedule follow `remaining(steps)`, the share of the budget that is left."""
    entropy = getattr(config.algo, "ent_coef", None)

    def update(num_timesteps: int, total_timesteps: int) -> None:
        model._current_progress_remaining = remaining(num_timesteps)
        if isinstance(entropy, Schedule):
            model.ent_coef = entropy(model._current_progress_remaining)  # type: ignore[attr-defined]
            model.logger.record("train/ent_coef", model.ent_coef)  # type: ignore[attr-defined]

    model._update_current_progress_remaining = update  # type: ignore[method-assign]


def _policy(options: policy.Policy) -> tuple[Any, dict[str, Any]]:
    """A policy class, or None for SB3's own, and its arguments."""
    if isinstance(options, policy.Mlp):
        return None, {"net_arch": list(options.net_arch), "activation_fn": _ACTIVATIONS[options.activation]}
    if isinstance(options, policy.Cnn):
        features = {
            "features_extractor_class": CnnFeatures,
            "features_extractor_kwargs": {"options": options},
        }
        return None, {"net_arch": [], **features}
    return _POLICIES[type(options)], {"options": options}


def _require_device(name: str) -> None:
    # SB3 would fall back on the CPU without a word.
    if name in ("auto", "cpu"):
        return
    device = torch.device(name)
    present = torch.cuda.device_count() if device.type == "cuda" else torch.mps.device_count()
    if (device.index or 0) >= present:
        raise UserError(f"device={name}, but torch finds {present} such devices here. Use device=cpu.")
