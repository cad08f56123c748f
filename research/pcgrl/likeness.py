"""How far apart levels are for a player, from 0 for the same to 1 for nothing in common."""

from collections.abc import Sequence
from itertools import groupby
from typing import TypeAlias

import numpy as np

from research.compute.kernels import kernel
from research.core.rows import Array

# What a player would remember of a level, as a sequence of whole numbers.
Signature: TypeAlias = Sequence[int]
# A route on a larger map is seen on a grid with this many cells to a side.
ROUTE_GRID = 16
# Comparing takes time by the square of this.
LONGEST_SIGNATURE = 512
# A word's carry must fit beside it in an integer.
_WORD_BITS = 32
_WORD = (1 << _WORD_BITS) - 1
# Numbers that fall in one bucket count as equal, which can only lower a bound.
_BUCKETS = 256


def route_signature(route: Sequence[tuple[int, int]], width: int, height: int) -> list[int]:
    """The column and the row of each of a route's cells, in turn, mirrored to begin at the top left."""
    cells = np.array(route, int).reshape(-1, 2)
    for axis, side in enumerate((width, height)):
        if len(cells) and 2 * cells[0, axis] > side - 1:
            cells[:, axis] = side - 1 - cells[:, axis]
        cells[:, axis] = cells[:, axis] * min(side, ROUTE_GRID) // side
    return [number for cell, _ in groupby(cells.tolist()) for number in cell]


def moves_signature(route: Sequence[tuple[int, int]], is_special: Sequence[bool]) -> list[int]:
    """A signature with a number for each stretch of equal moves. Turned and mirrored routes share it."""
    steps = np.diff(route, axis=0)
    if steps[0, 0] == 0:
        steps = steps[:, ::-1]
    for axis in steps.T:
        if axis.any():
            axis *= axis[axis != 0][0]
    moves = [
        (x + 1) + 3 * (y + 1) + 9 * special
        for (x, y), special in zip(steps.tolist(), is_special, strict=True)
    ]
    return [move for move, _ in groupby(moves)]


def packed(signatures: Sequence[Signature]) -> Array:
    """Packs signatures into rows: the length, and then its numbers."""
    cut = [signature[:LONGEST_SIGNATURE] for signature in signatures]
    rows = np.zeros((len(cut), 1 + max(map(len, cut), default=0)), np.int32)
    for row, signature in zip(rows, cut, strict=True):
        row[: 1 + len(signature)] = len(signature), *signature
    return rows


@kernel
def signature_distances(one: Array, others: Array) -> Array:
    """The share of two packed signatures that lies outside the stretches which they have in common."""
    distances = np.zeros(len(others))
    runs = np.zeros(others.shape[1] + len(one), np.int32)
    windows = np.zeros((len(runs) + 2, 4), np.int64)
    first = one[1 : 1 + one[0]]
    for other in range(len(others)):
        second = others[other, 1 : 1 + others[other, 0]]
        # Ties between stretches are broken by place, so the order matters. The closer match counts.
        shared = max(_shared(first, second, runs, windows), _shared(second, first, runs, windows))
        if len(first) or len(second):
            distances[other] = 1 - 2 * shared / (len(first) + len(second))
    return distances


@kernel
def least_distances(one: Array, others: Array, rows: Array) -> Array:
    """Lower bounds of `signature_distances` to those rows of `others`, in a hundredth of its time.

    The common stretches form a common subsequence. The longest of those is found with a bit for each of
    `one`'s numbers, as Crochemore, Iliopoulos, Pinzon and Reid do: each bit that ends as 0 is a match.
    """
    places = np.zeros((-(-one[0] // _WORD_BITS), _BUCKETS), np.int64)
    for place in range(one[0]):
        places[place // _WORD_BITS, one[1 + place] % _BUCKETS] |= 1 << (place % _WORD_BITS)
    bounds = np.zeros(len(rows))
    carries = np.zeros(others.shape[1], np.int64)
    for number, row in enumerate(rows):
        length, common = others[row, 0], 0
        carries[:length] = 0
        for word in range(len(places)):
            unmatched = _WORD
            for step in range(length):
                equal = places[word, others[row, 1 + step] % _BUCKETS]
                total = unmatched + (unmatched & equal) + carries[step]
                carries[step] = total >> _WORD_BITS
                unmatched = (total | (unmatched & ~equal)) & _WORD
            for bit in range(_WORD_BITS):
                common += 1 - (unmatched >> bit & 1)
        if one[0] or length:
            bounds[number] = 1 - 2 * common / (one[0] + length)
    return bounds


@kernel
def _shared(first: Array, second: Array, runs: Array, windows: Array) -> int:
    """Ratcliff and Obershelp's match: the longest common stretch, and the same again before and after it."""
    windows[0, 0], windows[0, 1], windows[0, 2], windows[0, 3] = 0, len(first), 0, len(second)
    shared, n_windows = 0, 1
    while n_windows:
        n_windows -= 1
        top, bottom = windows[n_windows, 0], windows[n_windows, 1]
        left, right = windows[n_windows, 2], windows[n_windows, 3]
        length, row, column = _longest_stretch(first[top:bottom], second[left:right], runs)
        if length == 0:
            continue
        shared += length
        row, column = top + row, left + column
        for window in ((top, row, left, column), (row + length, bottom, column + length, right)):
            if window[0] < window[1] and window[2] < window[3]:
                for part in range(4):
                    windows[n_windows, part] = window[part]
                n_windows += 1
    return shared


@kernel
def _longest_stretch(first: Array, second: Array, runs: Array) -> tuple[int, int, int]:
    """The length of the earliest longest common stretch, and where it begins in each sequence."""
    longest, row, column = 0, 0, 0
    runs[: len(second)] = 0
    for i in range(len(first)):
        diagonal = 0
        for j in range(len(second)):
            run = (diagonal + 1) * (first[i] == second[j])
            diagonal, runs[j] = runs[j], run
            if run > longest:
                longest, row, column = run, i + 1 - run, j + 1 - run
    return longest, row, column
