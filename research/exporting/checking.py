"""Compares an export's actions with the policy's."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from research.core.errors import RunError
from research.core.rows import Array

# Each holds the export's parts of the action and the policy's, for some rows.
Pairs: TypeAlias = Sequence[tuple[dict[str, Array], dict[str, Array]]]

# Steps in a row, so that a memory is put to use.
STEPS = 4
ROWS = 64
DECISIONS = STEPS * ROWS
TOLERANCE = 1e-3
# Rounding decides between options whose scores are all but equal, which a map's many cells make likely.
TIED_SHARE = 1e-3
# Chance alone goes beyond so many standard errors less than once in a million times.
STANDARD_ERRORS = 5.5


def require_agreement(best: Pairs, runner: str) -> None:
    """Holds the export's most likely actions to the policy's."""
    for name, given, wanted in _joined(best):
        is_whole = wanted.dtype.kind != "f"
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


def require_same_spread(sampled: Pairs, best: Pairs, runner: str) -> None:
    """Holds the export's samples to stray as far from the most likely actions as the policy's do."""
    for (name, given, wanted), (_, _, usual) in zip(_joined(sampled), _joined(best), strict=True):
        excess = _distances(given, usual) - _distances(wanted, usual)
        allowed = STANDARD_ERRORS * excess.std() / np.sqrt(len(excess)) + TOLERANCE
        if not abs(excess.mean()) <= allowed:
            raise RunError(
                f"In {runner}, the export does not sample {name} as the policy does. Nothing was written. "
                "To ship its most likely actions, score and export it with deterministic=true."
            )


def _joined(pairs: Pairs) -> Iterator[tuple[str, Array, Array]]:
    """Yields each part's name, with all of the export's rows and all of the policy's."""
    for name in pairs[0][1]:
        given, wanted = (np.concatenate([pair[side][name] for pair in pairs]) for side in (0, 1))
        yield name, given.reshape(wanted.shape).astype(float), wanted


def _distances(actions: Array, usual: Array) -> Array:
    """Measures how far each row's action is from the usual one.

    Two choices are the same or not, and never near.
    """
    gaps = np.abs(actions - usual) / (1 + np.abs(usual)) if usual.dtype.kind == "f" else actions != usual
    return gaps.reshape(len(gaps), -1).mean(axis=1)
