"""control-pcgrl's sokoban."""

from dataclasses import dataclass

from research.pcgrl.problem import ForkDefaults, Goal, between, exactly, unrewarded
from research.pcgrl.problems.sokoban import Warehouse
from research.pcgrl.solver_problem import SolverPower


@dataclass(frozen=True)
class SokobanCtrl(ForkDefaults, Warehouse):
    solver_power: SolverPower = 10_000

    grids = (("sol-length",), ("crate", "sol-length"))

    def goals(self) -> dict[str, Goal]:
        return {
            "player": exactly(1, weight=3),
            "crate": between(2, 2, weight=1),
            "target": unrewarded(),
            "regions": exactly(1, weight=5),
            "ratio": exactly(0, weight=2),
            "dist-win": exactly(0, weight=0),
            "sol-length": exactly(20, weight=1),
        }
