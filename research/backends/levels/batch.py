"""A batch of episodes in which an agent plays levels."""

from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from research.backends.levels.pool import LevelPool, Supply
from research.backends.levels.showing import MOVE_NAMES, Painter, as_text
from research.backends.levels.sight import WORD, Sight
from research.backends.levels.steps import (
    Games,
    Results,
    Seen,
    Terms,
    draw_levels,
    restart,
    slot_type,
    step_all,
)
from research.core.contract import Batch, ResetResult, State, StepResult, slot_seeds
from research.core.errors import UserError
from research.core.reset_options import reset_slots, slots_given
from research.core.rows import Array, Info
from research.core.scenery import Scenery
from research.core.traits import Narration, TaskSpace, Traits
from research.pcgrl.game.problem import set_up
from research.system.machine import require_memory

# With the level, these fields of an attempt and of its state are all that an episode in progress is.
_ATTEMPT_FIELDS = ("outcome", "moves", "items_left", "legal")
_STATE_FIELDS = ("cell", "phase", "keys", "crates")


class PlayerBatch(Batch):
    """Episodes in which each action is a move, and falls and slides go on by themselves."""

    slot_arrays = ("generators", "episodes")

    def __init__(
        self,
        pool: LevelPool,
        sight: Sight,
        terms: Terms,
        *,
        supply: Supply | None,
        deals_in_turn: bool,
        gives_masks: bool,
    ) -> None:
        """Sets up the pool's slots. With `deals_in_turn`, all levels are played before any repeats."""
        self.num_envs = n_envs = len(pool.playing)
        self.pool = pool
        # What the last axis of an observation holds.
        self.planes = sight.planes
        self.generators = np.random.SeedSequence().generate_state(n_envs, np.uint64)
        self.episodes = np.zeros(n_envs, np.int64)
        self._shape = sight.space.shape
        self._supply = supply
        self._order = np.arange(len(pool)) if deals_in_turn else None
        self._gives_masks = gives_masks
        self._seed = self._steps = 0
        self._n_cells = (pool.size[0] + 2) * (pool.size[1] + 2)
        self._slots = _blank_slots(pool, sight)
        self._canvases = np.zeros((n_envs, sight.canvas_size), np.uint8)
        self._games = Games(self._slots, self._canvases, sight.table, terms)
        self._painter = Painter(pool)

        self.render_mode = "rgb_array"
        self.metadata = {
            "autoreset_mode": AutoresetMode.DISABLED,
            "render_modes": ["rgb_array"],
            "render_fps": 8,
        }
        self.single_observation_space = sight.space
        self._n_moves = int(self._slots["attempt"]["board"]["n_moves"][0])
        self.single_action_space = spaces.Discrete(self._n_moves)
        # Masked resets write their rows into these.
        self._first_seen = Seen(*map(np.zeros_like, self._blank_seen()))
        narration = Narration(
            lambda slot: as_text(pool, slot, self._slots[slot]["attempt"]), MOVE_NAMES.__getitem__
        )
        scenery = Scenery(
            name=lambda slot: pool.names[pool.playing[slot]],
            picture=lambda slot: self._painter.level(self._slots[slot]["attempt"]),
            cell_pixels=self._painter.pixels,
        )
        self.traits = Traits(
            may_have_masks=gives_masks,
            tasks=TaskSpace(
                controls={}, limits={}, advice="To choose among levels, use wrappers=[level_replay]."
            ),
            details=(pool, narration, scenery),
        )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        """Begins episodes. The option `level` chooses their levels, by their numbers in the pool."""
        pool = self.pool
        slots = reset_slots(options, self.num_envs)
        if seed is not None:
            self.generators[slots] = np.array(slot_seeds(seed, self.num_envs), np.uint64)[slots]
            self.episodes[slots] = 0
            self._seed = int(self.generators[0])
            if self._order is not None:
                self._order = np.random.default_rng(seed).permutation(len(pool))
        pool.playing[slots] = self._next_levels(slots)
        if options and len(chosen := slots_given(options, "level", slots)):
            pool.playing[chosen] = self._as_numbers(np.asarray(options["level"])[chosen])
        self.episodes[slots] += 1
        seen = self._blank_seen() if len(slots) == self.num_envs else self._first_seen
        restart(self._games, slots, pool.playing, pool.maps, pool.facts, seen)
        observations, info = self._shown(seen)
        return observations, info | {"task": {"level": pool.names[pool.playing]}}

    def step(self, actions: Array) -> StepResult:
        count = self.num_envs
        seen = self._blank_seen()
        is_won, is_lost, is_late = np.empty((3, count), bool)
        results = Results(np.empty(count), is_won, is_lost, is_late, np.empty(count, np.int64))
        step_all(self._games, self._as_actions(actions), seen, results)
        if self._supply is not None:
            self._supply.top_up(self.pool, self._seed, self._steps, self._steps + count)
        self._steps += count
        observations, info = self._shown(seen)
        info["metrics"] = {"success": is_won, "lost": is_lost, "moves": results.moves}
        return observations, results.rewards, is_won | is_lost, is_late, info

    def render_slot(self, slot: int) -> Array:
        return self._painter.framed(self._slots[slot]["attempt"])

    def render(self) -> tuple[Any, ...]:
        return tuple(map(self.render_slot, range(self.num_envs)))

    def take_statistics(self) -> dict[str, float]:
        return {"levels": self.pool.n_first + self.pool.n_added}

    def get_state(self) -> State:
        attempts = {name: rows.copy() for name, rows in self._attempt_arrays().items()}
        return {
            **attempts,
            **(super().get_state() or {}),
            "pool": self.pool.get_state(),
            "counts": [self._seed, self._steps],
        }

    def set_state(self, state: State) -> None:
        super().set_state(state)
        pool = self.pool
        pool.set_state(state["pool"])
        self._seed, self._steps = state["counts"]
        everyone = np.arange(self.num_envs)
        restart(self._games, everyone, pool.playing, pool.maps, pool.facts, self._first_seen)
        for name, rows in self._attempt_arrays().items():
            rows[...] = state[name]
        self._slots["marked_sum"] = -1  # The marks are still those of the levels' starts.

    def _attempt_arrays(self) -> dict[str, Array]:
        """Views of all that moves change in the slots."""
        attempts = self._slots["attempt"]
        return {
            **{name: attempts[name] for name in _ATTEMPT_FIELDS},
            **{name: attempts["state"][name] for name in _STATE_FIELDS},
            "visits": attempts["visits"][:, : self._n_cells],
            "steps_left": self._slots["steps_left"],
            "canvases": self._canvases,
        }

    def _next_levels(self, slots: Array) -> Array:
        if self._order is not None:
            return self._order[(slots + self.episodes[slots] * self.num_envs) % len(self._order)]
        return draw_levels(self.generators, slots, len(self.pool))

    def _blank_seen(self) -> Seen:
        count = self.num_envs
        observations = np.empty(count * prod(self._shape) + WORD, np.uint8)
        return Seen(observations, np.empty((count, self._n_moves), bool), np.empty((count, 2), np.float32))

    def _shown(self, seen: Seen) -> tuple[Array, Info]:
        info: Info = {"position": seen.positions}
        if self._gives_masks:
            info["action_mask"] = seen.masks
        return seen.observations[:-WORD].reshape(self.num_envs, *self._shape), info

    def _as_actions(self, actions: Array) -> Array:
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or not _are_below(actions, self._n_moves):
            raise UserError(
                f"Each of the {self.num_envs} slots needs an action in {self.single_action_space}."
            )
        return np.ascontiguousarray(actions, np.int64)

    def _as_numbers(self, numbers: Array) -> Array:
        if numbers.ndim != 1 or not _are_below(numbers, len(self.pool)):
            raise UserError(f"level: expected a whole number from 0 to {len(self.pool) - 1} for each slot.")
        return numbers


def _blank_slots(pool: LevelPool, sight: Sight) -> Array:
    """A record for each slot, with the game's tables on its board."""
    record = slot_type(*pool.size)
    n_slots = len(pool.playing)
    what = f"{n_slots:,} games on maps of {pool.size[0]}x{pool.size[1]}"
    require_memory(
        n_slots * (record.itemsize + sight.canvas_size),
        what,
        "Lower vec.n_envs, or play fewer episodes.",
    )
    first = np.zeros(1, record)
    set_up(first[0]["attempt"]["board"], pool.game)
    return np.tile(first.view(np.uint8), n_slots).view(record)


def _are_below(numbers: Array, end: int) -> bool:
    return numbers.dtype.kind in "iu" and bool(numbers.min() >= 0 and numbers.max() < end)
