"""Turns plain config values into checked, typed options."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from typing import Any

from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, Folders, built_in_values
from research.config.schemas import algo, logger, policy, vec
from research.config.schemas.run import Eval, Run, Train, Versus
from research.config.target import parse_target
from research.errors import UserError, choose, suggest
from research.machine import usable_cores
from research.options import option_names, validate

SECTIONS = {"train": Train, "versus": Versus, "eval": Eval}
MAX_DEFAULT_THREADS = 4
_SCHEMAS: dict[str, Mapping[str, type]] = {
    "vec": vec.SCHEMAS,
    "algo": algo.SCHEMAS,
    "policy": policy.SCHEMAS,
    "logger": logger.SCHEMAS,
}
# These groups have a module for each built-in, and take a user's `_target_`.
_PACKAGES = {"env": "research.backends", "wrappers": "research.wrappers"}


@dataclass(frozen=True)
class Config:
    run: Run
    train: Train
    versus: Versus
    eval: Eval
    env: Any
    wrappers: dict[str, Any]
    vec: vec.Vec
    algo: algo.Algo
    policy: policy.Policy
    logger: dict[str, Any]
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


def built_in_names(group: str) -> list[str]:
    """Without the files that choose nothing, or only set up another built-in."""
    files = {name: built_in_values(group, name) for name in Folders().choices(group)}
    return [name for name, values in files.items() if values.get(group, values).get("name") == name]


def schema_of(group: str, name: str) -> type:
    if group in _PACKAGES:
        return import_module(f"{_PACKAGES[group]}.{name}").Options
    return _SCHEMAS[group][name]


def parse_config(values: Mapping[str, Any]) -> Config:
    """Options that `values` lacks take their built-in defaults, so older runs stay readable."""
    defaults = built_in_values("config")
    run_keys = option_names(Run)
    known = [*run_keys, *SECTIONS, *SINGLE_GROUPS, *LIST_GROUPS]
    if "search" in values:
        raise UserError("search is for python -m research.tune. Leave it out here.")
    for key in values:
        if key not in known:
            raise UserError(f"{key} is not an option. {suggest(key, _with_sections(known, values))}")

    run = validate(Run, {key: values.get(key, defaults[key]) for key in run_keys}, "")
    sys.path[:0] = [folder for folder in run.import_paths if folder not in sys.path]
    parts: dict[str, Any] = {
        name: validate(schema, {**defaults[name], **_section(values, name)}, name)
        for name, schema in SECTIONS.items()
    }
    threads = parts["train"].threads or min(usable_cores(), MAX_DEFAULT_THREADS)
    parts["train"] = replace(parts["train"], threads=threads)
    plain = {**asdict(run), **{name: asdict(part) for name, part in parts.items()}}

    # Backends and wrappers come last, since their schemas take longest to import.
    for group in ("algo", "policy", "vec", "env"):
        parts[group], plain[group] = _parse_choice(group, group, _section(values, group))
    for group in ("logger", "wrappers"):
        parts[group], plain[group] = {}, {}
        for label in (members := _section(values, group)):
            where = f"{group}.{label}"
            parts[group][label], plain[group][label] = _parse_choice(
                group, where, _section(members, label, where)
            )
    return Config(run=run, values=plain, **parts)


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


def _parse_choice(group: str, where: str, values: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    name = str(values.get("name", "")).lower()
    if "_target_" in values and group in _PACKAGES:
        if name in built_in_names(group) and "_target_" in option_names(schema_of(group, name)):
            return _parse_built_in_with_target(group, where, name, values)
        return parse_target(where, dict(values), n_positional=int(group == "wrappers")), dict(values)
    if "name" not in values:
        extra = ", or a _target_" if group in _PACKAGES else ""
        raise UserError(f"{where} needs a name ({', '.join(built_in_names(group))}){extra}.")
    name = choose(f"{where}.name", str(values["name"]), built_in_names(group))
    options: Any = validate(schema_of(group, name), _with_defaults(group, name, values), where)
    return options, {"name": name, **asdict(options)}


def _parse_built_in_with_target(
    group: str, where: str, name: str, values: Mapping[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The keys that the built-in does not know are the arguments of the user's class."""
    schema: Any = schema_of(group, name)
    given, known = _with_defaults(group, name, values), option_names(schema)
    arguments = {key: value for key, value in given.items() if key not in known or key == "_target_"}
    options = validate(schema, {key: value for key, value in given.items() if key in known}, where)
    target = parse_target(where, arguments, schema.target_positionals, schema.target_offers, known)
    return replace(options, _target_=target), {"name": name, **asdict(options), **arguments}


def _with_defaults(group: str, name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    defaults = built_in_values(group, name)
    return {key: value for key, value in {**defaults.get(group, defaults), **values}.items() if key != "name"}
