"""Turns the config's `policy` into the class and the arguments that an SB3 algorithm takes."""

from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from research.config.custom_parts import CustomPolicy
from research.config.parse import Config
from research.config.schemas import algo, policy
from research.config.target import parameter_names, require_subclass, takes_any
from research.core.errors import UserError, choose, import_named, suggest
from research.core.rows import parts_of
from research.core.spaces.special import EntityList
from research.policies.convolutional import (
    CellularPolicy,
    CnnFeatures,
    FullyConvPolicy,
    PartFeatures,
    is_layer_name,
)
from research.policies.entities import EntityFeatures
from research.policies.image import find_tile_channels
from research.policies.joint import JointActions
from research.policies.memory import Remembers, ThroughMemory
from research.policies.mlagents import MlAgentsHeads, SensorFeatures
from research.policies.per_cell import PerCellPolicy
from research.policies.size import axes_to_planes, has_joint_actions, is_custom_class, is_grid, memory_size

_FUSED_OPTIMIZERS = (torch.optim.Adam, torch.optim.AdamW)
_IMAGE_POLICIES: dict[type, type[BasePolicy]] = {
    policy.FullyConv: FullyConvPolicy,
    policy.Nca: CellularPolicy,
    policy.PerCell: PerCellPolicy,
}


def activation_class(name: str) -> type:
    activation = _torch_class("policy.activation", name, nn.modules.activation, nn.Module)
    try:
        activation()
    except TypeError:
        raise UserError(
            f"policy.activation={name} needs arguments. Name a subclass that sets them."
        ) from None
    return activation


def optimizer_arguments(config: Config) -> dict[str, Any]:
    options = config.policy
    if not (options.optimizer or options.optimizer_kwargs):
        # A user's policy, or an algorithm that we do not know, may choose an optimiser that is not Adam.
        if is_custom_class(options) or type(config.algo) not in algo.SCHEMAS.values():
            return {}
        return {"optimizer_kwargs": _usual_arguments(torch.optim.Adam, config.algo)}

    takes_rms_prop = isinstance(config.algo, algo.A2c) and config.algo.use_rms_prop
    name = options.optimizer or ("rmsprop" if takes_rms_prop else "adam")
    optimizer = _torch_class("policy.optimizer", name, torch.optim, torch.optim.Optimizer)
    if "lr" in options.optimizer_kwargs:
        raise UserError("policy.optimizer_kwargs.lr is set by the algorithm. Use algo.learning_rate.")
    known = parameter_names(optimizer)[2:]
    for key in options.optimizer_kwargs:
        if key not in known and not takes_any(optimizer):
            hint = suggest(key, known, "policy.optimizer_kwargs.")
            raise UserError(
                f"policy.optimizer_kwargs.{key} is not an argument of {optimizer.__name__}. {hint}"
            )
    arguments = _usual_arguments(optimizer, config.algo) | options.optimizer_kwargs
    try:
        optimizer([torch.zeros(1, 1, requires_grad=True)], lr=1e-3, **arguments)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"policy.optimizer_kwargs do not suit {optimizer.__name__}: {error}") from None
    return {"optimizer_class": optimizer, "optimizer_kwargs": arguments}


def _usual_arguments(optimizer: type, options: algo.Algo) -> dict[str, Any]:
    """SB3's `eps` and `betas` for each algorithm, and the fast form of Adam."""
    arguments: dict[str, Any] = {"fused": True} if optimizer in _FUSED_OPTIMIZERS else {}
    if optimizer in (torch.optim.Adam, torch.optim.RMSprop) and isinstance(options, algo.OnPolicy):
        arguments["eps"] = 1e-5
    if optimizer is torch.optim.RMSprop and isinstance(options, algo.A2c):
        arguments["eps"] = options.rms_prop_eps
    if optimizer in _FUSED_OPTIMIZERS and isinstance(options, algo.CrossQ):
        arguments["betas"] = (0.5, 0.999)
    if optimizer is torch.optim.Adam and isinstance(options, algo.QrDqn):
        arguments["eps"] = 0.01 / options.batch_size
    return arguments


def _torch_class(key: str, name: str, module: ModuleType, base: type) -> Any:
    """The class that `name` stands for: one of `module`'s in any letter case, or `MODULE.CLASS`."""

    def is_fit(value: object) -> bool:
        return isinstance(value, type) and issubclass(value, base) and value is not base

    if "." not in name:
        known = {member.lower(): value for member, value in vars(module).items() if is_fit(value)}
        return known[choose(key, name, known)]
    named = import_named(key, name)
    if not is_fit(named):
        raise UserError(f"{key}={name} must be a subclass of torch's {base.__name__}.")
    return named


