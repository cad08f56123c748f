"""A generated level, as Python users get it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import TypeAlias

import numpy as np
from PIL import Image

from research.core.rows import Array
from research.core.traits import Range, ends_of
from research.media.pictures import png_bytes, sheet_of
from research.pcgrl.art import draw_level
from research.pcgrl.difficulty import difficulty_of
from research.pcgrl.problem import Verdict
from research.pcgrl.rules import Rules
from research.pcgrl.targets import StaticTargets
from research.playing.episodes import Episodes

Edit: TypeAlias = tuple[int, int, int]  # x, y and the new tile.
NOTEBOOK_LEVELS = 16
_CAPTIONED = {"path-length": "path", "sol-length": "moves"}


@dataclass(frozen=True, eq=False)
class Level:
    """A generated level. `start` is the map that its episode began with, and `map` the finished one."""

    start: Array
    map: Array
    stats: dict[str, int]
    success: bool
    playable: bool
    targets: dict[str, float | Range]
    rules: Rules = field(repr=False)
    # What led from `start` to `map`, where that was followed.
    edits: Sequence[Edit] = field(default=(), repr=False)
    # Whether its record and its caption give the difficulty, which takes time to find.
    shows_difficulty: bool = field(default=False, repr=False)

    @property
    def tiles(self) -> tuple[str, ...]:
        """The tiles' names, by id."""
        return self.rules.tiles

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the level can be finished, with the route or the reason."""
        return self.rules.problem.verdict(self.map, self.playable)

    @cached_property
    def difficulty(self) -> float | None:
        """From 0 for easy to 1 for hard, as in a playtest. A level that cannot be finished has none."""
        found = difficulty_of(self.rules.problem, self.map)
        return None if found is None else found.value

    def solution(self) -> list[tuple[int, int]]:
        """The cells (x, y) on the way through the level, if it is playable."""
        return [(int(x), int(y)) for x, y in self.verdict.route] if self.playable else []

    def missed_goals(self) -> list[str]:
        """The statistics that lie outside their targets, or else outside the problem's goals."""
        ranges = {name: (goal.low, goal.high) for name, goal in self.rules.goals.items()}
        ranges |= {name: ends_of(target) for name, target in self.targets.items()}
        return [name for name, value in self.stats.items() if not ranges[name][0] <= value <= ranges[name][1]]

    def picture(self, *, solution: bool = True) -> Array:
        """The level as rows of RGB pixels."""
        return draw_level(self.rules, self.map, path=self.solution() if solution else ())

    def _repr_png_(self) -> bytes:
        """The picture that a notebook shows."""
        return png_bytes(Image.fromarray(self.picture()))

    def as_json(self) -> str:
        record = {
            "start": self.start.tolist(),
            "map": self.map.tolist(),
            "tiles": self.tiles,
            "stats": self.stats,
            "success": self.success,
            "playable": self._finding(),
        }
        if self.targets:
            record["targets"] = self.targets
        if self.playable and self.rules.problem.moves == "push":
            record["is_shortest"] = self.verdict.is_shortest
        if self.shows_difficulty:
            record["difficulty"] = self.difficulty
        return json.dumps(record)

    def caption(self) -> str:
        outcomes = {True: "success" if self.success else "playable", False: "not playable", None: "unknown"}
        parts = [outcomes[self._finding()], self.figures()]
        if self.shows_difficulty and self.difficulty is not None:
            parts.append(f"difficulty {self.difficulty:#.2g}")
        return ", ".join(filter(None, parts))

    def _finding(self) -> bool | None:
        """Whether the level is playable, or None if the search gave up."""
        return self.playable or (None if self.verdict.playable is None else False)

    def figures(self) -> str:
        """The level's main statistics, each with the target that it had."""
        shown = self.rules.problem.shown(self.map, self.stats, self.verdict)
        parts = []
        for name in dict.fromkeys([*self.targets, *(name for name in _CAPTIONED if name in self.stats)]):
            ends = dict.fromkeys(ends_of(self.targets[name])) if name in self.targets else {}
            asked = "/" + "-".join(f"{end:.3g}" for end in ends) if ends else ""
            is_bound = name == "sol-length" and self.rules.problem.moves == "push"
            value = f"at most {shown[name]}" if is_bound and not self.verdict.is_shortest else shown[name]
            if shown[name] is not None:
                parts.append(f"{_CAPTIONED.get(name, name)} {value}{asked}")
        return ", ".join(parts)

    def as_solved(self, static: StaticTargets | None = None) -> "Level":
        """The level with the real Sokoban solver's figures, in place of those that paid the generator."""
        if self.rules.problem.moves != "push" or not self.verdict.playable:
            return self
        shown = self.rules.problem.shown(self.map, self.stats, self.verdict)
        stats = self.stats | {name: value for name, value in shown.items() if value is not None}
        if stats == self.stats:
            return self
        # A puzzle with a part that is cut off can be finished, but is no success.
        success = not self.verdict.cells and self._succeeds_with(stats, static or StaticTargets({}))
        return replace(self, stats=stats, success=success, playable=True)

    def _succeeds_with(self, stats: Mapping[str, int], static: StaticTargets) -> bool:
        """Whether these statistics reach the level's targets or, if it has none, pass the problem's test."""
        asked = {**static.by_statistic, **self.targets}
        if not asked:
            batch = {name: np.array([value]) for name, value in stats.items()}
            return bool(self.rules.problem.success(batch, batch)[0])
        for name, value in stats.items():
            usual = self.rules.targets[name]
            low, high = ends_of(asked[name]) if name in asked else (usual.low, usual.high)
            # A fractional target is reached at its whole part.
            is_near = low == high and abs(value - np.trunc(low)) <= static.tolerances.get(name, 0)
            if not is_near and not low <= value <= high:
                return False
        return True


class Levels(list[Level]):
    """The levels that were kept, and the number of episodes that were played for them."""

    attempts = 0
    # For each goal, how many of the levels that were not kept missed it. The most often missed comes first.
    missed_goals: Mapping[str, int] = MappingProxyType({})

    def _repr_png_(self) -> bytes | None:
        shown = self[:NOTEBOOK_LEVELS]
        if not shown:
            return None
        return png_bytes(sheet_of((level.picture() for level in shown), [level.caption() for level in shown]))


def levels_of(rules: Rules, episodes: Episodes) -> Iterator[Level]:
    """The levels of the episodes that have ended."""
    scores = episodes.scores
    reported = rules.reported
    controls = [name for name in rules.goals if f"{name}-target" in scores]
    for number in np.flatnonzero(episodes.ended):
        yield Level(
            start=episodes.first_info["map"][number].copy(),
            map=episodes.last_info["map"][number].copy(),
            stats={name: int(scores[name][number]) for name in dict.fromkeys([*reported, *controls])},
            success=bool(scores["success"][number]),
            playable=bool(scores["playable"][number]),
            targets={name: float(scores[f"{name}-target"][number]) for name in controls},
            rules=rules,
        )
