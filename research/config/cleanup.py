"""Clears up what composition leaves behind, and explains files that landed in the wrong place."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from research.config.config_file import read_config_file
from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, Folders, built_in_names, built_in_values
from research.config.hydra_errors import config_errors_explained, missing_header
from research.config.overrides import parse_override
from research.config.own_parts import names_extractor, shared_algorithm_keys, users_parameters
from research.config.parse import schema_of
from research.config.references import is_among
from research.config.schemas.policy import Mlp, Policy
from research.config.target import import_target
from research.core.errors import UserError, choose
from research.core.options import option_names

_LEARNER_GROUPS = ("algo", "policy")


def clean_up(values: dict[Any, Any], typed: Collection[str], folders: Folders) -> None:
    """Removes what an experiment set for a choice that was replaced. `typed` are the command line's keys."""
    _require_headers(values, folders)
    # The members whose options were typed are then those of the stored config.
    goes_over_stored = values.get("resume") and "experiment" not in typed
    for group in LIST_GROUPS:
        if isinstance(values.setdefault(group, {}), dict) and not goes_over_stored:
            if group in typed:
                _drop_unlisted(group, values[group], typed, folders)
            _drop_stubs(group, values[group], typed, folders)
    if "imitation" in typed and chosen("imitation") == "none":
        for key in typed:
            if key.startswith("imitation."):
                raise UserError(f"{key} has no effect with imitation=none. Leave one of them out.")
        values.pop("imitation", None)
    _drop_options_of_replaced_kinds(values.get("kinds"), typed)
    for group in SINGLE_GROUPS:
        options = values.get(group)
        if not isinstance(options, dict):
            continue
        if group in typed:
            _restore_choice(group, options, typed, folders)
        if group in _LEARNER_GROUPS and "_target_" in options:
            fit = _fit_to_own_algorithm if group == "algo" else _fit_to_own_policy
            fit(options, _meant_keys(group, typed, folders))
            if options.get("name") in built_in_names(group):
                del options["name"]
        elif group in typed:
            _drop_foreign_options(group, options, _meant_keys(group, typed, folders))


def chosen(group: str) -> str:
    """The name of the job's file in that group, or an empty text."""
    with config_errors_explained():
        return str(HydraConfig.get().runtime.choices.get(group) or "")


def _require_headers(values: dict[str, Any], folders: Folders) -> None:
    if isinstance(values.get("experiment"), dict):
        name = chosen("experiment")
        raise missing_header(folders.choices("experiment").get(name, "The experiment"), "_global_")
    for group in LIST_GROUPS:
        if _is_whole(values.get(group)):
            raise missing_header(f"A file in {group}/", f"{group}.NAME")


def _is_whole(member: Any) -> bool:
    return isinstance(member, dict) and bool({"name", "_target_"} & member.keys())


def _restore_choice(group: str, options: dict[str, Any], typed: Collection[str], folders: Folders) -> None:
    """An experiment is merged last, and may have named another built-in or class than the typed choice."""
    in_file = _read(folders.choices(group).get(chosen(group)))
    section = in_file.get(group, in_file)
    if not isinstance(section, dict):
        return
    for key in ("name", "_target_"):
        # With ???, a backend such as `pettingzoo` leaves the game's class to the experiment.
        is_fixed = key in section and section[key] != "???" and "${" not in str(section[key])
        if is_fixed and f"{group}.{key}" not in typed:
            options[key] = section[key]
    may_include_class = group == "env" and "name" not in section
    if "_target_" not in _meant_keys(group, typed, folders) and not may_include_class:
        options.pop("_target_", None)


def _drop_unlisted(group: str, members: dict[str, Any], typed: Collection[str], folders: Folders) -> None:
    """A typed list replaces the members that an experiment has written out, too."""
    files = [read_config_file(folders.choices(group)[name]) for name in _typed_list(group)]
    if any("defaults" in file.values for file in files):
        return  # What those include has labels of its own.
    listed = {str(file.package).removeprefix("_global_.").removeprefix(f"{group}.") for file in files}
    listed.update(label for file in files for label in _keys_of(file.values.get(group, file.values)))
    for label, options in list(members.items()):
        where = f"{group}.{label}"
        if _is_whole(options) and label not in listed and not any(is_among(key, [where]) for key in typed):
            del members[label]


