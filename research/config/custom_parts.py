"""Checks a user's algorithm, policy, callbacks and Gymnasium wrappers.

SB3 is slow to load, so it is imported only for a config that has such parts.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import gymnasium
from gymnasium.wrappers import NormalizeObservation

from research.backends.shared.backend import EnvWrapper
from research.config.cleanup import HOMONYMS, replays
from research.config.folders import built_in_names, built_in_values, with_built_in_defaults
from research.config.schemas import algo, policy
from research.config.target import (
    Target,
    import_target,
    parameter_names,
    require_callable,
    require_subclass,
    takes_any,
)
from research.core.errors import UserError, import_named
from research.core.options import as_values, option_names, validate

_SB3 = ("stable_baselines3.", "sb3_contrib.")
# The families that a class may belong to, most specific first, with the file of their defaults.
_FAMILIES: list[tuple[type[algo.Algo], str]] = [
    *((schema, name) for name, schema in algo.SCHEMAS.items()),
    (algo.OnPolicy, "ppo"),
    (algo.OffPolicy, "sac"),
    (algo.Algo, "ppo"),
]
# The run passes these itself.
_RESERVED = {"policy": "policy._target_", "env": "env", "seed": "seed", "device": "device"}


@dataclass(frozen=True)
class CustomAlgorithm:
    # Its arguments are those that are no options of its family.
    target: Target
    # The family's options that the config sets. For the others, the class keeps its defaults.
    given: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class CustomPolicy(policy.Extensible):
    target: Target
    is_extractor: bool
    # None leaves them to SB3, or to the class.
    net_arch: list[int] | policy.Apart | None
    activation: str | None


def parse_algorithm(values: Mapping[str, Any]) -> tuple[algo.Algo, CustomAlgorithm, dict[str, Any]]:
    """Checks a user's algorithm. Gives the options of its family, the class, and the plain values."""
    target = import_target("algo", {name: value for name, value in values.items() if name != "format_1"})
    family, file = _family_of(target)
    stored_only = {"format_1": True} if values.get("format_1") and issubclass(family, algo.OffPolicy) else {}
    taken = algorithm_keys(target)
    for name in target.arguments:
        if name in _RESERVED:
            raise UserError(f"algo.{name} is set by the run. Use {_RESERVED[name]} instead.")
        if name not in taken and not takes_any(target.named):
            raise target.not_an_argument(name)
    given = {
        name: value
        for name, value in target.arguments.items()
        if name in option_names(family) and name in taken and not _is_target(value)
    }
    assumed = {name: built_in_values("algo", file)[name] for name in option_names(family)}
    assumed |= {name: value for name, value in _sizes_by_default(target.named).items() if name in assumed}
    options = validate(family, assumed | given | stored_only, "algo")
    further = {name: value for name, value in target.arguments.items() if name not in given}
    plain = {"_target_": target.path, **{name: asdict(options)[name] for name in given}, **further}
    plain |= stored_only
    return options, CustomAlgorithm(_converted(replace(target, arguments=further)), tuple(given)), plain


def algorithm_keys(target: Target) -> list[str]:
    """The keys that a user's algorithm is known to take."""
    family, _ = _family_of(target)
    return [*parameter_names(target.named), *family.for_policy, *family.translated]


def drop_unshared_options(group: str, options: dict[str, Any], inherited: Sequence[str]) -> None:
    """Of the `inherited` options of a built-in algorithm or policy, keeps those that suit a custom one."""
    target = import_target(group, options)
    shared = (_shared_algorithm_keys if group == "algo" else _shared_policy_keys)(target, options)
    for key in inherited:
        if key not in shared:
            del options[key]
    if options.get("name") in built_in_names(group):
        del options["name"]


def is_off_policy(values: Mapping[str, Any]) -> bool:
    """Whether the class that these values of `algo` name learns from a replay buffer."""
    family, _ = _family_of(import_target("algo", values))
    return issubclass(family, algo.OffPolicy)


