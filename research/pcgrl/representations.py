"""What a representation is: the actions by which an agent edits a level."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space, spaces
from gymnasium.spaces import Discrete, MultiDiscrete

from research.compute.kernels import kernel
from research.compute.random_generators import below
from research.core.errors import UserError, choose, import_named
from research.core.rows import Array

MOVES = 4
BLOCK_CELLS = 9
LAST_STEP = 51
# The actions of `repair`. Each is a method of `style.repairs.Repairer`.
REPAIRS = (
    "move_start",
    "move_exit",
    "move_thing",
    "gather",
    "add_thing",
    "remove_thing",
    "lock",
    "link",
    "escape",
    "add_ledge",
    "erase",
    "redraw_fault",
    "redraw_route",
)


@dataclass(frozen=True)
class Representation(ABC):
    """The actions by which an agent edits cells. Its fields come from the problem and `env=pcgrl`."""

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


@kernel
def _apply_narrow(
    actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array, random_tile: bool
) -> None:
    _, height, width = levels.shape
    for slot, action in enumerate(actions):
        if action > 0:
            changed[slot] += write(levels, slot, cursors[slot, 0], cursors[slot, 1], action - 1)
        advance(cursors, slot, width, height, random_tile, generators)


class Narrow(Representation):
    """The agent is shown one cell at a time, and keeps it (action 0) or writes the tile `action - 1`."""

    def action_space(self) -> Discrete:
        return Discrete(1 + self.n_tiles)

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply_narrow(actions, levels, cursors, generators, changed, self.random_tile)


@kernel
def _apply_narrowcast(
    actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array, random_tile: bool
) -> None:
    _, height, width = levels.shape
    for slot in range(len(actions)):
        brush, tile = actions[slot, 0], actions[slot, 1]
        if brush > 0:
            changed[slot] += paint(levels, cursors, slot, tile, brush - 1)
        advance(cursors, slot, width, height, random_tile, generators)


class Narrowcast(Representation):
    """Narrow with a brush: `[k, tile]` does nothing (0), writes a cell (1) or fills a block (2)."""

    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([3, self.n_tiles])

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply_narrowcast(actions, levels, cursors, generators, changed, self.random_tile)


@kernel
def _apply_narrowmulti(
    actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array, random_tile: bool
) -> None:
    _, height, width = levels.shape
    for slot in range(len(actions)):
        for place in range(BLOCK_CELLS):
            x, y = cursors[slot, 0] + place % 3 - 1, cursors[slot, 1] + place // 3 - 1
            if actions[slot, place] > 0 and 0 <= x < width and 0 <= y < height:
                changed[slot] += write(levels, slot, x, y, actions[slot, place] - 1)
        advance(cursors, slot, width, height, random_tile, generators)


class Narrowmulti(Representation):
    """Narrow on the 3x3 block around the cursor, with a narrow action for each cell in scan order."""

    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([1 + self.n_tiles] * BLOCK_CELLS)

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply_narrowmulti(actions, levels, cursors, generators, changed, self.random_tile)


@kernel
def _apply_turtle(actions: Array, levels: Array, cursors: Array, changed: Array, warp: bool) -> None:
    _, height, width = levels.shape
    for slot, action in enumerate(actions):
        if action < MOVES:
            walk(cursors, slot, width, height, action, warp)
        else:
            changed[slot] += write(levels, slot, cursors[slot, 0], cursors[slot, 1], action - MOVES)


class Turtle(Representation):
    """The agent walks its cursor (actions 0 to 3) or writes the tile `action - 4` under it."""

    def action_space(self) -> Discrete:
        return Discrete(MOVES + self.n_tiles)

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply_turtle(actions, levels, cursors, changed, self.warp)


@kernel
def _apply_turtlecast(actions: Array, levels: Array, cursors: Array, changed: Array, warp: bool) -> None:
    _, height, width = levels.shape
    for slot in range(len(actions)):
        brush, tile = actions[slot, 0], actions[slot, 1]
        if brush < MOVES:
            walk(cursors, slot, width, height, brush, warp)
        else:
            changed[slot] += paint(levels, cursors, slot, tile, brush - MOVES)


class Turtlecast(Representation):
    """Turtle with a brush: `[k, tile]` walks (0 to 3), writes a cell (4) or fills a block (5)."""

    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([MOVES + 2, self.n_tiles])

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply_turtlecast(actions, levels, cursors, changed, self.warp)


@kernel
def _apply_wide(actions: Array, levels: Array, changed: Array, n_tiles: int) -> None:
    width = levels.shape[2]
    for slot, action in enumerate(actions):
        cell, tile = divmod(action, n_tiles)
        changed[slot] += write(levels, slot, cell % width, cell // width, tile)


class Wide(Representation):
    """The agent sees the whole map and writes any cell: `action = (y * width + x) * n_tiles + tile`."""

    has_cursor = False

    def action_space(self) -> Discrete:
        return Discrete(self.width * self.height * self.n_tiles)

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply_wide(actions, levels, changed, self.n_tiles)


class Cellular(Representation):
    """The action is a whole new map, in scan order. An episode has no budget, and ends when it settles."""

    has_cursor = False

    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete(np.full(self.width * self.height, self.n_tiles))

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        cells = levels.reshape(actions.shape)
        changed += (cells != actions).sum(axis=1)
        cells[:] = actions

    def endings(self, changed: Array, iterations: Array, spent: Array, late: Array) -> tuple[Array, Array]:
        if self.inverted_settling:
            return np.zeros_like(spent), (iterations >= LAST_STEP) & (changed > 0)
        return changed == 0, iterations >= LAST_STEP


@dataclass(frozen=True)
class Repairs:
    """For game files: the agent chooses which repair is tried on a draft. `style.batch` carries it out."""

    has_cursor: ClassVar[bool] = False

    def action_space(self) -> Discrete:
        return Discrete(len(REPAIRS))


# Those that edit the cells of any problem.
BUILT_IN = {
    representation.__name__.lower(): representation
    for representation in (Cellular, Narrow, Narrowcast, Narrowmulti, Turtle, Turtlecast, Wide)
}


def make_representation(name: str, *fields: Any) -> Representation | Repairs:
    """Makes the representation that `name` gives: `repair`, another built-in, or `MODULE.CLASS`."""
    if "." not in name:
        name = choose("env.representation", name, [*BUILT_IN, "repair"])
        return Repairs() if name == "repair" else BUILT_IN[name](*fields)
    where = f"env.representation={name}"
    custom = import_named("env.representation", name)
    if not (isinstance(custom, type) and issubclass(custom, Representation)):
        raise UserError(f"{where} must be a subclass of research.pcgrl.Representation.")
    if custom.__abstractmethods__:
        raise UserError(f"{where} must define {' and '.join(sorted(custom.__abstractmethods__))}.")
    try:
        representation = custom(*fields)
    except TypeError as error:
        raise UserError(
            f"{where} cannot be made: {error}. Give its added fields defaults, and define no __init__."
        ) from None
    space = representation.action_space()
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete) or np.any(space.start):
        raise UserError(f"{where} must have Discrete or MultiDiscrete actions from 0 up, not {space}.")
    return representation
