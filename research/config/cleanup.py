"""Removes what an experiment has set for a choice that was replaced, and refuses keys that nothing reads.

It goes by the built-in files and not by the schemas, which are slow to import.
"""

from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from research.config.config_file import read_config_file
from research.config.folders import (
    LEARNER_GROUPS,
    LIST_GROUPS,
    OPTIONAL_GROUPS,
    PLAIN_SECTIONS,
    SINGLE_GROUPS,
    Folders,
    built_in_names,
    built_in_values,
    with_built_in_defaults,
)
from research.config.overrides import missing_header
from research.config.values import is_among
from research.core.errors import UserError, choose, suggest

# SB3's algorithms with a replay buffer use these names for other things than the rest do.
HOMONYMS = ("n_steps", "ent_coef")


@dataclass(frozen=True)
class _Origins:
    """Where a composed config's values came from."""

    # What the command line sets, by key or group.
    typed: Mapping[str, Any]
    # The name of each group's file.
    chosen: Mapping[str, Any]
    folders: Folders

    def file_of(self, group: str) -> dict[str, Any]:
        """The values of a group's chosen file, over those of any custom class's file that it builds on."""
        files = self.lineage_of(group)
        bases = [file for file in files[1:] if "_target_" in file]
        return dict(ChainMap(*files[:1], *bases))

    def lineage_of(self, group: str) -> list[dict[Any, Any]]:
        choices = self.folders.choices(group)
        return _lineage(choices.get(str(self.chosen.get(group))), group, choices)

    def meant_keys(self, group: str) -> set[str]:
        """The keys of a section that were typed, or that stand in the file which made its choice."""
        meant = {key.split(".")[1] for key in self.typed if key.startswith(f"{group}.")}
        if f"{group}._target_" in self.typed and group in LEARNER_GROUPS:
            return meant
        file = self.file_of(group)
        in_file = _keys_of(file.get(group, file))
        if "_target_" in in_file or group in self.typed:
            meant.update(in_file)
        if group not in self.typed:
            meant.update(_keys_of(self.file_of("experiment").get(group)))
            if self.folders.user and self.folders.has_custom_primary:
                primary = read_config_file(self.folders.user / f"{self.folders.primary}.yaml")
                meant.update(_keys_of(primary.values.get(group)))
        return meant


def clean_up(
    values: dict[Any, Any], typed: Mapping[str, Any], chosen: Mapping[str, Any], folders: Folders
) -> None:
    """Fits composed `values` to the `chosen` file of each group, and to what was `typed`."""
    origins = _Origins(typed, chosen, folders)
    if isinstance(values.get("experiment"), dict):
        raise missing_header("The experiment", "_global_")
    # The members whose options were typed are then those of the stored config.
    goes_over_stored = values.get("resume") and "experiment" not in typed
    for group in LIST_GROUPS:
        members = values.setdefault(group, {})
        if _is_whole(members):
            raise missing_header(f"A file in {group}/", f"{group}.NAME")
        if isinstance(members, dict) and not goes_over_stored:
            if group in typed:
                _drop_unlisted(group, members, origins)
            _drop_stubs(group, members, origins)
    for group in OPTIONAL_GROUPS:
        if typed.get(group) == "none":
            _drop_section(group, values, typed)
    _drop_options_of_replaced_kinds(values.get("kinds"), typed)
    for group in SINGLE_GROUPS:
        options = values.get(group)
        if not isinstance(options, dict):
            continue
        if group in typed:
            _restore_choice(group, options, origins)
        if group == "algo":
            _restore_homonyms(options, origins)
        if group in LEARNER_GROUPS and "_target_" in options:
            from research.config.custom_parts import drop_unshared_options  # It loads the schemas.

            drop_unshared_options(group, options, _inherited(group, options, origins.meant_keys(group)))
        elif group in typed:
            _drop_foreign_options(group, options, origins.meant_keys(group))