def _shared_algorithm_keys(target: Target, options: Mapping[str, Any]) -> list[str]:
    """The class's keys that mean what they mean to the built-in. DQN has an `n_steps` that is not PPO's."""
    family, _ = _family_of(target)
    foreign = HOMONYMS if replays(options.get("name")) != is_off_policy(options) else ()
    return [name for name in algorithm_keys(target) if name in option_names(family) and name not in foreign]


def _shared_policy_keys(target: Target, options: Mapping[str, Any]) -> list[str]:
    """An extractor feeds the layers of `mlp`. A whole policy keeps its defaults in the place of those."""
    is_extractor = names_extractor(target)
    defaults = built_in_values("policy", "mlp")
    schema = policy.Mlp if options.get("name", "mlp") == "mlp" else policy.Policy
    keys = [key for key in option_names(schema) if key not in users_parameters(target.named)]
    return [key for key in keys if is_extractor or options.get(key) != defaults[key]]


def parse_policy(
    values: Mapping[str, Any], network: Mapping[str, Any]
) -> tuple[CustomPolicy, dict[str, Any]]:
    """Checks a user's policy or extractor. Options of `mlp` keep their meaning, unless it takes them.

    `network` is the algorithm's usual one.
    """
    target = import_target("policy", values)
    is_extractor = names_extractor(target)
    arguments = dict(target.arguments)
    if "net_arch" in arguments:
        arguments["net_arch"] = policy.unwrapped_net_arch(arguments["net_arch"])
    common = set(option_names(policy.Mlp)) - set(users_parameters(target.named))
    stored_only = {"format_1": True} if arguments.pop("format_1", False) else {}
    given = {name: value for name, value in arguments.items() if name in common} | stored_only
    filled = policy.with_network(with_built_in_defaults("policy", "mlp", given), network)
    mlp = validate(policy.Mlp, filled, "policy")
    target = replace(
        target, arguments={name: value for name, value in arguments.items() if name not in common}
    )
    if is_extractor:
        require_callable(target, n_positional=1, beside=sorted(common))
    elif not takes_any(target.named):
        for name in target.arguments:
            if name not in parameter_names(target.named):
                raise target.not_an_argument(name, sorted(common))
    options = CustomPolicy(
        **{name: getattr(mlp, name) for name in option_names(policy.Extensible)},
        target=_converted(target),
        format_1=mlp.format_1,
        is_extractor=is_extractor,
        net_arch=mlp.net_arch if "net_arch" in given else None,
        activation=mlp.activation if "activation" in given else None,
    )
    return options, {
        "_target_": target.path,
        **{name: as_values(mlp)[name] for name in given},
        **target.arguments,
    }


def names_extractor(target: Target) -> bool:
    """Whether the target is a features extractor, and not a whole policy."""
    from stable_baselines3.common.policies import BasePolicy
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    expected = (
        "a subclass of SB3's BaseFeaturesExtractor, or of one of its policies such as ActorCriticPolicy"
    )
    require_subclass(target, (BasePolicy, BaseFeaturesExtractor), expected)
    return issubclass(target.named, BaseFeaturesExtractor)


def users_parameters(custom_class: type) -> list[str]:
    """The parameters of a policy or an extractor that SB3's policies do not have."""
    stock = [base for base in custom_class.__mro__ if base.__module__.startswith(_SB3)]
    known = {name for base in stock for name in parameter_names(base)}
    return [name for name in parameter_names(custom_class) if name not in known]


def parse_callback(where: str, values: Mapping[str, Any]) -> Target:
    from stable_baselines3.common.callbacks import BaseCallback

    if "_target_" not in values:
        raise UserError(f"{where} needs a _target_ that names an SB3 callback.")
    target = import_target(where, values)
    if isinstance(target.named, type):
        require_subclass(target, BaseCallback, "a subclass of SB3's BaseCallback")
    require_callable(target, n_positional=0)
    return _converted(target)


def parse_env_wrappers(listed: Any) -> tuple[EnvWrapper, ...]:
    """The Gymnasium wrappers that `env.wrappers` lists, which go around each single environment."""
    entries = listed if isinstance(listed, list | tuple) else [listed]
    return tuple(_parse_env_wrapper(f"env.wrappers.{index}", entry) for index, entry in enumerate(entries))


