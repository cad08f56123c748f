"""Compares an export's actions with the policy's."""

from collections.abc import Sequence

import numpy as np

from research.errors import RunError
from research.rows import Array

# Steps in a row, so that a memory is put to use.
STEPS = 4
ROWS = 64
TOLERANCE = 1e-3
# Rounding decides between options whose scores are all but equal, which a map's many cells make likely.
TIED_SHARE = 1e-3


def require_agreement(pairs: Sequence[tuple[dict[str, Array], dict[str, Array]]], runner: str) -> int:
    """Each pair holds the export's parts and the policy's, for some rows. Returns the number of rows."""
    for name in pairs[0][1]:
        given, wanted = (np.concatenate([pair[side][name] for pair in pairs]) for side in (0, 1))
        given, is_whole = given.reshape(wanted.shape).astype(float), wanted.dtype.kind != "f"
        if is_whole:
            # By their spread and not by their size, or choices that start at 10,000 would all agree.
            spread = np.ptp(wanted.astype(float), axis=0)
            differing = ~(np.abs(given - wanted) <= TOLERANCE * spread)
        else:
            differing = ~np.isclose(given, wanted, TOLERANCE, TOLERANCE)
        allowed_share = TIED_SHARE if is_whole else 0
        if differing.mean() > allowed_share:
            raise RunError(
                f"In {runner}, the export's {name} differs from the policy's in "
                f"{differing.sum()} of {differing.size} values. Nothing was written."
            )
    return len(wanted)
