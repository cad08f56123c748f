"""Levels as files: text grids, CSV, Tiled maps, LDtk projects and Sokoban's collections."""

from research.pcgrl.level_files.formats import FORMATS, require_format
from research.pcgrl.level_files.legend import symbols
from research.pcgrl.level_files.reading import read_level, read_start_and_pins
from research.pcgrl.level_files.tiled.writing import TILESET_IMAGE, as_tiled

__all__ = [
    "FORMATS",
    "TILESET_IMAGE",
    "as_tiled",
    "read_level",
    "read_start_and_pins",
    "require_format",
    "symbols",
]
