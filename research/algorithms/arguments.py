"""Turns the options of `algo` into the arguments of its SB3 class."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer, RolloutBuffer
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.her.goal_selection_strategy import KEY_TO_GOAL_STRATEGY

from research.config.custom_parts import built_arguments
from research.config.parse import Config
from research.config.schemas import algo
from research.config.target import parameter_names, takes_any
from research.core.errors import UserError, choose, import_named, suggest
from research.core.options import option_names

_NOISES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}
_BUFFERS = {"her": HerReplayBuffer, "HerReplayBuffer": HerReplayBuffer}
_GOALS = {"achieved_goal", "desired_goal"}
# The class keeps its own default for these while they are empty.
_OPTIONAL = (
    *("stats_window_size", "policy_kwargs", "action_noise"),
    *("replay_buffer_class", "replay_buffer_kwargs", "rollout_buffer_class", "rollout_buffer_kwargs"),
)
# SB3 hands these to a buffer or a policy itself.
_FROM_SB3 = {"observation_space", "action_space", "lr_schedule", "use_sde", "env", "device", "n_envs"}
_FROM_SB3 |= {"buffer_size", "optimize_memory_usage"}


def algorithm_arguments(config: Config, envs: VecEnv) -> dict[str, Any]:
    """The arguments that the config gives. A custom class keeps its defaults for the others."""
    options = config.algo
    custom = config.custom_algo
    given = {name: getattr(options, name) for name in (custom.given if custom else option_names(options))}
    arguments = {
        name: value
        for name, value in given.items()
        if name not in options.translated and not (name in _OPTIONAL and value in (None, {}))
    }
    if isinstance(arguments.get("ent_coef"), algo.Schedule):
        arguments["ent_coef"] = arguments["ent_coef"].start
    if given.get("temperature"):
        arguments["ent_coef"] = given["temperature"]
    if "action_noise" in arguments:
        zeros = np.zeros(envs.action_space.shape or ())
        noise = _NOISES[given.get("action_noise_type", "normal")]
        arguments["action_noise"] = noise(zeros, zeros + arguments["action_noise"])
    if isinstance(arguments.get("train_freq"), tuple) and envs.num_envs > 1:
        raise UserError("algo.train_freq can count the episodes of one environment only. Set vec.n_envs=1.")
    for name in arguments.keys() & {"policy_kwargs", "replay_buffer_kwargs", "rollout_buffer_kwargs"}:
        arguments[name] = built_arguments(f"algo.{name}", arguments[name])
    for prefix, usual in (("replay_buffer", ReplayBuffer), ("rollout_buffer", RolloutBuffer)):
        if f"{prefix}_class" in arguments:
            arguments[f"{prefix}_class"] = _buffer_class(f"algo.{prefix}_class", given[f"{prefix}_class"])
        if custom is None:  # A custom algorithm may bring a buffer of its own.
            buffer = arguments.get(f"{prefix}_class", usual)
            _require_parameters(f"algo.{prefix}_kwargs", arguments.get(f"{prefix}_kwargs", ()), buffer)
    if arguments.get("replay_buffer_class") is HerReplayBuffer:
        _require_goals(envs.observation_space, arguments.get("replay_buffer_kwargs", {}))
    return arguments | (custom.target.built_arguments() if custom else {})


def with_policy_kwargs(
    config: Config, policy_class: type, arguments: Mapping[str, Any], further: Mapping[str, Any]
) -> dict[str, Any]:
    """A policy's `arguments`, with the `further` ones of `algo.policy_kwargs`."""
    if config.custom_algo is None:
        _require_parameters("algo.policy_kwargs", further, policy_class)
        for name in further.keys() & arguments.keys():
            raise UserError(
                f"algo.policy_kwargs.{name} is set by an option of algo or policy. "
                "Use that one, which --help lists."
            )
    return {**arguments, **further}


def _buffer_class(key: str, name: str) -> type:
    if "." not in name and key == "algo.replay_buffer_class":
        return _BUFFERS[choose(key, name, _BUFFERS)]
    named = import_named(key, name)
    if not (isinstance(named, type) and issubclass(named, BaseBuffer)):
        raise UserError(f"{key}={name} must be a subclass of one of SB3's buffers.")
    return named


def _require_parameters(where: str, given: Collection[str], named: type) -> None:
    known = [name for name in parameter_names(named) if name not in _FROM_SB3]
    for name in given:
        if name in _FROM_SB3:
            raise UserError(f"{where}.{name} is set by the algorithm. Leave it out.")
        if name not in known and not takes_any(named):
            hint = suggest(name, known, f"{where}.")
            raise UserError(f"{where}.{name} is not an argument of {named.__name__}. {hint}")


def _require_goals(space: spaces.Space, arguments: Mapping[str, Any]) -> None:
    if not (isinstance(space, spaces.Dict) and space.keys() >= _GOALS):
        raise UserError(
            "Hindsight replay needs observations that are a dict with achieved_goal and desired_goal, "
            "and a game with compute_reward. Leave out algo.replay_buffer_class."
        )
    if isinstance(strategy := arguments.get("goal_selection_strategy"), str):
        choose("algo.replay_buffer_kwargs.goal_selection_strategy", strategy, KEY_TO_GOAL_STRATEGY)
