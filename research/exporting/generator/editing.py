"""One attempt at a zelda room or a maze: an episode of edits, as `LevelBatch` and its wrappers play it."""

from collections.abc import Callable, Sequence
from math import ceil, floor, inf
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import VectorEnv

from research.compute.random_generators import below
from research.config.parse import Config
from research.core.contract import traits_of, wrappers_of
from research.core.rows import Array, Observations
from research.exporting.generator.attempts import HIGH, IS_ASKED, LOW, ONLY_SLOT, Policy, draws_for, hand_over
from research.exporting.translator.built_ins import with_attributes
from research.pcgrl.queue_search import distances_from, survey
from research.pcgrl.representations import Cellular
from research.pcgrl.rules import FREE, Rules, changes_allowed, rules_of
from research.pcgrl.scoring import FAR, workspace_of
from research.pcgrl.starts import StartMaps, begin_map_streams, draw_cursors
from research.pcgrl.targets import StaticTargets, Targets
from research.system.machine import require_memory
from research.wrappers.pcgrl import conditional_reward
from research.wrappers.pcgrl.encoder import Encoder
from research.wrappers.pcgrl.level_features import LIMIT, LevelFeatures, RouteFeatures
from research.wrappers.pcgrl.path_features import PathFeatures


class Goals:
    """What a run's episodes aim at, and what its policy is shown of that."""

    def __init__(self, config: Config, stack: VectorEnv) -> None:
        rules = rules_of(stack)
        traits = traits_of(stack)
        assert traits.tasks is not None
        listed = (each for each in config.wrappers.values() if isinstance(each, conditional_reward.Options))
        options = next(listed, None)
        static = traits.find(StaticTargets) or StaticTargets({})
        self.has_wrapper = options is not None
        self.controls = list(traits.tasks.controls)
        # Whether an episode succeeds by the problem's own test, and not by reaching all targets.
        self.follow_problem = not options or (
            options.success == "problem" and not (self.controls or static.by_statistic)
        )
        self.need_playable = bool(options and options.unplayable_loss)
        self._targets = Targets(rules, 1, static.by_statistic, "targets")
        self._targets.tolerances[:] = [static.tolerances.get(name, 0) for name in rules.goals]
        for stat, goal in enumerate(rules.goals.values()):
            if self.follow_problem and goal.low == inf:
                self._targets.replace(self._targets.names[stat], ONLY_SLOT, np.array([[-inf, inf]]))
        # By statistic: the whole numbers that training asked for, of which one is drawn unless it is given.
        self._trained = {
            name: (ceil(low), floor(high))
            for name, (low, high) in traits.tasks.usual.items()
            if name not in static.by_statistic
        }
        space = stack.single_observation_space
        self._view: Any = options and conditional_reward.ControlView(space, self._targets, [], options.show)

    def drawn(self, draws: Array) -> dict[str, int]:
        """A target for each control."""
        return {name: low + below(draws, 0, high - low + 1) for name, (low, high) in self._trained.items()}

    def targets(self, rules: Rules, asked: Array, draws: Array) -> Targets:
        usual = self._targets
        low, high, is_range = usual.low.copy(), usual.high.copy(), usual.is_range.copy()
        for name, target in self.drawn(draws).items():
            stat = usual.names.index(name)
            low[0, stat] = high[0, stat] = target
            is_range[0, stat] = False
        low[:] = np.where(asked[:, IS_ASKED], np.maximum(asked[:, LOW], -FAR), low)
        high[:] = np.where(asked[:, IS_ASKED], np.minimum(asked[:, HIGH], FAR), high)
        is_range[:] = np.where(asked[:, IS_ASKED], low < high, is_range)
        return with_attributes(usual, low=low, high=high, is_range=is_range, bounds=rules.bounds)

    def show(self, targets: Targets, stats: Array, features: Array) -> None:
        """Writes what the policy sees of the targets into the first of the `features`."""
        at = 0
        for name in self.controls:
            for part in with_attributes(self._view, targets=targets).parts(name, stats):
                features[at] = part[0]
                at += 1


