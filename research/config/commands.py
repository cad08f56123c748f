"""The command line of the commands that work from stored runs."""

from typing import Any, TypeVar

from research.config.arguments import overrides_parser
from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, Folders, built_in_values
from research.config.help import option_lines
from research.config.overrides import parse_override, require_none_undone, single_value, with_value
from research.core.options import option_names, validate

Command = TypeVar("Command")

# What may be played differently from how it was trained.
RUN_SECTIONS = ("experiment", "env", "vec", "wrappers", "versus", "train", "eval", "incidental")


def read_command(name: str, description: str, schema: type[Command]) -> Command:
    return _read(name, description, schema, ())[0]


def read_play_command(name: str, description: str, schema: type[Command]) -> tuple[Command, dict[str, Any]]:
    """The command's own options, and the values that it changes in the run's config, by dotted key."""
    return _read(name, description, schema, RUN_SECTIONS)


def request_for(schema: type[Command], name: str, **given: Any) -> Command:
    """The options of the command `name`, as Python gives them. What is not given takes its default."""
    defaults = {key: value for key, value in built_in_values(name).items() if key in option_names(schema)}
    return validate(schema, defaults | {key: value for key, value in given.items() if value is not None}, "")


def _read(
    name: str, description: str, schema: type[Command], sections: tuple[str, ...]
) -> tuple[Command, dict[str, Any]]:
    own = dict(built_in_values(name))
    arguments = overrides_parser(
        name, description, ["options:", *option_lines(schema, own)]
    ).parse_intermixed_args()
    folder = Folders.at(arguments.config_dir).user
    changes: dict[str, Any] = {"import_paths": [str(folder)]} if folder else {}
    overrides = [parse_override(line) for line in arguments.overrides]
    require_none_undone(overrides, (*SINGLE_GROUPS, *LIST_GROUPS))
    for override in overrides:
        key = override.key_or_group
        if key.partition(".")[0] in sections:
            changes.pop(key, None)  # The changes are made in order.
            changes[key] = single_value(override)
        else:
            own = with_value(own, key, single_value(override))
    return validate(schema, own, ""), changes
