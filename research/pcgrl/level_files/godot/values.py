"""Values and paths as Godot's text files hold them."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from research.core.errors import UserError

RESOURCE_PREFIX = "res://"
# A tile's custom data of this name holds the name of the problem's tile.
NAME_LAYER = "name"
# Clockwise from the top, as Tiled orders them.
PEERING_BITS = (
    "top_side",
    "top_right_corner",
    "right_side",
    "bottom_right_corner",
    "bottom_side",
    "bottom_left_corner",
    "left_side",
    "top_left_corner",
)
# Tiled's types of terrain set, in the order of Godot's modes.
TERRAIN_MODES = ("mixed", "corner", "edge")


def literal(value: Any) -> str:
    # Godot takes an escape such as \u00fc for one byte of UTF-8.
    return json.dumps(value, ensure_ascii=False)


def numbers(type_name: str, values: Iterable[float]) -> str:
    """A value such as `Vector2(8, 24.5)`."""
    return f"{type_name}({', '.join(f'{round(value, 4) + 0:.10g}' for value in values)})"


def project_of(path: Path) -> Path:
    """The folder of the Godot project that a file lies in."""
    for folder in Path(os.path.abspath(path)).parents:  # noqa: PTH100 (A project may link to its art.)
        if (folder / "project.godot").is_file():
            return folder
    raise UserError(f"{path} lies in no Godot project. Name the file where it lies below your project.godot.")


def resource_path(path: Path) -> str:
    """What its project calls a file."""
    return RESOURCE_PREFIX + Path(os.path.relpath(path, project_of(path))).as_posix()
