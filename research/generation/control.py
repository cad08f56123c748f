"""Scores how well a generator follows targets, on control-pcgrl's grids."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from rich.table import Table
from rich.text import Text

from research.config.parse import Config, parse_config
from research.core.rows import Array
from research.generation.variety import diversity
from research.pcgrl.batch import LevelBatch
from research.pcgrl.rules import Rules
from research.pcgrl.targets import Targets
from research.playing.episodes import Episodes

START_MAPS = 10
BINS = 10
MAX_STEP = 1000
SMALLEST_LOSS = 1e-3
PROGRESSES = ("progress", "control progress", "static progress")
# The grid sets the targets and the step limit itself.
_REPLACED = ("uniform_targets", "alp_gmm", "max_step")


@dataclass(frozen=True)
class Grid:
    # The targets of each statistic.
    axes: dict[str, Array]
    # Each has one axis for each statistic, and a last one for the start maps. Diversity's holds one value.
    measures: dict[str, Array]

    @property
    def name(self) -> str:
        return " and ".join(self.axes)

    def summary(self) -> dict[str, dict[str, float]]:
        """Each measure's mean and deviation. As in the reference, negative progress counts as none."""
        counted = {name: np.maximum(values, 0) for name, values in self.measures.items()}
        return {name: {"mean": float(v.mean()), "deviation": float(v.std())} for name, v in counted.items()}

    def as_json(self) -> dict[str, Any]:
        return {
            "targets": {name: targets.tolist() for name, targets in self.axes.items()},
            "cells": {name: values.mean(axis=-1).tolist() for name, values in self.measures.items()},
            "summary": self.summary(),
        }


def grid_config(config: Config) -> Config:
    values = config.values
    wrappers = {
        label: node for label, node in values["wrappers"].items() if node.get("name") not in _REPLACED
    }
    if not any(node.get("name") == "conditional_reward" for node in wrappers.values()):
        wrappers["conditional_reward"] = {"name": "conditional_reward"}  # Without controls it shows nothing.
    env, evaluation = {**values["env"], "change_percentage": 1.0}, {**values["eval"], "max_steps": MAX_STEP}
    return parse_config({**values, "env": env, "wrappers": wrappers, "eval": evaluation})


def grid_axes(rules: Rules, names: tuple[str, ...]) -> dict[str, Array]:
    axes = {}
    for name in names:
        lowest, highest = rules.bounds[name]
        lowest = min(max(lowest, rules.problem.grid_starts.get(name, 1)), highest)
        axes[name] = np.arange(lowest, highest + 1 / len(names), max(1.0, (highest - lowest) / (BINS - 1)))
    return axes


def score_grid(
    rules: Rules, static: Mapping[str, Any], names: tuple[str, ...], seed: int, play: Callable[..., Episodes]
) -> Grid:
    """Scores a grid of targets. `play(count, options=...)` plays in the stack of `grid_config`."""
    axes = grid_axes(rules, names)
    cells = np.repeat(list(product(*axes.values())), START_MAPS, axis=0)
    targets = Targets(rules, len(cells), static, "targets")
    wanted = dict(zip(names, cells.T, strict=True))
    for stat, name in enumerate(targets.names if len(names) > 1 else ()):
        if name not in wanted and targets.is_range[0, stat] and targets.low[0, stat] >= rules.bounds[name][0]:
            wanted[name] = targets.low[:, stat].copy()
    for name, values in wanted.items():
        targets.replace(name, np.arange(len(cells)), values)

    starts = LevelBatch(rules, START_MAPS).reset(seed=seed)[0]["map"]
    episodes = play(len(cells), options={"map": np.tile(starts, (len(cells) // START_MAPS, 1, 1)), **wanted})
    before, after = targets.stats_of(episodes.start_scores), targets.stats_of(episodes.scores)
    evaluated = np.isin(targets.names, names)
    measures = {}
    for measure, counted in zip(PROGRESSES, (np.ones_like(evaluated), evaluated, ~evaluated), strict=True):
        start_loss = targets.loss(before, counted)
        measures[measure] = (start_loss - targets.loss(after, counted)) / np.maximum(
            start_loss, SMALLEST_LOSS
        )
    measures |= {f"{name} error": targets.error(after, name) for name in names}
    measures["diversity"] = np.array(
        [diversity(maps) for maps in np.split(episodes.last_info["map"], len(cells) // START_MAPS)]
    )
    shape = (*map(len, axes.values()), -1)
    return Grid(axes, {name: values.reshape(shape) for name, values in measures.items()})


def is_share(measure: str) -> bool:
    return not measure.endswith(" error")


def grid_table(grid: Grid) -> Table:
    """A row for each target of a single statistic, and then the summary."""
    table = Table(title=Text(f"\nControl of {grid.name}"), box=None)
    for heading in ("target", *grid.measures):
        table.add_column(Text(heading), justify="right")
    for label, values in _rows(grid):
        cells = (
            format(value, ".0%" if is_share(name) else ".1f")
            for name, value in zip(grid.measures, values, strict=True)
        )
        table.add_row(label, *cells, style=None if label[0].isdigit() else "bold")
    return table


def _rows(grid: Grid) -> Iterator[tuple[str, list[float]]]:
    if len(grid.axes) == 1:
        for cell, target in enumerate(grid.axes[grid.name]):
            yield f"{target:.3g}", [values[cell].mean() for values in grid.measures.values()]
    for part in ("mean", "deviation"):
        yield part, [summary[part] for summary in grid.summary().values()]
