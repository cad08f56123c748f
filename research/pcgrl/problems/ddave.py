"""A platformer on one screen: jump over spikes, take the key and reach the exit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from research.compute.kernels import kernel
from research.core.options import Whole
from research.core.rows import Array
from research.pcgrl.measures import count, count_regions, drop, store, tile_set
from research.pcgrl.problem import (
    Goal,
    SolverPower,
    SolverProblem,
    Verdict,
    at_least,
    at_most,
    exactly,
    maximise,
    minimise,
    unrewarded,
)
from research.pcgrl.routes import jumping
from research.pcgrl.solvers import ddave
from research.pcgrl.solvers.search import distance_to_win, make_workspace, solution_length
from research.pcgrl.verdicts import solver_verdict

SOLID, PLAYER, EXIT, DIAMOND, KEY, SPIKE = (tile_set(tile) for tile in range(1, 7))


@kernel
def measure(level: Array, stats: Array, work: Array) -> bool:
    players = count(level, PLAYER)
    exits = count(level, EXIT)
    keys = count(level, KEY)
    regions = count_regions(level, ~(SOLID | SPIKE), work)
    jumps = 0
    diamonds = 0
    to_win = level.size
    length = 0
    if players == exits == keys == regions == 1:
        result = ddave.solve(level, work)
        jumps = result[ddave.JUMPS]
        diamonds = result[ddave.DIAMONDS]
        to_win = distance_to_win(result)
        length = solution_length(result)
    layout = (players, exits, keys, drop(level, PLAYER, SOLID), count(level, DIAMOND), count(level, SPIKE))
    store(stats, (*layout, regions, jumps, diamonds, to_win, length))
    return length > 0


@dataclass(frozen=True)
class Ddave(SolverProblem):
    max_diamonds: Whole = 3
    min_spikes: Whole = 10
    target_solution: Whole = 20
    target_jumps: Whole = 2
    solver_power: SolverPower = 5000

    tiles: ClassVar = {
        "empty": 0.5,
        "solid": 0.3,
        "player": 0.02,
        "exit": 0.02,
        "diamond": 0.04,
        "key": 0.02,
        "spike": 0.1,
    }
    size = (11, 7)
    obstacles = ("solid", "spike")
    landmarks = ("player", "key", "exit")
    unique_tiles = ("player", "key", "exit")
    of_the_route = ("num-jumps", "col-diamonds", "dist-win", "sol-length")
    measure = staticmethod(measure)
    survey = staticmethod(jumping.survey)

    def goals(self) -> dict[str, Goal]:
        return {
            "player": exactly(1, weight=3),
            "exit": exactly(1, weight=3),
            "key": exactly(1, weight=3),
            "dist-floor": exactly(0, weight=2),
            "diamonds": at_most(self.max_diamonds, weight=1),
            "spikes": at_least(self.min_spikes, weight=1),
            "regions": exactly(1, weight=5),
            "num-jumps": maximise(weight=3),
            "col-diamonds": unrewarded(),
            "dist-win": minimise(weight=0.1),
            "sol-length": maximise(weight=1),
        }

    def verdict(self, level: Array, playable: bool) -> Verdict:
        return solver_verdict(self, level)

    def meanings(self) -> dict[str, str]:
        return super().meanings() | {
            "dist-floor": "How many cells lie between the player and the ground.",
            "diamonds": "How many diamonds there are.",
            "spikes": "How many spikes there are.",
            "regions": "How many separate areas the walls and spikes leave.",
            "num-jumps": "How often the solver jumps.",
            "col-diamonds": "How many diamonds the solver takes.",
            "dist-win": "How far the solver ends from winning.",
            "sol-length": "The moves of the solver's route.",
        }

    def success(self, stats: Mapping[str, Array], start: Mapping[str, Array]) -> Array:
        return (stats["sol-length"] >= self.target_solution) & (stats["num-jumps"] > self.target_jumps)

    def survey_entries(self, width: int, height: int) -> int:
        return jumping.ENTRIES

    def workspace(self, width: int, height: int) -> Array:
        return make_workspace(width * height, self.solver_power, ddave.widest_node(width * height))
