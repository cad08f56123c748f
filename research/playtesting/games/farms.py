"""Finds places that pay an agent the same amount again and again, and let it keep that.

Shaping also pays often in one place, but in changing amounts, and takes them back.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from research.core.rows import Array
from research.playtesting.games.survey import Survey, lengths_of

# Payments are alike if the smaller is at least this share of the larger.
ALIKE = 0.7
# The share of its further payments that an agent has to have left, after the costs between them.
KEPT_SHARE = 0.5
# Payments on successive steps count only if they go on for as long as it takes to walk so many cells.
LONG_STAY = 8
# A farm pays again at least so many times as well as the average place.
CONTRAST = 10
# It has done so at least this often, beyond so many times what chance would give.
FEWEST_REPEATS = 3
CHANCE_FACTOR = 5
# One episode has taken so many payments there. Two may be a pair of things, each of which pays once.
FEWEST_PAYMENTS = 3
# Its paid moves got it on by at most this share of their length. More is slow progress, which shaping pays.
MOST_PROGRESS = 0.4


class Farm(NamedTuple):
    # A point for each walk and place with repeated payments.
    points: Array
    # The points at which the episode that took most was paid, and their sum.
    payments: Array
    takings: float


class _Repeats(NamedTuple):
    """The payments that one walk got in one place."""

    first: int
    n_further: int
    amount: float


def find_farms(survey: Survey, radius: int) -> Iterator[Farm]:
    """Yields the farms, each within a radius in cells."""
    steps = np.bincount(survey.place_of)
    # What the game pays everywhere, such as for staying alive, is no place's doing.
    wage = max(0.0, float(np.median(np.bincount(survey.place_of, survey.rewards) / steps)))
    surplus = survey.rewards - wage
    paid = np.flatnonzero((surplus > 1e-6 * wage) & survey.is_walked)
    if not (repeats := list(_repeats_among(survey, surplus, paid))):
        return
    firsts, n_further, amounts = map(np.array, zip(*repeats, strict=True))
    further_pay = np.bincount(survey.place_of[firsts], n_further * amounts, len(steps))
    rates = further_pay / np.maximum(steps, np.median(steps))
    reach = radius * survey.scale.cell

    for points in survey.clusters(firsts[rates[survey.place_of[firsts]] > CONTRAST * rates.mean()], radius):
        is_here = np.isin(firsts, points)
        # Small repeats of shaping may outnumber a farm's, so each counts by what it paid.
        takings = n_further * amounts * is_here
        amount = float(np.quantile(amounts, 0.5, weights=takings, method="inverted_cdf"))
        is_here &= _are_alike(amounts, amount)
        if 2 * takings[is_here].sum() <= takings.sum():
            continue
        middle = np.median(survey.positions[firsts[is_here]], axis=0)
        alike = paid[_are_alike(surplus[paid], amount)]
        is_near = lengths_of(survey.positions[alike] - middle) <= reach
        # Pickups that appear at random also fall on one place twice, but they do so anywhere.
        near, far = (np.unique(survey.place_of[alike[flags]]) for flags in (is_near, ~is_near))
        repeating = survey.place_of[firsts[_are_alike(amounts, amount)]]
        by_chance = len(near) * np.isin(far, repeating).sum() / max(len(far), 1)
        if n_further[is_here].sum() < FEWEST_REPEATS + CHANCE_FACTOR * by_chance:
            continue
        nearby = alike[is_near]
        by_trail = [nearby[survey.trail_of[nearby] == trail] for trail in survey.trails_at(firsts[is_here])]
        if farmed := [payments for payments in by_trail if _is_farmed(survey, surplus, payments)]:
            payments = max(farmed, key=len)
            yield Farm(firsts[is_here], payments, float(surplus[payments].sum()))


def _repeats_among(survey: Survey, surplus: Array, paid: Array) -> Iterator[_Repeats]:
    # A leap may be a restart that the game did not report, after which everything pays again.
    walk_of = np.cumsum(~survey.is_walked)
    keys = walk_of[paid] * len(survey.places) + survey.place_of[paid]
    paid = paid[np.argsort(keys, kind="stable")]
    counts = np.unique(keys, return_counts=True)[1]
    long_stay = survey.scale.steps_for(LONG_STAY)
    for end, count in zip(counts.cumsum()[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True):
        payments = paid[end - count : end]
        amount = surplus[payments].max()
        payments = payments[surplus[payments] >= ALIKE * amount]
        n_apart = np.count_nonzero(surplus[payments - 1] < (1 - ALIKE) * amount)
        if (n_apart > 1 or len(payments) >= long_stay) and _is_kept(surplus, payments, KEPT_SHARE):
            yield _Repeats(payments[0], len(payments) - 1, amount)


def _is_farmed(survey: Survey, surplus: Array, payments: Array) -> bool:
    """Whether one episode kept several payments, and got nowhere for them."""
    if len(payments) < FEWEST_PAYMENTS or not _is_kept(surplus, payments, ALIKE):
        return False
    positions = survey.positions
    walked = np.linalg.norm(positions[payments] - positions[payments - 1], axis=1).sum()
    return bool(np.linalg.norm(positions[payments[-1]] - positions[payments[0]]) <= MOST_PROGRESS * walked)


def _are_alike(amounts: Array, amount: float) -> Array:
    return (amounts >= ALIKE * amount) & (amount >= ALIKE * amounts)


def _is_kept(surplus: Array, payments: Array, share: float) -> bool:
    """Whether a share of all payments but the first was left at the last."""
    between = surplus[payments[0] + 1 : payments[-1] + 1]
    # Far larger rewards on the way are no merit of this place.
    kept = between[between <= surplus[payments].max() / ALIKE].sum()
    return kept >= share * surplus[payments[1:]].sum()
