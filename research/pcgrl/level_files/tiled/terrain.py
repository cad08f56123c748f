"""Fitting tiles to their neighbours by a tileset's terrain set."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import product
from typing import TypeVar

import numpy as np

from research.pcgrl.level_files.document import Cell
from research.pcgrl.level_files.tiled.tilesets import FLIP_DIAGONAL, FLIP_X, FLIP_Y, TerrainSet, Tile, Tileset

Choice = TypeVar("Choice")
Colours = tuple[int, ...]

# A cell's sides and corners as steps down and across, clockwise from the top.
AROUND = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))
# For each of those, the steps to the other cells that touch it.
_TOUCHING = [sorted(set(product({0, down}, {0, across})) - {(0, 0)}) for down, across in AROUND]
# A wrong side shows more than a wrong corner, and an edge where none belongs more than a wrong colour.
PLACE_COSTS = np.array([4, 1] * 4)
_EDGE_COST = 8
_REMEMBERED = 4096


def drawn_for(cell: Cell, choices: Sequence[Choice], weights: Sequence[float] | None = None) -> Choice:
    """One of the choices, by a chance that depends on the cell alone."""
    if len(choices) == 1:
        return choices[0]
    mixed = (cell[0] * 0x9E3779B1 + cell[1] * 0x85EBCA77) % 2**32
    mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6D % 2**32
    share = (mixed ^ mixed >> 13) * 0x297A2D39 % 2**32 / 2**32
    if weights is None or not sum(weights) > 0:
        return choices[int(share * len(choices))]
    return choices[int(np.searchsorted(np.cumsum(weights), share * sum(weights), "right"))]


def colour_owners(terrain: TerrainSet, meanings: Mapping[int, int | None], floor: int) -> dict[int, int]:
    """For each colour, the level's tile that it stands for: that of the tile which has most of it."""
    owners = {}
    for colour in range(1, len(terrain.names) + 1):
        ranks = {
            tile: (colours.count(colour), meanings[tile] is not None)
            for tile, colours in terrain.tiles.items()
        }
        best = max(ranks, key=ranks.__getitem__, default=None)
        if best is not None and ranks[best][0]:
            meaning = meanings[best]
            owners[colour] = floor if meaning is None else meaning
    if terrain.type == "mixed" and len(owners) == 2 and len(set(owners.values())) == 1:
        # All tiles of a blob may be walls. What lies around it shows at more corners than sides.
        table = np.array(list(terrain.tiles.values()))
        for colour in owners:
            if table.all() and (table[:, 1::2] == colour).sum() > (table[:, ::2] == colour).sum():
                owners[colour] = floor
    return owners


