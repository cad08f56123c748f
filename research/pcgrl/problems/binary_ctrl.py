"""control-pcgrl's maze."""

from dataclasses import dataclass

from research.pcgrl.problem import ForkDefaults, Goal, exactly, maximise
from research.pcgrl.problems.binary import Maze


@dataclass(frozen=True)
class BinaryCtrl(ForkDefaults, Maze):
    size = (16, 16)
    crop_size = 32
    grids = (("regions",), ("path-length",), ("regions", "path-length"))

    def goals(self) -> dict[str, Goal]:
        return {"regions": exactly(1, weight=1), "path-length": maximise(weight=1)}
