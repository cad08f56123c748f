"""Counts and chooses levels that a player would tell apart."""

from collections.abc import Sequence

import numpy as np

from research.pcgrl.likeness import packed, signature_distances
from research.pcgrl.problem import Problem
from research.rows import Array

# How many levels of a pool each is compared with, to tell how common its kind is.
SAMPLE = 32
RARITY_WEIGHT = 2


class Distances:
    """Between playable levels of one size. Two are alike if they are nearer than `threshold`."""

    def __init__(self, problem: Problem, maps: Sequence[Array]) -> None:
        self.count, self.threshold = len(maps), problem.least_distance
        self._signatures = packed([problem.signature(level) for level in maps])
        self._compares_signatures = bool(self._signatures[:, 0].any())
        self._compares_tiles = problem.compares_tiles or not self._compares_signatures
        self._maps = np.array(maps)

    def between(self, one: int, others: Array) -> Array:
        """The levels go by their numbers."""
        distances = np.ones(len(others))
        if self._compares_signatures:
            distances = signature_distances(self._signatures[one], self._signatures[others])
        if self._compares_tiles:
            distances = np.minimum(distances, (self._maps[others] != self._maps[one]).mean(axis=(1, 2)))
        return distances


def count_unique(distances: Distances) -> int:
    """Goes through the levels in order, and counts each that is like none of those counted before."""
    left, unique = np.arange(distances.count), 0
    while len(left):
        unique += 1
        later = left[1:]
        left = later[distances.between(left[0], later) >= distances.threshold]
    return unique


def choose_varied(distances: Distances, count: int) -> list[int]:
    """The numbers of up to `count` levels. Each is like as few of those before it as can be.

    Among such levels it is far from those, and of a rare kind, since a common one would rule out many others.
    """
    commonness = _commonness(distances)
    chosen: list[int] = []
    # For each level: how many of the chosen it has been compared with, how many are alike, and the nearest.
    compared = np.zeros(distances.count, int)
    n_alike, nearest = np.zeros(distances.count), np.ones(distances.count)
    while len(chosen) < min(count, distances.count):
        contenders = np.flatnonzero(n_alike == n_alike.min())
        turn = compared[contenders].min()
        if turn < len(chosen):
            behind = contenders[compared[contenders] == turn]
            apart = distances.between(chosen[turn], behind)
            nearest[behind] = np.minimum(nearest[behind], apart)
            n_alike[behind] += apart < distances.threshold
            compared[behind] += 1
        else:
            merit = nearest[contenders] - RARITY_WEIGHT * commonness[contenders]
            chosen.append(int(contenders[merit.argmax()]))
            n_alike[chosen[-1]] = np.inf
    return chosen


def _commonness(distances: Distances) -> Array:
    """For each level, the share of a sample of the others that is like it."""
    everyone, n_alike = np.arange(distances.count), np.zeros(distances.count)
    for number in everyone[:SAMPLE]:
        n_alike += (distances.between(number, everyone) < distances.threshold) & (everyone != number)
    return n_alike / SAMPLE