def _drop_section(group: str, values: dict[Any, Any], typed: Collection[str]) -> None:
    for key in typed:
        if key.startswith(f"{group}."):
            raise UserError(f"{key} has no effect with {group}=none. Leave one of them out.")
    values.pop(group, None)


def _is_whole(member: Any) -> bool:
    return isinstance(member, dict) and bool({"name", "_target_"} & member.keys())


def _restore_choice(group: str, options: dict[str, Any], origins: _Origins) -> None:
    """Puts back the typed choice's built-in or class. An experiment is merged last, and may name another."""
    file = origins.file_of(group)
    section = file.get(group, file)
    if not isinstance(section, dict):
        return
    for key in ("name", "_target_"):
        # With ???, a backend such as `pettingzoo` leaves the game's class to the experiment.
        is_fixed = key in section and section[key] != "???" and "${" not in str(section[key])
        if is_fixed and f"{group}.{key}" not in origins.typed:
            options[key] = section[key]
    may_include_class = group == "env" and "name" not in section
    if "_target_" not in origins.meant_keys(group) and not may_include_class:
        options.pop("_target_", None)


def replays(algorithm: Any) -> bool:
    """Whether that is the name of a built-in algorithm with a replay buffer."""
    return "buffer_size" in _options_of("algo", algorithm)


def _restore_homonyms(options: dict[str, Any], origins: _Origins) -> None:
    """Puts back the chosen algorithm's `HOMONYMS`, where a file has set them for one of the other sort."""
    folders = origins.folders
    files = origins.lineage_of("experiment")
    if folders.user and folders.has_custom_primary:
        primary = folders.user / f"{folders.primary}.yaml"
        files += _lineage(primary, "experiment", folders.choices("experiment"))
    chosen = origins.file_of("algo")
    for key in HOMONYMS:
        if key not in options or f"algo.{key}" in origins.typed or "${" in str(chosen.get(key)):
            continue
        setter = next((index for index, file in enumerate(files) if key in _keys_of(file.get("algo"))), None)
        if setter is None or not ("algo" in origins.typed or _algorithm_of(files[:setter])):
            continue
        replaced = _algorithm_of(files[setter:])
        if replaced != origins.chosen.get("algo") and _has_replay_buffer(options) != replays(replaced):
            del options[key]
            options |= {key: chosen[key]} if key in chosen else {}


def _has_replay_buffer(options: dict[str, Any]) -> bool:
    if "_target_" not in options:
        return replays(options.get("name"))
    from research.config.custom_parts import is_off_policy  # It loads the schemas.

    return is_off_policy(options)


def _lineage(path: Path | None, group: str, choices: Mapping[str, Path]) -> list[dict[Any, Any]]:
    """The values of a file, and then of the group's files that it builds on. Earlier ones take precedence."""
    if path is None:
        return []
    files = [read_config_file(path).values]
    for entry in reversed(files[0].get("defaults") or []):
        files += _lineage(choices.get(str(entry).removeprefix(f"/{group}/")), group, choices)
    return files


def _algorithm_of(files: list[dict[Any, Any]]) -> Any:
    """The algorithm that the first of these files to choose one has chosen, or None."""
    entries = (entry for file in files for entry in file.get("defaults") or [] if isinstance(entry, dict))
    return next(
        filter(None, (entry.get("override /algo") or entry.get("override algo") for entry in entries)), None
    )


def _drop_unlisted(group: str, members: dict[str, Any], origins: _Origins) -> None:
    """Makes a typed list replace the members that an experiment has written out, too."""
    choices = origins.folders.choices(group)
    files = [read_config_file(choices[name]) for name in origins.typed[group] or ()]
    if any("defaults" in file.values for file in files):
        return  # What those include has other labels.
    listed = {str(file.package).removeprefix("_global_.").removeprefix(f"{group}.") for file in files}
    listed.update(label for file in files for label in _keys_of(file.values.get(group, file.values)))
    for label, options in list(members.items()):
        is_typed = any(is_among(key, [f"{group}.{label}"]) for key in origins.typed)
        if _is_whole(options) and label not in listed and not is_typed:
            del members[label]


