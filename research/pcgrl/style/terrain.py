"""Paints terrain that looks like examples: a collage of their patches, whose seams annealing then heals.

Annealing pastes further patches, and pays for the difference between the map's and the examples' frequencies
of patterns. A pattern is 3x3 cells, adjacent or spaced out. The kernels use only integers and SplitMix
draws, so that another language can repeat them exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from research.compute.kernels import inlined_kernel, lean_kernel
from research.compute.random_generators import below
from research.core.rows import Array

# For each family of patterns, how far apart its cells are.
SPACINGS = (1, 2, 4)
FAMILIES = len(SPACINGS)
# Maps lie in flat arrays, inside a margin as wide as the widest pattern reaches.
MARGIN = max(SPACINGS)
EMPTY_KEY = -1
UNPAINTED = 255
ANYWHERE = -1
# Roots are held in multiples of 1 / UNIT, and costs in multiples of 1 / UNIT**2.
UNIT = 1024
# For each family: what a usual pattern is worth, and what one costs that no example has.
FAMILY_WEIGHTS = (1.0, 0.6, 0.6)
UNSEEN_COSTS = (4 * UNIT**2, UNIT**2 // 2, 0)
# For each cell by which a tile's count misses its range.
COUNT_COST = 4 * UNIT**2
# The most that annealing accepts for a worse map, at its start.
HEAT = 8 * UNIT**2
# A map follows a few examples. The first has this many shares, and each of the others one.
MODELS = 2
LEAD_SHARES = 2
# The rest of the examples count for this much.
GENERAL_SHARE = 0.15
# The pieces of a collage have sides from these up to so many cells more. Each is the best of so many.
NARROWEST_PIECE, LOWEST_PIECE = 5, 4
PIECE_SPREAD = 8
PIECE_CANDIDATES = 24
LARGEST_PATCH = 10
# A patch that has moved by no more cells than this is still in its old place.
OLD_PLACE = 2
# How many cells are looked at for one with an unseen pattern.
LOOKS = 6


class Axis(NamedTuple):
    """Where along the columns or the rows of an example a patch may come from."""

    # Whether a patch at the map's first edge, and one at its last, comes from that edge.
    keeps_first: bool
    keeps_last: bool
    # By how many quarters of the example's side a patch may move, or ANYWHERE.
    drift: int


class Atlas(NamedTuple):
    """The examples' terrain, and a hash table of their patterns."""

    cells: Array
    # For each example: where its first cell is, its width and its height.
    shapes: Array
    keys: Array
    # By place in `keys`: the pattern's id, or -1 where the table is empty.
    ids: Array
    # The symbol beyond the edge. Tiles' ids are below it.
    outside: int
    # An `Axis` for the columns, and one for the rows.
    axes: Array


class Canvas(NamedTuple):
    """A map while it is painted."""

    width: int
    height: int
    cells: Array
    is_free: Array
    # The atlas's cell that each was copied from.
    origins: Array
    # Each cell's pattern in each family, and how often each pattern and each tile occurs.
    patterns: Array
    pattern_counts: Array
    tile_counts: Array
    # What a patch has overwritten, as rows of a place and its value.
    undo: Array
    roots: Array


