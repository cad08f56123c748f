"""Turns plain config values into checked, typed options."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from research.backends.shared.backend import Backend, EnvWrapper
from research.backends.shared.worlds.options import KindOptions, is_kind_named
from research.config.env_wrappers import parse_env_wrappers
from research.config.environment import with_variables, without_variables
from research.config.folders import (
    LIST_GROUPS,
    SINGLE_GROUPS,
    built_in_names,
    built_in_values,
    with_built_in_defaults,
)
from research.config.imports import make_importable
from research.config.kinds import OWN_GROUPS, checked_kinds, laid_over
from research.config.own_parts import OwnAlgorithm, parse_algorithm, parse_callback, parse_policy
from research.config.schemas import algo, imitation, logger, policy, vec
from research.config.schemas.run import Eval, RunOptions, Train, Versus
from research.config.target import (
    OwnEnv,
    OwnWrapper,
    Target,
    import_target,
    parameter_names,
    parse_target,
    require_callable,
)
from research.core.contract import WrapperOptions
from research.core.errors import UserError, about_kind, choose, suggest
from research.core.options import Role, option_names, validate
from research.system.machine import usable_cores

SECTIONS = {"train": Train, "versus": Versus, "eval": Eval}
MAX_DEFAULT_THREADS = 4
_SCHEMAS: dict[str, Mapping[str, type]] = {
    "vec": vec.SCHEMAS,
    "algo": algo.SCHEMAS,
    "policy": policy.SCHEMAS,
    "imitation": imitation.SCHEMAS,
    "logger": logger.SCHEMAS,
}
# These groups have a module for each built-in.
_PACKAGES = {"env": "research.backends", "wrappers": "research.wrappers"}


@dataclass(frozen=True)
class Config:
    run: RunOptions
    train: Train
    versus: Versus
    eval: Eval
    env: Backend
    env_wrappers: tuple[EnvWrapper, ...]
    wrappers: dict[str, WrapperOptions]
    vec: vec.Vec
    # For a user's own algorithm, the options of the family that it belongs to.
    algo: algo.Algo
    own_algo: OwnAlgorithm | None
    policy: policy.Policy
    imitation: imitation.Bc | None
    callbacks: dict[str, Target]
    logger: dict[str, logger.Wandb | logger.Tensorboard]
    # The same in plain form, complete and with one spelling for each value: what `config.yaml` holds.
    values: dict[str, Any]

    @property
    def eval_opponent(self) -> str | None:
        return self.eval.opponent or ("random" if self.versus.opponents else None)

    @property
    def best_metric(self) -> str:
        contested = self.eval_opponent if self.env.has_second_instance() else self.versus.opponents
        return self.eval.metric or ("win" if contested else "return")

    def choice(self, group: str) -> str:
        """How to name a group's choice in a message, such as `algo=ppo`."""
        node = self.values[group]
        return f"{group}={node.get('name') or node['_target_']}"


def schema_of(group: str, name: str) -> type:
    if group in _PACKAGES:
        return import_module(_module_of(_PACKAGES[group], name)).Options
    return _SCHEMAS[group][name]


@cache
def _module_of(package: str, name: str) -> str:
    """A built-in lies in its group's package, or in a folder directly below that."""
    folder = Path(import_module(package).__path__[0])
    if not (folder / f"{name}.py").exists() and not (folder / name).is_dir():
        package += f".{next(folder.glob(f'*/{name}.py')).parent.name}"
    return f"{package}.{name}"


def parse_config(values: Mapping[str, Any]) -> Config:
    """Options that `values` lacks take their built-in defaults, so older runs stay readable."""
    stored, values = values, with_variables(values)
    defaults = built_in_values("config")
    run_keys = option_names(RunOptions)
    known = [*run_keys, *SECTIONS, *SINGLE_GROUPS, *LIST_GROUPS, "kinds"]
    if "search" in values:
        raise UserError("search is for python -m research.tune. Leave it out here.")
    for key in values:
        if key not in known:
            raise UserError(f"{key} is not an option. {suggest(key, _with_sections(known, values))}")

    run = validate(RunOptions, {key: values.get(key, defaults[key]) for key in run_keys}, "")
    make_importable(run.import_paths)
    parts: dict[str, Any] = {
        name: validate(schema, {**defaults[name], **_section(values, name)}, name)
        for name, schema in SECTIONS.items()
    }
    threads = parts["train"].threads or min(usable_cores(), MAX_DEFAULT_THREADS)
    parts["train"] = replace(parts["train"], threads=threads)
    plain = {**asdict(run), **{name: asdict(part) for name, part in parts.items()}}

    kinds = checked_kinds(_section(values, "kinds"))
    if kinds:
        values, plain["kinds"] = _for_trained_kind(values, kinds), kinds
    parts["algo"], parts["own_algo"], plain["algo"] = _parse_algo(_section(values, "algo"))
    parts["policy"], plain["policy"] = _parse_policy(_section(values, "policy"))
    parts["vec"], plain["vec"] = _parse_built_in("vec", "vec", _section(values, "vec"))
    parts["imitation"] = None
    if given := _section(values, "imitation"):
        parts["imitation"], plain["imitation"] = _parse_built_in("imitation", "imitation", given)
    if parts["train"].steps == 0 and (parts["imitation"] is None or parts["imitation"].epochs == 0):
        raise UserError("train.steps=0 is only for cloning with imitation=bc. It should be 1 or more.")
    # Backends and wrappers come last, since their schemas take longest to import.
    parts["env"], parts["env_wrappers"], plain["env"] = _parse_env(_section(values, "env"))
    for group in ("logger", "callbacks", "wrappers"):
        parts[group], plain[group] = {}, {}
        members = _section(values, group)
        for label in members:
            where = f"{group}.{label}"
            parts[group][label], plain[group][label] = _parse_member(
                group, where, _section(members, label, where)
            )
    may_change = ["logger", *run.incidental, *_incidental_keys(parts["env"])]
    return Config(run=run, values=without_variables(plain, values, stored, may_change), **parts)


