"""Level design as reinforcement learning. Importing this registers `PROBLEM-REPRESENTATION-v0`."""

from itertools import product

import gymnasium

from research.compute.kernels import kernel
from research.compute.random_generators import below, uniform
from research.pcgrl import problems, representations
from research.pcgrl.game.problem import GameProblem
from research.pcgrl.measures import (
    count,
    count_regions,
    distance,
    drop,
    regions_and_longest_path,
    store,
    tile_set,
)
from research.pcgrl.problem import (
    Goal,
    Problem,
    Verdict,
    at_least,
    at_most,
    between,
    exactly,
    maximise,
    minimise,
    unrewarded,
)
from research.pcgrl.representations import Representation, advance, paint, walk
from research.pcgrl.rules import rules_of
from research.pcgrl.scoring import level_stats

__all__ = [
    "GameProblem",
    "Goal",
    "Problem",
    "Representation",
    "Verdict",
    "advance",
    "at_least",
    "at_most",
    "below",
    "between",
    "count",
    "count_regions",
    "distance",
    "drop",
    "exactly",
    "kernel",
    "level_stats",
    "maximise",
    "minimise",
    "paint",
    "regions_and_longest_path",
    "rules_of",
    "store",
    "tile_set",
    "uniform",
    "unrewarded",
    "walk",
]

for _problem, _representation in product(problems.NAMES, representations.BUILT_IN):
    gymnasium.register(
        f"{_problem}-{_representation}-v0",
        entry_point="research.pcgrl.single:PcgrlEnv",
        kwargs={"problem": _problem, "representation": _representation},
    )
