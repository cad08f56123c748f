"""One attempt at a level of a game file: an episode of repairs, as `RepairBatch` plays it."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from research.core.rows import Array
from research.exporting.generator.attempts import HIGH, IS_ASKED, LOW, ONLY_SLOT, Policy, draws_for, hand_over
from research.exporting.translator.built_ins import with_attributes
from research.exporting.translator.records import Record, Storage
from research.pcgrl.game.file import Game
from research.pcgrl.game.judge import FIRST_LOOK, WORK, measure
from research.pcgrl.game.moves import Role
from research.pcgrl.game.problem import examine, goal_ranges, judged_examples, load_game
from research.pcgrl.game.search import MAX_STATES
from research.pcgrl.rules import FREE, Rules
from research.pcgrl.scoring import FAR
from research.pcgrl.starts import begin_map_streams
from research.pcgrl.style.drafts import style_of
from research.pcgrl.style.episodes import RepairEpisodes
from research.pcgrl.style.repairs import Judged

# The script has room for so many times the states of the largest example, since it takes its memory at once.
SPARE_STATES = 10
FEWEST_STATES = 50_000
MOST_SEARCHED_EXAMPLES = 20
# The fields of the judge's `WORK` that a game sets once. The translation takes them for constants.
_OF_THE_GAME = (
    *("max_states", "n_tiles", "has_exit", "has_locked_exit", "side_view", "pits", "start_edge", "exit_edge"),
    *("n_moves", "arcs", "roles", "key_of", "consumed", "on_target"),
)


@dataclass(frozen=True)
class Judge:
    """Judges levels in `work`, which describes the `last` of them."""

    work: Any
    last: Array
    n_statistics: int

    def judged(self, level: Array) -> Judged:
        self.last[:] = level
        stats = np.zeros(self.n_statistics, np.int32)
        playable = measure(self.last, stats, self.work)
        height, width = level.shape
        return Judged(level, stats, playable, self.work[0].marks[:height, :width].copy())

    def route(self, level: Array) -> Array:
        if not np.array_equal(level, self.last):
            self.judged(level)
        return self.work[0].route[: self.work[0].route_length]


class Repairing:
    """Attempts at the levels of one game."""

    # Nearly all succeed, and one that cannot takes seconds to give up.
    usual_attempts = 5

    def __init__(self, rules: Rules, policy: Policy, most_steps: int, *, takes_masks: bool) -> None:
        self.rules = rules
        self.policy = policy
        self.takes_masks = takes_masks
        self._most_steps = most_steps
        self._game = rules.problem.game  # type: ignore[attr-defined]
        self._style = style_of(self._game, rules.width, rules.height)
        n_states = _room_for_states(self._game)
        self.constants = {"MAX_STATES": n_states}
        self._work = _work_for(self._game, n_states)

    def attempt(self, seed: int, number: int, pins: Array, targets: Array) -> None:
        height, width = pins.shape
        judge = Judge(self._work, np.zeros(pins.shape, np.uint8), len(targets))
        blank = RepairEpisodes(1, width, height, len(targets))
        episodes = with_attributes(blank, style=self._style, judge=judge.judged)
        episodes.pins[0] = pins
        goals = episodes.goals[0]
        goals[:] = tuple(goal_ranges(self._game, (width, height)).values())
        goals[:] = np.clip(np.where(targets[:, IS_ASKED, None], targets[:, LOW : HIGH + 1], goals), -FAR, FAR)
        numbers = np.full(1, number if self.rules.random_start else 0)
        begin_map_streams(ONLY_SLOT, episodes.generators, np.full(1, seed, np.uint64), numbers)
        draws = draws_for(seed, number)

        episodes.draft(0, np.full(pins.shape, FREE))
        while True:
            scores = self.policy.network(episodes.features[0])
            if self.takes_masks:
                scores = np.where(episodes.masks[0], scores, -inf)
            episodes.iterations[0] += 1
            episodes.try_repair(0, self.policy.choose(scores, draws))
            if episodes.is_over(0) or episodes.iterations[0] >= self._most_steps:
                break
        level = episodes.levels[0]
        playable = bool(episodes.playable[0])
        hand_over(level, episodes.stats[0], goals, judge.route(level), playable, episodes.is_success(0))


def _room_for_states(game: Game) -> int:
    if game.ids(Role.CRATE):
        return FEWEST_STATES
    largest = sorted((level for level, _ in judged_examples(game)), key=np.size)[-MOST_SEARCHED_EXAMPLES:]
    most = max((int(examine(game, level)[1]["graph"]["n_nodes"]) for level in largest), default=0)
    return min(max(SPARE_STATES * most, FEWEST_STATES), MAX_STATES)


def _work_for(game: Game, n_states: int) -> Record:
    """The judge's `WORK` for a game, with room for so many states."""
    work = np.zeros(1, _with_room(WORK, n_states))
    load_game(game, work)
    work["max_states"] = FIRST_LOOK if game.ids(Role.CRATE) else n_states
    counts = {"n_crates": Role.CRATE, "n_targets": Role.TARGET}
    always_zero = [name for name, role in counts.items() if not game.ids(role)]
    return Record(Storage("work", work, (*_OF_THE_GAME, *always_zero)))


def _with_room(record: np.dtype, n_states: int) -> np.dtype:
    if record.names is None:
        return record
    fields = []
    for name in record.names:
        shape = tuple(n_states if side == MAX_STATES else side for side in record[name].shape)
        fields.append((name, _with_room(record[name].base, n_states), shape))
    return np.dtype(fields)
