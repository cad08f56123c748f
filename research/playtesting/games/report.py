"""Judges what was played, and writes the page and its files."""

import json
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from research.core.rows import Array
from research.playing.episode_rows import rows_as_csv
from research.playtesting.games.findings import (
    Finding,
    counted,
    figure,
    find_faults,
    find_outliers,
    usual_return,
)
from research.playtesting.games.maps import Map
from research.playtesting.games.sessions import Played
from research.playtesting.games.survey import Survey
from research.playtesting.games.trails import Ending, Role, Trail
from research.playtesting.games.watching import packed
from research.playtesting.page import EPISODE_ROWS, FINDINGS, REPLAYS, write_page

# What the page shows. The files hold all.
MOST_FINDINGS = 12
MOST_HIGH, MOST_LOW = 6, 3
MOST_LEVELS = 12
_BAD = (Ending.FAILED, Ending.TIMED_OUT)


@dataclass(frozen=True)
class Heading:
    """What the page says of the run and its game."""

    game: str
    run: str
    steps: int
    kind: str
    seed: int
    # The names in `position=`.
    position: Sequence[str]
    is_godot: bool
    can_be_reopened: bool


class Report:
    """The findings of a playtest, and the levels and episodes that its page shows."""

    def __init__(self, played: Played) -> None:
        self.played = played
        by_level = defaultdict(list)
        for trail in played.trails:
            if len(trail.path):
                by_level[trail.level].append(trail)
        self.surveys = {level: Survey(trails, played.scale) for level, trails in by_level.items()}
        self.high, self.low = find_outliers([trail for trails in by_level.values() for trail in trails])
        self.findings = find_faults(list(self.surveys.values()), self.high)

    @cached_property
    def outliers(self) -> list[Trail]:
        return self.high[:MOST_HIGH] + self.low[:MOST_LOW]

    @cached_property
    def replayed(self) -> list[Trail]:
        """The episodes that the page replays."""
        return [finding.example for finding in self.findings[:MOST_FINDINGS]] + self.outliers

    def write(self, out: Path, heading: Heading, command_for: Callable[[Trail], str | None]) -> Path:
        """Writes the folder, and returns the page. `command_for` gives None where nothing repeats."""
        played = self.played
        levels = sorted(self.surveys, key=lambda level: -_share_lost(self.surveys[level].trails))[
            :MOST_LEVELS
        ]
        needed = dict.fromkeys([*levels, *(trail.level for trail in self.replayed)])
        script = files(__package__).joinpath("replay.js").read_text("utf-8")
        findings = [_as_plain(finding) for finding in self.findings]
        written = {
            EPISODE_ROWS: rows_as_csv([trail.row for trail in played.trails]).encode(
                errors="backslashreplace"
            ),
            FINDINGS: json.dumps(findings, indent=2).encode(),
            REPLAYS: packed(played.recordings),
        }
        return write_page(
            out,
            "games/page.html",
            written,
            heading=heading,
            report=self,
            findings=self.findings[:MOST_FINDINGS],
            levels=levels,
            maps={level: self._map_of(level, heading) for level in needed},
            axis_names=self._axis_names(heading),
            players=self._players(),
            usual_return=usual_return(played.trails),
            command_for=command_for,
            script=script,
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
            figure=figure,
            counted=counted,
            place_text=place_text,
            tally=tally,
            base64=lambda content: b64encode(content).decode(),
        )

    def places(self, *roles: Role) -> int:
        """How many places those players reached, over all levels."""
        return sum(
            len(np.unique(np.concatenate([survey.places_of(role) for role in roles])))
            for survey in self.surveys.values()
        )

    def _map_of(self, level: str, heading: Heading) -> Map:
        survey = self.surveys[level]
        n_axes = survey.positions.shape[1]
        # Rows of tiles count downward, and so do Godot's y in two dimensions and its z seen from above.
        is_y_down = survey.scale.is_tiled or (heading.is_godot and survey.plane[-1] == n_axes - 1)
        findings = [finding for finding in self.findings if finding.level == level]
        backdrop = self.played.backdrops.get(level) if n_axes == 2 else None
        return Map(survey, findings, backdrop, is_y_down=is_y_down)

    def _axis_names(self, heading: Heading) -> Sequence[str]:
        n_axes = next(iter(self.surveys.values())).positions.shape[1]
        return heading.position if len(heading.position) == n_axes else "xyz"

    def _players(self) -> dict[Role, dict[str, Any]]:
        by_role = {role: [each for each in self.played.trails if each.role == role] for role in Role}
        return {
            role: {
                "episodes": len(trails),
                "endings": Counter(trail.ending for trail in trails),
                "return": float(np.median([trail.total for trail in trails])),
                "length": float(np.median([trail.row["length"] for trail in trails])),
                "places": self.places(role),
            }
            for role, trails in by_role.items()
            if trails
        }


def place_text(position: Array) -> str:
    return f"({', '.join(figure(value).replace(',', '') for value in position)})"


def tally(trails: Sequence[Trail]) -> Mapping[Ending, int]:
    """How the policy's episodes ended."""
    return Counter(trail.ending for trail in trails if trail.role == Role.POLICY)


def _share_lost(trails: Sequence[Trail]) -> float:
    """The share of the policy's episodes that ended badly. More episodes break a tie."""
    endings = tally(trails)
    return sum(endings[ending] for ending in _BAD) / (sum(endings.values()) + 0.5)


def _as_plain(finding: Finding) -> dict[str, Any]:
    return {
        "fault": finding.fault,
        "title": finding.title,
        "evidence": finding.evidence,
        "level": finding.level,
        "position": finding.position.tolist(),
        "radius": finding.radius,
        "watch": finding.example.number,
        "step": finding.step,
        "episodes": [trail.number for trail in finding.trails],
    }
