"""Turns the config's `policy` into the class and the arguments that an SB3 algorithm takes."""

from pkgutil import resolve_name
from typing import Any

from gymnasium import spaces
from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space

from research.config.own_parts import OwnPolicy
from research.config.parse import Config
from research.config.schemas import algo, policy
from research.config.target import parameter_names, require_subclass
from research.errors import UserError
from research.policies.cellular import CellularPolicy
from research.policies.convolutional import CnnFeatures, FullyConvPolicy, PartFeatures, is_layer_name
from research.policies.entities import EntityFeatures
from research.policies.extensions import has_joint_actions, memory_size
from research.policies.joint import JointActions
from research.policies.memory import Remembers, ThroughMemory
from research.policies.mlagents import MlAgentsHeads, SensorFeatures
from research.policies.per_cell import PerCellPolicy
from research.policies.pictures import axes_to_planes, is_grid
from research.policies.tiles import find_tile_channels
from research.policies.torch_classes import activation_class, optimizer_arguments
from research.rows import parts_of
from research.special_spaces import EntityList

_IMAGE_POLICIES: dict[type, type[BasePolicy]] = {
    policy.FullyConv: FullyConvPolicy,
    policy.Nca: CellularPolicy,
    policy.PerCell: PerCellPolicy,
}


def choose_policy(
    config: Config, algorithm: type[BaseAlgorithm], stack: VectorEnv
) -> tuple[type[BasePolicy], dict[str, Any]]:
    options, space = config.policy, stack.single_observation_space
    if isinstance(options, OwnPolicy) and not options.is_extractor:
        policy_class, arguments = _own_class(options, config), options.target.built_arguments()
    elif type(options) in _IMAGE_POLICIES:
        policy_class, arguments = _IMAGE_POLICIES[type(options)], _image_arguments(options, stack)
    else:
        policy_class, arguments = _stock_class(config, algorithm, space), _extractor_arguments(options, space)
    policy_class, added_arguments = _extended(policy_class, config, stack.single_action_space)
    arguments |= added_arguments

    # By the config's key: SB3's name for it, and its value.
    general: dict[str, tuple[str, Any]] = {
        "ortho_init": ("ortho_init", options.ortho_init),
        "log_std_init": ("log_std_init", options.log_std_init),
    }
    if isinstance(options, policy.Mlp | OwnPolicy):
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
    if alias not in algorithm.policy_aliases:
        raise UserError(f"{config.choice('algo')} has no {alias}. Name its policy class by policy._target_.")
    return algorithm.policy_aliases[alias]


def _own_class(options: OwnPolicy, config: Config) -> type[BasePolicy]:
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
    return {"options": options, "tile_channels": find_tile_channels(stack, n_tiles, options.tile_channels)}


def _extractor_arguments(options: policy.Policy, space: spaces.Space) -> dict[str, Any]:
    if isinstance(options, OwnPolicy):
        return {
            "features_extractor_class": options.target.named,
            "features_extractor_kwargs": options.target.built_arguments(),
        }
    if isinstance(options, policy.Cnn):
        return {
            "net_arch": [],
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
