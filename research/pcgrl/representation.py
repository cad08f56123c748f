"""What a representation is: the actions by which an agent edits a level."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from gymnasium import Space

from research.kernels import kernel
from research.random_generators import below
from research.rows import Array

MOVES = 4


@dataclass(frozen=True)
class Representation(ABC):
    """Its fields are filled from the problem and from the options of `env=pcgrl`."""

    n_tiles: int
    width: int
    height: int
    random_tile: bool
    warp: bool
    inverted_settling: bool

    has_cursor: ClassVar[bool] = True

    @abstractmethod
    def action_space(self) -> Space:
        """The actions of one slot."""

    @abstractmethod
    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        """Edits the levels and moves the cursors, in place.

        A built-in adds the number of cells that changed to `changed`. For any other, the batch counts them.
        """

    def endings(self, changed: Array, iterations: Array, spent: Array, late: Array) -> tuple[Array, Array]:
        """Which episodes are over and which are out of time, given which used up changes and iterations."""
        return spent, late


@kernel
def write(levels: Array, slot: int, x: int, y: int, tile: int) -> bool:
    """Sets one cell, and tells whether that changed it."""
    differs = levels[slot, y, x] != tile
    levels[slot, y, x] = tile
    return differs


@kernel
def paint(levels: Array, cursors: Array, slot: int, tile: int, radius: int) -> int:
    """Fills the square around a cursor, cut off at the edges, and returns how many cells changed."""
    _, height, width = levels.shape
    changed = 0
    for y in range(max(cursors[slot, 1] - radius, 0), min(cursors[slot, 1] + radius + 1, height)):
        for x in range(max(cursors[slot, 0] - radius, 0), min(cursors[slot, 0] + radius + 1, width)):
            changed += write(levels, slot, x, y, tile)
    return changed


@kernel
def advance(cursors: Array, slot: int, width: int, height: int, at_random: bool, generators: Array) -> None:
    """Moves a cursor to a random cell, or to the next one in scan order."""
    if at_random:
        cursors[slot, 0], cursors[slot, 1] = below(generators, slot, width), below(generators, slot, height)
    else:
        cell = (cursors[slot, 1] * width + cursors[slot, 0] + 1) % (width * height)
        cursors[slot, 0], cursors[slot, 1] = cell % width, cell // width


@kernel
def walk(cursors: Array, slot: int, width: int, height: int, direction: int, warp: bool) -> None:
    """Moves a cursor left, right, up or down. At an edge it stops, or warps to the opposite one."""
    axis, side = (0, width) if direction < 2 else (1, height)
    position = cursors[slot, axis] + (1 if direction % 2 else -1)
    cursors[slot, axis] = position % side if warp else min(max(position, 0), side - 1)
