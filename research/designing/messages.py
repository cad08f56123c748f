"""What the page sends, with the limits that it is held to."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from research.core.errors import UserError
from research.core.options import Fraction, Real, Seed
from research.core.rows import Array
from research.pcgrl.game.moves import DIRECTIONS
from research.pcgrl.problem import MAX_SIDE
from research.pcgrl.rules import FREE

MAX_NAME_LETTERS = 200
MAX_MOVES = 10_000
# A cell that the designer has left for the generator to fill.
BLANK = FREE
# The page tells the walls around a room's outline from the pins that were set one by one.
UNPINNED, PINNED, OUTSIDE = range(3)

Row = Annotated[
    list[Annotated[int, Field(ge=BLANK, le=np.iinfo(np.int8).max)]], Field(min_length=1, max_length=MAX_SIDE)
]
Grid = Annotated[list[Row], Field(min_length=1, max_length=MAX_SIDE)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Sketch(Message):
    """A level as it stands on the page."""

    name: str = Field(default="", max_length=MAX_NAME_LETTERS)
    map: Grid
    pinned: Grid
    targets: dict[str, Real] = {}

    @model_validator(mode="after")
    def _is_a_rectangle(self) -> "Sketch":
        if len(self.map) != len(self.pinned) or len({len(row) for row in (*self.map, *self.pinned)}) > 1:
            raise ValueError("The rows of a map and of its pins must be equally many and equally long")
        return self

    def tiles(self, n_tiles: int) -> Array:
        tiles = np.array(self.map, np.int8)
        if tiles.max() >= n_tiles:
            raise UserError(f"The map holds the tile {tiles.max()}, but this game has only {n_tiles}.")
        return tiles


class SuggestionRequest(Message):
    sketch: Sketch
    mode: Literal["finish", "vary", "new"]
    strength: Fraction = 0.3
    seed: Seed


class PlayRequest(Message):
    """A level of a game file, and every move that was pressed in it so far."""

    sketch: Sketch
    moves: list[Annotated[int, Field(ge=0, lt=len(DIRECTIONS))]] = Field(max_length=MAX_MOVES)


class ExportRequest(Message):
    format: str
    # None stands for the whole collection.
    sketch: Sketch | None = None
    with_unplayable: bool = False
