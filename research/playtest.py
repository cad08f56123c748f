"""python -m research.playtest problem=GAME levels=SOURCE out=DIR, or run=RUN_DIR out=DIR"""

from datetime import datetime
from pathlib import Path
from typing import Any

from research.config.commands import read_play_command
from research.config.schemas.playtest import PlaytestOptions
from research.core.errors import UserError, reported_briefly
from research.playtesting.page import playtest_folder
from research.system.files import user_path

__all__: list[str] = []


def main() -> None:
    description = "Tests levels with simulated players, or a game with a run's policy, and writes a page."
    command, changes = read_play_command("playtest", description, PlaytestOptions)
    if (command.run is None) == (command.levels is None):
        raise UserError(
            "Give either levels=SOURCE with problem=GAME to test levels, or run=RUN to test a game."
        )
    out = user_path(command.out or f"playtests/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
    with playtest_folder(out):
        if command.run is None:
            _playtest_levels(command, changes, out)
        else:
            _playtest_run(command, changes, out)


def _playtest_levels(command: PlaytestOptions, changes: dict[str, Any], out: Path) -> None:
    raise NotImplementedError


def _playtest_run(command: PlaytestOptions, changes: dict[str, Any], out: Path) -> None:
    raise NotImplementedError


if __name__ == "__main__":
    with reported_briefly():
        main()
