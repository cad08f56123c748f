"""Variations of a level by a few random edits. Nothing learns to make them."""

import numpy as np

from research.backends.levels.pool import LevelPool
from research.core.rows import Array
from research.pcgrl.game.file import Game
from research.pcgrl.game.moves import DIRECTIONS, STRAIGHT_MOVES, Role

TRIES = 8
MOST_EDITS = 4
# These are moved, and never added or removed.
_THINGS = (Role.START, Role.EXIT, Role.ITEM, Role.KEY, Role.LOCK, Role.CRATE, Role.TARGET)
# A thing moves by up to so many cells each way.
FARTHEST = 3


def add_variation(pool: LevelPool, number: int, random: np.random.Generator) -> None:
    """Adds a variation of one of the pool's levels, unless a few tries give none that it takes."""
    original = pool.map_of(number)
    for _ in range(TRIES):
        level = original.copy()
        for _ in range(random.integers(MOST_EDITS) + 1):
            edit = _move_a_thing if random.random() < 0.5 else _spread_terrain
            edit(pool.game, level, random)
        if (level != original).any() and pool.add(level, "variation"):
            return


def _move_a_thing(game: Game, level: Array, random: np.random.Generator) -> None:
    """Moves a thing to empty floor nearby."""
    things = np.argwhere(np.isin(level, game.ids(*_THINGS)))
    if not len(things):
        return
    thing = random.choice(things)
    places = np.argwhere(level == game.floor)
    near = places[np.abs(places - thing).max(axis=1, initial=0) <= FARTHEST]
    if len(near):
        level[tuple(random.choice(near))] = level[tuple(thing)]
        level[tuple(thing)] = game.floor


def _spread_terrain(game: Game, level: Array, random: np.random.Generator) -> None:
    """Gives a cell its neighbour's terrain, so that a wall, a ledge or a gap grows or shrinks by one."""
    across, down = DIRECTIONS[random.integers(STRAIGHT_MOVES)]
    rows, columns = np.indices(level.shape)
    beside = level[(rows + down).clip(0, len(level) - 1), (columns + across).clip(0, level.shape[1] - 1)]
    things = game.ids(*_THINGS)
    cells = np.argwhere((beside != level) & ~np.isin(level, things) & ~np.isin(beside, things))
    if len(cells):
        cell = tuple(random.choice(cells))
        level[cell] = beside[cell]
