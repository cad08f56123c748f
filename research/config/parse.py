"""Turns plain config values into checked, typed options."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from typing import Any

from research.backends.shared.backend import Backend, EnvWrapper
from research.backends.shared.worlds.options import KindOptions, is_kind_named
from research.config.cleanup import HOMONYMS, replays, require_known_sections
from research.config.custom_parts import (
    CustomAlgorithm,
    parse_algorithm,
    parse_callback,
    parse_env_wrappers,
    parse_policy,
)
from research.config.environment import with_variables, without_variables
from research.config.eval_sets import checked_sets
from research.config.folders import (
    LEARNER_GROUPS,
    LIST_GROUPS,
    OPTIONAL_GROUPS,
    SINGLE_GROUPS,
    built_in_names,
    built_in_values,
    with_built_in_defaults,
)
from research.config.imports import make_importable
from research.config.schemas import SECTIONS, algo, exploration, imitation, logger, policy, schema_of, vec
from research.config.schemas.run import Eval, RunOptions, Train, Versus
from research.config.target import (
    CustomEnv,
    CustomWrapper,
    Target,
    import_target,
    parse_target,
    require_callable,
)
from research.core.contract import WrapperOptions
from research.core.errors import UserError, about_kind, choose, suggest
from research.core.options import Role, as_values, option_names, validate
from research.system.machine import usable_cores

MAX_DEFAULT_THREADS = 4
MAX_KINDS = 64


@dataclass(frozen=True)
class Config:
    """A run's checked options."""

    run: RunOptions
    train: Train
    versus: Versus
    eval: Eval
    env: Backend
    env_wrappers: tuple[EnvWrapper, ...]
    wrappers: dict[str, WrapperOptions]
    vec: vec.Vec
    # For a custom algorithm, the options of the family that it belongs to.
    algo: algo.Algo
    custom_algo: CustomAlgorithm | None
    policy: policy.Policy
    imitation: imitation.Bc | None
    exploration: exploration.Exploration | None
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


def parse_config(values: Mapping[str, Any]) -> Config:
    """Checks a config. Options that `values` lacks take their built-in defaults."""
    stored = values
    values = with_variables(stored)
    require_known_sections(values)
    defaults = built_in_values("config")
    run_keys = option_names(RunOptions)
    run = validate(RunOptions, {key: values.get(key, defaults[key]) for key in run_keys}, "")
    make_importable(run.import_paths)
    sections = {name: {**defaults[name], **_section(values, name)} for name in SECTIONS}
    sections["eval"]["sets"] = checked_sets(sections["eval"]["sets"])
    parts: dict[str, Any] = {
        name: validate(schema, sections[name], name) for name, schema in SECTIONS.items()
    }
    threads = parts["train"].threads or min(usable_cores(), MAX_DEFAULT_THREADS)
    parts["train"] = replace(parts["train"], threads=threads)
    plain = {**asdict(run), **{name: asdict(part) for name, part in parts.items()}}

    kinds = _checked_kinds(_section(values, "kinds"))
    if kinds:
        values = _for_trained_kind(values, kinds)
        plain["kinds"] = kinds
    parts["algo"], parts["custom_algo"], plain["algo"] = _parse_algo(_section(values, "algo"))
    parts["policy"], plain["policy"] = _parse_policy(_section(values, "policy"), parts["algo"])
    if any(groups.get("algo", {}).keys() & {"name", "_target_"} for groups in kinds.values()):
        # Each kind's algorithm fills in its own network.
        usual = [name for name in parts["algo"].network if values["policy"].get(name, "") is None]
        plain["policy"] |= dict.fromkeys(usual)
    parts["vec"], plain["vec"] = _parse_built_in("vec", "vec", _section(values, "vec"))
    for group in OPTIONAL_GROUPS:
        parts[group] = None
        if given := _section(values, group):
            parts[group], plain[group] = _parse_built_in(group, group, given)
    if parts["train"].steps == 0 and (parts["imitation"] is None or parts["imitation"].epochs == 0):
        raise UserError("train.steps=0 is only for cloning with imitation=bc. It should be 1 or more.")
    # Backends and wrappers come last, since their schemas take longest to import.
    parts["env"], parts["env_wrappers"], plain["env"] = _parse_env(_section(values, "env"))
    parts["eval"] = replace(parts["eval"], sets=parts["env"].eval_sets(parts["eval"].sets))
    plain["eval"] = asdict(parts["eval"])
    for group in ("logger", "callbacks", "wrappers"):
        parts[group] = {}
        plain[group] = {}
        members = _section(values, group)
        for label in members:
            where = f"{group}.{label}"
            parts[group][label], plain[group][label] = _parse_member(
                group, where, _section(members, label, where)
            )
    may_change = ["logger", *run.incidental, *_incidental_keys(parts["env"])]
    return Config(run=run, values=without_variables(plain, values, stored, may_change), **parts)