class Painter:
    """Learns the patterns of some terrains, and paints others like them."""

    def __init__(
        self, terrains: Sequence[Array], n_tiles: int, axes: tuple[Axis, Axis], likes: Sequence[int]
    ) -> None:
        """Gathers the patterns of `terrains`.

        `likes` gives for each terrain the one whose patterns a map aims at when it follows that.
        """
        padded = [np.pad(terrain, MARGIN, constant_values=n_tiles) for terrain in terrains]
        offsets = np.cumsum([0, *(each.size for each in padded)])
        shapes = [
            (offset + MARGIN * each.shape[1] + MARGIN, *terrain.shape[::-1])
            for offset, each, terrain in zip(offsets, padded, terrains, strict=False)
        ]
        codes = [_codes_of(each, n_tiles) for each in padded]
        distinct = np.unique(np.concatenate(codes, axis=1))
        keys = np.full(1 << (4 * len(distinct)).bit_length(), EMPTY_KEY)
        ids = np.full(len(keys), -1, np.int32)
        _insert(keys, ids, distinct)
        cells = np.concatenate([each.ravel() for each in padded]).astype(np.uint8)
        self._atlas = Atlas(cells, np.array(shapes, np.int64), keys, ids, n_tiles, np.array(axes, np.int64))
        self._n_patterns = len(distinct)
        # The ids of the terrains' patterns, in a row for each family. Each terrain aims at a span of columns.
        self._patterns = np.searchsorted(distinct, np.concatenate(codes[: max(likes) + 1], axis=1))
        ends = np.cumsum([0, *(terrain.size for terrain in terrains)])
        self._spans = np.array([ends[like : like + 2] for like in likes])
        aimed_at = [self._patterns[:, first:stop] for first, stop in self._spans]
        self._general = self._frequencies(np.concatenate(aimed_at, axis=1))

    def laid_out(self, layers: Sequence[Array]) -> Array:
        """Maps of the examples' shapes as one array, which the origins that `paint` returns index."""
        return np.concatenate([np.pad(layer, MARGIN).ravel() for layer in layers])

    def draw_models(self, generators: Array, slot: int) -> Array:
        """The examples that one map follows, each as often as it has shares."""
        models = np.full(LEAD_SHARES + MODELS - 1, below(generators, slot, len(self._spans)))
        for other in range(LEAD_SHARES, len(models)):
            models[other] = below(generators, slot, len(self._spans))
        return models

    def paint(
        self,
        terrain: Array,
        is_free: Array,
        models: Array,
        count_ranges: Array,
        *,
        anew: bool,
        patches_per_cell: int,
        generators: Array,
        slot: int,
    ) -> tuple[Array, Array]:
        """The terrain with its free cells painted `anew` or only healed, and each cell's origin or -1."""
        canvas = self._canvas(terrain)
        _inside(canvas, canvas.is_free)[:] = is_free
        places = np.flatnonzero(canvas.is_free)
        if len(places) and anew:
            canvas.cells[canvas.is_free] = UNPAINTED
            _make_collage(self._atlas, canvas, models, generators, slot)
        if len(places):
            _count_patterns(self._atlas, canvas)
            aims = (self._worths(models, terrain.size), count_ranges)
            _anneal(self._atlas, canvas, models, aims, places, patches_per_cell, generators, slot)
        return _inside(canvas, canvas.cells).copy(), _inside(canvas, canvas.origins)

    def count_unseen(self, terrain: Array) -> int:
        """How many cells are the middle of 3x3 that no example has."""
        return _count_patterns(self._atlas, self._canvas(terrain))

    def _canvas(self, terrain: Array) -> Canvas:
        height, width = terrain.shape
        size = (height + 2 * MARGIN) * (width + 2 * MARGIN)
        canvas = Canvas(
            width,
            height,
            cells=np.full(size, self._atlas.outside, np.uint8),
            is_free=np.zeros(size, np.bool_),
            origins=np.full(size, -1, np.int32),
            patterns=np.zeros(FAMILIES * size, np.int32),
            pattern_counts=np.zeros(self._n_patterns, np.int32),
            tile_counts=np.zeros(self._atlas.outside, np.int64),
            undo=np.empty(((1 + FAMILIES) * (LARGEST_PATCH + 2 * MARGIN) ** 2, 2), np.int64),
            roots=(UNIT * np.sqrt(np.arange(terrain.size + 2))).astype(np.int64),
        )
        _inside(canvas, canvas.cells)[:] = terrain
        return canvas

    def _frequencies(self, ids: Array) -> Array:
        """Each pattern's share of its family, times the square of the family's weight."""
        weights = np.empty(ids.shape)
        weights[:] = np.square(FAMILY_WEIGHTS)[:, None] / ids.shape[1]
        return np.bincount(ids.ravel(), weights.ravel(), self._n_patterns)

    def _worths(self, models: Array, n_cells: int) -> Array:
        """Each pattern's worth. A map gains that times the root of its count, most with the models' mix."""
        followed = np.zeros(self._n_patterns)
        for model in models:
            first, stop = self._spans[model]
            followed += self._frequencies(self._patterns[:, first:stop])
        expected = n_cells * (GENERAL_SHARE * self._general + (1 - GENERAL_SHARE) * (followed / len(models)))
        return (2 * UNIT * np.sqrt(expected)).astype(np.int64)


