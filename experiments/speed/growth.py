"""How speed and memory follow the number of environments and the size of the map."""

import argparse

from experiments.speed.levels import our_speed
from experiments.speed.runs import train_watched
from experiments.speed.timing import N_ENVS, spread

ROUNDS = 3
TRAINING = ("+experiment=binary_narrow", "train.minutes=0.2", "eval.every=0", "eval.final_episodes=0")
CASES = [(n_envs, 14) for n_envs in (64, 256, N_ENVS, 4096, 16384)] + [(N_ENVS, side) for side in (32, 64)]


def growth(arguments: argparse.Namespace) -> None:
    for n_envs, side in CASES:
        size = (f"env.width={side}", f"env.height={side}")
        stepping = spread([our_speed("binary", n_envs, *size) for _ in range(ROUNDS)])
        summary, peak = train_watched(*TRAINING, f"vec.n_envs={n_envs}", *size)
        print(
            f"{n_envs:,} environments of {side}x{side}: stepping {stepping} steps/s, "
            f"training {summary['steps'] / summary['seconds']:,.0f} steps/s in {peak:.2f} GB"
        )