def _incidental_keys(env: Any) -> list[str]:
    entries = fields(env) if is_dataclass(env) else ()
    return [f"env.{entry.name}" for entry in entries if entry.metadata.get("role") is Role.INCIDENTAL]


def config_of_kind(config: Config, kind: str) -> Config:
    """The config of one learner in a run that trains several."""
    return parse_config(values_of_kind(config.values, kind)) if kind else config


def values_of_kind(values: Mapping[str, Any], kind: str) -> dict[str, Any]:
    return {**values, "env": {**values["env"], "train": kind}}


def _checked_kinds(section: Mapping[Any, Any]) -> dict[str, dict[str, Any]]:
    """The section `kinds`, which holds the values of `algo` and `policy` that a kind has for itself."""
    if len(section) > MAX_KINDS:
        raise UserError(f"kinds has more than {MAX_KINDS} entries. Give it one for each kind of agent.")
    kinds: dict[str, dict[str, Any]] = {}
    for kind, groups in section.items():
        if not isinstance(groups, Mapping):
            raise UserError(f"kinds.{kind} is a section. Set its options, as in kinds.{kind}.algo.KEY=VALUE.")
        kinds[str(kind)] = {}
        for group, given in groups.items():
            where = f"kinds.{kind}.{group}"
            if group not in LEARNER_GROUPS:
                raise UserError(f"{where} cannot differ by kind. {suggest(group, LEARNER_GROUPS)}")
            # `kinds.KIND.algo=sac` is short for `kinds.KIND.algo.name=sac`.
            options = dict(given) if isinstance(given, Mapping) else {"name": given}
            if options.get("_target_", "") is None:  # A built-in was chosen in the place of a class.
                del options["_target_"]
            if "name" in options and "_target_" not in options:
                options["name"] = choose(where, str(options["name"]), built_in_names(group))
            kinds[str(kind)][group] = options
    return kinds


def _for_trained_kind(values: Mapping[str, Any], kinds: Mapping[str, Any]) -> Mapping[str, Any]:
    """Lays the values of the one trained kind over the shared ones. The other kinds' are only checked."""
    env = _parse_env(_section(values, "env"))[0]
    if not isinstance(env, KindOptions) or env.train is None:
        raise UserError("kinds holds values for the kinds of agent that env.train names. Set env.train too.")
    shared = {group: _section(values, group) for group in LEARNER_GROUPS}
    for name, groups in kinds.items():
        with about_kind(name):
            checked = _laid_over(shared, groups)
            _parse_policy(checked["policy"], _parse_algo(checked["algo"])[0])
    for name, groups in kinds.items():
        if isinstance(env.train, str) and (is_kind_named(env.train, name) or is_kind_named(name, env.train)):
            values = _laid_over(values, groups)
    return values


def _laid_over(values: Mapping[str, Any], groups: Mapping[str, Any]) -> dict[str, Any]:
    """A config's `values`, with the `groups` that a kind has for itself."""
    merged = {group: _kept(group, values.get(group, {}), given) | given for group, given in groups.items()}
    return {**values, **merged}