def _inside(canvas: Canvas, flat: Array) -> Array:
    return flat.reshape(canvas.height + 2 * MARGIN, -1)[MARGIN:-MARGIN, MARGIN:-MARGIN]


def _codes_of(padded: Array, outside: int) -> Array:
    """What `_pattern_at` looks up, for each family and each cell inside the margin."""
    height, width = np.subtract(padded.shape, 2 * MARGIN)
    codes = np.zeros((FAMILIES, height, width), np.int64)
    for family in range(FAMILIES):
        codes[family] = family
        reach = (MARGIN - SPACINGS[family], MARGIN, MARGIN + SPACINGS[family])
        for top in reach:
            for left in reach:
                codes[family] = (
                    codes[family] * (outside + 1) + padded[top : top + height, left : left + width]
                )
    return codes.reshape(FAMILIES, -1)


@inlined_kernel
def _place_of(keys: Array, code: int) -> int:
    """Where the table holds the code, or else the empty place where it would go."""
    place = (code * 0x2545F4914F6CDD1D >> 32) & (len(keys) - 1)
    while keys[place] != code and keys[place] != EMPTY_KEY:
        place = (place + 1) & (len(keys) - 1)
    return place


@lean_kernel
def _insert(keys: Array, ids: Array, codes: Array) -> None:
    for number in range(len(codes)):
        place = _place_of(keys, codes[number])
        keys[place] = codes[number]
        ids[place] = number


@inlined_kernel
def _pattern_at(atlas: Atlas, cells: Array, cell: int, stride: int, family: int) -> int:
    """The pattern's id, or -1 if no example has it."""
    code = family
    step = SPACINGS[family]
    for row in range(-1, 2):
        middle = cell + row * step * stride
        for column in range(-1, 2):
            code = code * (atlas.outside + 1) + cells[middle + column * step]
    return atlas.ids[_place_of(atlas.keys, code)]


@lean_kernel
def _count_patterns(atlas: Atlas, canvas: Canvas) -> int:
    """Fills in the canvas's patterns and counts, and returns how many of the first family are unseen."""
    stride = canvas.width + 2 * MARGIN
    unseen = 0
    for y in range(canvas.height):
        for x in range(canvas.width):
            cell = (y + MARGIN) * stride + x + MARGIN
            canvas.tile_counts[canvas.cells[cell]] += 1
            for family in range(FAMILIES):
                pattern = _pattern_at(atlas, canvas.cells, cell, stride, family)
                canvas.patterns[FAMILIES * cell + family] = pattern
                if pattern >= 0:
                    canvas.pattern_counts[pattern] += 1
                elif family == 0:
                    unseen += 1
    return unseen


@lean_kernel
def _source_along(start: int, length: int, side: int, source_side: int, axis: Array, draw: int) -> int:
    """Where along an axis of an example a patch is taken. `axis` is a row of the atlas's `axes`."""
    room, source_room = side - length, source_side - length
    if axis[1] and start == room:
        return source_room
    if axis[0] and start == 0:
        return 0
    if axis[2] == ANYWHERE:
        return draw % (source_room + 1)
    reach = axis[2] * source_side // 4
    middle = start * source_room // max(room, 1)
    first, last = max(middle - reach, 0), min(middle + reach, source_room)
    return first + draw % (last - first + 1)