def choose_policy(
    config: Config, algorithm: type[BaseAlgorithm], stack: VectorEnv
) -> tuple[type[BasePolicy], dict[str, Any]]:
    options = config.policy
    space = stack.single_observation_space
    if isinstance(options, CustomPolicy) and not options.is_extractor:
        policy_class = _custom_class(options, config)
        arguments = options.target.built_arguments()
    elif type(options) in _IMAGE_POLICIES:
        policy_class = _IMAGE_POLICIES[type(options)]
        arguments = _image_arguments(options, stack)
    else:
        policy_class = _stock_class(config, algorithm, space)
        arguments = _extractor_arguments(options, config.algo, space)
    policy_class, added_arguments = _extended(policy_class, config, stack.single_action_space)
    arguments |= added_arguments

    # By the config's key: SB3's name for it, and its value.
    general: dict[str, tuple[str, Any]] = {
        "ortho_init": ("ortho_init", options.ortho_init),
        "log_std_init": ("log_std_init", options.log_std_init),
    }
    if isinstance(options, policy.Mlp | CustomPolicy):
        general["net_arch"] = "net_arch", _net_arch(options.net_arch, config.algo)
        general["activation"] = "activation_fn", options.activation and activation_class(options.activation)
    for key, (name, value) in general.items():
        if value is None:
            continue
        if name not in parameter_names(policy_class):
            raise UserError(
                f"policy.{key} is no argument of {policy_class.__name__}, the policy under "
                f"{config.choice('algo')}. Leave it out."
            )
        arguments[name] = value
    return policy_class, optimizer_arguments(config) | arguments


def _extended(base: Any, config: Config, actions: spaces.Space) -> tuple[type[BasePolicy], dict[str, Any]]:
    """The class with the parts that the run adds to it, such as memory, and the arguments for those."""
    bases = [base]
    arguments: dict[str, Any] = {}
    if has_joint_actions(config, actions):
        bases = [JointActions, *bases]
    if size := memory_size(config):
        assert isinstance(config.policy, policy.Extensible)
        bases = [Remembers, *bases, ThroughMemory]
        arguments = {"memory_size": size, "memory_steps": config.policy.memory_steps}
    if isinstance(config.policy, policy.MlAgents) and isinstance(config.algo, algo.OnPolicy):
        bases = [MlAgentsHeads, *bases]
        arguments["share_features_extractor"] = bool(size)  # One memory serves the actor and the critic.
    if len(bases) == 1:
        return base, {}
    return type(base.__name__, tuple(bases), {"__module__": __name__}), arguments


def _stock_class(config: Config, algorithm: type[BaseAlgorithm], space: spaces.Space) -> type[BasePolicy]:
    alias = "MultiInput" if isinstance(space, spaces.Dict) else "Mlp"
    alias += "LstmPolicy" if isinstance(config.algo, algo.RecurrentPpo) else "Policy"
    if alias not in algorithm.policy_aliases and isinstance(config.algo, algo.CrossQ):
        raise UserError(
            f"{config.choice('algo')} takes no dict of observations. Use algo=sac or tqc, "
            "or flatten it by env.wrappers=[gymnasium.wrappers.FlattenObservation]."
        )
    if alias not in algorithm.policy_aliases:
        raise UserError(f"{config.choice('algo')} has no {alias}. Name its policy class by policy._target_.")
    return algorithm.policy_aliases[alias]


def _custom_class(options: CustomPolicy, config: Config) -> type[BasePolicy]:
    if type(config.algo) in algo.SCHEMAS.values():
        family = resolve_name(config.algo.sb3_class)
        base = _stock_class(config, family, spaces.Discrete(1))
        require_subclass(options.target, base, f"a subclass of {base.__name__} for {config.choice('algo')}")
    return options.target.named


def _image_arguments(options: policy.Policy, stack: VectorEnv) -> dict[str, Any]:
    if not isinstance(options, policy.PerCell | policy.Nca):
        return {"options": options}
    height, width, _ = stack.single_observation_space.shape or ()
    n_tiles = spaces.flatdim(stack.single_action_space) // (height * width)
    return {
        "options": options,
        "tile_channels": find_tile_channels(stack, n_tiles, are_last=options.format_1),
    }


def _extractor_arguments(options: policy.Policy, algorithm: algo.Algo, space: spaces.Space) -> dict[str, Any]:
    if isinstance(options, CustomPolicy):
        return {
            "features_extractor_class": options.target.named,
            "features_extractor_kwargs": options.target.built_arguments(),
        }
    if isinstance(options, policy.Cnn):
        # Without layers of its own, a critic would be linear in the action.
        has_layers = isinstance(algorithm, algo.Continuous) and not algorithm.format_1
        return {
            "net_arch": [256, 256] if has_layers else [],
            "features_extractor_class": CnnFeatures,
            "features_extractor_kwargs": {"options": options, "order": axes_to_planes(space, options)},
        }
    if isinstance(options, policy.MlAgents):
        orders = {
            key: axes_to_planes(part, options) for key, part in parts_of(space).items() if is_grid(part)
        }
        return {
            "features_extractor_class": SensorFeatures,
            "features_extractor_kwargs": {"options": options, "orders": orders},
        }
    if any(isinstance(part, EntityList) for part in parts_of(space).values()):
        return {"features_extractor_class": EntityFeatures}
    parts = space.items() if isinstance(space, spaces.Dict) else ()
    if any(is_image_space(part) or not is_layer_name(key) for key, part in parts):
        return {"features_extractor_class": PartFeatures}
    return {}


def _net_arch(layers: list[int] | policy.Apart | None, options: algo.Algo) -> Any:
    if not isinstance(layers, policy.Apart):
        return None if layers is None else list(layers)
    if isinstance(options, algo.EpsilonGreedy):
        raise UserError(
            "policy.net_arch names an actor and a critic, but Q-learning has one network. Give a list."
        )
    critic = "qf" if isinstance(options, algo.OffPolicy) else "vf"
    return {"pi": list(layers.pi), critic: list(layers.vf)}
