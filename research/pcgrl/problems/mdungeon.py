"""A dungeon with potions, treasure and monsters that stand still. Reach the exit alive."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from research.compute.kernels import kernel
from research.core.options import Count, Fraction, Whole
from research.core.rows import Array
from research.pcgrl.measures import count, count_regions, store, tile_set
from research.pcgrl.problem import (
    Goal,
    SolverPower,
    SolverProblem,
    Verdict,
    at_most,
    between,
    exactly,
    maximise,
    minimise,
    unrewarded,
)
from research.pcgrl.solvers import mdungeon
from research.pcgrl.solvers.search import distance_to_win, make_workspace, solution_length
from research.pcgrl.verdicts import solver_verdict

SOLID, PLAYER, EXIT, POTION, TREASURE = (tile_set(tile) for tile in range(1, 6))
ENEMIES = tile_set(6, 7)


@kernel
def measure(level: Array, stats: Array, work: Array) -> bool:
    players = count(level, PLAYER)
    exits = count(level, EXIT)
    regions = count_regions(level, ~SOLID, work)
    kills = 0
    potions = 0
    treasures = 0
    to_win = level.size
    length = 0
    if players == exits == regions == 1:
        result = mdungeon.solve(level, work)
        kills = result[mdungeon.KILLS]
        potions = result[mdungeon.POTIONS]
        treasures = result[mdungeon.TREASURES]
        to_win = distance_to_win(result)
        length = solution_length(result)
    counts = (players, exits, count(level, POTION), count(level, TREASURE), count(level, ENEMIES))
    store(stats, (*counts, regions, kills, potions, treasures, to_win, length))
    return length > 0


@dataclass(frozen=True)
class Mdungeon(SolverProblem):
    max_potions: Whole = 2
    max_treasures: Whole = 3
    max_enemies: Count = 6
    target_solution: Whole = 20
    target_col_enemies: Fraction = 0.5
    solver_power: SolverPower = 5000

    tiles: ClassVar = {
        "empty": 0.4,
        "solid": 0.4,
        "player": 0.02,
        "exit": 0.02,
        "potion": 0.03,
        "treasure": 0.03,
        "goblin": 0.05,
        "ogre": 0.05,
    }
    size = (7, 11)
    landmarks = ("player", "exit")
    unique_tiles = ("player", "exit")
    of_the_route = ("col-enemies", "col-potions", "col-treasures", "dist-win", "sol-length")
    measure = staticmethod(measure)

    def goals(self) -> dict[str, Goal]:
        return {
            "player": exactly(1, weight=3),
            "exit": exactly(1, weight=3),
            "potions": at_most(self.max_potions, weight=1),
            "treasures": at_most(self.max_treasures, weight=1),
            "enemies": between(1, self.max_enemies, weight=2),
            "regions": exactly(1, weight=5),
            "col-enemies": maximise(weight=2),
            "col-potions": unrewarded(),
            "col-treasures": unrewarded(),
            "dist-win": minimise(weight=0.1),
            "sol-length": maximise(weight=1),
        }

    def verdict(self, level: Array, playable: bool) -> Verdict:
        return solver_verdict(self, level)

    def meanings(self) -> dict[str, str]:
        return super().meanings() | {
            "potions": "How many potions there are.",
            "treasures": "How many treasures there are.",
            "enemies": "How many goblins and ogres there are.",
            "regions": "How many separate areas the walls leave.",
            "col-enemies": "How many enemies the solver kills.",
            "col-potions": "How many potions the solver drinks.",
            "col-treasures": "How many treasures the solver takes.",
            "dist-win": "How far the solver ends from winning.",
            "sol-length": "The moves of the solver's route.",
        }

    def success(self, stats: Mapping[str, Array], start: Mapping[str, Array]) -> Array:
        share_killed = stats["col-enemies"] / np.maximum(stats["enemies"], 1)
        return (stats["sol-length"] >= self.target_solution) & (share_killed > self.target_col_enemies)

    def workspace(self, width: int, height: int) -> Array:
        return make_workspace(width * height, self.solver_power, mdungeon.widest_node(width * height))
