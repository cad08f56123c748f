"""ALP-GMM (Portelas et al. 2019): draws tasks from a box, most often where the scores are changing."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from research.core.contract import State
from research.core.rows import Array, require_finite

MAX_COMPONENTS = 10
TASKS_WITHOUT_PROGRESS = 6
MAX_LOGGED = 4000
BLUE, ORANGE = "#1f6fd0", "#e0661d"


@dataclass(frozen=True)
class Mixture:
    """Gaussians over points that are a task followed by its absolute learning progress."""

    points: Array
    means: Array
    covariances: Array


class Teacher:
    def __init__(
        self,
        low: Array,
        high: Array,
        fit_size: int,
        history: int | None,
        uniform_share: float,
        rescale: bool = True,
    ) -> None:
        self.mixture: Mixture | None = None
        self.reports_since_fit = 0
        # An even sample of all tasks, for plots. Each row is an episode's number and its task.
        self.log = np.empty((0, 1 + len(low)))
        self._low = low
        self._high = high
        self._fit_size = fit_size
        self._uniform_share = uniform_share
        # In their own units, a long side of the box would decide the clusters alone, and progress not at all.
        self._rescales = rescale
        self._sides = np.where(rescale & (high > low), high - low, 1)
        self._kept = None if history is None else history + fit_size
        self._random = np.random.default_rng()
        # Blocks of rows that are a task followed by its score, oldest first.
        self._blocks = [np.empty((0, len(low) + 1))]
        self._reports = 0
        self._log_stride = 1

    def seed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def draw(self, count: int) -> Array:
        tasks = self._low + (self._high - self._low) * self._random.random((count, len(self._low)))
        if self.mixture is None:
            return tasks
        progress = np.maximum(self.mixture.means[:, -1], 0)
        chances = np.cumsum(progress if progress.any() else np.ones_like(progress))
        chosen = np.searchsorted(chances, self._random.random(count) * chances[-1])
        roots = np.linalg.cholesky(self.mixture.covariances[:, :-1, :-1])
        noise = roots[chosen] @ self._random.standard_normal((*tasks.shape, 1))
        guided = np.clip(self.mixture.means[chosen, :-1] + noise[..., 0], self._low, self._high)
        return np.where(self._random.random((count, 1)) < self._uniform_share, tasks, guided)

    def report(self, tasks: Array, scores: Array) -> None:
        self._blocks.append(np.column_stack([tasks, scores]))
        first = -self._reports % self._log_stride
        if first < len(tasks):
            numbers = self._reports + np.arange(len(tasks))
            self.log = np.concatenate(
                [self.log, np.column_stack([numbers, tasks])[first :: self._log_stride]]
            )
        while len(self.log) > MAX_LOGGED:
            self.log = self.log[::2]
            self._log_stride = 2 * self._log_stride
        self._reports += len(tasks)
        self.reports_since_fit += len(tasks)

    def fit(self) -> None:
        """Fits mixtures of 2 to 10 components to the latest episodes, and keeps that of lowest AIC."""
        # scikit-learn takes over a second to load, which a config check should not wait for.
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        if self._reports < MAX_COMPONENTS:
            return
        points = self.latest_progress()
        most_progress = points[:, -1].max()
        scales = np.append(self._sides, most_progress if self._rescales and most_progress else 1)
        scaled = points / scales
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            fits = [
                GaussianMixture(size, random_state=self._random.integers(2**31)).fit(scaled)
                for size in range(2, MAX_COMPONENTS + 1)
            ]
        best = min(fits, key=lambda fit: fit.aic(scaled))
        self.mixture = Mixture(points, best.means_ * scales, best.covariances_ * np.outer(scales, scales))
        self.reports_since_fit = 0

    def latest_progress(self) -> Array:
        """The latest tasks, each followed by how far its score is from that of the nearest earlier task.

        No other episode enters a fit, so no other's progress is ever computed.
        """
        from scipy.spatial import KDTree
        from scipy.spatial.distance import cdist

        history = self._history()
        require_finite(history, "reward")
        older = history[: -self._fit_size]
        latest = history[-self._fit_size :]
        tasks = latest[:, :-1] / self._sides
        apart = np.where(np.tri(len(latest), k=-1, dtype=bool), cdist(tasks, tasks), np.inf)
        earlier_scores = latest[apart.argmin(axis=1), -1]
        if len(older):
            distances, nearest = KDTree(older[:, :-1] / self._sides).query(tasks)
            earlier_scores = np.where(distances < apart.min(axis=1), older[nearest, -1], earlier_scores)
        progress = np.abs(latest[:, -1] - earlier_scores)
        progress[: max(0, TASKS_WITHOUT_PROGRESS - (self._reports - len(latest)))] = 0
        return np.column_stack([latest[:, :-1], progress])

    def get_state(self) -> State:
        return {
            "history": self._history(),
            "mixture": self.mixture and asdict(self.mixture),
            "log": self.log,
            "counts": (self._reports, self.reports_since_fit, self._log_stride),
            "random": self._random.bit_generator.state,
        }

    def set_state(self, state: State) -> None:
        self._blocks = [state["history"]]
        self.log = state["log"]
        self.mixture = state["mixture"] and Mixture(**state["mixture"])
        self._reports, self.reports_since_fit, self._log_stride = state["counts"]
        self._random.bit_generator.state = state["random"]

    def _history(self) -> Array:
        rows = np.concatenate(self._blocks)
        self._blocks = [rows if self._kept is None else rows[-self._kept :]]
        return self._blocks[0]


def save_curriculum(teacher: Teacher, names: Sequence[str], path: Path) -> None:
    """Draws, for each side of the box, the tasks over time and the latest mixture."""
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
    figure.savefig(path, dpi=110)


def _draw_mixture(panel: Axes, mixture: Mixture, shown: list[int]) -> None:
    tasks, progress = mixture.points[:, shown].T
    panel.scatter(tasks, progress, s=8, alpha=0.6, color=BLUE, linewidths=0)
    angles = np.linspace(0, 2 * np.pi, 60)
    circle = 2 * np.stack([np.cos(angles), np.sin(angles)])
    for mean, covariance in zip(mixture.means, mixture.covariances, strict=True):
        outline = mean[shown, None] + np.linalg.cholesky(covariance[np.ix_(shown, shown)]) @ circle
        panel.fill(*outline, color=ORANGE, alpha=0.15)
        panel.plot(*mean[shown], "+", color=ORANGE)
