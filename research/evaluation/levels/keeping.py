"""Which generated levels count."""

from collections.abc import Mapping, Sequence
from typing import Any

from research.errors import choose
from research.evaluation.levels.level import Level
from research.pcgrl.rules import Rules
from research.traits import ANY_NUMBER, Range, checked_target, ends_of

OUTCOMES = ("all", "playable", "successful")


class Filter:
    def __init__(self, keep: Sequence[str | Mapping[str, Any]], rules: Rules) -> None:
        """Each part of `keep` is an outcome, or ranges by statistic. Ranges alone ask for playable levels."""
        outcomes = [choose("keep", part, OUTCOMES) for part in keep if isinstance(part, str)]
        limits = dict.fromkeys(rules.reported, ANY_NUMBER)
        self._ranges: list[tuple[str, Range]] = [
            (checked_target(limits, "keep", name, target), ends_of(target))
            for part in keep
            if not isinstance(part, str)
            for name, target in part.items()
        ]
        self._outcome = max(outcomes, key=OUTCOMES.index, default="playable" if self._ranges else "all")

    def allows(self, level: Level) -> bool:
        if self._outcome != "all" and not level.playable:
            return False
        if self._outcome == "successful" and not level.success:
            return False
        return all(low <= level.stats[name] <= high for name, (low, high) in self._ranges)
