"""The command lines that all commands share, and the options of those that work from stored runs."""

import argparse
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, Folders, built_in_values
from research.config.overrides import parse_override, require_none_undone, single_value
from research.config.values import with_value
from research.core.options import option_fields, option_names, validate

Command = TypeVar("Command")

# What may be played differently from how it was trained.
RUN_SECTIONS = ("experiment", "env", "vec", "wrappers", "versus", "train", "eval", "incidental")


def overrides_parser(name: str, description: str, epilog: Iterable[str] = ()) -> argparse.ArgumentParser:
    """The parser of `python -m research.NAME`, which takes overrides and --config-dir."""
    parser = argparse.ArgumentParser(
        f"python -m research.{name}",
        description=description,
        epilog="\n".join(epilog),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", help="each as KEY=VALUE")
    parser.add_argument(
        "-cd", "--config-dir", type=Path, metavar="DIR", help="a folder with your own configs and modules"
    )
    return parser


def composing_parser(name: str, description: str, epilog: Iterable[str] = ()) -> argparse.ArgumentParser:
    """The parser of a command that composes a training config, and so takes --config-name too."""
    parser = overrides_parser(name, description, epilog)
    parser.add_argument(
        "-cn", "--config-name", metavar="NAME", help="a file in that folder to start from, in place of ours"
    )
    return parser


def option_lines(schema: Any, values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """A line of help for each option of a schema."""
    for entry in option_fields(schema):
        yield option_line(prefix + entry.name, values.get(entry.name, "???"), entry.metadata["description"])


def option_line(key: str, value: Any, description: str = "") -> str:
    setting = f"{key}={value if isinstance(value, str) else json.dumps(value, default=str)}"
    return f"  {setting:<42}  {description}".rstrip()


def read_command(name: str, description: str, schema: type[Command]) -> Command:
    """The options that the command line gives the command `name`."""
    return _read(name, description, schema, ())[0]


def read_play_command(name: str, description: str, schema: type[Command]) -> tuple[Command, dict[str, Any]]:
    """The command's options, and the values that it changes in the run's config, by dotted key."""
    return _read(name, description, schema, RUN_SECTIONS)


def request_for(schema: type[Command], name: str, **given: Any) -> Command:
    """The options of the command `name`, as Python gives them. What is not given takes its default."""
    defaults = {key: value for key, value in built_in_values(name).items() if key in option_names(schema)}
    return validate(schema, defaults | {key: value for key, value in given.items() if value is not None}, "")


def _read(
    name: str, description: str, schema: type[Command], sections: tuple[str, ...]
) -> tuple[Command, dict[str, Any]]:
    options = built_in_values(name)
    parser = overrides_parser(name, description, ["options:", *option_lines(schema, options)])
    arguments = parser.parse_intermixed_args()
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
            options = with_value(options, key, single_value(override))
    return validate(schema, options, ""), changes
