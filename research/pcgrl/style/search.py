"""Search without a policy: repairs are drawn at random. It tells whether a game's goals can be met."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.representations import Repairs
from research.pcgrl.rules import Rules
from research.pcgrl.style.batch import RepairBatch
from research.system.progress import Progress

# Goals that so many searches all miss are taken to be out of reach.
SEARCHES = 24
MOST_NAMED = 3


def searched_levels(rules: Rules, seed: int) -> Iterator[tuple[Array, Array, bool]]:
    """For each of endlessly many episodes: its level, the statistics, and whether they meet the goals."""
    batch, generator = RepairBatch(replace(rules, representation=Repairs()), 1), np.random.default_rng(seed)
    batch.reset(seed=seed)
    while True:
        repair = generator.choice(np.flatnonzero(batch.masks[0]))
        _, _, terminated, _, info = batch.step(np.array([repair]))
        if terminated[0]:
            yield info["map"][0], batch.stats[0].copy(), bool(info["metrics"]["success"][0])
            batch.reset()


def require_reachable_goals(rules: Rules) -> None:
    """Refuses a game file's goals if no search meets them, and names those that are missed most often."""
    ends = []
    with Progress("Trying the goals", SEARCHES, "searches") as progress:
        for _, stats, success in islice(searched_levels(rules, seed=0), SEARCHES):
            if success:
                return
            ends.append(stats)
            progress.show(len(ends))
    faults = []
    for (name, goal), values in zip(rules.goals.items(), np.transpose(ends), strict=True):
        misses = np.abs(values - np.clip(values, goal.low, goal.high))
        if misses.any():
            nearest = values[misses == misses[misses > 0].min()][0]
            wanted = f"at least {goal.low:g}" if nearest < goal.low else f"at most {goal.high:g}"
            fault = (
                "no route finished the level" if name == "missed" else f"{name} was {nearest}, not {wanted}"
            )
            faults.append((np.count_nonzero(misses), fault))
    named = [f"in {count}, {fault}" for count, fault in sorted(faults, reverse=True)[:MOST_NAMED]]
    raise UserError(
        f"None of {SEARCHES} searches found a {rules.width}x{rules.height} level that meets the goals. "
        f"At best: {'; '.join(named)}. Loosen those goals in the game file, or give the map another size."
    )