class Editing:
    """Attempts at the levels of one run, whose evaluation `stack` has one slot."""

    usual_attempts = 20
    takes_masks = False
    constants: ClassVar[dict[str, Any]] = {}

    def __init__(self, config: Config, stack: VectorEnv, policy: Policy, most_steps: int) -> None:
        self.rules = rules = rules_of(stack)
        self.policy = policy
        self.goals = Goals(config, stack)
        self._encoder: Any = next(wrapper for wrapper in wrappers_of(stack) if isinstance(wrapper, Encoder))
        self._n_encoded = (self._encoder.single_observation_space.shape or ())[-1]
        self._n_features = (stack.single_observation_space.shape or ())[-1]
        self._most_steps = most_steps
        share = config.env.change_percentage  # type: ignore[attr-defined]
        self._change_share = rules.problem.change_percentage if share is None else share
        self._start_maps = StartMaps(rules)

    def attempt(self, seed: int, number: int, pins: Array, asked: Array) -> None:
        height, width = pins.shape
        rules = with_attributes(self.rules, width=width, height=height)
        representation: Any = rules.representation
        generators = np.zeros(1, np.uint64)
        levels, cursors = self._start(seed, number, pins, generators)
        draws = draws_for(seed, number)
        targets = self.goals.targets(rules, asked, draws)
        goals = _ranges_of(targets)
        # The problem's own test knows no targets, so the policy goes on until those are met too.
        persists = not self.goals.has_wrapper and asked[:, IS_ASKED].any()

        work = workspace_of(rules)
        stats = np.zeros((1, len(asked)), np.int32)
        playable = rules.problem.measure(levels[0], stats[0], work)
        start_stats = stats[0].copy()
        budget = changes_allowed(self._change_share, width, height)
        changes_left = np.zeros((1, 1), np.int64)
        parts = {"map": levels, "stats": stats, "changes_left": changes_left, "pinned": pins[None] != FREE}
        observations = parts | ({"cursor": cursors} if representation.has_cursor else {})
        encoder = self._sized_encoder(rules)
        encoded = np.zeros((1, 1 if representation.has_cursor else pins.size, self._n_encoded), np.float32)
        features = np.zeros(self._n_features, np.float32)
        changed = np.zeros(1, np.int64)
        changes = steps = 0
        while True:
            changes_left[0, 0] = min(max(budget - changes, 0), pins.size)
            self._encode(encoder, observations, encoded)
            self.goals.show(targets, stats, features)
            changed[0] = 0
            representation.apply(
                self._actions(encoded[0], features, draws), levels, cursors, generators, changed
            )
            if changed[0]:
                changed[0] -= _restore_pins(levels[0], pins)
            if changed[0]:
                playable = rules.problem.measure(levels[0], stats[0], work)
            changes += changed[0]
            steps += 1
            is_within = ((goals[:, 0] <= stats[0]) & (stats[0] <= goals[:, 1])).all()
            if self.goals.follow_problem:
                is_success: Any = rules.problem.success(self._by_name(stats[0]), self._by_name(start_stats))
            else:
                is_success = is_within and (playable or not self.goals.need_playable)
            is_good = is_success and playable and is_within
            is_late = steps >= min(budget, rules.steps_per_cell) * pins.size
            is_over, is_timed_out = representation.endings(changed[0], steps, changes >= budget, is_late)
            if (
                is_good
                or (is_success and not persists)
                or is_over
                or is_timed_out
                or steps >= self._most_steps
            ):
                break
        hand_over(levels[0], stats[0], goals, self._route(levels[0], playable, work), playable, is_good)

    def _start(self, seed: int, number: int, pins: Array, generators: Array) -> tuple[Array, Array]:
        height, width = pins.shape
        seeds = np.full(1, seed, np.uint64)
        levels = np.zeros((1, height, width), np.uint8)
        cursors = np.zeros((1, 2), np.int32)
        begin_map_streams(ONLY_SLOT, generators, seeds, np.full(1, number if self.rules.random_start else 0))
        self._start_maps.draw(levels, ONLY_SLOT, generators)
        _restore_pins(levels[0], pins)
        draw_cursors(cursors, ONLY_SLOT, generators, seeds, np.full(1, number), width, height)
        return levels, cursors

    def _sized_encoder(self, rules: Rules) -> Any:
        """The run's encoder, with memory for a map of this size."""
        encoder = self._encoder
        places = np.argwhere(np.ones((rules.height, rules.width)))
        every_cell = np.empty((1, len(places), 2), np.int32)
        every_cell[0, :, 0], every_cell[0, :, 1] = places[:, 1], places[:, 0]
        paths = encoder.paths and PathFeatures(1, rules.width, rules.height, rules.passable)
        has_routes = isinstance(encoder, LevelFeatures) and encoder.routes
        routes = RouteFeatures(rules, 1, encoder.routes.start, LIMIT) if has_routes else None
        return with_attributes(encoder, paths=paths, routes=routes, every_cell=every_cell, share=_at_once)

    def _encode(self, encoder: Any, observations: Observations, out: Array) -> None:
        """Writes a row for the cursor, or one for each cell."""
        if isinstance(self._encoder, LevelFeatures):
            encoder.encode(observations, ONLY_SLOT, out)
            return
        # These are the channels of `one_hot`, whose own kernels write several at once as one word.
        out[:] = 0
        if encoder.paths is not None:
            encoder.paths.describe(observations["map"], encoder.every_cell, ONLY_SLOT, out, 0)
        if self.rules.show_pins:
            out[0, :, encoder.leading - 1] = observations["pinned"].ravel()
        tiles = observations["map"].ravel()[:, None]
        is_split = encoder.channels > 1
        out[0, :, encoder.leading :] = tiles == np.arange(encoder.channels) if is_split else tiles

    def _actions(self, rows: Array, features: Array, draws: Array) -> Array:
        """The policy's actions, as those of a batch with one slot."""
        n_scores = self.policy.network.n_floats  # type: ignore[attr-defined]
        scores = np.empty((len(rows), n_scores))
        for row in range(len(rows)):
            features[self._n_features - self._n_encoded :] = rows[row]
            scores[row] = self.policy.network(features)
        if not isinstance(self.rules.representation, Cellular):
            return np.full(1, self.policy.choose(scores.ravel(), draws))
        actions = np.empty((1, len(rows)), np.int64)
        for row in range(len(rows)):
            actions[0, row] = self.policy.choose(scores[row], draws)
        return actions

    def _by_name(self, stats: Array) -> dict[str, Any]:
        return dict(zip(self.rules.goals, stats, strict=True))

    def _route(self, level: Array, playable: bool, work: Array) -> Array:
        """The cells (x, y) from each landmark to the next or, without landmarks, along the longest path."""
        passable = self.rules.passable
        if len(self.rules.landmarks):
            stops: Sequence[Any] = [(level == tile).argmax() for tile in self.rules.landmarks]
        else:
            stops = survey(level, passable, work)[2:]
        width = level.shape[1]
        route = np.empty((len(stops) * level.size, 2), np.int64)
        if not playable:
            return route[:0]
        y, x = divmod(stops[0], width)
        route[0] = (x, y)
        length = 1
        for stop in stops[1:]:
            distances = distances_from(level, passable, stop, work).reshape(level.shape)
            while distances[y, x] > 0:
                x, y = _next_toward(distances, x, y)
                route[length] = (x, y)
                length += 1
        return route[:length]


