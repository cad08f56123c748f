"""How a map draws each of the level's tiles: on which layer, and with which variant or object."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.document import Cell
from research.pcgrl.level_files.tiled.canvas import Layer
from research.pcgrl.level_files.tiled.reading import Mark, Reading
from research.pcgrl.level_files.tiled.terrain import AROUND, PLACE_COSTS, Autotiler, drawn_for
from research.pcgrl.level_files.tiled.tilesets import Tile

Example = TypeVar("Example")

# A new cell follows one of so many examples.
NEAREST = 8
MAX_COMPARED = 4096
_PATTERN_COSTS = (
    np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little") @ PLACE_COSTS
)


def patterns_of(level: Array) -> Array:
    """For each cell, a bit for each side and corner that is like it, as all beyond the map is."""
    height, width = level.shape
    beyond = -2
    padded = np.pad(level.astype(int), 1, constant_values=beyond)
    others = np.array([padded[1 + down :, 1 + across :][:height, :width] for down, across in AROUND])
    same = (others == level) | (others == beyond)
    same[1::2] &= same[::2] & np.roll(same[::2], -1, axis=0)
    return np.packbits(same, axis=0, bitorder="little")[0]


class Examples(Generic[Example]):
    """Cells of a map that show how one thing is drawn."""

    def __init__(self, entries: Sequence[tuple[Cell, int, Example]]) -> None:
        """Takes each with its pattern of neighbours."""
        entries = entries[:: len(entries) // MAX_COMPARED + 1]
        self._cells = np.array([cell for cell, _, _ in entries], float)
        self._patterns = np.array([pattern for _, pattern, _ in entries], np.uint8)
        self.examples = [example for _, _, example in entries]

    def near(self, cell: Cell, pattern: int | None = None) -> list[Example]:
        """The nearest, among those whose neighbours are most like `pattern`."""
        chosen = np.arange(len(self.examples))
        if pattern is not None:
            costs = _PATTERN_COSTS[self._patterns ^ pattern]
            chosen = np.flatnonzero(costs == costs.min())
        distances = np.square(self._cells[chosen] - cell).sum(axis=1)
        return [self.examples[number] for number in chosen[np.argsort(distances, kind="stable")[:NEAREST]]]

    def like(self, cell: Cell, pattern: int) -> Example:
        return drawn_for(cell, self.near(cell, pattern))


class Habits:
    """What the map's own cells teach about drawing new ones."""

    def __init__(self, reading: Reading, level: Array, art: Art) -> None:
        self._reading = reading
        self._art = art
        self._usable = [layer for layer in reading.layers if reading.fault_of(layer) is None]
        top, left = reading.corner
        patterns: list[list[int]] = patterns_of(level).tolist()
        marks = defaultdict(list)
        floors = []
        for (row, column), meaning in np.ndenumerate(level):
            cell = top + row, left + column
            if cell in reading.marks:
                marks[int(meaning)].append((cell, patterns[row][column], (cell, reading.marks[cell][-1])))
            if meaning == art.floor:
                floors.append((cell, patterns[row][column], cell))
        self._marks = {meaning: Examples(entries) for meaning, entries in marks.items()}
        self._floors = Examples(floors) if floors else None
        self._grounds = {layer: self._ground_on(layer, floors) for layer in self.tile_layers}
        self._autotilers = {
            tileset: [
                Autotiler(tileset, terrain, reading.meaning_of, art.floor, art.walls)
                for terrain in tileset.terrain_sets
            ]
            for tileset in reading.canvas.tilesets.present.values()
        }
        self._variants = [self._variants_of(meaning) for meaning in range(len(art.tiles))]
        self._homes = [self._homes_of(meaning) for meaning in range(len(art.tiles))]

    @property
    def tile_layers(self) -> list[Layer]:
        return [layer for layer in self._usable if layer.type == "tilelayer"]

    def example(self, meaning: int, cell: Cell, pattern: int) -> tuple[Cell, Mark] | None:
        """A cell with the same meaning for a new one to follow, and its mark."""
        return self._marks[meaning].like(cell, pattern) if meaning in self._marks else None

    def variant(self, meaning: int, cell: Cell) -> Tile | None:
        """A tile of the tilesets with that meaning."""
        tiles, weights = self._variants[meaning]
        return drawn_for(cell, tiles, weights) if tiles else None

    def usual_tile(self, meaning: int) -> Tile | None:
        """The tile that stands for a meaning in a palette."""
        examples = self._marks[meaning].examples if meaning in self._marks else []
        tiles = [mark.tile for _, mark in examples if mark.tile is not None]
        if meaning == self._art.floor and not tiles:
            tiles = [tile for ground in self._grounds.values() if ground for tile in ground[1].examples]
        return next(iter(dict(Counter(tiles).most_common(1)) or self._variants[meaning][0]), None)

    def homes(self, meaning: int) -> list[Layer]:
        """The layers that suit a meaning, the best first."""
        return self._homes[meaning]

    def ground(self, layer: Layer, cell: Cell, pattern: int) -> Tile | None:
        """The floor for a bare cell, if this layer holds the floor around it."""
        if self._floors is None:
            return self.variant(self._art.floor, cell) if layer is self.tile_layers[0] else None
        if (ground := self._grounds[layer]) is None:
            return None
        cells, examples = ground
        tile = examples.like(cell, pattern)
        if self._reading.meaning_of(tile) is not None and not self._art.side_view:
            return tile
        # A sky is mostly left blank, and decoration lies only here and there.
        near = self._floors.near(cell)
        return tile if 2 * len(cells.intersection(near)) >= len(near) else None

    def autotiler(self, tile: Tile) -> Autotiler | None:
        return next(
            (tiler for tiler in self._autotilers.get(tile.tileset, ()) if tile.id in tiler.colours), None
        )

    def _ground_on(
        self, layer: Layer, floors: list[tuple[Cell, int, Cell]]
    ) -> tuple[set[Cell], Examples[Tile]] | None:
        """The floor's cells that a layer paints, with tiles of the floor's class or else of none."""
        canvas = self._reading.canvas
        gids = canvas.tiles(layer)
        painted = [
            (cell, pattern, canvas.tilesets.tile(gids[cell])) for cell, pattern, _ in floors if cell in gids
        ]
        meanings = {tile: self._reading.meaning_of(tile) for tile in {tile for _, _, tile in painted}}
        for wanted in (self._art.floor, None):
            if entries := [entry for entry in painted if meanings[entry[2]] == wanted]:
                return {cell for cell, _, _ in entries}, Examples(entries)
        return None

    def _variants_of(self, meaning: int) -> tuple[list[Tile], list[float]]:
        """The tiles to choose from, and their chances. A thing's further tiles may be its other states."""
        tiles = self._reading.tiles_meaning(meaning)
        tiles = [tile for tile in tiles if tile.tileset is tiles[0].tileset]
        if meaning in self._art.things:
            tiles = tiles[:1]
        elif in_terrain := [(tile, tiler) for tile in tiles if (tiler := self.autotiler(tile))]:
            innermost, _ = max(
                in_terrain, key=lambda pair: max(np.bincount(pair[1].colours[pair[0].id])[1:], default=0)
            )
            tiles = [innermost]
        return tiles, [tile.tileset.probability(tile.id) for tile in tiles]

    def _homes_of(self, meaning: int) -> list[Layer]:
        """Where others of its sort are. Else things suit an object layer, and terrain a tile layer."""
        is_thing = meaning in self._art.things
        peers: Counter[Layer] = Counter()
        marked: set[Layer] = set()
        for other, entries in self._marks.items():
            layers = [mark.layer for _, mark in entries.examples]
            marked.update(layers)
            if other != self._art.floor and (other in self._art.things) == is_thing:
                peers.update(layers)
        from_the_top = self._usable[::-1]
        return sorted(
            from_the_top,
            key=lambda layer: (-peers[layer], (layer.type == "objectgroup") != is_thing, layer not in marked),
        )