def _typed_list(group: str) -> list[str]:
    lines = OmegaConf.to_container(HydraConfig.get().overrides.task)
    overrides = [parse_override(line) for line in cast(list[str], lines)]
    names = [override.value() for override in overrides if override.key_or_group == group][-1]
    return [str(name) for name in names] if isinstance(names, list) else []


def _drop_options_of_replaced_kinds(kinds: Any, typed: Collection[str]) -> None:
    """Where a kind's built-in was typed, it keeps the experiment's options as far as it has them."""
    for kind, groups in kinds.items() if isinstance(kinds, dict) else ():
        for group in _LEARNER_GROUPS:
            where = f"kinds.{kind}.{group}"
            options = groups.get(group) if isinstance(groups, dict) else None
            if where in typed and isinstance(options, dict) and options.get("_target_", "") is None:
                meant = [key.split(".")[3] for key in typed if key.startswith(f"{where}.")]
                _drop_foreign_options(group, options, meant)


def _drop_stubs(group: str, members: dict[str, Any], typed: Collection[str], folders: Folders) -> None:
    for label, options in list(members.items()):
        if not isinstance(options, dict) or _is_whole(options):
            continue
        choose(group, str(label), folders.choices(group))
        for key in typed:
            if is_among(key, [f"{group}.{label}"]):
                listed = ",".join([*(str(name) for name, node in members.items() if _is_whole(node)), label])
                raise UserError(f"{key} has no effect, since {label} is not in use. Add {group}=[{listed}].")
        del members[label]


def _drop_foreign_options(group: str, options: dict[str, Any], meant: Collection[str]) -> None:
    """Of a replaced choice's options, keeps those that the new built-in has too."""
    own = (
        option_names(schema_of(group, options["name"]))
        if options.get("name") in built_in_names(group)
        else []
    )
    for key in _inherited(group, options, meant):
        if key not in own:
            del options[key]


def _fit_to_own_algorithm(options: dict[str, Any], meant: Collection[str]) -> None:
    """A subclass of PPO keeps what `ppo` and the experiment set. Another class keeps what it shares."""
    shared = shared_algorithm_keys(import_target("algo", options))
    for key in _inherited("algo", options, meant):
        if key not in shared:
            del options[key]


def _fit_to_own_policy(options: dict[str, Any], meant: Collection[str]) -> None:
    """An extractor feeds the layers of `mlp`. A whole policy keeps its own defaults in place of those."""
    target = import_target("policy", options)
    is_extractor, defaults = names_extractor(target), built_in_values("policy", "mlp")
    over_mlp = options.get("name", "mlp") == "mlp"
    for key in _inherited("policy", options, meant):
        is_shared = key in option_names(Mlp if over_mlp else Policy) and key not in users_parameters(
            target.named
        )
        if not is_shared or (options[key] == defaults[key] and not is_extractor):
            del options[key]


def _inherited(group: str, options: Mapping[str, Any], meant: Collection[str]) -> list[str]:
    """The options of built-ins that nobody has set for the present choice."""
    built_in = {key for name in built_in_names(group) for key in option_names(schema_of(group, name))}
    return [key for key in options if key in built_in and key not in meant]


def _meant_keys(group: str, typed: Collection[str], folders: Folders) -> set[str]:
    """The keys of a section that were typed, or that stand in the file which made its choice."""
    meant = {key.split(".")[1] for key in typed if key.startswith(f"{group}.")}
    if f"{group}._target_" in typed and group in _LEARNER_GROUPS:
        return meant
    in_file = _read(folders.choices(group).get(chosen(group)))
    own_keys = _keys_of(in_file.get(group, in_file))
    if "_target_" in own_keys or group in typed:
        meant.update(own_keys)
    if group not in typed:
        experiment = folders.choices("experiment").get(chosen("experiment"))
        primary = folders.choices("")[folders.primary] if folders.has_own_primary else None
        for file in (experiment, primary):
            meant.update(_keys_of(_read(file).get(group)))
    return meant


def _keys_of(section: Any) -> list[str]:
    return list(section) if isinstance(section, dict) else []


def _read(file: Path | None) -> dict[str, Any]:
    return read_config_file(file).values if file else {}