def _parse_env_wrapper(where: str, entry: Any) -> EnvWrapper:
    values = {"_target_": entry} if isinstance(entry, str) else entry
    if not isinstance(values, Mapping) or "_target_" not in values:
        raise UserError(
            f"{where}={entry} should be MODULE.CLASS, or {{_target_: MODULE.CLASS, ARGUMENT: ...}}."
        )
    target = import_target(where, values)
    if isinstance(target.named, type):
        expected = "a gymnasium.Wrapper. One over the whole batch belongs in the group wrappers"
        require_subclass(target, gymnasium.Wrapper, expected)
        if issubclass(target.named, NormalizeObservation):
            raise UserError(
                f"{target.label} keeps statistics that evaluation and exports would lack. "
                "Use wrappers=[normalize] instead."
            )
    require_callable(target, n_positional=1)
    return partial(_wrap, target)


def _wrap(target: Target, env: gymnasium.Env) -> gymnasium.Env:
    try:
        wrapped = target(env)
    except (AssertionError, TypeError, ValueError, gymnasium.error.Error) as error:
        # That is how Gymnasium's wrappers refuse a space. An error in a user's code keeps its traceback.
        if not target.named.__module__.startswith("gymnasium."):
            raise
        raise UserError(f"{target.label} does not suit this environment: {error}") from error
    if not isinstance(wrapped, gymnasium.Env):
        raise UserError(f"{target.label} must make a gymnasium.Env, but it made a {type(wrapped).__name__}.")
    return wrapped


def _family_of(target: Target) -> tuple[type[algo.Algo], str]:
    expected = "a subclass of SB3's BaseAlgorithm, such as stable_baselines3.PPO"
    require_subclass(target, resolve_name(algo.Algo.sb3_class), expected)
    return next(family for family in _FAMILIES if issubclass(target.named, resolve_name(family[0].sb3_class)))


def _sizes_by_default(custom_class: type) -> dict[str, int]:
    """The class's defaults for the sizes that the check of a run's memory needs."""
    return {
        entry.name: entry.default
        for entry in _all_parameters(custom_class)
        if entry.name in ("n_steps", "batch_size", "buffer_size") and isinstance(entry.default, int)
    }


def _all_parameters(named: Any) -> list[inspect.Parameter]:
    """The parameters of a function, or of a class's bases and then of the class."""
    functions = [named]
    if isinstance(named, type):
        functions = [vars(base)["__init__"] for base in reversed(named.__mro__) if "__init__" in vars(base)]
    return [entry for function in functions for entry in inspect.signature(function).parameters.values()]


def _is_target(value: Any) -> bool:
    return isinstance(value, Mapping) and "_target_" in value


def built_arguments(where: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Builds the values of a section such as `algo.policy_kwargs`, as a custom part's arguments are built."""
    return Target(where, "", _with_classes(where, arguments)).built_arguments()


def _converted(target: Target) -> Target:
    """Makes `1e6` and `'20'` integers where those are wanted, and a dotted path the class that SB3 takes."""
    whole = {
        entry.name
        for entry in _all_parameters(target.named)
        if entry.annotation in (int, "int") or type(entry.default) is int
    }
    arguments = _with_classes(target.where, target.arguments)
    for name, value in arguments.items():
        is_whole_float = isinstance(value, float) and value.is_integer()
        if name in whole and (is_whole_float or (isinstance(value, str) and value.isdecimal())):
            arguments[name] = int(value)
    return replace(target, arguments=arguments)


def _with_classes(where: str, given: Mapping[str, Any]) -> dict[str, Any]:
    arguments = dict(given)
    for name, value in given.items():
        if name.endswith(("_class", "_fn")) and isinstance(value, str) and "." in value:
            import_named(f"{where}.{name}", value)
            arguments[name] = {"_target_": "hydra.utils.get_object", "path": value}
    return arguments