def _ranges_of(targets: Targets) -> Array:
    """For each statistic, the lowest and the highest value that reach its target."""
    ranges = np.empty((len(targets.names), 2))
    whole = targets.low[0].astype(int)
    ranges[:, 0] = np.where(targets.is_range[0], targets.low[0], whole - targets.tolerances)
    ranges[:, 1] = np.where(targets.is_range[0], targets.high[0], whole + targets.tolerances)
    return ranges


def _restore_pins(level: Array, pins: Array) -> int:
    """Puts the pinned tiles in place, and returns how many cells that changed."""
    cells, pinned = level.ravel(), pins.ravel()
    count = 0
    for cell in range(len(cells)):
        if pinned[cell] != FREE and pinned[cell] != cells[cell]:
            cells[cell] = pinned[cell]
            count += 1
    return count


def _next_toward(distances: Array, x: int, y: int) -> tuple[int, int]:
    height, width = distances.shape
    for to_x, to_y in ((x - 1, y), (x + 1, y), (x, y - 1)):
        if 0 <= to_x < width and 0 <= to_y < height and distances[to_y, to_x] == distances[y, x] - 1:
            return to_x, to_y
    return x, y + 1


def _at_once(work: Callable[[Array], None], slots: Array) -> None:
    work(slots)


def _new_workspace(rules: Rules) -> Array:
    return rules.problem.workspace(rules.width, rules.height)


def _unchecked(needed: int, what: str, advice: str) -> None:
    """Stands in for the check of memory, which a single slot does not need."""


STAND_INS = {workspace_of: _new_workspace, require_memory: _unchecked}
