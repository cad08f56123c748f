"""Level design as reinforcement learning. Importing this registers `PROBLEM-REPRESENTATION-v0`."""

from itertools import product

import gymnasium

from research.pcgrl import problems, representations
from research.pcgrl.inspection import level_stats

__all__ = ["level_stats"]

for _problem, _representation in product(problems.NAMES, representations.NAMES):
    gymnasium.register(
        f"{_problem}-{_representation}-v0",
        entry_point="research.pcgrl.single:PcgrlEnv",
        kwargs={"problem": _problem, "representation": _representation},
    )
