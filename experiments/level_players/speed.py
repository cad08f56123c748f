"""Times env=levels on one core, on the held-out rooms that run.py has written."""

import argparse
from contextlib import closing
from itertools import cycle
from pathlib import Path

import numpy as np

from experiments.speed.timing import N_ENVS, one_core, rate, spread
from research.config.compose import compose_config
from research.config.overrides import quoted
from research.envs.stack import training_stack
from research.envs.stepper import Stepper

MOVE_BITS = np.array([1, 2, 4, 8], np.uint8)
CASES = {"window": (), "whole map": ("env.window=null",)}


def steps_per_second(rooms: Path, *overrides: str) -> float:
    """Steps a whole stack with its restarts. Each slot draws among its legal moves, and that counts too."""
    config = compose_config(
        ["env=levels", f"env.levels={quoted(rooms)}", f"vec.n_envs={N_ENVS}", *overrides], None
    )
    # For each mask of four moves, twelve draws in which each legal move is as likely as another.
    choices = np.array([np.resize(np.flatnonzero(mask >> np.arange(4) & 1), 12) for mask in range(16)])
    draws = cycle(np.random.default_rng(0).integers(12, size=(997, N_ENVS)))
    with closing(training_stack(config)) as stack:
        stepper = Stepper(stack)
        stepper.reset(0)

        def step() -> None:
            assert stepper.masks is not None
            masks = stepper.masks.view(np.uint8) @ MOVE_BITS
            _, _, terminated, truncated, _ = stepper.step(choices[masks, next(draws)])
            if (finished := terminated | truncated).any():
                stepper.restart(finished)

        return rate(step, N_ENVS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=Path, default=Path("runs/level_players/held_out.jsonl"))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with one_core():
        for name, overrides in CASES.items():
            rates = [steps_per_second(options.rooms, *overrides) for _ in range(options.rounds)]
            print(f"{name}: {spread(rates)} steps a second", flush=True)


if __name__ == "__main__":
    main()
