"""Levels as files: text grids, CSV, Tiled maps, LDtk projects, Godot scenes and Sokoban's collections."""

from research.pcgrl.level_files.formats import FORMATS, as_tiled, require_format
from research.pcgrl.level_files.legend import symbols
from research.pcgrl.level_files.reading import read_document, read_level, read_start_and_pins

__all__ = [
    "FORMATS",
    "as_tiled",
    "read_document",
    "read_level",
    "read_start_and_pins",
    "require_format",
    "symbols",
]
