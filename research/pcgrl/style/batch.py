"""The batch of the representation `repair`: an episode begins with a draft, and an action tries a repair."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from research.compute.thread_pool import ThreadPool
from research.core.contract import Batch, ResetResult, StepResult, slot_seeds
from research.core.errors import UserError
from research.core.reset_options import reset_slots, slots_given
from research.core.rows import Array, Info
from research.core.traits import TaskSpace, Traits
from research.pcgrl.art import draw_level
from research.pcgrl.batch import LevelBatch, checked_options
from research.pcgrl.game.judge import FIRST_LOOK
from research.pcgrl.game.moves import Role
from research.pcgrl.game.problem import GameProblem
from research.pcgrl.representations import REPAIRS, Repairs
from research.pcgrl.rules import FREE, Rules
from research.pcgrl.scoring import Scorer, goal_table, workspace_of
from research.pcgrl.starts import begin_map_streams
from research.pcgrl.style.drafts import Style, style_of
from research.pcgrl.style.episodes import N_FEATURES, RepairEpisodes
from research.pcgrl.style.repairs import Judged
from research.system.progress import Progress

SUCCESS_REWARD = 1.0
REWARD_PER_LOSS = 0.02
STEP_COST = 0.03
_ONLY_SLOT = np.arange(1)


def make_batch(rules: Rules, n_envs: int, threads: int = 1) -> "LevelBatch | RepairBatch":
    batch_class = RepairBatch if isinstance(rules.representation, Repairs) else LevelBatch
    return batch_class(rules, n_envs, threads)


class RepairBatch(RepairEpisodes, Batch):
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
        super().__init__(n_envs, rules.width, rules.height, len(rules.goals))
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

        self.resting = np.zeros(n_envs, bool)
        self.seeds = np.random.SeedSequence().generate_state(n_envs, np.uint64)
        self.episodes = np.zeros(n_envs, np.int64)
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
        self.iterations += 1
        terminated = np.zeros(self.num_envs, bool)
        for slot in np.flatnonzero(~self.resting).tolist():
            self.try_repair(slot, actions[slot])
            terminated[slot] = self.is_over(slot)
        success = np.array([self.is_success(slot) for slot in range(self.num_envs)])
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
        _ = self.style  # It is made once, before the threads need it.
        done: list[int] = []

        def draft_some(some: Array) -> None:
            for slot in some.tolist():
                self.draft(slot, sketches[slot])
                done.append(slot)
                progress.show(len(done))

        with Progress("Drafting", len(slots), "drafts") as progress:
            if len(slots):
                self._share(draft_some, slots)

    def judge(self, level: Array) -> Judged:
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

    def _info(self) -> Info:
        stats = dict(zip(self.rules.goals, self.stats.T.copy(), strict=True))
        metrics = {"playable": self.playable.copy(), **stats, "changes": self.changes.copy()}
        return {"map": self.levels.copy(), "metrics": metrics, "action_mask": self.masks.copy()}
