"""Learns where examples put their things, such as the start, items and enemies, and finds like places."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from research.compute.kernels import lean_kernel
from research.compute.random_generators import uniform
from research.core.rows import Array
from research.pcgrl.game.moves import Role


class Ground(IntEnum):
    """What a cell of terrain is to a thing beside it."""

    OPEN = 0
    SOLID = 1
    DEADLY = 2
    OTHER = 3


# A cell's setting is its height above what lies below it or, from the top, the number of walls beside it.
HIGHEST = 5
N_SETTINGS = len(Ground) * (HIGHEST + 1)
BETWEEN_WALLS = 5
STANDING = Ground.SOLID * (HIGHEST + 1)
# A cell's surroundings are its eight neighbours. So many things count as seen in each, before any example.
N_SURROUNDINGS = len(Ground) ** 8
PRIOR = 0.5
# Surroundings in which the examples have no thing at all count for this much.
STRANGE = 0.1
# A setting is taken for a slip if it holds no more things than this, and under that share of the commonest's.
MOST_SLIPS, SLIP_SHARE = 2, 0.1
# Things keep this far apart where the examples do not say, and never more than the second.
USUAL_SPACING, WIDEST_SPACING = 3, 6
MOST_COMPARED = 200


class Habits:
    """For each thing, how likely a cell is to hold it, and how far it keeps from others."""

    def __init__(
        self, roles: Array, side_view: bool, things: Sequence[int], examples: Sequence[tuple[Array, Array]]
    ) -> None:
        """`roles` is by tile. Each example is a level and its terrain."""
        self._side_view = side_view
        self._grounds = np.array([_ground_of(Role(role), side_view) for role in roles], np.uint8)
        self.bears_things = (roles == Role.NONE) | ((roles == Role.ICE) & (not side_view))
        contexts = np.concatenate([self.contexts(terrain).reshape(2, -1) for _, terrain in examples], axis=1)
        tiles = np.concatenate([level.ravel() for level, _ in examples])
        bears = self.bears_things[np.concatenate([terrain.ravel() for _, terrain in examples])]
        (settings, surroundings), tiles = contexts[:, bears], tiles[bears]

        # Surroundings are numbered among those of the examples. All others share the number after them.
        known, surroundings = np.unique(surroundings, return_inverse=True)
        n_numbers = len(known) + 1
        self._numbers = np.full(N_SURROUNDINGS, len(known))
        self._numbers[known] = np.arange(len(known))
        self._by_setting = np.zeros((len(roles), N_SETTINGS))
        self._by_surroundings = np.zeros((len(roles), n_numbers))
        self._spacings = np.zeros(len(roles), np.int64)
        beside_things = np.bincount(surroundings[np.isin(tiles, things)], minlength=n_numbers)
        familiarity = np.where(beside_things > 0, 1, STRANGE)
        for thing in things:
            held = tiles == thing
            cells = np.bincount(settings, minlength=N_SETTINGS)
            counts = np.bincount(settings[held], minlength=N_SETTINGS)
            is_slip = (counts <= MOST_SLIPS) & (counts < SLIP_SHARE * counts.max())
            rates = np.where(is_slip, 0, counts) / np.maximum(cells, 1)
            expected = np.bincount(surroundings, rates[settings], n_numbers)
            seen = np.bincount(surroundings[held], minlength=n_numbers)
            self._by_setting[thing] = rates if held.any() else _usual_rates(Role(roles[thing]), side_view)
            self._by_surroundings[thing] = (seen + PRIOR * familiarity) / (expected + PRIOR)
            self._spacings[thing] = _spacing(thing, things, [level for level, _ in examples])
        # By thing: whether it needs ground right below it.
        self.stands = (self._by_setting.argmax(axis=1) % (HIGHEST + 1) == 0) & side_view

    def contexts(self, terrain: Array) -> Array:
        """Two maps: each cell's setting, and its surroundings."""
        contexts = np.empty((2, *terrain.shape), np.int32)
        _find_contexts(self._grounds[terrain], self._side_view, contexts)
        return contexts

    def rates(self, thing: int, terrain: Array, contexts: Array) -> Array:
        """How well each cell suits the thing. It is 0 in settings that the examples never have it in."""
        rates = (
            self._by_setting[thing][contexts[0]] * self._by_surroundings[thing][self._numbers[contexts[1]]]
        )
        return rates * self.bears_things[terrain]

    def room_for(self, thing: int, level: Array, terrain: Array) -> Array:
        """For each cell, 0 if it cannot take a thing, and less than 1 if other things are too near."""
        room = self.bears_things[terrain].astype(np.float64)
        _keep_apart(level, self._spacings, self._spacings[thing], room)
        return room


