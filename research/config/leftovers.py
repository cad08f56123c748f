"""Clears up what composition leaves behind, and explains files that landed in the wrong place."""

from collections.abc import Collection
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig

from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, Folders
from research.config.parse import built_in_names, schema_of
from research.errors import UserError, choose
from research.options import option_names


def drop_leftovers(values: dict[Any, Any], typed: Collection[str], folders: Folders) -> None:
    """Removes what an experiment set for a choice that was replaced. `typed` are the command line's keys."""
    _require_headers(values, folders)
    for group in LIST_GROUPS:
        if isinstance(values.setdefault(group, {}), dict):
            _drop_stubs(group, values[group], typed, folders)
    for group in SINGLE_GROUPS:
        if group in typed and isinstance(values.get(group), dict):
            _drop_foreign_options(group, values[group], typed, folders)


def missing_header(file: object, package: str) -> UserError:
    return UserError(f"{file} lacks its header. Make `# @package {package}` its first line.")


def _require_headers(values: dict[str, Any], folders: Folders) -> None:
    if isinstance(values.get("experiment"), dict):
        name = HydraConfig.get().runtime.choices.get("experiment", "")
        raise missing_header(folders.choices("experiment").get(name, "The experiment"), "_global_")
    for group in LIST_GROUPS:
        if isinstance(members := values.get(group), dict) and {"name", "_target_"} & members.keys():
            raise missing_header(f"A file in {group}/", f"{group}.NAME")


def _drop_stubs(group: str, members: dict[str, Any], typed: Collection[str], folders: Folders) -> None:
    for label, options in list(members.items()):
        if not isinstance(options, dict) or {"name", "_target_"} & options.keys():
            continue
        choose(group, label, folders.choices(group))
        for key in typed:
            if key.startswith(f"{group}.{label}."):
                listed = ",".join([*(name for name, node in members.items() if node.get("name")), label])
                raise UserError(f"{key} has no effect, since {label} is not in use. Add {group}=[{listed}].")
        del members[label]


def _drop_foreign_options(
    group: str, options: dict[str, Any], typed: Collection[str], folders: Folders
) -> None:
    chosen = folders.choices(group)[HydraConfig.get().runtime.choices[group]]
    in_file: Any = yaml.safe_load(chosen.read_text("utf-8")) or {}
    own = {"name", *in_file.get(group, in_file)}
    if options.get("name") in built_in_names(group):
        own.update(option_names(schema_of(group, options["name"])))
    for key in [key for key in options if key not in own and f"{group}.{key}" not in typed]:
        if any(key in option_names(schema_of(group, name)) for name in built_in_names(group)):
            del options[key]
