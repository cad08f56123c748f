"""A one-sided simulator as a batch, in this process or split among workers."""

from collections.abc import Callable, Sequence
from functools import partial, partialmethod
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import create_empty_array

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.vector.single_envs import WorkerPool
from research.backends.simulator.checked import Checked, Shaping
from research.core.contract import (
    Batch,
    ResetResult,
    State,
    StepResult,
    game_seed,
    require_all_slots,
    slot_seeds,
)
from research.core.masks import branch_sizes
from research.core.reset_options import game_options, reset_slots, slots_given
from research.core.rows import Array, Info, Observations, columns, put_rows, take_rows
from research.core.traits import Traits

_ONLY_SLOT = np.zeros(1, np.int64)
# Odd, so that a slot's episodes get different seeds until all have been used.
_SEED_STRIDE = np.uint32(0x9E3779B9)


class PooledSimulator:
    """A simulator for each slot, as `vec=dummy` and `vec=subproc` ask, behind the methods of a single one."""

    def __init__(self, make_simulator: Callable[[int], Any], spec: EnvironmentSpec) -> None:
        self._pool = WorkerPool(partial(Checked, make_simulator, 1), spec.n_envs, spec.worker_timeout)
        self._slots = range(spec.n_envs)

    def _by_rows(self, method: str, slots: Array, *arrays: Any) -> Any:
        arguments = {
            slot: (_ONLY_SLOT, *(take_rows(rows, slice(row, row + 1)) for rows in arrays))
            for row, slot in enumerate(slots.tolist())
        }
        return _joined(self._pool.call(method, arguments))

    reset = partialmethod(_by_rows, "reset")
    step = partialmethod(_by_rows, "step")
    observe = partialmethod(_by_rows, "observe")
    legal_actions = partialmethod(_by_rows, "legal_actions")
    to_move = partialmethod(_by_rows, "to_move")
    score = partialmethod(_by_rows, "score")
    agent_position = partialmethod(_by_rows, "agent_position")

    def render(self, slot: int) -> Array:
        return self._pool.call("render", {slot: (0,)})[0]

    def use(self, action: Callable[[Any], Any], slots: Sequence[int]) -> list[Any]:
        return self._pool.call("use", dict.fromkeys(slots, (action,)))

    def get_state(self) -> list[State]:
        return self._pool.call("get_state", dict.fromkeys(self._slots, ()))

    def set_state(self, states: list[State]) -> None:
        self._pool.call("set_state", {slot: (states[slot],) for slot in self._slots})

    def close(self) -> None:
        self._pool.close()


def _joined(results: Any) -> Any:
    if isinstance(results[0], tuple):
        return tuple(map(_joined, zip(*results, strict=True)))
    if isinstance(results[0], dict):
        return {key: _joined([result[key] for result in results]) for key in results[0]}
    return None if results[0] is None else np.concatenate(results)


