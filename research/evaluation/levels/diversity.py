"""How much a set of levels varies."""

from research.rows import Array


def diversity(maps: Array) -> float:
    """The share of cells in which two of the maps differ, on average over all pairs."""
    holders = ((maps == tile).sum(axis=0) for tile in range(maps.max() + 1))
    agreements = sum(float((count * (count - 1)).mean()) for count in holders)
    return 1 - agreements / (len(maps) * (len(maps) - 1))
