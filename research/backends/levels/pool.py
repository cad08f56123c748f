"""The levels that a batch plays: those it began with, and those that training adds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from research.backends.levels.sources import Generator, PlayableLevel, generator_at, judged, largest_size
from research.core.contract import State
from research.core.rows import Array
from research.pcgrl.game.built_in import game_of
from research.pcgrl.problem import Problem

# Beyond so many, each added level takes the place of the oldest added one.
MOST_ADDED = 10_000
# The columns of `LevelPool.facts`.
WIDTH, HEIGHT, START_X, START_Y, ROUTE_MOVES = range(5)
# A generator makes levels faster some at a time.
LEVELS_AT_ONCE = 16


class LevelPool:
    """A detail of the traits: the levels by number, which the reset option `level` chooses from."""

    # With `names`, they are its whole state.
    _ARRAYS = ("maps", "facts", "serials", "playing")

    def __init__(
        self,
        problem: Problem,
        levels: Sequence[PlayableLevel],
        held_out: Iterable[PlayableLevel],
        n_slots: int,
    ) -> None:
        self.problem = problem
        self.game = game_of(problem)
        self.size = largest_size(levels)
        self.n_first = len(levels)
        # Each level lies in the top left corner of its map, in the game's tiles.
        self.maps = np.zeros((len(levels), *self.size[::-1]), np.uint8)
        self.facts = np.zeros((len(levels), ROUTE_MOVES + 1), np.int64)
        self.names = np.empty(len(levels), object)
        # A level that takes another's number has a higher serial.
        self.serials = np.arange(len(levels))
        # By slot, the number of the level that it plays.
        self.playing = np.zeros(n_slots, np.int64)
        self._held_out = {level.fingerprint for level in held_out}
        for number, level in enumerate(levels):
            self._put(number, level)

    def __len__(self) -> int:
        return len(self.maps)

    @property
    def n_added(self) -> int:
        """How many levels have been added, those that have since been replaced included."""
        return int(self.serials.max()) + 1 - self.n_first

    def tiles_of(self, number: int) -> Array:
        """A level in the game's tiles."""
        return self.maps[number, : self.facts[number, HEIGHT], : self.facts[number, WIDTH]]

    def map_of(self, number: int) -> Array:
        """A copy of a level in the problem's tiles, which lack the ends of a maze."""
        tiles = self.tiles_of(number)
        return np.where(tiles < len(self.problem.palette), tiles, self.game.floor).astype(np.uint8)

    def add(self, level: Array, origin: str) -> bool:
        """Adds a level if it can be finished and is not held out, and returns whether it did."""
        serial = self.n_first + self.n_added
        found = judged(self.problem, f"{origin}-{self.n_added + 1}", level, self.size)
        if isinstance(found, str) or found.fingerprint in self._held_out:
            return False
        number = self._free_number()
        self._put(number, found)
        self.serials[number] = serial
        return True

    def get_state(self) -> State:
        return {name: getattr(self, name).copy() for name in self._ARRAYS} | {"names": self.names.tolist()}

    def set_state(self, state: State) -> None:
        for name in self._ARRAYS:
            setattr(self, name, np.array(state[name]))
        self.names = np.array(state["names"], object)

    def _free_number(self) -> int:
        if len(self) >= self.n_first + MOST_ADDED:
            unplayed = np.setdiff1d(np.arange(self.n_first, len(self)), self.playing)
            if len(unplayed):
                return int(unplayed[self.serials[unplayed].argmin()])
        for name in ("maps", "facts", "names", "serials"):
            rows = getattr(self, name)
            setattr(self, name, np.concatenate([rows, rows[:1]]))
        return len(self) - 1

    def _put(self, number: int, level: PlayableLevel) -> None:
        height, width = level.tiles.shape
        self.maps[number, :height, :width] = level.tiles
        self.facts[number] = width, height, *level.start, level.route_moves
        self.names[number] = level.name


@dataclass
class Supply:
    """A generator's run that adds levels as training goes."""

    source: str
    problem: Problem
    steps_per_level: int

    @cached_property
    def _generator(self) -> Generator:
        return generator_at(self.source, self.problem)

    def top_up(self, pool: LevelPool, seed: int, steps_before: int, steps: int) -> None:
        """Adds the levels that fall due between two counts of steps. They depend on those and the seed."""
        period = LEVELS_AT_ONCE * self.steps_per_level
        for turn in range(steps_before // period, steps // period):
            turn_seed = int(np.random.SeedSequence([seed, turn]).generate_state(1)[0])
            for level in self._generator.maps(LEVELS_AT_ONCE, turn_seed):
                pool.add(level, "new")
