"""python -m research.generate run=RUN_DIR count=N out=DIR [env.KEY=...] [+targets.STAT=X]"""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from research.config.commands import read_play_command
from research.config.schemas.commands import GenerateOptions
from research.core.errors import RunError, UserError, reported_briefly
from research.generation.attempts import generate_levels, generator_rules
from research.generation.files import (
    art_of,
    document_of,
    save_level_files,
    save_level_sheet,
    save_records,
    scenes_of,
)
from research.generation.level import Levels
from research.pcgrl.art import Art
from research.pcgrl.level_files import require_format
from research.pcgrl.level_files.document import Document
from research.pcgrl.level_files.formats import LDTK
from research.pcgrl.representations import Repairs
from research.playing.saved_policy import open_policy
from research.system.files import user_path
from research.system.locks import output_folder_locked

__all__: list[str] = []

RECORDS, SHEET = "levels.jsonl", "levels.png"
SHEET_LEVELS = 64
MOST_NAMED = 3


def main() -> None:
    command, changes = read_play_command("generate", "Writes levels made by a run's policy.", GenerateOptions)
    policy = open_policy(command, changes)
    rules = generator_rules(policy)
    repairs = isinstance(rules.representation, Repairs)
    if command.keep is None and command.formats and not repairs:
        # A level's file goes into a game, and does not say whether it can be played.
        command = replace(command, keep=["playable"])
    for name in command.formats:
        require_format(name, rules.tiles)
    art = art_of(rules, command.tileset)
    scenes = scenes_of(rules, command.scenes)
    if scenes and "godot" not in command.formats:
        raise UserError("scenes are placed in Godot's scenes. Add formats=godot.")
    document = _document_of(command, art)
    usual = policy.source.home / f"levels/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
    out = user_path(command.out or usual)
    with output_folder_locked(out):
        if any((out / name).exists() for name in (RECORDS, SHEET, *command.formats)):
            raise UserError(f"out={out} already holds levels. Name another folder.")
        levels = generate_levels(policy, command)
        if levels:
            _write(levels, command, out, art, document, scenes)
    if len(levels) < command.count:
        advice = "Raise attempts, train for longer, or take any level with keep=all."
        if repairs and levels.missed_goals:
            missed = [f"{count} missed the goal for {name}" for name, count in levels.missed_goals.items()]
            advice = (
                f"Of the others, {', '.join(missed[:MOST_NAMED])}. Pin less, raise attempts, "
                "loosen a goal with +targets.NAME=[LOW,HIGH], or take any playable level with keep=playable."
            )
        raise RunError(
            f"{levels.attempts} attempts gave {len(levels)} of {command.count} levels that are kept. {advice}"
        )


def _document_of(command: GenerateOptions, art: Art) -> Document | None:
    """The user's map that the levels start from, and are written back into."""
    document = None
    if isinstance(command.start, str):
        document = document_of(command.start, art, command.ignore_layers, command.level)
    if LDTK in command.formats and (document is None or document.format != LDTK):
        raise UserError("formats=ldtk writes levels back into an LDtk project. Give that as start=FILE.")
    return document


def _write(
    levels: Levels,
    command: GenerateOptions,
    out: Path,
    art: Art,
    document: Document | None,
    scenes: dict[str, str],
) -> None:
    save_records(levels, out / RECORDS)
    look = document if document is not None and document.has_art else art
    shown = save_level_sheet(levels[:SHEET_LEVELS], out / SHEET, look, solutions=command.solutions)
    playable = sum(level.playable for level in levels)
    successful = sum(level.success for level in levels)
    print(
        f"{len(levels)} levels from {levels.attempts} attempts, "
        f"{playable} playable and {successful} successful"
    )
    print(f"Levels: {out / RECORDS}\nThe first {shown} as a picture: {out / SHEET}")
    # The map's own format comes last, since the map may lack a tile that some level needs.
    own_format = document and document.format
    for name in sorted(dict.fromkeys(command.formats), key=lambda name: name == own_format):
        save_level_files(levels, name, out / name, art, document, scenes)


if __name__ == "__main__":
    with reported_briefly():
        main()
