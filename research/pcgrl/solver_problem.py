"""Problems whose statistics come from playing the level."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from research.options import Count
from research.pcgrl.problem import Problem
from research.pcgrl.solvers.search import Trace, read_trace
from research.rows import Array

SolverPower = Annotated[Count, Field(le=1_000_000)]


@dataclass(frozen=True)
class SolverProblem(Problem):
    def trace(self, level: Array) -> Trace:
        """What the solver does on a level. It has no stages if the level is not fit to be played."""
        work = self.workspace(level.shape[1], level.shape[0])
        self.measure(level, np.zeros(len(self.goals()), np.int32), work)
        return read_trace(level, work)

    def solution(self, level: Array) -> list[tuple[int, int]]:
        return self.trace(level).positions
