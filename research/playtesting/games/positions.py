"""Reads where each agent is, and tells a game that does not say so what to add."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from research.core.contract import ResetResult, StepResult, Wrapper, active_slots
from research.core.entries import entries_account, entry_of
from research.core.errors import UserError, choose
from research.core.reset_options import reset_slots
from research.core.rows import WHOLE, Array, Info, parts_of
from research.playing.recorder import game_view_of

# The entry of `info` with a row of floats for each slot. It is NaN where a slot has given no position.
COORDINATES = "playtest_coordinates"
MOST_AXES = 3
OBSERVATION = "observation"
# A game has this many steps in which to show that it reports positions, on at least this share of them.
PATIENCE = 100
LEAST_SHARE = 0.25

# What surrounds the numbers in "(1, 2)", "Vector2(1, 2)" and "X=1 Y=2 Z=3".
_DECORATION = re.compile(r"^\s*\w*\(|\b[A-Za-z]\s*[=:]|[()\[\]{},;]")
_EDITED = "The run needs no new training."
_EDITED_PYTHON = f"{_EDITED} If it asks which code to use, add code=current."
_GODOT = f"""Add this to your AI controller, or that entry to the get_info() which it has:

    func get_info() -> Dictionary:
        return {{"position": global_position}}

{_EDITED}"""
_GYMNASIUM = f"""Add this to your game's step and reset, before they return:

    info["position"] = (x, y)

{_EDITED_PYTHON}"""
_ADVICE = {
    "godot": _GODOT,
    "godot_rl": _GODOT,
    "unreal": f"""Add this where your agent fills in its Info: in GetInfo, or in Schola 2 in its FAgentState:

    Info.Add(TEXT("position"), GetPawn()->GetActorLocation().ToString());

{_EDITED}""",
    "unity": """Unity sends only observations. Unless they hold the position, begin CollectObservations with

    sensor.AddObservation(transform.localPosition);

raise the Space Size by 3, and train again.""",
    "pettingzoo": f"""Add this to your game's step and reset, for each agent:

    infos[agent]["position"] = (x, y)

{_EDITED_PYTHON}""",
    "simulator": f"""Add this method to your simulator, with sides after slots if it has two:

    def agent_position(self, slots):
        return np.stack([self.x[slots], self.y[slots]], axis=1)

