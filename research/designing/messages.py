"""What the page sends, with the limits that it is held to."""

from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from research.core.errors import UserError
from research.core.options import Fraction, Real, Seed
from research.core.rows import Array
from research.pcgrl.game.moves import DIRECTIONS
from research.pcgrl.problem import MAX_SIDE, MAX_TILES
from research.pcgrl.rules import FREE

MAX_NAME_LETTERS = 200
MAX_MOVES = 10_000
# A cell that the designer has left for the generator to fill.
BLANK = FREE
# The flags of a cell in `pinned`. One that is outside the room's outline is shown as a wall, and stays one.
UNPINNED, PINNED, OUTSIDE = range(3)

Tile = Annotated[int, Field(ge=BLANK, lt=MAX_TILES)]
Row = Annotated[list[Tile], Field(min_length=1, max_length=MAX_SIDE)]
Grid = Annotated[list[Row], Field(min_length=1, max_length=MAX_SIDE)]
Place = Annotated[int, Field(ge=0, lt=MAX_SIDE)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Name = Annotated[str, Field(max_length=MAX_NAME_LETTERS)]
# It names the map that a level was opened from, among those that the collection holds.
DocumentKey = Annotated[str, Field(pattern=r"^[0-9a-f]{8,128}$")]
End = Annotated[int, Field(ge=0)] | None


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Cells(Message):
    map: Grid
    pinned: Grid

    @model_validator(mode="after")
    def _is_a_rectangle(self) -> "Cells":
        if len(self.map) != len(self.pinned) or len({len(row) for row in (*self.map, *self.pinned)}) > 1:
            raise ValueError("The rows of a map and of its pins must be equally many and equally long")
        return self

    def tiles(self, n_tiles: int) -> Array:
        tiles = np.array(self.map, np.int8)
        if tiles.max() >= n_tiles:
            raise UserError(f"The map holds the tile {tiles.max()}, but this game has only {n_tiles}.")
        return tiles


class Sketch(Cells):
    """A level as it stands on the page."""

    name: Name = ""
    targets: dict[str, Real] = {}
    document: DocumentKey | None = None
    # All of its cells, if an outline or a smaller size hides some.
    whole: Cells | None = None


class Step(Message):
    """A step of undo or redo: the parts of a level that it replaces, and rows of x, y, tile and flags."""

    name: Name = ""
    targets: dict[str, Real] = {}
    document: DocumentKey | None = None
    size: tuple[Side, Side] | None = None
    map: Grid | None = None
    pinned: Grid | None = None
    cells: list[tuple[Place, Place, Tile, Tile]] = []


class Draft(Message):
    """What stands on one tab's board, with its history. The nearest steps come last."""

    # How often it has been saved. A write names the revision that it replaces.
    revision: Annotated[int, Field(ge=0)] = 0
    level: Sketch
    past: list[Step] = []
    future: list[Step] = []


class SuggestionRequest(Message):
    sketch: Sketch
    mode: Literal["finish", "vary", "new"]
    strength: Fraction = 0.3
    seed: Seed


class TilesRequest(Message):
    document: DocumentKey | None


class PictureRequest(Message):
    sketch: Sketch
    # The side of a cell.
    pixels: Annotated[int, Field(ge=1)]


class PlayRequest(Message):
    """A level, and the moves that were pressed in it so far."""

    sketch: Sketch
    pressed: list[Annotated[int, Field(ge=0, lt=len(DIRECTIONS))]] = Field(max_length=MAX_MOVES)


class ExportRequest(Message):
    format: Annotated[str, AfterValidator(str.lower)]
    # None stands for the whole collection.
    sketch: Sketch | None = None
    with_unplayable: bool = False


class RoleEdit(Message):
    role: str
    opens: list[str] = []
    consumed: bool = False


class Jump(Message):
    height: int
    width: int


class RulesEdit(Message):
    """What was changed of a game file. What it does not name stays as it is, and None removes."""

    roles: dict[str, RoleEdit] = {}
    jump: Jump | None = None
    goals: dict[str, tuple[End, End] | None] = {}
