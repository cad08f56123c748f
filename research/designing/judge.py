"""What the page says of a level: its statistics beside their goals, and what is in its way."""

from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np
from scipy import ndimage

from research.core.rows import Array
from research.core.traits import Range, ends_of
from research.designing.generators import Attempt, Generator
from research.pcgrl.problem import Palette, Verdict, range_in_words
from research.pcgrl.rules import FREE
from research.pcgrl.scoring import Scorer, measure_level
from research.pcgrl.verdicts import cells_in

# The statistics that count the moves of a route, and so are only a bound unless that is the shortest.
ROUTE_LENGTHS = ("path-length", "sol-length")
# The roles of the tiles that a route has to reach.
NEEDED_ROLES = ("start", "exit", "item", "target")


class Judge:
    """Judges the levels of one size by the goals of a generator."""

    def __init__(self, generator: Generator, width: int, height: int) -> None:
        self._made = generator.rules.resized(width, height)
        self._rules = rules = self._made.as_played()
        self._scorer = Scorer(rules)
        self._sliders = generator.sliders(self._made)
        self._usual_targets = self._sliders if generator.needs_targets else {}
        self._goals = {name: (goal.low, goal.high) for name, goal in rules.goals.items()}
        self._tolerances: Mapping[str, float] = {}
        if static := generator.static:
            self._goals |= {name: ends_of(target) for name, target in static.by_statistic.items()}
            self._tolerances = static.tolerances

    def __call__(self, level: Array, asked: Mapping[str, float], *, search: bool = True) -> dict[str, Any]:
        """The verdict and the statistics of a level, for which the sliders are set as `asked`.

        Without `search`, the verdict stays unknown, and so do the statistics that need a route.
        """
        problem = self._rules.problem
        stats, playable = measure_level(self._rules, self._scorer, level)
        verdict = problem.verdict(level, playable) if search else Verdict(None)
        shown = problem.shown(level, stats, verdict)
        targets = self.targets(asked)
        names = list(shown)
        if isinstance(problem.palette, Palette):
            names.sort(key=lambda name: name in problem.palette)
        return {
            "stats": [_row(name, shown[name], self._goal_of(name, targets), verdict) for name in names],
            "playable": verdict.playable,
            "reason": verdict.reason,
            "blamed": np.array(verdict.cells).tolist(),
            "solution": np.array(verdict.route).tolist(),
            "isShortest": verdict.is_shortest,
            "sliders": list(self._sliders.items()),
        }

    def targets(self, asked: Mapping[str, float]) -> dict[str, float | Range]:
        """What the generator aims at. Each target is held to its slider's range at this size."""
        held = {
            name: float(np.clip(asked[name], *ends)) for name, ends in self._sliders.items() if name in asked
        }
        return {**self._usual_targets, **held}

    def suggestion(self, attempt: Attempt, asked: Mapping[str, float]) -> dict[str, Any]:
        """A generated level with its verdict, and with a sentence for each goal that it misses."""
        judged = self(attempt.map, asked)
        missed = missed_goals(judged)
        if judged["playable"] and not missed and not attempt.success:
            missed = self._short_of_success(attempt, {row["name"]: row["value"] for row in judged["stats"]})
        return {
            **judged,
            "map": attempt.map.tolist(),
            "start": attempt.start.tolist(),
            "edits": attempt.edits,
            "missed": missed,
            "success": bool(judged["playable"]) and not missed,
        }

    def obstacle(self, pins: Array) -> tuple[str, list[tuple[int, int]]] | None:
        """Says which pinned cell is shut in by pinned obstacles, if any is, and gives their cells."""
        rules = self._rules
        is_blocked = np.isin(pins, rules.tile_ids(rules.problem.obstacles)) & ~np.isin(pins, rules.landmarks)
        parts, n_parts = ndimage.label(~is_blocked)
        if n_parts < 2:
            return None
        is_shut_in = (parts > 0) & (parts != 1 + np.bincount(parts.ravel())[1:].argmax())
        if isinstance(rules.tiles, Palette):
            needed = [np.isin(pins, np.flatnonzero(np.isin(rules.tiles.roles, NEEDED_ROLES)))]
        else:
            needed = [np.isin(pins, rules.landmarks), pins != FREE]
        for x, y in (cell for is_needed in needed for cell in cells_in(is_needed & is_shut_in)):
            walls = ndimage.binary_dilation(parts == parts[y, x]) & is_blocked
            return (
                f"Pinned cells shut in the {rules.tiles[pins[y, x]]} in row {y + 1}, column {x + 1}. "
                "Erase or unpin one of those that are marked.",
                cells_in(walls),
            )
        return None

    def _goal_of(self, name: str, targets: Mapping[str, float | Range]) -> Range:
        if name not in targets:
            return self._goals[name]
        low, high = ends_of(targets[name])
        slack = self._tolerances.get(name, 0) if low == high else 0
        return low - slack, high + slack

    def _short_of_success(self, attempt: Attempt, shown: Mapping[str, int | None]) -> list[str]:
        """Finds the statistic that fails the problem's own test, which may ask for more than its goals."""
        rules = self._rules
        values = np.arange(2 * attempt.map.size)
        unreported = dict.fromkeys(rules.goals, 0)
        start, end = (
            unreported | measure_level(rules, self._scorer, level)[0]
            for level in (attempt.start, attempt.map)
        )
        end |= {name: value for name, value in shown.items() if value is not None}
        before, after = (
            {name: np.full_like(values, value) for name, value in stats.items()} for stats in (start, end)
        )
        if self._made.problem.success(after, before).all():
            return []
        for name in shown:
            enough = values[self._made.problem.success(after | {name: values}, before)]
            if len(enough):
                return [
                    f"{name} is {end[name]}, and a success needs {enough[abs(enough - end[name]).argmin()]}"
                ]
        return []


def missed_goals(judged: Mapping[str, Any]) -> list[str]:
    return [
        f"{row['name']} is {row['value']}, not {row['goal']}"
        for row in judged["stats"]
        if row["met"] is False
    ]


def _row(name: str, value: int | None, goal: Range, verdict: Verdict) -> dict[str, Any]:
    """A statistic beside its goal. `met` is None without a value, or if all or no levels meet it."""
    low, high = goal
    is_endless = low == inf or high == -inf or (low in (-inf, 0) and high == inf)
    return {
        "name": name,
        "value": value,
        "isBound": name in ROUTE_LENGTHS and value == len(verdict.route) - 1 and not verdict.is_shortest,
        "goal": range_in_words(low, high),
        "met": None if is_endless or value is None else bool(low <= value <= high),
    }