def _ground_of(role: Role, side_view: bool) -> Ground:
    if role in (Role.WALL, Role.PLATFORM) or (role == Role.ICE and side_view):
        return Ground.SOLID
    if role == Role.HAZARD:
        return Ground.DEADLY
    return Ground.OTHER if role in (Role.LADDER, Role.ROPE, Role.ICE) else Ground.OPEN


def _usual_rates(role: Role, side_view: bool) -> Array:
    """For a thing that no example has: on the ground, in a doorway if it is a lock, and else in a room."""
    rates = np.zeros(N_SETTINGS)
    if side_view:
        rates[STANDING] = 1
    elif role == Role.LOCK:
        rates[BETWEEN_WALLS] = 1
    else:
        rates[:3] = (1, 0.3, 0 if role == Role.CRATE else 0.3)
    return rates


def _spacing(thing: int, things: Sequence[int], levels: Sequence[Array]) -> int:
    """The median of the moves from such a thing to the nearest other."""
    nearest: list[int] = []
    for level in levels:
        others = np.argwhere(np.isin(level, things))
        for cell in np.argwhere(level == thing)[:MOST_COMPARED] if len(others) > 1 else ():
            nearest.append(np.partition(np.abs(others - cell).sum(axis=1), 1)[1])
        if len(nearest) >= MOST_COMPARED:
            break
    return min(int(np.median(nearest)), WIDEST_SPACING) if nearest else USUAL_SPACING


@lean_kernel
def _ground_at(grounds: Array, x: int, y: int) -> int:
    is_inside = 0 <= y < grounds.shape[0] and 0 <= x < grounds.shape[1]
    return grounds[y, x] if is_inside else Ground.SOLID.value


@lean_kernel
def _find_contexts(grounds: Array, side_view: bool, contexts: Array) -> None:
    solid = Ground.SOLID.value
    for x in range(grounds.shape[1]):
        # Nothing is put at the bottom of a pit, unless the examples do that.
        below, height = Ground.DEADLY.value, 0
        for y in range(grounds.shape[0] - 1, -1, -1):
            surroundings = 0
            for row in range(y - 1, y + 2):
                for column in range(x - 1, x + 2):
                    if row != y or column != x:
                        surroundings = 4 * surroundings + _ground_at(grounds, column, row)
            contexts[1, y, x] = surroundings
            across = (_ground_at(grounds, x - 1, y) == solid) + (_ground_at(grounds, x + 1, y) == solid)
            along = (_ground_at(grounds, x, y - 1) == solid) + (_ground_at(grounds, x, y + 1) == solid)
            if side_view:
                contexts[0, y, x] = below * (HIGHEST + 1) + min(height, HIGHEST)
            else:
                contexts[0, y, x] = BETWEEN_WALLS if abs(across - along) == 2 else across + along
            height += 1
            if grounds[y, x] != Ground.OPEN.value:
                below, height = grounds[y, x], 0


@lean_kernel
def _keep_apart(level: Array, spacings: Array, spacing: int, room: Array) -> None:
    height, width = level.shape
    for y in range(height):
        for x in range(width):
            if spacings[level[y, x]] == 0:
                continue
            reach = max(spacing, spacings[level[y, x]])
            for row in range(max(y - reach, 0), min(y + reach + 1, height)):
                for column in range(max(x - reach, 0), min(x + reach + 1, width)):
                    share = min((abs(row - y) + abs(column - x)) / reach, 1.0)
                    room[row, column] = min(room[row, column], share * share * share * share)


@lean_kernel
def draw_index(weights: Array, generators: Array, slot: int) -> int:
    """An index of the flat `weights`, in proportion to them, or -1 if all are 0."""
    chosen, total = -1, 0.0
    for index in range(len(weights)):
        if weights[index] > 0:
            total += weights[index]
            if uniform(generators, slot) * total < weights[index]:
                chosen = index
    return chosen


@lean_kernel
def _spread(is_open: Array, distances: Array, queue: Array) -> None:
    height, width = is_open.shape
    head = tail = 0
    for cell in range(height * width):
        if distances[cell // width, cell % width] == 0:
            queue[tail] = cell
            tail += 1
    while head < tail:
        y, x = divmod(queue[head], width)
        head += 1
        for row, column in ((y, x - 1), (y, x + 1), (y - 1, x), (y + 1, x)):
            if (
                0 <= row < height
                and 0 <= column < width
                and is_open[row, column]
                and distances[row, column] < 0
            ):
                distances[row, column] = distances[y, x] + 1
                queue[tail] = row * width + column
                tail += 1


def distances_from(sources: Array, is_open: Array | None = None) -> Array:
    """The steps from the nearest source to each cell, through open cells, or -1. Gravity plays no part."""
    distances = sources.astype(np.int64) - 1
    everywhere = np.ones(sources.shape, bool)
    _spread(everywhere if is_open is None else is_open, distances, np.empty(sources.size, np.int64))
    return distances