def _kept(group: str, shared: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The shared options that a kind keeps. Another built-in keeps those that were set, and a class none."""
    if all(given[key] == shared.get(key) for key in given.keys() & {"name", "_target_"}):
        return dict(shared)
    if "_target_" in given or "_target_" in shared or shared.get("name") not in built_in_names(group):
        return {}
    old = built_in_values(group, shared["name"])
    new = built_in_values(group, given["name"])
    foreign = HOMONYMS if replays(shared["name"]) != replays(given["name"]) else ()
    kept = [key for key in shared if key in new and key not in foreign]
    return {key: shared[key] for key in kept if shared[key] != old.get(key)}


def _section(values: Mapping[str, Any], key: str, where: str = "") -> Mapping[str, Any]:
    section = values.get(key, {})
    if not isinstance(section, Mapping):
        where = where or key
        how = f"Choose it under defaults, as in `- override /{key}: {section}`"
        fix = how if key in (*SINGLE_GROUPS, *LIST_GROUPS) else f"Set its options, as in {where}.KEY=VALUE"
        raise UserError(f"{where} is a section and cannot be set to {section!r}. {fix}.")
    return section


def _parse_algo(values: Mapping[str, Any]) -> tuple[algo.Algo, CustomAlgorithm | None, dict[str, Any]]:
    if "_target_" in values:
        return parse_algorithm(values)
    options, plain = _parse_built_in("algo", "algo", values)
    return options, None, plain


def _parse_policy(values: Mapping[str, Any], algorithm: algo.Algo) -> tuple[policy.Policy, dict[str, Any]]:
    if "_target_" in values:
        return parse_policy(values, algorithm.network)
    if str(values.get("name")).lower() == "mlp":
        values = policy.with_network(values, algorithm.network)
    return _parse_built_in("policy", "policy", values)


def _parse_env(values: Mapping[str, Any]) -> tuple[Backend, tuple[EnvWrapper, ...], dict[str, Any]]:
    if "_target_" not in values:
        options, plain = _parse_built_in("env", "env", values)
        return options, parse_env_wrappers(plain.get("wrappers", [])), plain
    name = str(values.get("name", "")).lower()
    if name in built_in_names("env") and "_target_" in option_names(schema_of("env", name)):
        options, plain = _parse_backend_with_target(name, values)
        return options, (), plain
    target = import_target("env", {key: value for key, value in values.items() if key != "wrappers"})
    require_callable(target, n_positional=0)
    wrappers = parse_env_wrappers(values.get("wrappers", []))
    if not (isinstance(target.named, type) and issubclass(target.named, Backend)):
        return CustomEnv(target), wrappers, dict(values)
    if inspect.isabstract(target.named):
        raise UserError(f"{target.label} lacks the method make(self, spec).")
    return target(), wrappers, dict(values)


def _parse_member(group: str, where: str, values: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    if group == "callbacks":
        return parse_callback(where, values), dict(values)
    if group == "wrappers" and "_target_" in values:
        return CustomWrapper(parse_target(where, values, n_positional=1)), dict(values)
    return _parse_built_in(group, where, values)


def _parse_built_in(group: str, where: str, values: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    if "name" not in values and group in OPTIONAL_GROUPS:
        choices = " or ".join(f"{group}={name}" for name in built_in_names(group))
        raise UserError(f"{group}.{next(iter(values))} has no effect alone. Add {choices}.")
    if "name" not in values:
        extra = "" if group in ("vec", "logger") else ", or a _target_"
        raise UserError(f"{where} needs a name ({', '.join(built_in_names(group))}){extra}.")
    name = choose(f"{where}.name", str(values["name"]), built_in_names(group))
    options: Any = validate(schema_of(group, name), with_built_in_defaults(group, name, values), where)
    return options, {"name": name, **as_values(options)}


def _parse_backend_with_target(name: str, values: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Checks a backend that wraps a user's class. The keys that it lacks are that class's arguments."""
    schema: Any = schema_of("env", name)
    known = option_names(schema)
    given = with_built_in_defaults("env", name, values)
    options = validate(schema, {key: value for key, value in given.items() if key in known}, "env")
    arguments = {key: value for key, value in given.items() if key not in known or key == "_target_"}
    target = parse_target("env", arguments, schema.target_positionals, schema.target_offers, known)
    return replace(options, _target_=target), {"name": name, **as_values(options), **arguments}