@lean_kernel
def _best_source(
    atlas: Atlas, canvas: Canvas, models: Array, box: tuple, tries: int, generators: Array, slot: int
) -> tuple[int, int]:
    """Of some random patches, the one that agrees best with the cells around the box and those fixed in it.

    It gives the patch's first cell and the length of its rows in the atlas.
    """
    left, top, width, height = box
    stride = canvas.width + 2 * MARGIN
    corner = (top + MARGIN) * stride + left + MARGIN
    best, best_stride = -1, 0
    fewest = canvas.cells.size**2
    for _ in range(tries):
        model = models[below(generators, slot, len(models))]
        source_width, source_height = atlas.shapes[model, 1], atlas.shapes[model, 2]
        if width > source_width or height > source_height:
            continue
        # One draw serves both axes.
        draw = below(generators, slot, 1 << 40)
        x = _source_along(left, width, canvas.width, source_width, atlas.axes[0], draw >> 20)
        y = _source_along(top, height, canvas.height, source_height, atlas.axes[1], draw & 0xFFFFF)
        source_stride = source_width + 2 * MARGIN
        source = atlas.shapes[model, 0] + y * source_stride + x
        # Patches in their old places would grow into a copy of the example.
        misfits = width + height if abs(x - left) + abs(y - top) <= OLD_PLACE else 0
        for row in range(-1, height + 1):
            for column in range(-1, width + 1):
                cell = corner + row * stride + column
                stays = row < 0 or row == height or column < 0 or column == width or not canvas.is_free[cell]
                if stays and canvas.cells[cell] < atlas.outside:
                    misfits += canvas.cells[cell] != atlas.cells[source + row * source_stride + column]
            if misfits >= fewest:
                break
        if misfits < fewest:
            best, best_stride, fewest = source, source_stride, misfits
    return best, best_stride


@lean_kernel
def _paste(atlas: Atlas, canvas: Canvas, box: tuple, source: int, source_stride: int) -> None:
    left, top, width, height = box
    for row in range(height):
        for column in range(width):
            cell = (top + row + MARGIN) * (canvas.width + 2 * MARGIN) + left + column + MARGIN
            if canvas.is_free[cell]:
                canvas.origins[cell] = source + row * source_stride + column
                canvas.cells[cell] = atlas.cells[canvas.origins[cell]]


@lean_kernel
def _piece_length(rest: int, shortest: int, limit: int, generators: Array, slot: int) -> int:
    length = shortest + below(generators, slot, PIECE_SPREAD)
    return min(rest if 2 * (rest - length) < shortest else length, limit)


