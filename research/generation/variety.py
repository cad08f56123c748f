"""Measures and draws the variety of levels, and chooses those that a player would tell apart."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from research.core.rows import Array
from research.generation.level import Level
from research.pcgrl.likeness import least_distances, packed, signature_distances
from research.pcgrl.problem import Problem
from research.system.progress import Progress

# How many levels of a pool each is compared with, to tell how common its sort is.
SAMPLE = 32
RARITY_WEIGHT = 2
BINS = 20
PANELS_IN_A_ROW = 3
PANEL_WIDTH = 3.8


class Distances:
    """The distances between playable levels of one size. Two are alike if nearer than `threshold`."""

    def __init__(self, problem: Problem, maps: Sequence[Array]) -> None:
        self.count = len(maps)
        self.threshold = problem.least_distance
        signatures = []
        with Progress("Comparing", len(maps), "levels") as progress:
            for level in maps:
                signatures.append(problem.signature(level))
                progress.show(len(signatures))
        self._signatures = packed(signatures)
        self._compares_signatures = bool(self._signatures[:, 0].any())
        self._compares_tiles = problem.compares_tiles or not self._compares_signatures
        self._maps = np.array(maps)

    def between(self, one: int, others: Array, most: float | Array = 1.0) -> Array:
        """The distances from one level to others, all by their numbers. They are cut off at `most`."""
        distances = np.full(len(others), most, float)
        if self._compares_tiles:
            distances = np.minimum(distances, (self._maps[others] != self._maps[one]).mean(axis=(1, 2)))
        if self._compares_signatures:
            signature = self._signatures[one]
            near = least_distances(signature, self._signatures, others) < distances
            exact = signature_distances(signature, self._signatures[others[near]])
            distances[near] = np.minimum(distances[near], exact)
        return distances


def count_unique(distances: Distances) -> int:
    """Goes through the levels in order, and counts each that is like none of those counted before."""
    left = np.arange(distances.count)
    unique = 0
    while len(left):
        unique += 1
        later = left[1:]
        left = later[distances.between(left[0], later, distances.threshold) >= distances.threshold]
    return unique


def choose_varied(distances: Distances, count: int) -> list[int]:
    """The numbers of up to `count` levels. Each is like as few of those before it as can be.

    Among such levels it is far from those, and of a rare sort, since a common one would rule out many others.
    """
    with Progress("Choosing", min(count, distances.count), "levels") as progress:
        chosen = []
        for number in islice(_most_varied_first(distances), count):
            chosen.append(number)
            progress.show(len(chosen))
    return chosen


def _most_varied_first(distances: Distances) -> Iterator[int]:
    commonness = _commonness(distances)
    chosen: list[int] = []
    # For each level: how many of the chosen it has been compared with, how many are alike, and the nearest.
    compared = np.zeros(distances.count, int)
    n_alike, nearest = np.zeros(distances.count), np.ones(distances.count)
    while len(chosen) < distances.count:
        contenders = np.flatnonzero(n_alike == n_alike.min())
        turn = compared[contenders].min()
        if turn < len(chosen):
            behind = contenders[compared[contenders] == turn]
            apart = distances.between(chosen[turn], behind, np.maximum(nearest[behind], distances.threshold))
            nearest[behind] = np.minimum(nearest[behind], apart)
            n_alike[behind] += apart < distances.threshold
            compared[behind] += 1
        else:
            merit = nearest[contenders] - RARITY_WEIGHT * commonness[contenders]
            chosen.append(int(contenders[merit.argmax()]))
            n_alike[chosen[-1]] = np.inf
            yield chosen[-1]


def _commonness(distances: Distances) -> Array:
    """For each level, the share of a sample of the others that is like it."""
    everyone = np.arange(distances.count)
    n_alike = np.zeros(distances.count)
    for number in everyone[:SAMPLE]:
        apart = distances.between(number, everyone, distances.threshold)
        n_alike += (apart < distances.threshold) & (everyone != number)
    return n_alike / SAMPLE


def save_variety(levels: Sequence[Level], path: Path) -> None:
    """Draws the expressive range, and how often each cell holds a landmark, an obstacle or the route."""
    rules = levels[0].rules
    maps = np.array([level.map for level in levels])
    routes = [level.solution() for level in levels]
    blocked = np.isin(maps, rules.tile_ids(rules.problem.obstacles))
    places = {name: maps == rules.tiles.index(name) for name in rules.problem.landmarks}
    places["obstacles"] = blocked
    if any(routes):
        places["route"] = np.array([_cells_of(route, maps.shape[1:]) for route in routes])

    columns = 1 if rules.width > 3 * rules.height else min(PANELS_IN_A_ROW, len(places))
    rows = ceil(len(places) / columns)
    width = PANELS_IN_A_ROW * PANEL_WIDTH
    row_height = min(width / columns * 0.8 * rules.height / rules.width, PANEL_WIDTH) + 0.5
    figure = Figure((width, PANEL_WIDTH + rows * row_height), layout="constrained")
    (upper,), (lower,) = figure.subfigures(
        2, 1, squeeze=False, height_ratios=(PANEL_WIDTH, rows * row_height)
    )
    upper.suptitle(f"The expressive range of {len(levels):,} playable levels")
    lower.suptitle("How often each cell holds")

    pairs = _range_axes(levels, routes, blocked.mean(axis=(1, 2)))
    for panel, pair in zip(upper.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
        _draw_range(panel, pair)
    for number, (name, held) in enumerate(places.items(), start=1):
        _draw_places(lower.add_subplot(rows, columns, number), name, held.mean(axis=0))
    figure.savefig(path, dpi=110)


def _cells_of(route: Sequence[tuple[int, int]], shape: tuple[int, ...]) -> Array:
    """A mask of a route's cells. A side-scroller's route begins and ends off the map."""
    cells = np.zeros(shape, bool)
    for x, y in route:
        if 0 <= y < shape[0] and 0 <= x < shape[1]:
            cells[y, x] = True
    return cells


def _range_axes(levels: Sequence[Level], routes: list[list], blocked: Array) -> list[dict[str, Array]]:
    """For each plot, the values along x and along y, by name."""
    obstacles = {"share of obstacles": blocked}
    if not any(routes):
        stats = {name: np.array([level.stats[name] for level in levels]) for name in levels[0].stats}
        most_varied = max(stats, key=lambda name: len(set(stats[name])))
        return [{most_varied: stats[most_varied]} | obstacles]
    moves = {"moves on the route": np.array([max(len(route) - 1, 0) for route in routes])}
    turns = np.array([np.diff(np.reshape(route, (-1, 2)), 2, axis=0).any(axis=1).sum() for route in routes])
    return [moves | obstacles, moves | {"turns on the route": turns}]


def _draw_range(panel: Axes, pair: dict[str, Array]) -> None:
    x, y = pair.values()
    counts = panel.hist2d(x, y, bins=[_bin_edges(x), _bin_edges(y)], cmap="viridis", cmin=1)[3]
    for axis, (name, values) in zip((panel.xaxis, panel.yaxis), pair.items(), strict=True):
        axis.set_label_text(name, parse_math=False)
        axis.set_major_locator(MaxNLocator(integer=values.dtype.kind == "i"))
    panel.figure.colorbar(counts, label="levels", ticks=MaxNLocator(integer=True))


def _bin_edges(values: Array) -> Array:
    """The edges of bins that each hold equally many possible values, so that no stripes appear."""
    distinct = np.unique(values)
    step = np.diff(distinct).min() if len(distinct) > 1 else 1
    width = step * ceil(((distinct[-1] - distinct[0]) / step + 1) / BINS)
    return np.arange(distinct[0] - step / 2, distinct[-1] + width, width)


def _draw_places(panel: Axes, name: str, shares: Array) -> None:
    image = panel.imshow(shares, cmap="magma", vmin=0, vmax=shares.max() or 1)
    panel.set_title(name, fontsize=10, parse_math=False)
    panel.set(xticks=[], yticks=[])
    panel.figure.colorbar(image, format=PercentFormatter(1), shrink=0.8)


def diversity(maps: Array) -> float:
    """The share of cells in which two of the maps differ, on average over all pairs."""
    holders = ((maps == tile).sum(axis=0) for tile in range(maps.max() + 1))
    agreements = sum(float((count * (count - 1)).mean()) for count in holders)
    return 1 - agreements / (len(maps) * (len(maps) - 1))
