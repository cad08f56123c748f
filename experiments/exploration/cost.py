"""Times what a bonus for novelty adds to a step, with random actions in EnvPool's games."""

from contextlib import closing
from time import perf_counter

import numpy as np

from research.config.compose import compose_config
from research.envs.stack import training_stack
from research.envs.stepper import Stepper
from research.training.exploration import with_exploration

N_SLOTS = 256
N_WARMING_STEPS = 120
N_STEPS = 400
GAMES = {"grid": "MiniGrid-DoorKey-8x8-v0", "vector": "Acrobot-v1"}
BONUSES = ("none", "counts", "rnd")


def microseconds_per_step(game: str, bonus: str) -> float:
    batch = ["env=envpool", f"env.id={game}", f"vec.n_envs={N_SLOTS}", "vec.threads=1"]
    config = compose_config([*batch, f"exploration={bonus}"], config_dir=None)
    with closing(training_stack(with_exploration(config))) as stack:
        stepper = Stepper(stack)
        stepper.reset(seed=0)
        actions = np.random.default_rng(0).integers(3, size=(N_WARMING_STEPS + N_STEPS, N_SLOTS))
        times = []
        for step_actions in actions:
            _, _, terminated, truncated, _ = stepper.step(step_actions)
            if (finished := terminated | truncated).any():
                stepper.restart(finished)
            times.append(perf_counter())
    return 1e6 * (times[-1] - times[N_WARMING_STEPS - 1]) / N_STEPS / N_SLOTS


if __name__ == "__main__":
    for name, game in GAMES.items():
        print(name, *(f"{bonus} {microseconds_per_step(game, bonus):.1f}" for bonus in BONUSES), sep=", ")
