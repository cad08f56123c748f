"""A hill-climber, as a baseline. Unlike a policy, it sees the reward of each edit before it chooses."""

import numpy as np

from research.core.rows import Array, Observations
from research.pcgrl import bitboard
from research.pcgrl.problem import SolverProblem
from research.pcgrl.representations import Narrow, Wide
from research.pcgrl.rules import Rules
from research.pcgrl.scoring import Scorer

# Edited copies of maps are scored in batches of about this many cells.
BATCH_CELLS = 2**22


def can_climb(rules: Rules) -> bool:
    return type(rules.representation) in (Narrow, Wide)


def climbs_quickly(rules: Rules) -> bool:
    small = max(rules.width, rules.height) <= bitboard.MAX_SIDE
    return can_climb(rules) and small and not isinstance(rules.problem, SolverProblem)


class HillClimber:
    """An actor that makes the best edit under wide, and under narrow the cursor's best one if that gains.

    To cross plateaus, narrow also takes an edit that loses nothing once it has waited a step for each cell.
    """

    def __init__(self, rules: Rules, n_slots: int, seed: int) -> None:
        self._scorer = Scorer(rules)
        self._generator = np.random.default_rng(seed)
        self._width = rules.width
        self._n_cells = rules.width * rules.height
        self._n_tiles = len(rules.tiles)
        self._waited = np.zeros(n_slots, np.int64)

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        if "cursor" not in observations:
            return self._best_edits(observations, np.tile(np.arange(self._n_cells), (len(slots), 1)))[0]
        x, y = observations["cursor"].T
        tiles, rewards = self._best_edits(observations, (y * self._width + x)[:, None])
        waited = np.where(beginning, 0, self._waited[slots])
        edits = (rewards > 0) | ((rewards == 0) & (waited >= self._n_cells))
        self._waited[slots] = np.where(edits, 0, waited + 1)
        return np.where(edits, tiles + 1, 0)

    def _best_edits(self, observations: Observations, cells: Array) -> tuple[Array, Array]:
        """For each row of `cells`, the best `place * n_tiles + tile` and its reward. Ties are drawn."""
        maps, stats = observations["map"], observations["stats"]
        present = np.take_along_axis(maps.reshape(len(maps), -1), cells, axis=1)
        changing = present[..., None] != np.arange(self._n_tiles)
        rewards = np.full(changing.shape, -np.inf)
        edits = np.argwhere(changing)
        for batch in np.array_split(edits, 1 + len(edits) * self._n_cells // BATCH_CELLS):
            rows, places, tiles = batch.T
            each = np.arange(len(batch))
            edited, after = maps[rows], stats[rows]
            edited.reshape(-1, self._n_cells)[each, cells[rows, places]] = tiles
            self._scorer.measure(edited, each, after, np.zeros(len(batch), bool))
            rewards[rows, places, tiles] = self._scorer.rewards(stats[rows], after, each)
        rewards = rewards.reshape(len(maps), -1)
        best = rewards.max(axis=1)
        draws = self._generator.random(rewards.shape)
        return np.where(rewards == best[:, None], draws, -1).argmax(axis=1), best
