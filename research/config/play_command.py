"""The command line of the commands that play a trained policy."""

import argparse
from pathlib import Path
from typing import Any, TypeVar

from research.config.folders import Folders, built_in_values
from research.config.help import option_lines
from research.config.overrides import parse_override, single_value, with_value
from research.options import validate

Command = TypeVar("Command")

# What may be played differently from how it was trained.
RUN_SECTIONS = ("experiment", "env", "vec", "wrappers", "versus", "eval")


def read_play_command(name: str, description: str, schema: type[Command]) -> tuple[Command, dict[str, Any]]:
    """The command's own options, and the values that it changes in the run's config, by dotted key."""
    own = dict(built_in_values(name))
    parser = argparse.ArgumentParser(
        f"python -m research.{name}",
        description=description,
        epilog="\n".join(["options (KEY=VALUE):", *option_lines(schema, own)]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "overrides", nargs="*", help="the options below, and env.KEY=VALUE to change the run's"
    )
    parser.add_argument(
        "-cd", "--config-dir", type=Path, metavar="DIR", help="where your modules are, if they moved"
    )
    arguments = parser.parse_intermixed_args()
    folder = Folders(arguments.config_dir and arguments.config_dir.expanduser().resolve()).user
    changes: dict[str, Any] = {"import_paths": [str(folder)]} if folder else {}
    for override in map(parse_override, arguments.overrides):
        key = override.key_or_group
        if key.partition(".")[0] in RUN_SECTIONS:
            changes[key] = single_value(override)
        else:
            own = with_value(own, key, single_value(override))
    return validate(schema, own, ""), changes
