"""The duel, and the framework's own cost."""

import argparse
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import spaces

from experiments.speed.timing import N_ENVS, ROUNDS, one_core, rate, spread
from research import load_config, make_vec_envs
from research.backends.shared.opponents import RandomPlayer
from research.core.rows import Array


class Nothing:
    """A simulator that does nothing. Its episodes end by a clock, if at all, evenly spread over the slots."""

    observation_space = spaces.Box(0, 1, (4,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, n_slots: int, length: int) -> None:
        self._observations = np.zeros((n_slots, 4), np.float32)
        self._rewards = np.zeros(n_slots)
        self._never = np.zeros(n_slots, bool)
        self._ends = [np.arange(n_slots) % length == phase for phase in range(length)] or [self._never]
        self._steps = 0

    def reset(self, slots: Array, seeds: Array) -> None: ...

    def step(self, slots: Array, actions: Array) -> tuple[Array, Array, Array]:
        self._steps += 1
        return (
            self._rewards[: len(slots)],
            self._never[: len(slots)],
            self._ends[self._steps % len(self._ends)][: len(slots)],
        )

    def observe(self, slots: Array) -> Array:
        return self._observations[: len(slots)]


def duel_speed(opponents: str) -> float:
    """Times the duel, with the drawing of a legal action for each slot."""
    cfg = load_config("+experiment=duel_selfplay", f"versus.opponents={opponents}", f"vec.n_envs={N_ENVS}")
    envs: Any = make_vec_envs(cfg, idle_slots=True)
    with closing(envs):
        envs.reset()
        player = RandomPlayer(envs.action_space)
        slots = np.arange(N_ENVS)
        return rate(lambda: envs.step(player(None, envs.action_masks(), slots, slots)), N_ENVS)


def empty_speed(length: int) -> float:
    cfg = load_config(
        "env=simulator", f"env._target_={__name__}.Nothing", f"+env.length={length}", f"vec.n_envs={N_ENVS}"
    )
    with closing(make_vec_envs(cfg)) as envs:
        envs.reset()
        actions = np.zeros(N_ENVS, np.int64)
        return rate(lambda: envs.step(actions), N_ENVS)


def simulators(arguments: argparse.Namespace) -> None:
    with one_core():
        for opponents in ("[]", "random", "greedy"):
            print(
                f"duel, versus.opponents={opponents}: "
                f"{spread([duel_speed(opponents) for _ in range(ROUNDS)])} steps/s"
            )
        for length in (0, 100):
            costs = [1e6 / empty_speed(length) for _ in range(ROUNDS)]
            print(
                f"an empty simulator, episodes of {length or 'endless'} steps: "
                f"{spread(costs, '.3f')} microseconds a step"
            )
