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
        differing = ~np.isclose(given.reshape(wanted.shape), wanted, TOLERANCE, TOLERANCE)
        allowed_share = 0 if wanted.dtype.kind == "f" else TIED_SHARE
        if differing.mean() > allowed_share:
            raise RunError(
                f"In {runner}, the export's {name or 'action'} differs from the policy's in "
                f"{differing.sum()} of {differing.size} values. Nothing was written."
            )
    return len(wanted)
