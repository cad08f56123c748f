"""Counts the levels of MultiRoom-N4-S5 in which the goal can be reached, in MiniGrid and in EnvPool."""

import envpool
import gymnasium
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX
from scipy.ndimage import label

from research.core.rows import Array

GAME = "MiniGrid-MultiRoom-N4-S5-v0"
N_LEVELS = 1000


def is_solvable(objects: Array, start: tuple[int, int]) -> bool:
    """Whether the start and the goal are connected. No door is locked, so only walls are in the way."""
    regions, _ = label(objects != OBJECT_TO_IDX["wall"])
    return regions[start] in regions[objects == OBJECT_TO_IDX["goal"]]


def in_minigrid() -> int:
    game = gymnasium.make(GAME).unwrapped
    count = 0
    for seed in range(N_LEVELS):
        game.reset(seed=seed)
        count += is_solvable(game.grid.encode()[..., 0], tuple(game.agent_pos))  # type: ignore[attr-defined]
    return count


def in_envpool() -> int:
    pool = envpool.make_gymnasium(GAME, num_envs=N_LEVELS, num_threads=1, seed=0)
    pool.reset()
    # EnvPool shows a whole level only through this method, which its own tests use.
    levels = pool._debug_states(np.arange(N_LEVELS, dtype=np.int32))  # type: ignore[attr-defined]
    return sum(
        is_solvable(np.reshape(level.grid, (level.width, level.height, 3))[..., 0], tuple(level.agent_pos))
        for level in levels
    )


if __name__ == "__main__":
    print(f"Solvable of {N_LEVELS}: MiniGrid {in_minigrid()}, EnvPool {in_envpool()}")
