"""Times gym-pcgrl with random actions and the published observation, and prints its steps per second.

Run by benchmark.py in an interpreter that has gym-pcgrl's dependencies.
"""

import sys
from time import perf_counter

import numpy as np


def main(checkout: str, problem: str, crop_size: str, seconds: str) -> None:
    sys.path.insert(0, checkout)
    from gym_pcgrl.wrappers import CroppedImagePCGRLWrapper

    env = CroppedImagePCGRLWrapper(f"{problem}-narrow-v0", int(crop_size))
    env.reset()
    actions = np.random.default_rng().integers(env.action_space.n, size=500).tolist()
    steps, started = 0, perf_counter()
    while (elapsed := perf_counter() - started) < float(seconds):
        for action in actions:
            if env.step(action)[2]:
                env.reset()
        steps += len(actions)
    print(steps / elapsed)


if __name__ == "__main__":
    main(*sys.argv[1:])