{_EDITED_PYTHON}""",
    "envpool": "EnvPool's games cannot be changed.",
    "duel": "The duel is a card game, in which nobody has one.",
}


class Located(Wrapper):
    """Adds `info[COORDINATES]` to a stack that has a `GameView`, from the entries or numbers of `names`."""

    def __init__(self, env: VectorEnv, names: Sequence[str], backend: str | None) -> None:
        super().__init__(env)
        self._view = game_view_of(env)
        self._names = names
        self._advice = _ADVICE.get(backend or "", _GYMNASIUM)
        self._observed = {
            name: self._find_observed(name) for name in names if name.partition(".")[0] == OBSERVATION
        }
        # How many numbers each name has, once it has been reported.
        self._sizes: dict[str, int] = {}
        self._all_slots = np.arange(self.num_envs)
        self._n_steps = 0
        self._n_asked = 0
        self._n_located = 0
        self._latest_info: Info = {}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        return observations, {**info, COORDINATES: self._coordinates(info, active_slots(info, slots))}

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        slots = active_slots(info, self._all_slots)
        coordinates = self._coordinates(info, slots)
        if len(slots) and self._n_steps < PATIENCE:
            self._n_steps += 1
            self._n_asked += len(slots)
            self._n_located += int(np.isfinite(coordinates).all(axis=1).sum())
            self._latest_info = {**info, "episode": {}}  # That one is the monitor's.
            if self._n_steps == PATIENCE:
                self.require_positions()
        return observations, rewards, terminated, truncated, {**info, COORDINATES: coordinates}

    def require_positions(self) -> None:
        """Refuses a game that has reported no position so far, or one only now and then."""
        if self._n_located and self._n_located >= LEAST_SHARE * self._n_asked:
            return
        if missing := [name for name in self._names if name not in self._sizes]:
            fault = f"The game reports no {missing[0]!r} in its info."
        else:
            fault = f"The game reports a position on only {self._n_located} of {self._n_asked:,} steps."
        observed = next(iter(parts_of(self._view.observations)))
        part = ".".join(filter(None, (OBSERVATION, observed)))
        raise UserError(
            f"{fault} A playtest needs the agent's position at every step.\n{self._advice}\n"
            f"If the game has it elsewhere, name the entries, as in position=[x,y], or the numbers of its "
            f"observation, as in position=[{part}.0,{part}.1]. {entries_account(self._latest_info)}"
        )

    def _coordinates(self, info: Info, slots: Array) -> Array:
        parts = [self._read(name, info, slots) for name in self._names]
        if sum(self._sizes.values()) > MOST_AXES:
            sizes = ", ".join(f"{name} has {size}" for name, size in self._sizes.items())
            raise UserError(
                f"position: {sizes} numbers, and a position has 1 to {MOST_AXES}. Name single ones, "
                f"as in position=[player.x,player.y] or position=[{OBSERVATION}.0,{OBSERVATION}.1]."
            )
        given = np.hstack(parts)
        rows = np.full((self.num_envs, given.shape[1]), np.nan)
        rows[slots] = given
        return rows

    def _read(self, name: str, info: Info, slots: Array) -> Array:
        """The slots' numbers under one name, with NaN for those that give none."""
        if name in self._observed:
            key, columns = self._observed[name]
            rows = parts_of(self._view.observations)[key].reshape(self.num_envs, -1)[slots][:, columns]
        elif isinstance(rows := entry_of(info, name, slots), list):
            numbers = [[] if value is None else _numbers_in(value, name) for value in rows]
            for size in set(map(len, numbers)) - {0}:
                self._require_size(name, size)
            absent = [np.nan] * self._sizes.get(name, 1)
            return np.array([row or absent for row in numbers]).reshape(len(slots), len(absent))
        self._require_size(name, rows.shape[1])
        return rows

    def _require_size(self, name: str, size: int) -> None:
        if self._sizes.setdefault(name, size) != size:
            raise UserError(
                f"position: {name!r} has {size} numbers, where it had {self._sizes[name]}. "
                "Report as many at every step."
            )

    def _find_observed(self, name: str) -> tuple[str, slice]:
        """The part of the game's observation, and its columns, for a name such as `observation.rays.3`."""
        parts = parts_of(self._view.observations)
        rest = name.partition(".")[2]
        key, _, index = (rest, "", "") if rest in parts else rest.rpartition(".")
        if WHOLE in parts and key:
            raise UserError(f"position: the observation has no parts. Name a number, as in {OBSERVATION}.0.")
        key = key if WHOLE in parts else choose("position", key or index, parts)
        size = parts[key][0].size
        if not index:
            return key, slice(None)
        if not index.isdecimal() or int(index) >= size:
            raise UserError(f"position: there is no {name}. Those numbers go from 0 to {size - 1}.")
        return key, slice(int(index), int(index) + 1)


def _numbers_in(value: Any, name: str) -> list[float]:
    """The numbers of a position: one alone, a list, a dict in the order of its keys, or a vector as text."""
    parts = value
    if isinstance(value, str):
        parts = _DECORATION.sub(" ", value).split()
    elif isinstance(value, Mapping):
        parts = [value[key] for key in sorted(value, key=lambda key: str(key).lower())]
    try:
        return np.array(parts, float).ravel().tolist()
    except (TypeError, ValueError):
        raise UserError(
            f"position: {name!r} holds {value!r:.60}, which is no position. "
            "Report 1 to 3 numbers: alone, in a list or a dict, or as a vector."
        ) from None
