"""Draws a level's paths: where the game's units lie on the page, and the pictures that are laid over them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image

from research.core.rows import Array
from research.playtesting.games.findings import Finding, figure
from research.playtesting.games.survey import Survey
from research.playtesting.games.trails import Backdrop, Role, Trail
from research.playtesting.page import embedded

# On the page, in pixels. A level that would be lower than the least is stretched.
WIDTH = 640
LEAST_HEIGHT, MOST_HEIGHT = 120, 520
TICK_PIXELS = 90
MARGIN_CELLS = 2
# The map shows the places that so many episodes reached, and all others if that takes little more room.
FEWEST_VISITS = 4
LITTLE_MORE = 1.3
DOTS_IN_A_CELL = 3
MOST_DOTS = 400
# Each move is drawn as so many points.
POINTS_IN_A_MOVE = 4
MOST_REPLAYED = 1500
GROUND, POLICY, OTHERS, STUCK, PAID = (
    (150, 160, 178),
    (36, 86, 199),
    (232, 150, 30),
    (189, 35, 56),
    (20, 130, 75),
)


class Spot(NamedTuple):
    """An ellipse on the page."""

    x: float
    y: float
    rx: float
    ry: float


class Map:
    """One level on the page. A game with one axis gets the episode's steps as its second."""

    def __init__(
        self, survey: Survey, findings: Sequence[Finding], backdrop: Backdrop | None, *, is_y_down: bool
    ) -> None:
        self.survey = survey
        self.backdrop = backdrop
        self._is_y_down = is_y_down or len(survey.plane) == 1
        self._flat = self._flattened(survey.positions, survey.steps)
        cell = survey.scale.cell
        if backdrop is None:
            low, high = self._bounds(findings)
        else:
            low, high = np.zeros(2), np.array([backdrop.width, backdrop.height]) - 1
        # The pictures have a pixel for each dot.
        dot = np.full(2, 1.0 if survey.scale.is_tiled else cell / DOTS_IN_A_CELL)
        dot[len(survey.plane) :] = 1
        self._dot = dot * np.ceil(np.maximum(1, (high - low) / dot / MOST_DOTS))
        self._low = (np.floor(low / self._dot + 0.5) - 0.5) * self._dot
        self._n_dots = ((high - self._low) // self._dot).astype(int) + 1
        self._span = self._n_dots * self._dot
        ratio = self._span[1] / self._span[0] if len(survey.plane) == 2 else 0.6
        self.width = round(min(WIDTH, max(MOST_HEIGHT / ratio, LEAST_HEIGHT)))
        self.height = round(float(np.clip(WIDTH * ratio, 1 if backdrop else LEAST_HEIGHT, MOST_HEIGHT)))

    @property
    def share_outside(self) -> float:
        """The share of all steps that the map does not reach."""
        return float(((self._flat < self._low) | (self._flat > self._low + self._span)).any(axis=1).mean())

    def ticks(self, axis: int) -> list[tuple[float, str]]:
        """The round values along an axis of the page, each with its pixel."""
        low, span = self._low[axis], self._span[axis]
        count = max(2, (self.width, self.height)[axis] // TICK_PIXELS)
        locator = MaxNLocator(count, steps=[1, 2, 5, 10], integer=self.survey.scale.is_tiled)
        values = np.array(
            [value for value in locator.tick_values(low, low + span) if low < value < low + span]
        )
        pixels = self._pixels(np.stack([values, values], axis=1))[:, axis]
        return list(zip(pixels.tolist(), (f"{value:z,.6g}" for value in values), strict=True))

    def ground(self) -> str:
        return self._picture((self._density(np.ones(len(self._flat), bool)) * 0.6, GROUND))

    def coverage(self) -> str:
        is_policy = self.survey.roles == Role.POLICY
        others, policy = self._density(~is_policy), self._density(is_policy)
        strength = 0.7 if self.backdrop else 1
        return self._picture((others * (policy == 0) * 0.85 * strength, OTHERS), (policy * strength, POLICY))

    def sticking(self) -> str:
        return self._picture((self._density(self.survey.is_stuck), STUCK))

    def pay(self) -> str:
        """The mean reward of the steps that end in each place, where that is a gain."""
        survey = self.survey
        cells = np.floor((self._flat - self._low) / self._dot).astype(int)
        steps = np.bincount(survey.place_of)
        means = np.bincount(survey.place_of, survey.rewards) / np.maximum(steps, np.median(steps))
        is_inside = ((cells >= 0) & (cells < self._n_dots)).all(axis=1)
        dots = np.zeros(self._n_dots)
        dots[tuple(cells[is_inside].T)] = means[survey.place_of[is_inside]].clip(min=0)
        return self._picture((np.sqrt(dots / (dots.max() or 1)), PAID))

    def ends(self) -> list[tuple[Trail, float, float]]:
        pixels = self._pixels(self._flat[self.survey.lasts]).tolist()
        return [(trail, x, y) for trail, (x, y) in zip(self.survey.trails, pixels, strict=True)]

    def spot(self, finding: Finding) -> Spot:
        x, y = self._pixels(self._flattened(finding.position[None], np.array([finding.step])))[0].tolist()
        radii = np.maximum(finding.radius / self._span * (self.width, self.height), 9).round(1)
        return Spot(x, y, radii[0], radii[len(self.survey.plane) - 1])

    def replay(self, trail: Trail) -> list[list[float | str]]:
        """For each step of a trail: its pixel, its number, and the return so far."""
        path = trail.path
        path = path[np.unique(np.linspace(0, len(path) - 1, MOST_REPLAYED).round().astype(int))]
        pixels = self._pixels(self._flattened(path.positions, path.steps)).tolist()
        rest = zip(path.steps.tolist(), map(figure, path.totals), strict=True)
        return [[x, y, step, total] for (x, y), (step, total) in zip(pixels, rest, strict=True)]

    def _flattened(self, positions: Array, steps: Array) -> Array:
        return np.column_stack([positions[:, self.survey.plane], steps])[:, :2]

    def _pixels(self, flat: Array) -> Array:
        shares = (flat - self._low) / self._span
        if not self._is_y_down:
            shares[:, 1] = 1 - shares[:, 1]
        return (shares * (self.width, self.height)).round(1)

    def _bounds(self, findings: Sequence[Finding]) -> tuple[Array, Array]:
        """The corners of what is shown. It leaves out falls, and the far wanderings of a few."""
        survey = self.survey
        everything = self._flat[~survey.is_falling]
        is_common = survey.trails_by_place(np.arange(len(self._flat)))[survey.place_of] >= FEWEST_VISITS
        is_shown = ~survey.is_falling & (is_common | (survey.roles == Role.POLICY))
        spots = [self._flattened(each.position[None], np.array([each.step])) for each in findings]
        shown = np.concatenate([self._flat[is_shown], *spots])
        if not len(shown) or (np.ptp(everything, axis=0) <= LITTLE_MORE * np.ptp(shown, axis=0)).all():
            shown = everything
        margin = np.full(2, MARGIN_CELLS * survey.scale.cell)
        margin[len(survey.plane) :] = 0
        return shown.min(axis=0) - margin, shown.max(axis=0) + margin

    def _density(self, is_drawn: Array) -> Array:
        """How much each dot was walked on, from 0 to 1. The scale is logarithmic."""
        points = self._flat[is_drawn]
        if not self.survey.scale.is_tiled:
            moves = np.flatnonzero(is_drawn & self.survey.is_walked)
            between = np.linspace(self._flat[moves], self._flat[moves - 1], POINTS_IN_A_MOVE, endpoint=False)
            points = np.concatenate([points, *between[1:]])
        edges = np.stack([self._low, self._low + self._span], axis=1)
        counts = np.log1p(np.histogramdd(points, self._n_dots.tolist(), edges.tolist())[0])
        if not counts.any():
            return counts
        return np.where(counts, 0.2 + 0.8 * (counts / np.quantile(counts[counts > 0], 0.99)).clip(max=1), 0)

    def _picture(self, *layers: tuple[Array, tuple[int, int, int]]) -> str:
        """Lays colours over each other, each with its opacity for each dot."""
        picture = Image.new("RGBA", tuple(self._n_dots.tolist()))
        for opacity, colour in layers:
            layer = Image.new("RGBA", picture.size, colour)
            rows = opacity.T if self._is_y_down else opacity.T[::-1]
            layer.putalpha(Image.fromarray((255 * rows).astype(np.uint8)))
            picture.alpha_composite(layer)
        return embedded(picture)
