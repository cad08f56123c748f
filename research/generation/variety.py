"""Measures the variety of levels, and chooses those that a player would tell apart."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from research.core.rows import Array
from research.pcgrl.likeness import least_distances, packed, signature_distances
from research.pcgrl.problem import Problem
from research.system.progress import Progress

# How many levels of a pool each is compared with, to tell how common its sort is.
SAMPLE = 32
RARITY_WEIGHT = 2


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


def diversity(maps: Array) -> float:
    """The share of cells in which two of the maps differ, on average over all pairs."""
    holders = ((maps == tile).sum(axis=0) for tile in range(maps.max() + 1))
    agreements = sum(float((count * (count - 1)).mean()) for count in holders)
    return 1 - agreements / (len(maps) * (len(maps) - 1))
