"""Writes generated levels as data, as files for editors and engines, and as a picture."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from research.core.errors import UserError, collected_warnings, suggest, warn
from research.generation.level import Level
from research.media.pictures import sheet_of
from research.pcgrl.art import Art, draw_level
from research.pcgrl.level_files import read_document
from research.pcgrl.level_files.document import Document
from research.pcgrl.level_files.formats import Named, files_of
from research.pcgrl.level_files.godot.art import GodotArt
from research.pcgrl.level_files.godot.values import RESOURCE_PREFIX, resource_path
from research.pcgrl.level_files.legend import Legend
from research.pcgrl.level_files.tiled.art import read_art
from research.pcgrl.level_files.tiled.document import TiledMap
from research.pcgrl.rules import Rules
from research.pcgrl.sources import numbered_name
from research.system.files import replacing, replacing_path, user_path, write_bytes
from research.system.progress import Progress

SHEET_PIXELS = 16_000_000


def art_of(rules: Rules, tileset: str | None) -> Art:
    """The built-in art, or that of a Tiled tileset or a Godot `TileSet`."""
    art = Art(rules.tiles, rules)
    if tileset is None:
        return art
    path = user_path(tileset)
    if path.suffix.lower() in (".res", ".tscn", ".scn"):
        raise UserError(
            f"tileset={path} is not read. In Godot's inspector, save the TileSet as a .tres file."
        )
    return GodotArt(path, art) if path.suffix.lower() == ".tres" else read_art(path, art)


def document_of(
    start: str, art: Art, ignore_layers: Sequence[str] = (), level: int | str | None = None
) -> Document | None:
    """The map that levels are written back into, unless `art` is a Tiled tileset that it does not use."""
    document = read_document(user_path(start), art, ignore_layers=ignore_layers, level=level)
    if isinstance(document, TiledMap) and isinstance(art, TiledMap):
        wanted = {art.files.found[name] for name in art.canvas.external}
        if not wanted.issubset(document.files.found.values()):
            return None
    return document


def scenes_of(rules: Rules, scenes: Mapping[str, str]) -> dict[str, str]:
    """The `res://` path of each scene that the user has named, by the name of its tile."""
    legend = Legend(rules.tiles, allow_free=False)
    paths = {}
    for word, scene in scenes.items():
        tile = legend.tile_of_class(str(word))
        if tile is None:
            raise UserError(f"scenes: there is no tile {word!r}. {suggest(word, rules.tiles)}")
        if not scene.lower().endswith((".tscn", ".scn")):
            raise UserError(f"scenes.{word}={scene} is no scene. Name a .tscn or .scn file.")
        if not scene.startswith(RESOURCE_PREFIX) and not user_path(scene).is_file():
            raise UserError(f"scenes.{word}: there is no file {scene}. Name one, or give its res:// path.")
        paths[rules.tiles[tile]] = (
            scene if scene.startswith(RESOURCE_PREFIX) else resource_path(user_path(scene))
        )
    return paths


def save_records(levels: Iterable[Level], path: Path) -> None:
    with replacing(path) as file:
        file.writelines(f"{level.as_json()}\n".encode() for level in levels)


def save_level_files(
    levels: Sequence[Level],
    format_name: str,
    folder: Path,
    art: Art,
    document: Document | None,
    scenes: Mapping[str, str],
) -> None:
    named = (
        Named(numbered_name(number, len(levels)), level.map, document)
        for number, level in enumerate(levels, start=1)
    )
    try:
        with (
            collected_warnings() as warnings,
            Progress(f"Writing {format_name} files", len(levels), "levels") as progress,
        ):
            for done, (name, content) in enumerate(files_of(named, format_name, art, scenes)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                write_bytes(folder / name, content)
                progress.show(min(done, len(levels)))
    finally:
        for warning in dict.fromkeys(warnings):
            warn(warning)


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
