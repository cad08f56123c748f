"""A picture of what a teacher has drawn."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from research.plots import save_figure
from research.wrappers.curriculum.teacher import Mixture, Teacher

BLUE, ORANGE = "#1f6fd0", "#e0661d"


def save_curriculum(teacher: Teacher, names: Sequence[str], path: Path) -> None:
    """For each side of the box: the tasks over time, and the latest mixture."""
    figure = Figure((11, 3.6 * len(names)), layout="constrained")
    for side, (name, (history, latest)) in enumerate(
        zip(names, figure.subplots(len(names), 2, squeeze=False), strict=True)
    ):
        history.scatter(teacher.log[:, 0], teacher.log[:, 1 + side], s=4, alpha=0.4, color=BLUE, linewidths=0)
        history.set(title="Sampled tasks", xlabel="episodes finished")
        history.set_ylabel(name, parse_math=False)
        latest.set(ylabel="absolute learning progress", title="No mixture has been fitted yet")
        latest.set_xlabel(name, parse_math=False)
        if teacher.mixture is not None:
            latest.set_title("The latest mixture, at two deviations")
            _draw_mixture(latest, teacher.mixture, [side, -1])
    save_figure(figure, path)


def _draw_mixture(panel: Axes, mixture: Mixture, shown: list[int]) -> None:
    tasks, progress = mixture.points[:, shown].T
    panel.scatter(tasks, progress, s=8, alpha=0.6, color=BLUE, linewidths=0)
    angles = np.linspace(0, 2 * np.pi, 60)
    circle = 2 * np.stack([np.cos(angles), np.sin(angles)])
    for mean, covariance in zip(mixture.means, mixture.covariances, strict=True):
        outline = mean[shown, None] + np.linalg.cholesky(covariance[np.ix_(shown, shown)]) @ circle
        panel.fill(*outline, color=ORANGE, alpha=0.15)
        panel.plot(*mean[shown], "+", color=ORANGE)
