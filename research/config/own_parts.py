"""A user's own algorithm, policy and callbacks. SB3 is slow to load, so it is imported only for these."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pkgutil import resolve_name
from typing import Any

from research.config.folders import built_in_values, with_built_in_defaults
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
from research.core.options import option_names, validate

_SB3 = ("stable_baselines3.", "sb3_contrib.")
# The kinds of algorithm that a class may belong to, most specific first, with the file of their defaults.
_FAMILIES: list[tuple[type[algo.Algo], str]] = [
    *((schema, name) for name, schema in algo.SCHEMAS.items()),
    (algo.OnPolicy, "ppo"),
    (algo.OffPolicy, "sac"),
    (algo.Algo, "ppo"),
]
# The run passes these itself.
_RESERVED = {"policy": "policy._target_", "env": "env", "seed": "seed", "device": "device"}


@dataclass(frozen=True)
class OwnAlgorithm:
    # Its arguments are those that are no options of its family.
    target: Target
    # The family's options that the config sets. For the others, the class keeps its defaults.
    given: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class OwnPolicy(policy.Extensible):
    target: Target
    is_extractor: bool
    # None leaves them to SB3, or to the class.
    net_arch: list[int] | policy.Apart | None
    activation: str | None


def parse_algorithm(values: Mapping[str, Any]) -> tuple[algo.Algo, OwnAlgorithm, dict[str, Any]]:
    """The options of its family as the class will have them, the rest of it, and its plain values."""
    target = import_target("algo", values)
    family, file = _family_of(target)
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
    options = validate(family, assumed | given, "algo")
    further = {name: value for name, value in target.arguments.items() if name not in given}
    plain = {"_target_": target.path, **{name: asdict(options)[name] for name in given}, **further}
    return options, OwnAlgorithm(_converted(replace(target, arguments=further)), tuple(given)), plain


def algorithm_keys(target: Target) -> list[str]:
    """The keys that a user's algorithm is known to take."""
    family, _ = _family_of(target)
    return [*parameter_names(target.named), *family.for_policy, *family.renamed]


def shared_algorithm_keys(target: Target) -> list[str]:
    """Those of them that mean what they mean to a built-in. DQN has an `n_steps` that is not PPO's."""
    family, _ = _family_of(target)
    return [name for name in algorithm_keys(target) if name in option_names(family)]


def parse_policy(values: Mapping[str, Any]) -> tuple[OwnPolicy, dict[str, Any]]:
    """The options of `mlp` keep their meaning, unless the user's own class has an argument of that name."""
    target = import_target("policy", values)
    is_extractor = names_extractor(target)
    arguments = dict(target.arguments)
    if "net_arch" in arguments:
        arguments["net_arch"] = policy.unwrapped_net_arch(arguments["net_arch"])
    common = set(option_names(policy.Mlp)) - set(users_parameters(target.named))
    given = {name: value for name, value in arguments.items() if name in common}
    mlp = validate(policy.Mlp, with_built_in_defaults("policy", "mlp", given), "policy")
    target = replace(
        target, arguments={name: value for name, value in arguments.items() if name not in common}
    )
    if is_extractor:
        require_callable(target, n_positional=1, beside=sorted(common))
    elif not takes_any(target.named):
        for name in target.arguments:
            if name not in parameter_names(target.named):
                raise target.not_an_argument(name, sorted(common))
    options = OwnPolicy(
        **{name: getattr(mlp, name) for name in option_names(policy.Extensible)},
        target=_converted(target),
        is_extractor=is_extractor,
        net_arch=mlp.net_arch if "net_arch" in given else None,
        activation=mlp.activation if "activation" in given else None,
    )
    return options, {
        "_target_": target.path,
        **{name: asdict(mlp)[name] for name in given},
        **target.arguments,
    }


def names_extractor(target: Target) -> bool:
    """False for a whole policy."""
    from stable_baselines3.common.policies import BasePolicy
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    expected = (
        "a subclass of SB3's BaseFeaturesExtractor, or of one of its policies such as ActorCriticPolicy"
    )
    require_subclass(target, (BasePolicy, BaseFeaturesExtractor), expected)
    return issubclass(target.named, BaseFeaturesExtractor)


def users_parameters(own_class: type) -> list[str]:
    """The parameters of a policy or an extractor that SB3's policies do not have."""
    stock = [base for base in own_class.__mro__ if base.__module__.startswith(_SB3)]
    known = {name for base in stock for name in parameter_names(base)}
    return [name for name in parameter_names(own_class) if name not in known]


def parse_callback(where: str, values: Mapping[str, Any]) -> Target:
    from stable_baselines3.common.callbacks import BaseCallback

    if "_target_" not in values:
        raise UserError(f"{where} needs a _target_ that names an SB3 callback.")
    target = import_target(where, values)
    if isinstance(target.named, type):
        require_subclass(target, BaseCallback, "a subclass of SB3's BaseCallback")
    require_callable(target, n_positional=0)
    return _converted(target)


def _family_of(target: Target) -> tuple[type[algo.Algo], str]:
    expected = "a subclass of SB3's BaseAlgorithm, such as stable_baselines3.PPO"
    require_subclass(target, resolve_name(algo.Algo.sb3_class), expected)
    return next(family for family in _FAMILIES if issubclass(target.named, resolve_name(family[0].sb3_class)))


def _sizes_by_default(own_class: type) -> dict[str, int]:
    """What the check of a run's memory needs to know of the options that the config leaves out."""
    return {
        entry.name: entry.default
        for entry in _all_parameters(own_class)
        if entry.name in ("n_steps", "batch_size", "buffer_size") and isinstance(entry.default, int)
    }


def _all_parameters(named: Any) -> list[inspect.Parameter]:
    """Those of a function, or of a class and all its bases, the class's own last."""
    functions = [named]
    if isinstance(named, type):
        functions = [vars(base)["__init__"] for base in reversed(named.__mro__) if "__init__" in vars(base)]
    return [entry for function in functions for entry in inspect.signature(function).parameters.values()]


def _is_target(value: Any) -> bool:
    return isinstance(value, Mapping) and "_target_" in value


def _converted(target: Target) -> Target:
    """Makes `1e6` and `'20'` integers where those are wanted, and a dotted path the class that SB3 takes."""
    whole = {
        entry.name
        for entry in _all_parameters(target.named)
        if entry.annotation in (int, "int") or type(entry.default) is int
    }
    arguments = dict(target.arguments)
    for name, value in arguments.items():
        is_whole_float = isinstance(value, float) and value.is_integer()
        if name in whole and (is_whole_float or (isinstance(value, str) and value.isdecimal())):
            arguments[name] = int(value)
        elif name.endswith(("_class", "_fn")) and isinstance(value, str) and "." in value:
            import_named(f"{target.where}.{name}", value)
            arguments[name] = {"_target_": "hydra.utils.get_object", "path": value}
    return replace(target, arguments=arguments)
