"""Writes generated levels as data, as files for editors and engines, and as a picture."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from research.generation.level import Level
from research.media.pictures import sheet_of
from research.pcgrl.art import Art, draw_level
from research.pcgrl.level_files.formats import files_of
from research.pcgrl.level_files.tiled.art import read_art
from research.pcgrl.rules import Rules
from research.system.files import replacing, replacing_path, user_path, write_bytes
from research.system.progress import Progress

SHEET_PIXELS = 16_000_000


def art_of(rules: Rules, tileset: str | None) -> Art:
    return Art(rules.tiles) if tileset is None else read_art(user_path(tileset), rules)


def save_records(levels: Iterable[Level], path: Path) -> None:
    with replacing(path) as file:
        file.writelines(f"{level.as_json()}\n".encode() for level in levels)


def save_level_files(levels: Sequence[Level], format_name: str, folder: Path, art: Art) -> None:
    digits = len(str(len(levels)))
    named = ((f"level-{number:0{digits}}", level.map) for number, level in enumerate(levels, start=1))
    with Progress(f"Writing {format_name} files", len(levels), "levels") as progress:
        for done, (name, content) in enumerate(files_of(named, format_name, art)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(folder / name, content)
            progress.show(min(done, len(levels)))


def save_level_sheet(
    levels: Sequence[Level], path: Path, art: Art | None = None, *, solutions: bool = True
) -> int:
    """Draws as many of the levels as fit on a sheet, and returns their number."""
    height, width, _ = draw_level(levels[0].rules, levels[0].map).shape
    shown = levels[: max(1, SHEET_PIXELS // (height * width))]
    pictures = (
        draw_level(level.rules, level.map, path=level.solution() if solutions else (), art=art)
        for level in shown
    )
    captions = [f"{number}. {level.caption()}" for number, level in enumerate(shown, start=1)]
    with replacing_path(path) as partial:
        sheet_of(pictures, captions).save(partial)
    return len(shown)