class Autotiler:
    """Chooses among the tiles of one terrain set, and never changes what a cell means.

    A side or a corner has the cell's own colour where all cells that touch it mean the same, and else the
    colour of the other. Whichever of the two has the tiles for that draws the edge between them.
    """

    def __init__(
        self,
        tileset: Tileset,
        terrain: TerrainSet,
        meaning_of: Callable[[Tile], int | None],
        floor: int,
        walls: set[int],
    ) -> None:
        self.terrain = terrain
        self._tileset = tileset
        self._meaning_of = meaning_of
        self._floor = floor
        self._meanings = {tile: meaning_of(Tile(tileset, tile)) for tile in terrain.tiles}
        self._owners = colour_owners(terrain, self._meanings, floor)
        self._costs = PLACE_COSTS * np.any([(0,) * 8, *terrain.tiles.values()], axis=0)
        self.colours = dict(terrain.tiles)
        # What the set tells apart. Anything else, such as a ladder, counts as floor.
        self._known = set(self._meanings.values())
        if any(0 in np.array(colours)[self._costs > 0] for colours in terrain.tiles.values()):
            self._known |= walls
            self._adopt_lone_tiles()
        self._best: dict[tuple[int, Colours], list[Tile]] = {}
        self._stand_in = cache(self._stand_in_for)
        self.own_colour = cache(self._own_colour)
        self._fits = lru_cache(maxsize=_REMEMBERED)(self._fitting)

    def ground_of(self, tile: Tile | None) -> int:
        """What a tile means to this set."""
        meaning = None if tile is None else self._meaning_of(tile)
        return meaning if meaning is not None and meaning in self._known else self._floor

    def fitted(self, cell: Cell, tile: Tile, around: Mapping[Cell, Tile | None], changed: set[Cell]) -> Tile:
        """The tile for a cell, given those `around` it by their steps, which lack any beyond the map.

        Only the sides and corners that touch a `changed` step are fitted anew. The step (0, 0) is all.
        """
        # Floor from outside the set is as good as none, so that few cases have to be worked out.
        alike = tuple((step, self._stand_in(other)) for step, other in around.items())
        choices = self._fits(tile, alike, frozenset(changed))
        return drawn_for(cell, choices, [self._tileset.probability(choice.id) for choice in choices])

    def _stand_in_for(self, tile: Tile | None) -> Tile | None:
        return tile if self.ground_of(tile) != self._floor or self._colours_of(tile) else None

    def _fitting(
        self, tile: Tile, alike: tuple[tuple[Cell, Tile | None], ...], changed: frozenset[Cell]
    ) -> list[Tile]:
        around = dict(alike)
        wanted = list(self._colours_of(tile))
        for place, steps in enumerate(_TOUCHING):
            if (0, 0) in changed or not changed.isdisjoint(steps):
                touching = {step: around[step] for step in steps if step in around}
                wanted[place] = self._colour_at(place, tile, touching, changed)
        best = self._best_for(self.ground_of(tile), tuple(wanted))
        if not best or ((0, 0) not in changed and self._colours_of(tile) in map(self._colours_of, best)):
            return [tile]
        return best

    def _adopt_lone_tiles(self) -> None:
        """Tiled saves no tile without a colour, such as a lone wall. It is the only one outside the sets."""
        listed = {tile for terrain in self._tileset.terrain_sets for tile in terrain.tiles}
        for meaning in set(self._meanings.values()) - {None}:
            unlisted = (tile for tile in self._tileset.classes if tile not in listed)
            others = [tile for tile in unlisted if self._meaning_of(Tile(self._tileset, tile)) == meaning]
            if len(others) == 1 and meaning != self._floor:
                self.colours[others[0]] = (0,) * 8
                self._meanings[others[0]] = meaning

    def _colours_of(self, tile: Tile | None) -> Colours:
        """A tile's colours as it is drawn, or none if it is not of this set."""
        if tile is None or tile.tileset is not self._tileset or tile.id not in self.colours:
            return ()
        colours = self.colours[tile.id]
        if not tile.flips:
            return colours
        down = -1 if tile.flips & FLIP_Y else 1
        across = -1 if tile.flips & FLIP_X else 1
        steps = [(row * down, column * across) for row, column in AROUND]
        return tuple(
            colours[AROUND.index(step[::-1] if tile.flips & FLIP_DIAGONAL else step)] for step in steps
        )

    def _own_colour(self, tile: Tile | None) -> int:
        """The colour that stands for what a tile means, or 0."""
        ground = self.ground_of(tile)
        owned = [colour for colour, owner in self._owners.items() if owner == ground]
        counts = Counter(self._colours_of(tile))
        return max(owned, key=counts.__getitem__, default=0)

    def _colour_at(
        self, place: int, tile: Tile, touching: Mapping[Cell, Tile | None], changed: frozenset[Cell]
    ) -> int:
        ground = self.ground_of(tile)
        for other in touching.values():
            if self.ground_of(other) != ground:
                return self.own_colour(other)
        # Several colours may mean the same, as grass and sand do. The neighbour that stays decides.
        down, across = AROUND[place]
        for step, other in touching.items():
            if step not in changed and (colours := self._colours_of(other)):
                colour = colours[AROUND.index((down - 2 * step[0], across - 2 * step[1]))]
                if self._owners.get(colour) == ground:
                    return colour
        return self.own_colour(tile)

    def _best_for(self, ground: int, wanted: Colours) -> list[Tile]:
        if (ground, wanted) not in self._best:
            owned = [colour for colour, owner in self._owners.items() if owner == ground]
            ranks = {}
            for number, flips in product(self.colours, self._tileset.allowed_flips):
                tile = Tile(self._tileset, number, flips)
                colours = self._colours_of(tile)
                is_own = np.isin(colours, owned)
                has_class = self._meanings[number] is not None
                if self.ground_of(tile) == ground and (has_class or is_own.any()):
                    faults = _EDGE_COST * (is_own != np.isin(wanted, owned)) + np.not_equal(colours, wanted)
                    is_unwanted = self._tileset.probability(number) == 0
                    ranks[tile] = int(faults @ self._costs), is_unwanted, not has_class, bool(flips)
            least = min(ranks.values(), default=None)
            self._best[ground, wanted] = [tile for tile, rank in ranks.items() if rank == least]
        return self._best[ground, wanted]
