"""python -m research.generate run=RUN_DIR count=N out=DIR [env.KEY=...] [+targets.STAT=X]"""

from datetime import datetime
from pathlib import Path

from research.analysis.brief import collect_levels, level_options, size_changes, target_options
from research.analysis.levels import save_level_files, save_level_sheet, save_records
from research.config.commands import read_play_command
from research.config.schemas.commands import Generate
from research.envs.stack import probe
from research.errors import RunError, UserError, reported_briefly
from research.runs.stored_config import config_to_play, source_of

__all__: list[str] = []

SHEET_LEVELS = 64


def main() -> None:
    command, changes = read_play_command("generate", "Writes levels made by a run's policy.", Generate)
    probed = probe(config := config_to_play(command, changes))
    if probed is None or "pcgrl" not in probed.metadata:
        raise UserError(
            f"run={command.run} plays a game and makes no levels. Score it with research.evaluate."
        )
    given = level_options(command, probed.metadata["pcgrl"])
    if given:
        probed = probe(config := config_to_play(command, changes | size_changes(given, changes)))
        assert probed is not None
    rules, options = probed.metadata["pcgrl"], given | target_options(probed.metadata, command.targets)
    out = Path(
        command.out or source_of(command).home / f"levels/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
    ).expanduser()
    records, sheet = out / "levels.jsonl", out / "levels.png"
    if out.is_file() or any(path.exists() for path in (records, sheet, *map(out.joinpath, command.formats))):
        raise UserError(f"out={out} is a file or already holds levels. Name another folder.")

    # Torch takes seconds to load, so bad input is refused first.
    from research.learning.trained import Trained

    levels, attempts = collect_levels(command, rules, options, Trained(command, config, probed).play)
    if levels:
        out.mkdir(parents=True, exist_ok=True)
        save_records(levels, records)
        for name in dict.fromkeys(command.formats):
            save_level_files(rules, levels, name, out / name)
        shown = save_level_sheet(rules, levels[:SHEET_LEVELS], sheet, solutions=command.solutions)
        playable, successful = sum(level.playable for level in levels), sum(level.success for level in levels)
        print(
            f"{len(levels)} levels from {attempts} attempts, {playable} playable and {successful} successful"
        )
        print(f"Levels: {records}\nThe first {shown} as a picture: {sheet}")
    if len(levels) < command.count:
        raise RunError(
            f"{attempts} attempts gave {len(levels)} of {command.count} levels. Raise attempts, or keep more."
        )


if __name__ == "__main__":
    with reported_briefly():
        main()