@lean_kernel
def _make_collage(atlas: Atlas, canvas: Canvas, models: Array, generators: Array, slot: int) -> None:
    """Covers the map with columns of large pieces."""
    widest, highest = canvas.width, canvas.height
    for model in models:
        widest, highest = min(widest, atlas.shapes[model, 1]), min(highest, atlas.shapes[model, 2])
    # Pieces of a small example would each be all of it.
    widest = max(2 * widest // 3, 1)
    left = 0
    while left < canvas.width:
        width = _piece_length(canvas.width - left, NARROWEST_PIECE, widest, generators, slot)
        top = 0
        while top < canvas.height:
            height = _piece_length(canvas.height - top, LOWEST_PIECE, highest, generators, slot)
            box = (left, top, width, height)
            source, stride = _best_source(atlas, canvas, models, box, PIECE_CANDIDATES, generators, slot)
            _paste(atlas, canvas, box, source, stride)
            top += height
        left += width


@lean_kernel
def _recount_tile(counts: Array, ranges: Array, tile: int, change: int) -> int:
    """Changes a tile's count, and returns what that costs."""
    before = max(ranges[tile, 0] - counts[tile], counts[tile] - ranges[tile, 1], 0)
    counts[tile] += change
    return COUNT_COST * (max(ranges[tile, 0] - counts[tile], counts[tile] - ranges[tile, 1], 0) - before)


@lean_kernel
def _set_pattern(canvas: Canvas, worths: Array, place: int, pattern: int) -> int:
    """Replaces an entry of the canvas's patterns, and returns what that costs."""
    counts, roots = canvas.pattern_counts, canvas.roots
    old = canvas.patterns[place]
    canvas.patterns[place] = pattern
    cost = UNSEEN_COSTS[place % FAMILIES] * (int(pattern < 0) - int(old < 0))
    if old >= 0:
        counts[old] -= 1
        cost += worths[old] * (roots[counts[old] + 1] - roots[counts[old]])
    if pattern >= 0:
        cost -= worths[pattern] * (roots[counts[pattern] + 1] - roots[counts[pattern]])
        counts[pattern] += 1
    return cost


@lean_kernel
def _try_patch(
    atlas: Atlas, canvas: Canvas, aims: tuple, box: tuple, source: int, source_stride: int, allowed: int
) -> None:
    """Pastes the patch, and takes it back if it costs more than is allowed."""
    worths, ranges = aims
    left, top, width, height = box
    cells, undo = canvas.cells, canvas.undo
    stride = canvas.width + 2 * MARGIN
    cost = 0
    n_cells = 0
    first_x, last_x, first_y, last_y = canvas.width, -1, canvas.height, -1
    for y in range(top, top + height):
        for x in range(left, left + width):
            cell = (y + MARGIN) * stride + x + MARGIN
            old = cells[cell]
            new = atlas.cells[source + (y - top) * source_stride + x - left]
            if old != new and canvas.is_free[cell]:
                cost += _recount_tile(canvas.tile_counts, ranges, old, -1)
                cost += _recount_tile(canvas.tile_counts, ranges, new, 1)
                undo[n_cells, 0], undo[n_cells, 1] = cell, old
                n_cells += 1
                cells[cell] = new
                first_x, last_x, first_y, last_y = min(first_x, x), max(last_x, x), min(first_y, y), y
    if n_cells == 0:
        return
    n_entries = n_cells
    for family in range(FAMILIES):
        reach = SPACINGS[family]
        for y in range(max(first_y - reach, 0), min(last_y + reach + 1, canvas.height)):
            for x in range(max(first_x - reach, 0), min(last_x + reach + 1, canvas.width)):
                cell = (y + MARGIN) * stride + x + MARGIN
                place = FAMILIES * cell + family
                pattern = _pattern_at(atlas, cells, cell, stride, family)
                if pattern != canvas.patterns[place]:
                    undo[n_entries, 0], undo[n_entries, 1] = place, canvas.patterns[place]
                    n_entries += 1
                    cost += _set_pattern(canvas, worths, place, pattern)
        # The wider patterns seldom make up for so much.
        if cost > allowed + HEAT:
            break
    if cost <= allowed:
        _paste(atlas, canvas, box, source, source_stride)
        return
    for entry in range(n_cells, n_entries):
        _set_pattern(canvas, worths, undo[entry, 0], undo[entry, 1])
    for entry in range(n_cells):
        canvas.tile_counts[cells[undo[entry, 0]]] -= 1
        canvas.tile_counts[undo[entry, 1]] += 1
        cells[undo[entry, 0]] = undo[entry, 1]


@lean_kernel
def _anneal(
    atlas: Atlas,
    canvas: Canvas,
    models: Array,
    aims: tuple,
    places: Array,
    patches_per_cell: int,
    generators: Array,
    slot: int,
) -> None:
    """Tries patches over the free `places`, most of all where a pattern is unseen."""
    stride = canvas.width + 2 * MARGIN
    n_patches = patches_per_cell * len(places)
    for number in range(n_patches):
        cell = 0
        for _ in range(LOOKS):
            cell = places[below(generators, slot, len(places))]
            if canvas.patterns[FAMILIES * cell] < 0:
                break
        largest = 2 + below(generators, slot, LARGEST_PATCH - 1)
        width = min(1 + below(generators, slot, largest), canvas.width)
        height = min(1 + below(generators, slot, largest), canvas.height)
        left = min(max(cell % stride - MARGIN - below(generators, slot, width), 0), canvas.width - width)
        top = min(max(cell // stride - MARGIN - below(generators, slot, height), 0), canvas.height - height)
        box = (left, top, width, height)
        tries = 1 + below(generators, slot, width + height)
        source, source_stride = _best_source(atlas, canvas, models, box, tries, generators, slot)
        if source >= 0:
            allowed = below(generators, slot, HEAT * (n_patches - number) // n_patches)
            _try_patch(atlas, canvas, aims, box, source, source_stride, allowed)