def _drop_stubs(group: str, members: dict[str, Any], origins: _Origins) -> None:
    """Removes the options that an experiment has for members which are not in the list."""
    for label, options in list(members.items()):
        if not isinstance(options, dict) or _is_whole(options):
            continue
        choose(group, str(label), origins.folders.choices(group))
        for key in origins.typed:
            if is_among(key, [f"{group}.{label}"]):
                listed = ",".join([*(str(name) for name, node in members.items() if _is_whole(node)), label])
                raise UserError(f"{key} has no effect, since {label} is not in use. Add {group}=[{listed}].")
        del members[label]


def _drop_options_of_replaced_kinds(kinds: Any, typed: Collection[str]) -> None:
    """Where a kind's built-in was typed, it keeps the experiment's options as far as it has them."""
    for kind, groups in kinds.items() if isinstance(kinds, dict) else ():
        for group in LEARNER_GROUPS:
            where = f"kinds.{kind}.{group}"
            options = groups.get(group) if isinstance(groups, dict) else None
            if where in typed and isinstance(options, dict) and options.get("_target_", "") is None:
                meant = [key.split(".")[3] for key in typed if key.startswith(f"{where}.")]
                _drop_foreign_options(group, options, meant)
                for key in set(HOMONYMS) - set(meant) if replays(options.get("name")) else ():
                    options.pop(key, None)


def _drop_foreign_options(group: str, options: dict[str, Any], meant: Collection[str]) -> None:
    """Of a replaced choice's options, keeps those that the new built-in has too."""
    shared = _options_of(group, options.get("name"))
    for key in _inherited(group, options, meant):
        if key not in shared:
            del options[key]


def _inherited(group: str, options: Mapping[str, Any], meant: Collection[str]) -> list[str]:
    """The options of built-ins that nobody has set for the present choice."""
    built_in = {key for name in built_in_names(group) for key in _options_of(group, name)}
    return [key for key in options if key in built_in and key not in meant]


def _options_of(group: str, name: Any) -> list[str]:
    return list(with_built_in_defaults(group, name, {})) if name in built_in_names(group) else []


def _keys_of(section: Any) -> list[str]:
    return list(section) if isinstance(section, dict) else []


def require_known_sections(values: Mapping[str, Any]) -> None:
    """Refuses a key at the top of a config that is neither an option nor a section."""
    if "search" in values:
        raise UserError("search is for python -m research.tune. Leave it out here.")
    known = [*built_in_values("config"), *SINGLE_GROUPS, *LIST_GROUPS, "kinds"]
    # With the dotted keys, `n_envs` finds `vec.n_envs`.
    dotted = [f"{name}.{key}" for name in known for key in _keys_of(values.get(name))]
    for key in values:
        if key not in known:
            raise UserError(f"{key} is not an option. {suggest(key, ['experiment', *known, *dotted])}")


def require_known_keys(values: Mapping[str, Any]) -> None:
    """Refuses a misspelt key of a new run at once. The schemas would too, once they have loaded."""
    require_known_sections(values)
    for name in PLAIN_SECTIONS:
        _require_among(name, values.get(name), built_in_values("config")[name])
    for group, where, node in chosen_parts(values):
        if "_target_" not in node and (options := _options_of(group, node.get("name"))):
            _require_among(where, node, ["name", *options])


def _require_among(where: str, section: Any, known: Collection[str]) -> None:
    for key in _keys_of(section):
        if key not in known:
            raise UserError(f"{where}.{key} is not an option. {suggest(key, known, f'{where}.')}")


def chosen_parts(values: Mapping[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    """The group, the dotted key and the values of each part of a config, such as a wrapper."""
    parts = [(group, group, values.get(group)) for group in SINGLE_GROUPS]
    for group in LIST_GROUPS:
        parts += [(group, f"{group}.{label}", values[group][label]) for label in _keys_of(values.get(group))]
    return [(group, where, node) for group, where, node in parts if isinstance(node, dict)]
