"""The two sorts of generator behind the page's suggestions: by single cells, and by repairs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import ceil, floor, inf
from time import monotonic
from typing import Any, Protocol

import numpy as np

from research.config.commands import request_for
from research.config.schemas.commands import GenerationRequest
from research.core.contract import Actor
from research.core.errors import UserError
from research.core.rows import Array
from research.core.traits import Range
from research.generation.attempts import History, generate_levels, generator_rules
from research.generation.level import Edit
from research.generation.sketch import Sketch
from research.pcgrl.problem import MAX_SIDE
from research.pcgrl.representations import Repairs
from research.pcgrl.rules import Rules
from research.pcgrl.style.batch import RepairBatch
from research.pcgrl.targets import StaticTargets
from research.playing.episodes import repeated
from research.playing.saved_policy import SavedPolicy
from research.runs.spaces import GameSpaces

SUGGESTIONS = 8
# So many episodes run side by side, until so many are successes to choose from.
ATTEMPTS = 48
ENOUGH = 16
# Repairs take longer, and nearly all of them succeed.
REPAIR_ATTEMPTS = 10
# A slider for a goal without an upper end goes up to this many times the lower one.
OPEN_END = 3
# A generator that has not finished after this many looks at each cell is stuck.
STEPS_PER_CELL = 10
DEADLINE_SECONDS = 60


@dataclass(frozen=True)
class Order:
    """What a generator is asked for. `pins` has the size of the levels, and None for `start` is a new map."""

    pins: Array
    start: Array | None
    strength: float
    targets: Mapping[str, float | Range]
    seed: int

    def request(self, **options: Any) -> GenerationRequest:
        return request_for(GenerationRequest, "generate", **vars(self), **options)


@dataclass(frozen=True)
class Attempt:
    """One episode's level, with the map that it began with and the edits that led on from there."""

    start: Array
    edits: Sequence[Edit]
    map: Array
    # By the generator's own test.
    success: bool


class Generator(Protocol):
    rules: Rules
    is_resizable: bool
    # The targets that it was trained for, which replace the problem's goals.
    static: StaticTargets | None
    # Whether it aims anywhere in a slider's range while that is not set, and not at the problem's goal.
    needs_targets: bool

    def sliders(self, rules: Rules) -> dict[str, tuple[int, int]]:
        """The range of each target that it follows, on maps of the size of `rules`."""

    def attempts(self, order: Order) -> Iterator[Attempt]:
        """Makes levels, the most promising first."""


def generator_of(policy: SavedPolicy) -> Generator:
    rules = generator_rules(policy)
    return (
        RepairGenerator(rules, policy) if isinstance(rules.representation, Repairs) else CellGenerator(policy)
    )


class CellGenerator:
    """A run whose policy edits cells."""

    needs_targets = True

    def __init__(self, policy: SavedPolicy) -> None:
        self._policy = policy
        self.rules = generator_rules(policy)
        self.static = policy.traits.find(StaticTargets)
        self.is_resizable = self._fits_another_size()

    def sliders(self, rules: Rules) -> dict[str, tuple[int, int]]:
        tasks = self._policy.traits.tasks
        sliders = {}
        for name in tasks.controls if tasks else ():
            assert tasks is not None
            least, most = rules.bounds[name]
            low, high = np.clip(tasks.usual[name], ceil(least), floor(most))
            sliders[name] = ceil(low), max(ceil(low), floor(high))
        return sliders

    def attempts(self, order: Order) -> Iterator[Attempt]:
        request = order.request(
            count=ATTEMPTS, attempts=ATTEMPTS, keep=["all"], select="varied", distinct=True
        )
        most_steps = min(self._policy.config.eval.max_steps, STEPS_PER_CELL * order.pins.size)
        policy = self._policy.changed({"eval.max_steps": most_steps})
        for level in generate_levels(policy, request, History(ENOUGH, DEADLINE_SECONDS)):
            yield Attempt(level.start, level.edits, level.map, level.success)

    def _fits_another_size(self) -> bool:
        """Whether the policy takes other sizes. One that reads the whole map as a vector does not."""
        width = self.rules.width + 1 if self.rules.width < MAX_SIDE else MAX_SIDE - 1
        try:
            self._policy.changed({"env.width": width, "eval.max_steps": 1}).play(1, 0, None)
        except UserError:
            return False
        return True


class RepairGenerator:
    """Drafts and repairs a game file's levels.

    A policy for repairs sees no map, so it serves on when the rules are edited. Without one, chance chooses.
    """

    is_resizable = True
    static: StaticTargets | None = None
    needs_targets = False

    def __init__(self, rules: Rules, policy: SavedPolicy | None) -> None:
        self.rules = rules
        self._policy = policy

    def sliders(self, rules: Rules) -> dict[str, tuple[int, int]]:
        tasks = RepairBatch(rules, 1).traits.tasks
        assert tasks is not None
        sliders = {}
        for name in sorted(tasks.controls, key=lambda name: name in rules.tiles):
            low, high = tasks.usual[name]
            if rules.goals[name].high == inf:
                high = min(high, OPEN_END * max(low, OPEN_END))
            if low < high:
                sliders[name] = ceil(low), floor(high)
        return sliders

    def attempts(self, order: Order) -> Iterator[Attempt]:
        """Yields each level as soon as its episode ends, so that the slowest need not be waited for."""
        height, width = order.pins.shape
        rules = self.rules.resized(width, height)
        sketch = Sketch(order.request(), rules)
        options = sketch.reset_options(REPAIR_ATTEMPTS, order.seed) | repeated(order.targets, REPAIR_ATTEMPTS)
        batch = RepairBatch(rules, REPAIR_ATTEMPTS)
        slots = np.arange(REPAIR_ATTEMPTS)
        edits: list[list[Edit]] = [[] for _ in slots]
        with ExitStack() as cleanup:
            actor = self._actor(batch, order.seed, cleanup)
            observations, info = batch.reset(seed=order.seed, options=options)
            starts = info["map"]
            deadline = monotonic() + DEADLINE_SECONDS
            while not batch.resting.all():
                if monotonic() > deadline:
                    raise UserError(
                        f"The generator did not finish within {DEADLINE_SECONDS} seconds. Try a smaller map."
                    )
                before = info["map"]
                actions = actor(observations, info["action_mask"], slots, batch.iterations == 0)
                observations, _, terminated, _, info = batch.step(actions)
                for slot, y, x in np.argwhere(info["map"] != before).tolist():
                    edits[slot].append((x, y, int(info["map"][slot, y, x])))
                batch.resting |= terminated
                for slot in np.flatnonzero(terminated).tolist():
                    if not (order.strength and sketch.is_start(info["map"][slot])):
                        success = bool(info["metrics"]["success"][slot])
                        yield Attempt(starts[slot], edits[slot], info["map"][slot], success)

    def _actor(self, batch: RepairBatch, seed: int, cleanup: ExitStack) -> Actor:
        if self._policy is None:
            chance = np.random.default_rng(seed)
            return lambda _observations, masks, *_: (chance.random(masks.shape) * masks).argmax(axis=1)
        # These load torch, which a page without a run does not wait for.
        from research.algorithms.global_state import isolated_randomness, torch_threads
        from research.playing.players import WrappedActor

        player = self._policy.player
        cleanup.enter_context(isolated_randomness(player.policy.device, seed))
        cleanup.enter_context(torch_threads(1))
        deterministic = self._policy.config.eval.deterministic
        return WrappedActor(player, GameSpaces.of(batch), batch.num_envs, deterministic, batch.traits)