def _incidental_keys(env: Any) -> list[str]:
    return [f"env.{entry.name}" for entry in fields(env) if entry.metadata.get("role") is Role.INCIDENTAL]


def config_of_kind(config: Config, kind: str | None) -> Config:
    """That of one learner in a run that trains several."""
    return config if kind is None else parse_config(values_of_kind(config.values, kind))


def values_of_kind(values: Mapping[str, Any], kind: str) -> dict[str, Any]:
    return {**values, "env": {**values["env"], "train": kind}}


def _for_trained_kind(values: Mapping[str, Any], kinds: Mapping[str, Any]) -> Mapping[str, Any]:
    """Where one kind is trained, its own values count. The others' are only checked."""
    env = _parse_env(_section(values, "env"))[0]
    if not isinstance(env, KindOptions) or env.train is None:
        raise UserError("kinds holds values for the kinds of agent that env.train names. Set env.train too.")
    shared = {group: _section(values, group) for group in OWN_GROUPS}
    for name, own in kinds.items():
        with about_kind(name):
            checked = laid_over(shared, own)
            _parse_algo(checked["algo"])
            _parse_policy(checked["policy"])
    for name, own in kinds.items():
        if isinstance(env.train, str) and (is_kind_named(env.train, name) or is_kind_named(name, env.train)):
            values = laid_over(values, own)
    return values


def _with_sections(known: list[str], values: Mapping[str, Any]) -> list[str]:
    """Adds the dotted keys, so that `n_envs` finds `vec.n_envs`."""
    sections = {name: node for name, node in values.items() if name in known and isinstance(node, Mapping)}
    return ["experiment", *known, *(f"{name}.{key}" for name, node in sections.items() for key in node)]


def _section(values: Mapping[str, Any], key: str, where: str = "") -> Mapping[str, Any]:
    section = values.get(key, {})
    if not isinstance(section, Mapping):
        where = where or key
        how = f"Choose it under defaults, as in `- override /{key}: {section}`"
        fix = how if key in (*SINGLE_GROUPS, *LIST_GROUPS) else f"Set its options, as in {where}.KEY=VALUE"
        raise UserError(f"{where} is a section and cannot be set to {section!r}. {fix}.")
    return section


def _parse_algo(values: Mapping[str, Any]) -> tuple[algo.Algo, OwnAlgorithm | None, dict[str, Any]]:
    if "_target_" in values:
        return parse_algorithm(values)
    options, plain = _parse_built_in("algo", "algo", values)
    return options, None, plain


def _parse_policy(values: Mapping[str, Any]) -> tuple[policy.Policy, dict[str, Any]]:
    return parse_policy(values) if "_target_" in values else _parse_built_in("policy", "policy", values)


def _parse_env(values: Mapping[str, Any]) -> tuple[Backend, tuple[EnvWrapper, ...], dict[str, Any]]:
    if "_target_" not in values:
        options, plain = _parse_built_in("env", "env", values)
        return options, parse_env_wrappers(plain.get("wrappers", [])), plain
    name = str(values.get("name", "")).lower()
    if name in built_in_names("env") and "_target_" in option_names(schema_of("env", name)):
        options, plain = _parse_backend_with_target(name, values)
        return options, (), plain
    target = import_target("env", values)
    # An environment that has an argument of that name keeps it.
    listed = [] if "wrappers" in parameter_names(target.named) else target.arguments.pop("wrappers", [])
    require_callable(target, n_positional=0)
    return OwnEnv(target), parse_env_wrappers(listed), dict(values)


def _parse_member(group: str, where: str, values: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    if group == "callbacks":
        return parse_callback(where, values), dict(values)
    if group == "wrappers" and "_target_" in values:
        return OwnWrapper(parse_target(where, values, n_positional=1)), dict(values)
    return _parse_built_in(group, where, values)


def _parse_built_in(group: str, where: str, values: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    if "name" not in values and group == "imitation":
        raise UserError(
            f"imitation.{next(iter(values))} has no effect alone. Add imitation=bc or imitation=gail."
        )
    if "name" not in values:
        extra = "" if group in ("vec", "logger") else ", or a _target_"
        raise UserError(f"{where} needs a name ({', '.join(built_in_names(group))}){extra}.")
    name = choose(f"{where}.name", str(values["name"]), built_in_names(group))
    options: Any = validate(schema_of(group, name), with_built_in_defaults(group, name, values), where)
    return options, {"name": name, **asdict(options)}


def _parse_backend_with_target(name: str, values: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The keys that the built-in does not know are the arguments of the user's class."""
    schema: Any = schema_of("env", name)
    given, known = with_built_in_defaults("env", name, values), option_names(schema)
    defaults = with_built_in_defaults("env", name, {})
    left = [key for key in schema.options_left_to_target if _is_argument(key, given, defaults[key])]
    arguments = {key: value for key, value in given.items() if key not in known or key in ("_target_", *left)}
    own = {key: defaults[key] if key in left else value for key, value in given.items() if key in known}
    options = validate(schema, own, "env")
    target = parse_target("env", arguments, schema.target_positionals, schema.target_offers, known)
    return replace(options, _target_=target), {"name": name, **asdict(options), **arguments}


def _is_argument(key: str, given: Mapping[str, Any], default: Any) -> bool:
    """A target with `**kwargs` names no parameter, but no option of ours is a flag."""
    if given[key] == default:
        return False
    return isinstance(given[key], bool) or key in parameter_names(import_target("env", given).named)
