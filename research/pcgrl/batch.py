"""A batch of level design episodes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from research.compute.kernels import is_ours
from research.core.contract import Batch, ResetResult, SlotWork, Stage, StepResult, slot_seeds
from research.core.errors import RunError, UserError
from research.core.reset_options import reset_slots, slots_given
from research.core.rows import Array, Info, Observations
from research.core.traits import TaskSpace, Traits
from research.pcgrl.art import draw_level
from research.pcgrl.representations import Representation
from research.pcgrl.rules import ENDLESS, FREE, Rules
from research.pcgrl.scoring import STAT_LIMIT, Scorer
from research.pcgrl.starts import StartMaps, begin_map_streams, draw_cursors

ALL = slice(None)


class _Step(NamedTuple):
    """The arrays of a step that has begun. `_advance` fills in all but the actions."""

    actions: Array
    # How many cells each action has changed.
    changed: Array
    rewards: Array
    observations: Observations


class LevelBatch(Batch, Stage):
    """Episodes in which an agent edits cells, and is paid for the change in the statistics."""

    slot_arrays = (
        "levels",
        "pins",
        "pinned",
        "ends_on_success",
        "cursors",
        "stats",
        "start_stats",
        "playable",
        "budgets",
        "changes",
        "iterations",
        "seeds",
        "episodes",
        "generators",
    )
    stored_names: ClassVar = {"generators": "streams"}

    def __init__(self, rules: Rules, n_envs: int, threads: int = 1) -> None:
        assert isinstance(rules.representation, Representation)
        self.rules = rules
        self._representation = rules.representation
        self.num_envs = n_envs
        # A callback may set these two. A new budget counts from each slot's next episode.
        self.max_changes = rules.max_changes
        self.steps_per_cell = rules.steps_per_cell
        self.render_mode = "rgb_array"
        self.metadata = {
            "autoreset_mode": AutoresetMode.DISABLED,
            "render_modes": ["rgb_array"],
            "render_fps": 12,
        }
        self.traits = Traits(
            can_rest=True,
            may_have_masks=False,
            timeouts_terminate=rules.timeouts_terminate,
            threads=threads,
            tasks=TaskSpace(controls={}, limits={}, advice=teacher_advice(rules)),
            kept_info=("map",),
            info_of=partial(_info_of, list(rules.goals)),
            assessor="research.generation.assessor.LevelAssessor",
            details=(rules,),
        )
        self.single_action_space = rules.representation.action_space()
        self.single_observation_space = _observation_space(rules)

        self.levels = np.zeros((n_envs, rules.height, rules.width), np.uint8)
        self.pins = np.full(self.levels.shape, FREE, np.int8)
        self.pinned = np.zeros(n_envs, bool)
        self.ends_on_success = np.ones(n_envs, bool)
        self.cursors = np.zeros((n_envs, 2), np.int32)
        self.stats = np.zeros((n_envs, len(rules.goals)), np.int32)
        self.start_stats = np.zeros_like(self.stats)
        self.playable = np.zeros(n_envs, bool)
        self.budgets = np.full(n_envs, rules.max_changes)
        self.changes = np.zeros(n_envs, np.int64)
        self.iterations = np.zeros(n_envs, np.int64)
        self.seeds = np.random.SeedSequence().generate_state(n_envs, np.uint64)
        self.episodes = np.zeros(n_envs, np.int64)
        self.generators = np.zeros(n_envs, np.uint64)

        # Nobody scores these slots' episodes. They never end, so that no work goes into new ones.
        self._resting = np.zeros(n_envs, bool)
        self._first_maps = np.zeros_like(self.levels)
        self._checks_edits = not is_ours(type(rules.representation))
        # A user's representation is written for the whole batch.
        self.can_work_ahead = not self._checks_edits
        self._begun: _Step | None = None
        self._n_cells = rules.width * rules.height
        self._scorer = Scorer(rules, threads)
        self._start_maps = StartMaps(rules)
        self._named_start_stats = self._by_name(self.start_stats)
        space: Any = self.single_action_space
        self._action_shape = (n_envs, *space.shape)
        self._action_counts = space.n if isinstance(space, spaces.Discrete) else space.nvec

    @property
    def max_iterations(self) -> int:
        return min(self.max_changes, self.steps_per_cell) * self._n_cells

    def reset(self, *, seed: int | Sequence[int] | None = None, options: Info | None = None) -> ResetResult:
        """Begins episodes. `_checked_options` lists the options."""
        rules = self.rules
        slots = reset_slots(options, self.num_envs)
        given = self._checked_options(options or {}, slots)

        def apply_option(name: str, rows: Array) -> None:
            if name in given:
                some, values = given[name]
                rows[some] = values

        if seed is not None:
            seeds = seed if isinstance(seed, Sequence) else slot_seeds(seed, self.num_envs)
            self.seeds[slots] = np.array(seeds, np.uint64)[slots]
            self.episodes[slots] = 0

        numbers = self.episodes if rules.random_start else np.zeros_like(self.episodes)
        begin_map_streams(slots, self.generators, self.seeds, numbers)
        self._start_maps.draw(self.levels, slots, self.generators)
        apply_option("map", self.levels)
        self.pins[slots] = FREE
        self.pinned[slots] = False
        if "pins" in given:
            apply_option("pins", self.pins)
            self.pinned[given["pins"][0]] = True
            self._restore_pins(ALL)
        draw_cursors(
            self.cursors, slots, self.generators, self.seeds, self.episodes, rules.width, rules.height
        )
        apply_option("cursor", self.cursors)
        self.ends_on_success[slots] = True
        apply_option("ends_on_success", self.ends_on_success)
        self.budgets[slots] = self.max_changes
        apply_option("max_changes", self.budgets)
        self._resting[slots] = False
        apply_option("resting", self._resting)

        self._scorer.measure(self.levels, slots, self.stats, self.playable)
        self.start_stats[slots] = self.stats[slots]
        self.changes[slots] = self.iterations[slots] = 0
        self.episodes[slots] += 1
        is_whole = len(slots) == self.num_envs
        observations = self._blank_observations(np.empty_like(self.levels) if is_whole else self._first_maps)
        self._observe(observations, slots)
        return observations, self._info(observations)

    def begin_step(self, inputs: Array) -> tuple[Observations, SlotWork]:
        self._begun = step = self._new_step(inputs)
        return step.observations, partial(self._advance, step)

    def step(self, actions: Array) -> StepResult:
        if self._begun is None:
            step = self._new_step(self._as_actions(actions))
            self._advance(step, ALL)
        else:
            step, self._begun = self._begun, None
            if actions is not step.actions:
                raise RunError("The actions were replaced after the levels had been edited by them.")
        _, changed, rewards, observations = step
        self.iterations += 1

        info = self._info(observations)
        success = self.rules.problem.success(info["metrics"], self._named_start_stats)
        info["metrics"] = {"success": success, **info["metrics"]}
        spent = self.changes >= self.budgets
        late = self.iterations >= np.minimum(self.budgets, self.steps_per_cell) * self._n_cells
        over, timed_out = self._representation.endings(changed, self.iterations, spent, late)
        terminated = over | (success & self.ends_on_success)
        if self.rules.timeouts_terminate:
            terminated |= timed_out
        scored = ~self._resting
        return observations, rewards, terminated & scored, timed_out & ~terminated & scored, info

    def render_slot(self, slot: int) -> Array:
        cursor = self.cursors[slot] if self._representation.has_cursor else None
        return draw_level(self.rules, self.levels[slot], cursor)

    def render(self) -> tuple[Any, ...]:
        return tuple(map(self.render_slot, range(self.num_envs)))

    def _new_step(self, actions: Array) -> _Step:
        observations = self._blank_observations(np.empty_like(self.levels))
        return _Step(actions, np.zeros(self.num_envs, np.int64), np.empty(self.num_envs), observations)

    def _advance(self, step: _Step, some: slice) -> None:
        """Applies the actions of some slots, measures the levels that have changed, and observes them."""
        changed = step.changed[some]
        self._edit(step.actions[some], some, changed)
        self.changes[some] += changed

        edited = changed.nonzero()[0]
        stats = self.stats[some]
        before = stats.copy()
        self._scorer.measure(self.levels[some], edited, stats, self.playable[some])
        step.rewards[some] = self._scorer.rewards(before, stats, edited)
        self._observe(step.observations, some)

    def _edit(self, actions: Array, some: slice, changed: Array) -> None:
        """Applies the actions of some slots, and notes how many cells of each level have `changed`."""
        levels = self.levels[some]
        before = levels.copy() if self._checks_edits else None
        self._representation.apply(actions, levels, self.cursors[some], self.generators[some], changed)
        if np.count_nonzero(self.pinned[some]):
            changed -= self._restore_pins(some)
        if before is not None:
            self._require_sound_edits()
            # A user's count is not relied on, since an edit that it misses would never be measured.
            changed[:] = (levels != before).sum(axis=(1, 2))

    def _restore_pins(self, some: slice) -> Array:
        """Puts the pinned tiles in place, and returns how many cells of each level that changed."""
        levels = self.levels[some]
        pins = self.pins[some]
        overwritten = (pins != FREE) & (pins != levels)
        slots, rows, columns = np.unravel_index(np.flatnonzero(overwritten), overwritten.shape)
        levels[slots, rows, columns] = pins[slots, rows, columns]
        return np.bincount(slots, minlength=len(levels))

    def _blank_observations(self, maps: Array) -> Observations:
        observations = {
            "map": maps,
            "stats": np.zeros(self.stats.shape, np.int32),
            "changes_left": np.zeros((self.num_envs, 1), np.int64),
        }
        if self._representation.has_cursor:
            observations["cursor"] = np.zeros(self.cursors.shape, np.int32)
        if self.rules.show_pins:
            observations["pinned"] = np.zeros(maps.shape, np.uint8)
        return observations

    def _observe(self, observations: Observations, slots: Array | slice) -> None:
        """Fills in the rows of those slots."""
        observations["map"][slots] = self.levels[slots]
        observations["stats"][slots] = self.stats[slots]
        changes_left = np.maximum(self.budgets[slots] - self.changes[slots], 0)
        observations["changes_left"][slots, 0] = np.minimum(changes_left, self._n_cells)
        if "cursor" in observations:
            observations["cursor"][slots] = self.cursors[slots]
        if "pinned" in observations:
            observations["pinned"][slots] = self.pins[slots] != FREE

    def _info(self, observations: Observations) -> Info:
        metrics = {
            "playable": self.playable.copy(),
            **self._by_name(self.stats.copy()),
            "changes": self.changes.copy(),
        }
        return {"map": observations["map"], "metrics": metrics}

    def _by_name(self, stats: Array) -> dict[str, Array]:
        return dict(zip(self.rules.goals, stats.T, strict=True))

    def _as_actions(self, actions: Array) -> Array:
        actions = np.asarray(actions)
        if actions.shape == self._action_shape and actions.dtype.kind in "iu":
            actions = np.ascontiguousarray(actions, np.int64)
            if ((actions >= 0) & (actions < self._action_counts)).all():
                return actions
        raise UserError(f"Each of the {self.num_envs} slots needs an action in {self.single_action_space}.")

    def _checked_options(self, options: Info, slots: Array) -> dict[str, tuple[Array, Array]]:
        checks: dict[str, Callable[[Array], Array]] = {
            "map": lambda rows: self.rules.as_levels(rows, len(rows)),
            "pins": lambda rows: self.rules.as_levels(rows, len(rows), "pins", allow_free=True),
            "cursor": self._as_cursors,
            "max_changes": self._as_budgets,
            "ends_on_success": np.asarray,
            "resting": np.asarray,
        }
        return checked_options(options, checks, slots, self.num_envs)

    def _as_budgets(self, budgets: Array) -> Array:
        if budgets.ndim != 1 or budgets.dtype.kind not in "iu" or budgets.min() < 1:
            raise UserError("max_changes: expected a whole number from 1 up for each slot.")
        return np.minimum(budgets, ENDLESS)

    def _as_cursors(self, cursors: Array) -> Array:
        size = (self.rules.width, self.rules.height)
        if cursors.shape[1:] != (2,) or not ((cursors >= 0) & (cursors < size)).all():
            raise UserError(f"cursor: expected an (x, y) inside the {size[0]}x{size[1]} map for each slot.")
        return cursors

    def _require_sound_edits(self) -> None:
        """Refuses tiles and cursors out of range from a user's representation, since kernels trust both."""
        rules = self.rules
        name = type(self.rules.representation).__name__
        if self.levels.max() >= len(rules.tiles):
            raise RunError(
                f"{name}.apply wrote the tile {self.levels.max()}, but there are {len(rules.tiles)}."
            )
        if ((self.cursors < 0) | (self.cursors >= (rules.width, rules.height))).any():
            raise RunError(f"{name}.apply moved a cursor off the {rules.width}x{rules.height} map.")


