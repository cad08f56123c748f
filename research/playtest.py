"""python -m research.playtest problem=GAME levels=SOURCE out=DIR, or run=RUN_DIR out=DIR"""

from datetime import datetime
from pathlib import Path
from typing import Any

from research.config.commands import read_play_command
from research.config.schemas.playtest import PlaytestOptions
from research.core.errors import UserError, reported_briefly, warn
from research.playtesting.page import LEVEL_ROWS, playtest_folder
from research.system.files import user_path

__all__: list[str] = []

MOST_NAMED = 5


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
    from research.playtesting.level_page import write_playtest
    from research.playtesting.levels import playtest_of

    playtest = playtest_of(command, changes)
    page = write_playtest(playtest, out)
    for level in playtest.misfits[:MOST_NAMED]:
        warn(f"{level.name} does not fit the game. {level.verdict.reason}")
    print(f"{playtest.summary()}\nPage: {page}\nRows: {out / LEVEL_ROWS}")


def _playtest_run(command: PlaytestOptions, changes: dict[str, Any], out: Path) -> None:
    from research.playtesting.games.command import playtest_game

    playtest_game(command, changes, out)


if __name__ == "__main__":
    with reported_briefly():
        main()
