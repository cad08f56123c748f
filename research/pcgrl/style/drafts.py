"""Drafts levels in a game's style: terrain first, and then the things that need no judge."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, cycle, islice, pairwise
from math import inf
from typing import TypeAlias

import numpy as np

from research.compute.random_generators import below, uniform
from research.core.rows import Array
from research.pcgrl.game.file import Game
from research.pcgrl.game.moves import Role
from research.pcgrl.rules import FREE
from research.pcgrl.style.stand_ins import stand_in_examples
from research.pcgrl.style.terrain import ANYWHERE, Axis, Painter
from research.pcgrl.style.things import Habits, distances_from, draw_index

Cell: TypeAlias = tuple[int, int]  # Its row and its column.
# Repairs put these in, since only the judge can tell where they work.
PUZZLE_ROLES = (Role.KEY, Role.LOCK, Role.CRATE, Role.TARGET)
PLACED_ROLES = (*PUZZLE_ROLES, Role.START, Role.EXIT)
# A tile without a role is terrain if its cells have so many neighbours like them, on average.
AREA_NEIGHBOURS = 2
# Beyond this many cells, an even sample of the examples stands for all.
MOST_EXAMPLE_CELLS = 200_000
# Two tiles that lie side by side so often, and never the other way round, must not be mirrored.
LOPSIDED = 8
# Examples with no more cells than this in all also serve in stretched copies. Floors would otherwise always
# lie at the same few heights.
FEW_CELLS = 30_000
STRETCHED_COPIES = 8
# A lower example has no rows to spare at its edges, and a few patches cover it. So it is warped within its
# edges, along both axes. So many copies are made in all.
FEWEST_STRETCHED_ROWS = 12
WARPED_COPIES = 200
# A draft is drawn again, so many times at most, while its `novelty` is below this.
LEAST_NOVELTY = 0.42
REDRAFTS = 8
FEWEST_MOVED_ROWS, MOST_MOVED_ROWS = 2, 5
# An edge with this share of wall is a wall.
WALLED = 0.75
DRAFT_PATCHES, REPAIR_PATCHES = 16, 8  # For each cell.
# For a thing of which neither the examples nor the goals say how many there are.
CELLS_PER_THING = 80
# Weighs the cells that suit a thing badly, so that those are taken only for want of others.
LAST_RESORT = 1e-9
# A thing that a patch brings is dropped where it has less room than this.
LEAST_ROOM = 0.1
# A start is a quarter as likely at this share of the map from where an example has it.
START_SPREAD = 0.2


class Style:
    """What a game's examples teach."""

    def __init__(self, game: Game, width: int, height: int) -> None:
        self.game = game
        self.roles = np.array([tile.role for tile in game.tiles])
        levels = _sample(list(game.examples.values())) or stand_in_examples(game, width, height)
        self.is_thing = np.array([_is_thing(game, tile, levels) for tile in range(len(game.tiles))])
        self.things = np.flatnonzero(self.is_thing).tolist()
        # Patches bring these along, which keeps a row of coins a row.
        self.is_loose = self.is_thing & ~np.isin(self.roles, PLACED_ROLES)
        self.is_solid = (self.roles == Role.WALL) | ((self.roles == Role.ICE) & game.side_view)
        is_floor = ~self.is_thing & ~self.is_solid & np.isin(self.roles, (Role.NONE, Role.ICE))
        others = [tile for tile in np.flatnonzero(is_floor).tolist() if tile != game.floor]
        self._floors: list[int] = [game.floor, *others]
        # By lock: its key.
        self.keys = np.array([game.palette.keys.get(tile, 0) for tile in range(len(game.tiles))])
        n_drawn = len(levels)
        if not {game.start_edge, game.exit_edge} & {"left", "right"} and _may_mirror(levels, self.is_thing):
            levels += [np.ascontiguousarray(level[:, ::-1]) for level in levels]

        examples = [(level, self.terrain_of(level)) for level in levels]
        self.habits = Habits(self.roles, game.side_view, self.things, examples)
        # Stand-ins may be copied, and comparing with very many examples would take long.
        are_drawn = game.examples and sum(level.size for level in levels) <= FEW_CELLS
        terrains = [terrain for _, terrain in examples] if are_drawn else []
        self._drawn_cells = np.array([tile for terrain in terrains for tile in terrain.flat], np.uint8)
        # For each: where its cells begin, its height, its width, and how many are not its commonest tile.
        self._drawn = [
            (first, *terrain.shape, max(terrain.size - np.bincount(terrain.ravel()).max(), 1))
            for first, terrain in zip(accumulate(map(np.size, terrains), initial=0), terrains, strict=False)
        ]
        axes = _axes_of(game, [self.is_solid[level] for level in levels])
        generator = np.random.default_rng(0)
        are_few = axes[1].drift and sum(level.size for level in levels) <= FEW_CELLS
        tall = [each for each in examples if are_few and len(each[0]) >= FEWEST_STRETCHED_ROWS]
        small = [
            number for number, level in enumerate(levels) if are_few and len(level) < FEWEST_STRETCHED_ROWS
        ]
        levels += [_stretched(*example, generator) for example in tall * STRETCHED_COPIES]
        likes = list(range(len(levels)))
        for number in islice(cycle(small), WARPED_COPIES):
            levels.append(self._warped(levels[number], generator))
            # Warping bends many of a small example's patterns, so a map still aims at those that were drawn.
            likes.append(number % n_drawn)
        self.painter = Painter([self.terrain_of(level) for level in levels], len(game.tiles), axes, likes)
        self.example_tiles = self.painter.laid_out(levels)
        # For each example, each tile's share of its cells.
        self.shares = np.array(
            [np.bincount(level.ravel(), minlength=len(game.tiles)) / level.size for level in levels]
        )
        self.frequencies = self.shares.mean(axis=0)
        # Where the examples start, as shares of their height and width.
        self.start_places = [
            (cell + 0.5) / level.shape
            for level in levels[:: 1 + len(levels) // 64]
            for cell in np.argwhere(self.roles[level] == Role.START)
        ]

    def terrain_of(self, level: Array) -> Array:
        """The level without its things. Under each lies the floor that most of its neighbours have."""
        terrain = np.where(self.is_thing[level], self.game.floor, level).astype(np.uint8)
        if len(self._floors) > 1:
            most = np.zeros(level.shape, np.int8)
            for floor in self._floors:
                votes = _count_neighbours(level == floor)
                terrain[self.is_thing[level] & (votes > most)] = floor
                most = np.maximum(most, votes)
        return terrain

    def novelty(self, terrain: Array) -> float:
        """How much a terrain differs from the nearest example of its size.

        The differing cells count as a share of those in which the example has other than its commonest tile.
        """
        least = inf
        for first, height, width, n_marked in self._drawn:
            if height == terrain.shape[0] and width == terrain.shape[1]:
                differs = terrain.ravel() != self._drawn_cells[first : first + terrain.size]
                least = min(least, float(np.count_nonzero(differs) / n_marked))
        return 1.0 if least == inf else least

    def _warped(self, level: Array, generator: np.random.Generator) -> Array:
        """A copy of the same size, with inner rows and columns repeated or dropped where they are alike."""
        if self.game.side_view:
            level = _stretched(level, self.terrain_of(level), generator)
        for _ in ("rows", "columns"):
            for _ in range(generator.integers(len(level) // 2 + 1) if len(level) > 3 else 0):
                terrain = self.terrain_of(level)
                changes = (terrain[1:-2] != terrain[2:-1]).sum(axis=1)
                weights = 1 / (1.0 + changes) ** 2
                longer, shorter = 1 + generator.choice(len(weights), 2, p=weights / weights.sum())
                level = np.insert(level, longer, terrain[longer], axis=0)
                level = np.delete(level, shorter + (shorter >= longer), axis=0)
            level = level.T
        return np.ascontiguousarray(level)

    def commonest(self, role: Role) -> int | None:
        """The tile of that role which the examples use most, if they use any."""
        counts = self.frequencies * (self.roles == role)
        return int(counts.argmax()) if counts.any() else None


def style_of(game: Game, width: int, height: int) -> Style:
    """A game's style, cached. Only stand-ins for examples depend on the map's size."""
    return _style_of(game, *(game.size if game.examples else (width, height)))


_style_of = lru_cache(maxsize=8)(Style)


def _sample(levels: list[Array]) -> list[Array]:
    return levels[:: 1 + sum(level.size for level in levels) // MOST_EXAMPLE_CELLS]


def _count_neighbours(cells: Array) -> Array:
    padded = np.zeros((cells.shape[0] + 2, cells.shape[1] + 2), np.int8)
    padded[1:-1, 1:-1] = cells
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]


def _is_thing(game: Game, tile: int, levels: list[Array]) -> bool:
    """Whether a tile is a thing. Enemies and decoration are, unless they form areas."""
    role = game.tiles[tile].role
    if role not in (Role.NONE, Role.HAZARD) or tile == game.floor:
        return role in (*PLACED_ROLES, Role.ITEM)
    alike = np.concatenate([_count_neighbours(level == tile)[level == tile] for level in levels])
    if not len(alike):
        return True
    if role == Role.HAZARD:
        return bool(alike.mean() < 0.5)
    return bool(alike.mean() < AREA_NEIGHBOURS)


def _axes_of(game: Game, solids: list[Array]) -> tuple[Axis, Axis]:
    """Says which edges patches keep, and how far patches may move from their places."""
    ends = (game.start_edge, game.exit_edge)
    walled = np.mean(
        [[line.mean() for line in (*each.T[[0, -1]], *each[[0, -1]])] for each in solids], axis=0
    )
    edges = zip(("left", "right", "top", "bottom"), walled.tolist(), strict=True)
    kept = {edge: edge in ends or share > WALLED for edge, share in edges}
    columns = Axis(kept["left"], kept["right"], ANYWHERE)
    if not game.side_view:
        return columns, Axis(kept["top"], kept["bottom"], ANYWHERE)
    # Along a run everything is measured from the ground.
    is_run = game.exit_edge in ("left", "right")
    return columns, Axis(kept["top"], keeps_last=True, drift=0 if is_run else 1)


def _stretched(level: Array, terrain: Array, generator: np.random.Generator) -> Array:
    """A copy of the same height, in which some stretches of equal rows are longer and others shorter."""
    rows = list(zip(level, terrain, strict=True))
    for _ in range(generator.integers(FEWEST_MOVED_ROWS, MOST_MOVED_ROWS + 1)):
        repeats = np.flatnonzero([np.array_equal(upper[1], lower[1]) for upper, lower in pairwise(rows)])
        if not len(repeats):
            break
        longer = generator.choice([0, *repeats[repeats < len(rows) - 2], len(rows) - 1])
        shorter = generator.choice(repeats)
        # The new row is bare terrain. It goes above the old one, on which things may stand.
        rows.insert(longer, (rows[longer][1], rows[longer][1]))
        del rows[shorter + (shorter >= longer)]
    return np.array([tiles for tiles, _ in rows])


def _may_mirror(levels: list[Array], is_thing: Array) -> bool:
    """Whether no tiles have a left and a right, as the two halves of a pipe do."""
    pairs = np.zeros((len(is_thing), len(is_thing)), int)
    for level in levels:
        np.add.at(pairs, (level[:, :-1], level[:, 1:]), 1)
    pairs = pairs[~is_thing][:, ~is_thing]
    return not ((pairs >= LOPSIDED) & (pairs.T == 0)).any()


@dataclass(frozen=True)
class Drafter:
    """Edits one slot's levels in a style, around its pins. Methods that return nothing edit in place."""

    style: Style
    pins: Array
    # A row of low and high for each statistic. The tiles' counts come first.
    aims: Array
    generators: Array
    slot: int

    def draft(self, sketch: Array) -> Array:
        """The sketch with its free cells painted, and with a start, an exit and its loose things."""
        sketch = np.where(self.pins == FREE, sketch, self.pins)
        is_free = sketch == FREE
        level = np.where(is_free, self.style.game.floor, sketch).astype(np.uint8)
        if not is_free.any():
            return level
        wall = self.style.commonest(Role.WALL)
        for y, x in np.argwhere(self.style.is_thing[level[:-1]] & is_free[1:]):
            if wall is not None and self.style.habits.stands[level[y, x]]:
                level[y + 1, x], is_free[y + 1, x] = wall, False
        terrain, origins = self._new_terrain(level, is_free)
        level[is_free] = terrain[is_free]
        self._place_ends(level, is_free)
        brought = np.where(is_free & (level == terrain), self.style.example_tiles[origins], level)
        for thing in np.flatnonzero(self.style.is_loose).tolist():
            self._furnish(level, thing, (brought == thing) & is_free, is_free)
        return level

    def paint(
        self, level: Array, is_free: Array, *, anew: bool, patches_per_cell: int
    ) -> tuple[Array, Array]:
        style = self.style
        models = style.painter.draw_models(self.generators, self.slot)
        ranges = self.aims[: len(style.roles)].astype(np.int64)
        if is_free.all():
            # Seams are cheapest in empty places, so a map would otherwise thin out.
            ranges[:, 0] = np.clip(style.shares[models[0]] * level.size, *ranges.T)
        # Things lie on floor, so the counts of neither are the terrain's.
        for tile in (*style.things, style.game.floor):
            ranges[tile] = (0, level.size)
        return style.painter.paint(
            style.terrain_of(level),
            is_free,
            models,
            ranges,
            anew=anew,
            patches_per_cell=patches_per_cell,
            generators=self.generators,
            slot=self.slot,
        )

    def place(self, level: Array, thing: int, weights: Array | float = 1.0) -> Cell | None:
        """Puts a thing where it suits, in proportion to the `weights`, and returns that cell."""
        habits = self.style.habits
        terrain = self.style.terrain_of(level)
        suits = habits.rates(thing, terrain, habits.contexts(terrain)) + LAST_RESORT
        cell = self.draw_cell(suits * habits.room_for(thing, level, terrain) * (self.pins == FREE) * weights)
        if cell is not None:
            level[cell] = thing
        return cell

    def take(self, level: Array, cells: Cell | Array) -> None:
        level[cells] = self.style.terrain_of(level)[cells]

    def start_weights(self, level: Array) -> Array:
        """Weighs cells by their nearness to where the examples start, and their distance from the exit."""
        height, width = level.shape
        rows = (np.arange(height)[:, None] + 0.5) / height
        columns = (np.arange(width) + 0.5) / width
        weights = np.zeros(level.shape)
        for row, column in self.style.start_places:
            weights += 1 / np.square(
                1 + (np.square(rows - row) + np.square(columns - column)) / START_SPREAD**2
            )
        if not self.style.start_places:
            weights += np.square(rows - 0.5) + np.square(columns - 0.5)
        return weights * np.square(np.square(distances_from(self.style.roles[level] == Role.EXIT)))

    def below(self, bound: int) -> int:
        return below(self.generators, self.slot, bound)

    def chance(self, share: float) -> bool:
        return uniform(self.generators, self.slot) < share

    def draw_index(self, weights: Array) -> int | None:
        index = draw_index(np.ravel(weights).astype(np.float64), self.generators, self.slot)
        return None if index < 0 else index

    def draw_cell(self, weights: Array) -> Cell | None:
        index = self.draw_index(weights)
        return None if index is None else divmod(index, weights.shape[1])

    def _new_terrain(self, level: Array, is_free: Array) -> tuple[Array, Array]:
        """Paints the free cells, and again while a whole map comes out too like an example."""
        most = -1.0
        for turn in range(1 + REDRAFTS * bool(is_free.all())):
            # Annealing finds its way back to a tiny example, so the later tries get less and less of it.
            patches = DRAFT_PATCHES >> max(2 * turn - REDRAFTS, 0)
            draft = self.paint(level, is_free, anew=True, patches_per_cell=patches)
            novelty = self.style.novelty(draft[0])
            if novelty > most:
                best = draft
                most = novelty
            if novelty >= LEAST_NOVELTY:
                break
        return best

    def _place_ends(self, level: Array, is_free: Array) -> None:
        roles = self.style.roles
        preference = np.where(is_free, 1, LAST_RESORT)
        if Role.START in roles and Role.START not in roles[level]:
            self.place(level, self.style.game.ids(Role.START)[0], preference * self.start_weights(level))
        if Role.EXIT in roles and Role.EXIT not in roles[level]:
            far = np.square(np.square(np.square(distances_from(roles[level] == Role.START).astype(float))))
            self.place(level, self.style.game.ids(Role.EXIT)[0], preference * far)

    def _furnish(self, level: Array, thing: int, brought: Array, is_free: Array) -> None:
        """Keeps those that patches have `brought` to suitable places, and then meets the thing's count."""
        habits = self.style.habits
        terrain = self.style.terrain_of(level)
        suits = habits.rates(thing, terrain, habits.contexts(terrain)) > 0
        for y, x in np.argwhere(brought & suits):
            if habits.room_for(thing, level, terrain)[y, x] > LEAST_ROOM:
                level[y, x] = thing
        count = np.count_nonzero(level == thing)
        low, high = np.clip(self.aims[thing], 0, level.size).astype(int).tolist()
        if self.style.frequencies[thing] and low <= count <= high:
            return
        if high == level.size:
            high = max(low, level.size // CELLS_PER_THING) if low or not self.style.game.examples else 0
        wanted = low + self.below(high - low + 1)
        for _ in range(wanted - count):
            self.place(level, thing, is_free)
        for _ in range(count - wanted):
            if cell := self.draw_cell((level == thing) & is_free):
                self.take(level, cell)