class Solo(Batch):
    """The batch of a one-sided simulator."""

    slot_arrays: tuple[str, ...] = ("next_seeds", "leads")

    def __init__(self, game: Any, description: Checked, shaping: Shaping, n_slots: int) -> None:
        """`game` is `description` itself, or a `PooledSimulator` of its like."""
        self.num_envs = n_slots
        self.single_observation_space = description.observation_space
        self.single_action_space = description.action_space
        narration = description.narration() if game is description else None
        self.traits = Traits(details=(description.conversion, narration))
        self.render_mode = "rgb_array" if "render" in description.methods else None
        self.metadata = {
            "autoreset_mode": AutoresetMode.DISABLED,
            "render_modes": ["rgb_array"],
            "render_fps": description.render_fps,
        }
        self.next_seeds = np.random.SeedSequence().generate_state(n_slots)
        # The score, or against an opponent the lead, that rewards have accounted for.
        self.leads = np.zeros(n_slots)
        self._game = game
        self._methods = description.methods
        self._shaping = shaping
        self._all_slots = np.arange(n_slots)
        self._first = create_empty_array(description.observation_space, n_slots)
        self._first_info: Info = {}
        if "legal_actions" in description.methods:
            self._first_info["action_mask"] = np.ones(
                (n_slots, sum(branch_sizes(description.action_space))), bool
            )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        if seed is not None:
            self._seed(slots, seed)
        if len(slots):
            self._begin(slots, game_options(options))
            observations, info = self._look(slots)
            if len(slots) == self.num_envs:
                return observations, info
            put_rows(self._first, slots, observations)
            if "position" in info and "position" not in self._first_info:
                self._first_info["position"] = np.zeros((self.num_envs, info["position"].shape[1]))
            put_rows(self._first_info, slots, info)
        return self._first, dict(self._first_info)

    def step(self, actions: Array) -> StepResult:
        rewards, terminated, truncated = self._game.step(self._all_slots, np.asarray(actions))
        observations, info = self._look(self._all_slots)
        gain = won = np.zeros(self.num_envs)
        if "score" in self._methods:
            scores = self._game.score(self._all_slots)
            gain = scores - self.leads
            self.leads = scores.copy()
            info["metrics"] = {"score": scores}
            if self._shaping.winning_score is not None:
                won = info["metrics"]["success"] = scores >= self._shaping.winning_score
                terminated |= won
        return (
            observations,
            self._shaping.rewards(rewards, gain, won),
            terminated,
            truncated & ~terminated,
            info,
        )

    def render_slot(self, slot: int) -> Array | None:
        return self._game.render(slot) if self.render_mode else None

    def get_state(self) -> State | None:
        if "get_state" not in self._methods:
            return None
        return {"slots": super().get_state(), "game": self._game.get_state()}

    def set_state(self, state: State) -> None:
        super().set_state(state["slots"])
        self._game.set_state(state["game"])

    def get_slots(self, name: str, slots: Sequence[int]) -> list[Any]:
        if hasattr(Batch, name):
            return super().get_slots(name, slots)
        if isinstance(self._game, PooledSimulator):
            return [self._row(value, 0, 1) for value in self._game.use(attrgetter(name), slots)]
        return [self._row(self._game.use(attrgetter(name)), slot, self.num_envs) for slot in slots]

    def set_slots(self, name: str, value: Any, slots: Sequence[int]) -> None:
        pooled = isinstance(self._game, PooledSimulator)
        rows, n_rows = ([0], 1) if pooled else (list(slots), self.num_envs)

        def assign(game: Any) -> bool:
            if per_slot := _has_rows(getattr(game, name, None), n_rows):
                getattr(game, name)[rows] = value
            return per_slot

        if not all(self._game.use(assign, slots) if pooled else [self._game.use(assign)]):
            self._on_whole_games(name, slots, lambda game: setattr(game, name, value))

    def call_slots(self, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        if name == "render":
            return super().call_slots(name, slots)
        return self._on_whole_games(name, slots, methodcaller(name, *args, **kwargs))

    def close_extras(self, **kwargs: Any) -> None:
        self._game.close()

    def _seed(self, slots: Array, seed: int) -> None:
        self.next_seeds[slots] = np.array(slot_seeds(seed, self.num_envs))[slots]

    def _deal(self, slots: Array, options: Info) -> None:
        for some, names in _by_options(options, slots):
            seeds = game_seed(self.next_seeds[some])
            self._game.reset(some, seeds, {name: options[name][some] for name in names})
        self.next_seeds[slots] += _SEED_STRIDE

    def _begin(self, slots: Array, options: Info) -> None:
        self._deal(slots, options)
        if "score" in self._methods:
            self.leads[slots] = self._game.score(slots)

    def _look(self, slots: Array, *sides: Array) -> tuple[Observations, Info]:
        info = {}
        if "legal_actions" in self._methods:
            info["action_mask"] = self._game.legal_actions(slots, *sides)
        if "agent_position" in self._methods:
            info["position"] = self._game.agent_position(slots, *sides)
        return self._game.observe(slots, *sides), info

    def _on_whole_games(self, name: str, slots: Sequence[int], action: Callable[[Any], Any]) -> list[Any]:
        if isinstance(self._game, PooledSimulator):
            return self._game.use(action, slots)
        require_all_slots(self, name, slots)
        return [self._game.use(action)] * len(slots)

    @staticmethod
    def _row(value: Any, row: int, n_rows: int) -> Any:
        return value[row].copy() if _has_rows(value, n_rows) else value


def _by_options(options: Info, slots: Array) -> list[tuple[Array, list[str]]]:
    """Groups slots by the options that they get, since a simulator's `reset` takes no masks."""
    groups: list[tuple[Array, list[str]]] = [(slots, [])]
    for name in columns(options):
        split = []
        for members, names in groups:
            given = slots_given(options, name, members)
            split.append((given, [*names, name]))
            if len(given) < len(members):
                split.append((np.setdiff1d(members, given), names))
        groups = [(members, names) for members, names in split if len(members)]
    return groups


def _has_rows(value: Any, n_rows: int) -> bool:
    return isinstance(value, np.ndarray) and value.shape[:1] == (n_rows,)
