"""The command line that all commands share."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from research.config.folders import Folders


def overrides_parser(
    name: str, description: str, epilog: Iterable[str] = (), *, add_help: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"python -m research.{name}",
        description=description,
        epilog="\n".join(epilog),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=add_help,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", help="each as KEY=VALUE")
    parser.add_argument(
        "-cd", "--config-dir", type=Path, metavar="DIR", help="a folder with your own configs and modules"
    )
    return parser


def composing_parser(
    name: str, description: str, epilog: Iterable[str] = (), *, add_help: bool = True
) -> argparse.ArgumentParser:
    """For a command that composes a training config."""
    parser = overrides_parser(name, description, epilog, add_help=add_help)
    parser.add_argument(
        "-cn", "--config-name", metavar="NAME", help="a file in that folder to start from, in place of ours"
    )
    return parser


def folders_of(arguments: argparse.Namespace) -> Folders:
    return Folders.at(arguments.config_dir, arguments.config_name)