def checked_options(
    options: Info, checks: Mapping[str, Callable[[Array], Array]], slots: Array, n_envs: int
) -> dict[str, tuple[Array, Array]]:
    """For each given option, the slots that get it and their checked rows. Other rows may hold anything."""
    given = {}
    for name in checks.keys() & options.keys():
        rows = np.asarray(options[name])
        if rows.shape[:1] != (n_envs,):
            raise UserError(f"{name}: expected {n_envs} rows, but the shape is {rows.shape}.")
        some = slots_given(options, name, slots)
        if len(some):
            given[name] = some, checks[name](rows[some])
    return given


def teacher_advice(rules: Rules) -> str:
    return (
        "Put conditional_reward before it, "
        f"and choose wrappers.conditional_reward.controls from: {', '.join(rules.goals)}."
    )


def _info_of(stat_names: list[str], observations: Observations) -> Info:
    metrics = dict(zip(stat_names, observations["stats"].T, strict=True))
    return {"map": observations["map"], "metrics": metrics}


def _observation_space(rules: Rules) -> spaces.Dict:
    parts: dict[str, spaces.Space] = {
        "map": spaces.Box(0, len(rules.tiles) - 1, (rules.height, rules.width), np.uint8),
        "stats": spaces.Box(-STAT_LIMIT, STAT_LIMIT, (len(rules.goals),), np.int32),
        "changes_left": spaces.Box(0, rules.width * rules.height, (1,), np.int64),
    }
    if rules.representation.has_cursor:
        parts["cursor"] = spaces.Box(0, np.array([rules.width - 1, rules.height - 1]), dtype=np.int32)
    if rules.show_pins:
        parts["pinned"] = spaces.Box(0, 1, (rules.height, rules.width), np.uint8)
    return spaces.Dict(parts)
