"""Writes a playtest of levels: its rows, and its page with a picture of each level."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import Image

from research.config.commands import request_for
from research.config.schemas.playtest import LevelPlaytestRequest
from research.core.rows import Array
from research.pcgrl.difficulty import has_difficulty
from research.pcgrl.game.players import SKILLS
from research.pcgrl.problems.sokoban import Warehouse
from research.pcgrl.problems.zelda import Room
from research.playtesting.levels import Cell, Playtest, TestedLevel, playtest_of
from research.playtesting.page import LEVEL_ROWS, embedded, playtest_folder, write_page
from research.system.files import user_path
from research.system.progress import Progress

MOST_CARDS = 1000
# A cell has so many pixels in the picture of a small level and of another, unless that would get too long.
SMALL_SIDE = 12
SMALL_LEVEL_PIXELS, CELL_PIXELS = 48, 24
LONGEST_PICTURE = 1200
# A level that is this many times as wide as high gets a row to itself, if it also has that many columns.
WIDE_RATIO, WIDE_COLUMNS = 3, 48
EVERYONE = "all"
# Fewer failures than these do not get the hottest colour, or a ring.
LEAST_HOTTEST = 0.03
LEAST_RINGED = 0.01
# The colours of the heat map, as RGBA, from no failures to the most.
HEAT_COLOURS = np.array([(255, 214, 60, 0), (255, 176, 32, 160), (240, 90, 25, 185), (190, 10, 50, 200)])


@dataclass(frozen=True)
class _Card:
    """A level as the page shows it. Lines and areas are SVG paths, in units of cells."""

    level: TestedLevel
    width: int
    height: int
    picture: str
    # By skill, and for `EVERYONE`.
    heat: dict[str, str]
    route: str
    dead_ends: str
    unreachable: str
    blamed: str

    @property
    def is_wide(self) -> bool:
        return self.width >= max(WIDE_RATIO * self.height, WIDE_COLUMNS)


def playtest_levels(
    problem: str | os.PathLike[str] | None,
    levels: str | os.PathLike[str] | Iterable[Any],
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Tests levels as `research.playtest` does, and returns its rows. With `out`, it also writes the page.

    `levels` is a path, or else `Level`s or maps of tile ids. Generated levels need no `problem`.
    """
    is_path = isinstance(levels, str | os.PathLike)
    options |= {"problem": problem, "levels": levels if is_path else None}
    plain = {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in options.items()
    }
    request = request_for(LevelPlaytestRequest, "playtest", **plain)
    given = () if isinstance(levels, str | os.PathLike) else levels
    if out is None:
        return playtest_of(request, {}, given).rows()
    with playtest_folder(user_path(out)):
        playtest = playtest_of(request, {}, given)
        write_playtest(playtest, user_path(out))
    return playtest.rows()


def write_playtest(playtest: Playtest, out: Path) -> Path:
    """Writes the page and the rows into a folder that is locked, and returns the page's path."""
    others = [level for level in playtest.levels if level.map is not None and level not in playtest.ranks]
    in_order = [*playtest.ranks, *others]
    spread = np.linspace(0, len(in_order) - 1, min(len(in_order), MOST_CARDS)).round().astype(int)
    shown = [in_order[at] for at in spread]
    # One scale for all levels and skills lets them be compared.
    hottest = max([LEAST_HOTTEST, *(float(level.played.heat.max()) for level in shown if level.played)])
    cards = {}
    with Progress("Drawing", len(shown), "levels") as progress:
        for level in shown:
            cards[level] = _card_of(level, playtest, hottest)
            progress.show(len(cards))
    values = [level.difficulty or 0 for level in playtest.ranks]
    problem = playtest.rules.problem
    return write_page(
        out,
        "levels.html",
        {LEVEL_ROWS: "".join(f"{json.dumps(row)}\n" for row in playtest.rows()).encode()},
        playtest=playtest,
        game=problem.title,
        has_difficulty=has_difficulty(problem),
        is_sokoban=isinstance(problem, Warehouse),
        is_zelda=isinstance(problem, Room),
        basis=next((level.played.basis for level in playtest.levels if level.played), ""),
        cards=cards,
        n_left_out=len(in_order) - len(shown),
        skills=list(SKILLS),
        hottest=hottest,
        least_ringed=LEAST_RINGED,
        heat_colours=HEAT_COLOURS.tolist(),
        median=median(values) if values else None,
        # The top of the curve's axis.
        top=max(ceil(10 * max(values, default=0)), 1) / 10,
    )


def _card_of(level: TestedLevel, playtest: Playtest, hottest: float) -> _Card:
    assert level.map is not None
    height, width = level.map.shape
    side = max(width, height)
    pixels = SMALL_LEVEL_PIXELS if side <= SMALL_SIDE else min(CELL_PIXELS, LONGEST_PICTURE // side)
    picture = Image.fromarray(playtest.art.picture(level.map, pixels))
    heat = {}
    if level.played and level.played.failures:
        heat = {skill: failures.sum(axis=0) for skill, failures in level.played.failures.items()}
        heat[EVERYONE] = level.played.heat
    return _Card(
        level,
        width,
        height,
        embedded(picture.quantize(method=Image.Quantize.FASTOCTREE)),
        {skill: embedded(_heat_picture(shares / hottest)) for skill, shares in heat.items()},
        route=_line_through(level.verdict.route),
        dead_ends=_area_of(level.dead_ends or []),
        unreachable=_area_of(level.unreachable or []),
        blamed=_area_of([] if level.verdict.playable else level.verdict.cells),
    )


def _heat_picture(shares: Array) -> Image.Image:
    """A pixel for each cell. `shares` are of the top of the scale."""
    stops = np.linspace(0, 1, len(HEAT_COLOURS))
    channels = [np.interp(np.sqrt(shares), stops, channel) for channel in HEAT_COLOURS.T]
    return Image.fromarray(np.stack(channels, axis=-1).astype(np.uint8))


def _line_through(cells: Sequence[Cell]) -> str:
    return "M" + " ".join(f"{x} {y}" for x, y in cells) if cells else ""


def _area_of(cells: Iterable[Cell]) -> str:
    return "".join(f"M{x} {y}h1v1h-1z" for x, y in cells)
