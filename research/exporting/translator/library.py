"""Stand-ins for those of NumPy's functions that need a loop, in the Python that is translated."""

from typing import Any

import numpy as np

from research.core.rows import Array


def total(cells: Array, axis: int | None = None) -> Any:
    """The sum of all cells, in their order, or with `axis=1` the sum of each row of whole numbers."""
    if axis is not None:
        sums = np.zeros(len(cells), np.int64)
        for row in range(len(cells)):
            sums[row] = cells[row].sum()
        return sums
    result = 0
    for number in cells.flat:
        result += number
    return result


def count_nonzero(cells: Array) -> int:
    return (cells != 0).sum()


def has_any(cells: Array) -> bool:
    for number in cells.flat:  # noqa: SIM110
        if number:
            return True
    return False


def has_all(cells: Array) -> bool:
    return not (cells == 0).any()


def are_equal(one: Array, other: Array) -> bool:
    """Whether two arrays of the same shape hold the same numbers."""
    return not (one != other).any()


def largest(cells: Array, initial: Any = None) -> Any:
    result = cells.flat[0] if initial is None else initial
    for number in cells.flat:
        result = max(result, number)
    return result


def least(cells: Array) -> Any:
    result = cells.flat[0]
    for number in cells.flat:
        result = min(result, number)
    return result


def argmax(cells: Array) -> int:
    numbers = cells.ravel()
    best = 0
    for place in range(len(numbers)):
        if numbers[place] > numbers[best]:
            best = place
    return best


def cumsum(cells: Array) -> Array:
    sums = cells.ravel() + 0
    for place in range(1, len(sums)):
        sums[place] += sums[place - 1]
    return sums


def bincount(bins: Array, weights: Array, minlength: int = 0) -> Array:
    sums = np.zeros(max(bins.max() + 1, minlength))
    for place in range(len(bins)):
        sums[bins[place]] += weights[place]
    return sums


def flatnonzero(cells: Array) -> Array:
    return selected(np.arange(cells.size), cells != 0)


def argwhere(cells: Array) -> Array:
    """The row and the column of each cell of a map that is not 0."""
    places = np.flatnonzero(cells)
    found = np.empty((len(places), 2), np.int64)
    found[:, 0] = places // cells.shape[1]
    found[:, 1] = places % cells.shape[1]
    return found


def selected(cells: Array, mask: Array) -> Array:
    """`cells[mask]`."""
    numbers, flags = cells.ravel(), mask.ravel()
    kept = np.empty_like(numbers)
    count = 0
    for place in range(len(flags)):
        if flags[place]:
            kept[count] = numbers[place]
            count += 1
    return kept[:count]


def scatter(cells: Array, mask: Array, numbers: Array) -> None:
    """`cells[mask] = numbers`."""
    flags = mask.ravel()
    result = cells.copy().ravel()
    count = 0
    for place in range(len(flags)):
        if flags[place]:
            result[place] = numbers[count]
            count += 1
    cells[:] = result.reshape(cells.shape)


FUNCTIONS = {
    np.argwhere: argwhere,
    np.array_equal: are_equal,
    np.bincount: bincount,
    np.count_nonzero: count_nonzero,
    np.cumsum: cumsum,
    np.flatnonzero: flatnonzero,
}
METHODS = {"all": has_all, "any": has_any, "argmax": argmax, "max": largest, "min": least, "sum": total}
