"""Episodes of the representation `repair`: each begins with a draft, and each action tries one repair.

A repair is kept only if the level is then no further from its goals, so no policy can spoil a level.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from research.compute.random_generators import uniform
from research.compute.thread_pool import ThreadPool
from research.core.contract import Batch, ResetResult, StepResult, slot_seeds
from research.core.errors import UserError
from research.core.reset_options import reset_slots, slots_given
from research.core.rows import Array, Info
from research.core.traits import TaskSpace, Traits
from research.pcgrl.art import draw_level
from research.pcgrl.batch import LevelBatch, checked_options
from research.pcgrl.game.judge import FIRST_LOOK, STATISTICS, UNREACHABLE
from research.pcgrl.game.moves import Role
from research.pcgrl.game.problem import GameProblem, judged_examples
from research.pcgrl.representations import REPAIRS, Repairs
from research.pcgrl.rules import FREE, Rules
from research.pcgrl.scoring import Scorer, goal_table, workspace_of
from research.pcgrl.starts import begin_map_streams
from research.pcgrl.style.drafts import PUZZLE_ROLES, Drafter, Style, style_of
from research.pcgrl.style.repairs import Judged, Repairer
from research.system.progress import Progress

# An episode gives up after so many repairs in a row that gained nothing, or after so many in all.
MOST_STALLED = 60
FEWEST_REPAIRS, MOST_REPAIRS = 300, 1500
CELLS_PER_REPAIR = 4
# A level that meets its goals gets so many more tries at its aims.
EXTRA_TRIES = 12
# Repairs aim at no more faults than this share of the examples have.
TIDY_SHARE = 0.25
# A smaller fall of the loss is no gain.
LEAST_GAIN = 0.1
SUCCESS_REWARD = 1.0
REWARD_PER_LOSS = 0.02
STEP_COST = 0.03
# The policy sees the logarithms of counts, in this unit.
LOG_UNIT = 3
N_FEATURES = 2 * (len(STATISTICS) + 5) + 4 + 2 * len(REPAIRS)
_ONLY_SLOT = np.arange(1)


def make_batch(rules: Rules, n_envs: int, threads: int = 1) -> "LevelBatch | RepairBatch":
    batch_class = RepairBatch if isinstance(rules.representation, Repairs) else LevelBatch
    return batch_class(rules, n_envs, threads)


class RepairBatch(Batch):
    """A batch of episodes that repair drafts.

    The observation says how far the level is from each sort of goal, and how each repair has fared.
    """

    slot_arrays = (
        "levels",
        "pins",
        "marks",
        "stats",
        "playable",
        "goals",
        "aims",
        "losses",
        "features",
        "masks",
        "failures",
        "stalled",
        "iterations",
        "changes",
        "resting",
        "seeds",
        "episodes",
        "generators",
    )

    def __init__(self, rules: Rules, n_envs: int, threads: int = 1) -> None:
        if not isinstance(rules.problem, GameProblem):
            raise UserError(
                "env.representation=repair needs a game file. Add env.problem=FILE.yaml, "
                "or try env.problem=example:platformer."
            )
        if rules.layout is not None or rules.goals != rules.problem.goals():
            raise UserError(
                "env.layout and env.weights would be ignored, since env.representation=repair drafts its "
                "start maps and has to meet every goal. Remove them."
            )
        self.rules = rules
        self.num_envs = n_envs
        self.render_mode = "rgb_array"
        self.metadata = {
            "autoreset_mode": AutoresetMode.DISABLED,
            "render_modes": ["rgb_array"],
            "render_fps": 4,
        }
        self._game = rules.problem.game
        self._usual_goals = goal_table(rules.goals)[:, :2]
        self.traits = Traits(
            can_rest=True,
            threads=threads,
            tasks=self._task_space(),
            kept_info=("map",),
            assessor="research.generation.assessor.LevelAssessor",
            details=(rules,),
        )
        self.single_action_space = rules.representation.action_space()
        self.single_observation_space = spaces.Box(0, inf, (N_FEATURES,), np.float32)

        self.levels = np.zeros((n_envs, rules.height, rules.width), np.uint8)
        self.pins = np.full(self.levels.shape, FREE, np.int8)
        self.marks = np.zeros_like(self.levels)
        self.stats = np.zeros((n_envs, len(rules.goals)), np.int32)
        self.playable = np.zeros(n_envs, bool)
        self.goals = np.tile(self._usual_goals, (n_envs, 1, 1))
        # What the repairs work toward, which is somewhat more than the goals ask.
        self.aims = self.goals.copy()
        self.losses = np.zeros(n_envs)
        self.features = np.zeros((n_envs, N_FEATURES), np.float32)
        self.masks = np.ones((n_envs, len(REPAIRS)), bool)
        # How often in a row each repair, and any repair, has gained nothing.
        self.failures = np.zeros(self.masks.shape, np.int64)
        self.stalled = np.zeros(n_envs, np.int64)
        self.iterations = np.zeros(n_envs, np.int64)
        self.changes = np.zeros(n_envs, np.int64)
        self.resting = np.zeros(n_envs, bool)
        self.seeds = np.random.SeedSequence().generate_state(n_envs, np.uint64)
        self.episodes = np.zeros(n_envs, np.int64)
        self.generators = np.zeros(n_envs, np.uint64)

        self._most_repairs = min(FEWEST_REPAIRS + self.levels[0].size // CELLS_PER_REPAIR, MOST_REPAIRS)
        self._scorer = Scorer(rules)
        self._share = ThreadPool(threads)

    @cached_property
    def style(self) -> Style:
        return style_of(self._game, self.rules.width, self.rules.height)

    def reset(self, *, seed: int | Sequence[int] | None = None, options: Info | None = None) -> ResetResult:
        """Drafts the free cells of the option `map`. The other options are `pins`, `resting` and targets."""
        rules = self.rules
        options = options or {}
        slots = reset_slots(options, self.num_envs)
        sketches = np.full(self.levels.shape, FREE, np.int8)
        rows_of = {"map": sketches, "pins": self.pins, "resting": self.resting}
        checks: dict[str, Callable[[Array], Array]] = {
            "map": lambda rows: rules.as_levels(rows, len(rows), allow_free=True),
            "pins": lambda rows: rules.as_levels(rows, len(rows), "pins", allow_free=True),
            "resting": np.asarray,
        }
        given = checked_options(options, checks, slots, self.num_envs)
        self.pins[slots] = FREE
        self.resting[slots] = False
        for name, (some, rows) in given.items():
            rows_of[name][some] = rows
        if seed is not None:
            seeds = seed if isinstance(seed, Sequence) else slot_seeds(seed, self.num_envs)
            self.seeds[slots] = np.array(seeds, np.uint64)[slots]
            self.episodes[slots] = 0
        self._set_goals(options, slots)
        numbers = self.episodes if rules.random_start else np.zeros_like(self.episodes)
        begin_map_streams(slots, self.generators, self.seeds, numbers)
        self.episodes[slots] += 1
        self.failures[slots] = self.stalled[slots] = self.iterations[slots] = self.changes[slots] = 0
        self._draft(slots[~self.resting[slots]], sketches)
        return self.features.copy(), self._info()

    def step(self, actions: Array) -> StepResult:
        actions = np.asarray(actions)
        is_whole = actions.shape == (self.num_envs,) and actions.dtype.kind in "iu"
        if not is_whole or ((actions < 0) | (actions >= len(REPAIRS))).any():
            raise UserError(
                f"Each of the {self.num_envs} slots needs an action in {self.single_action_space}."
            )
        before = self.losses.copy()
        for slot in np.flatnonzero(~self.resting & ~self._meets(self.aims)).tolist():
            self._try_repair(slot, actions[slot])
        self.iterations += 1
        success = self._meets(self.goals)
        gives_up = self.stalled >= np.where(success, EXTRA_TRIES, MOST_STALLED)
        is_over = self._meets(self.aims) | gives_up | (self.iterations >= self._most_repairs)
        terminated = is_over & ~self.resting
        rewards = (
            REWARD_PER_LOSS * (before - self.losses) + SUCCESS_REWARD * (terminated & success) - STEP_COST
        )
        info = self._info()
        info["metrics"] = {"success": success, **info["metrics"]}
        return self.features.copy(), rewards, terminated, np.zeros_like(terminated), info

    def render_slot(self, slot: int) -> Array:
        return draw_level(self.rules, self.levels[slot])

    def render(self) -> tuple[Any, ...]:
        return tuple(map(self.render_slot, range(self.num_envs)))

    def _task_space(self) -> TaskSpace:
        """Makes nearly every statistic a control, since the search follows targets without training."""
        rules, game = self.rules, self._game
        fixed = ["missed", *(rules.tiles[tile] for tile in (game.floor, *game.ids(Role.START, Role.EXIT)))]
        controls = {name: rules.bounds[name] for name in rules.reported if name not in fixed}
        usual = {}
        for name, bounds in controls.items():
            low, high = np.clip((rules.goals[name].low, rules.goals[name].high), *bounds).tolist()
            usual[name] = (low, high)
        return TaskSpace(controls=controls, limits=rules.bounds, advice="", usual=usual, needs_training=False)

    def _set_goals(self, options: Info, slots: Array) -> None:
        self.goals[slots] = self._usual_goals
        for statistic, name in enumerate(self.rules.goals):
            if len(some := slots_given(options, name, slots)):
                targets = np.asarray(options[name], float)[some]
                self.goals[some, statistic] = targets if targets.ndim == 2 else np.trunc(targets)[:, None]

    def _draft(self, slots: Array, sketches: Array) -> None:
        style = self.style
        done: list[int] = []

        def draft_some(some: Array) -> None:
            for slot in some.tolist():
                self._draw_aims(slot)
                drafter = Drafter(style, self.pins[slot], self.aims[slot], self.generators, slot)
                repairer = self._repairer(slot, self._judge(drafter.draft(sketches[slot])))
                self._adopt(slot, repairer, repairer.loss(repairer.now))
                self._observe(slot, repairer)
                done.append(slot)
                progress.show(len(done))

        with Progress("Drafting", len(slots), "drafts") as progress:
            if len(slots):
                self._share(draft_some, slots)

    @cached_property
    def _usual_faults(self) -> dict[int, float]:
        """By statistic, the dead ends and the unreachable floor of a tidy example, on a map of this size."""
        playable = [(level, stats) for level, stats in judged_examples(self._game) if not stats["missed"]]
        cells = self.levels[0].size
        names = list(self.rules.goals)
        return {
            names.index(name): np.ceil(
                np.quantile([stats[name] * cells / level.size for level, stats in playable], TIDY_SHARE)
            )
            for name in (("dead-ends", "unreachable") if playable else ())
        }

    def _draw_aims(self, slot: int) -> None:
        """Draws what an episode aims at, since its goals alone give the fewest locks and most faults."""
        self.aims[slot] = self.goals[slot]
        for statistic, most in self._usual_faults.items():
            self.aims[slot, statistic, 1] = np.clip(most, *self.goals[slot, statistic])
        share = uniform(self.generators, slot)
        for tile in self._game.ids(*PUZZLE_ROLES):
            low, high = self.goals[slot, tile]
            if high - low < self.levels[slot].size:
                self.aims[slot, tile, 0] = low + int(share * (high - low + 1))

    def _try_repair(self, slot: int, repair: int) -> None:
        now = Judged(self.levels[slot], self.stats[slot], bool(self.playable[slot]), self.marks[slot])
        repairer = self._repairer(slot, now)
        before = self.losses[slot]
        tried = repairer.propose(repair) if self.masks[slot, repair] else None
        # A level that has met its goals keeps them, whatever else a repair would gain.
        if tried is not None and (self._has_met(tried, slot) or not self._has_met(now, slot)):
            loss = repairer.loss(tried)
            if loss <= before:
                repairer.now = tried
                self._adopt(slot, repairer, loss)
                self.changes[slot] += 1
        has_gained = self.losses[slot] <= before - LEAST_GAIN
        self.failures[slot, repair] = 0 if has_gained else self.failures[slot, repair] + 1
        self.stalled[slot] = 0 if has_gained else self.stalled[slot] + 1
        self._observe(slot, repairer)

    def _repairer(self, slot: int, now: Judged) -> Repairer:
        return Repairer(self.style, self.pins[slot], self.aims[slot], self.generators, slot, self._judge, now)

    def _judge(self, level: Array) -> Judged:
        stats, playable = np.zeros((1, len(self.rules.goals)), np.int32), np.zeros(1, bool)
        found = workspace_of(self.rules)[0]
        limit = found["max_states"]
        # Most puzzles that need a longer search have no solution, and another try is cheaper than the proof.
        if self._game.ids(Role.CRATE):
            found["max_states"] = FIRST_LOOK
        try:
            self._scorer.measure(level[None], _ONLY_SLOT, stats, playable)
        finally:
            found["max_states"] = limit
        height, width = level.shape
        return Judged(level, stats[0], bool(playable[0]), found["marks"][:height, :width].copy())

    def _adopt(self, slot: int, repairer: Repairer, loss: float) -> None:
        self.levels[slot] = repairer.now.level
        self.stats[slot] = repairer.now.stats
        self.playable[slot] = repairer.now.playable
        self.marks[slot] = repairer.now.marks
        self.losses[slot] = loss

    def _observe(self, slot: int, repairer: Repairer) -> None:
        style = self.style
        misses = repairer.misses(repairer.now)
        counts, route, added = np.split(misses, [len(style.roles), len(style.roles) + len(STATISTICS)])
        is_lock = np.isin(style.roles, (Role.KEY, Role.LOCK))
        is_crate = np.isin(style.roles, (Role.CRATE, Role.TARGET))
        groups = [*route[:, None], added]
        groups += [counts[tiles] for tiles in (~style.is_thing, style.is_loose, is_lock, is_crate)]
        self.masks[slot] = repairer.worth_trying(self.stalled[slot])
        amounts = [
            *(sum(max(sign * miss, 0) for miss in group.tolist()) for group in groups for sign in (1, -1)),
            self.losses[slot],
            self.stalled[slot],
            np.count_nonzero(repairer.now.marked(UNREACHABLE)),
            *self.failures[slot],
        ]
        flags = [self.playable[slot], *self.masks[slot]]
        self.features[slot] = np.concatenate([np.log1p(np.array(amounts, float)) / LOG_UNIT, flags])

    def _has_met(self, judged: Judged, slot: int) -> bool:
        low, high = self.goals[slot].T
        return judged.playable and bool(((low <= judged.stats) & (judged.stats <= high)).all())

    def _meets(self, goals: Array) -> Array:
        return self.playable & ((goals[..., 0] <= self.stats) & (self.stats <= goals[..., 1])).all(axis=1)

    def _info(self) -> Info:
        stats = dict(zip(self.rules.goals, self.stats.T.copy(), strict=True))
        metrics = {"playable": self.playable.copy(), **stats, "changes": self.changes.copy()}
        return {"map": self.levels.copy(), "metrics": metrics, "action_mask": self.masks.copy()}
