"""Times gym-pcgrl. benchmark.py runs this in an interpreter that has gym-pcgrl's dependencies."""

import json
import sys
from time import perf_counter

import numpy as np


def stepping(problem: str, crop_size: str, seconds: str) -> float:
    """Steps per second, with random actions and the published observation."""
    from gym_pcgrl.wrappers import CroppedImagePCGRLWrapper

    env = CroppedImagePCGRLWrapper(f"{problem}-narrow-v0", int(crop_size))
    env.reset()
    actions = np.random.default_rng().integers(env.action_space.n, size=500).tolist()
    steps = 0
    started = perf_counter()
    while (elapsed := perf_counter() - started) < float(seconds):
        for action in actions:
            if env.step(action)[2]:
                env.reset()
        steps += len(actions)
    return steps / elapsed


def statistics(problem: str) -> float:
    """Seconds for the statistics of the maps on standard input."""
    from gym_pcgrl.envs.probs import PROBLEMS

    game = PROBLEMS[problem]()
    seconds = 0.0
    for level in json.load(sys.stdin):
        game.adjust_param(width=len(level[0]), height=len(level))
        names = [[game.get_tile_types()[tile] for tile in row] for row in level]
        started = perf_counter()
        game.get_stats(names)
        seconds += perf_counter() - started
    return seconds


if __name__ == "__main__":
    checkout, part, *arguments = sys.argv[1:]
    sys.path.insert(0, checkout)
    print(stepping(*arguments) if part == "stepping" else statistics(*arguments))
