"""python -m research.generate run=RUN_DIR count=N out=DIR [env.KEY=...]"""

from datetime import datetime
from pathlib import Path

from research.analysis.levels import save_level_sheet, save_levels
from research.config.play_command import read_play_command
from research.config.schemas.commands import Generate
from research.envs.stack import probe
from research.errors import UserError, reported_briefly
from research.runs.stored_config import config_to_play

__all__: list[str] = []

SHEET_LEVELS = 64


def main() -> None:
    command, changes = read_play_command("generate", "Writes levels made by a run's policy.", Generate)
    config = config_to_play(command, changes)
    if (rules := probe(config).metadata.get("pcgrl")) is None:
        raise UserError(
            f"run={command.run} plays a game and makes no levels. Score it with research.evaluate."
        )
    out = Path(command.out or f"{command.run}/levels/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}").expanduser()
    records, sheet = out / "levels.jsonl", out / "levels.png"
    if out.is_file() or records.exists() or sheet.exists():
        raise UserError(f"out={out} is a file or already holds levels. Name another folder.")

    from research.learning.trained import (
        load_trained,
    )  # Torch takes seconds to load, so bad input is refused first.

    with load_trained(command, config, command.count) as trained:
        episodes = trained.play(command.count)
    out.mkdir(parents=True, exist_ok=True)
    save_levels(rules, episodes, records)
    shown = save_level_sheet(rules, episodes, sheet, SHEET_LEVELS)
    playable, successful = (episodes.scores[name].sum() for name in ("playable", "success"))
    print(f"{command.count} levels, {playable} playable and {successful} successful: {records}")
    print(f"The first {shown} as a picture: {sheet}")


if __name__ == "__main__":
    with reported_briefly():
        main()
