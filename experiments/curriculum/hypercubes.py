"""The toy space of Portelas et al. (2019), in which a teacher is tested without a learner."""

import numpy as np

from research.core.rows import Array
from research.wrappers.curriculum.teacher import Teacher

MASTERED_AT = 75
HIGHEST_SCORE = 100


class Hypercubes:
    """The unit box is cut into cubes, of which only the first corner's is unlocked.

    A task in an unlocked cube scores the number of tasks that the cube has had. A cube that is mastered
    unlocks its neighbours.
    """

    def __init__(self, n_sides: int, cubes_per_side: int) -> None:
        self._counts = np.zeros((cubes_per_side,) * n_sides, int)
        self.unlocked = np.zeros(self._counts.shape, bool)
        self.unlocked.flat[0] = True

    def score(self, task: Array) -> int:
        cubes_per_side = len(self._counts)
        cube = tuple(np.minimum(task * cubes_per_side, cubes_per_side - 1).astype(int))
        if not self.unlocked[cube]:
            return 0
        self._counts[cube] += 1
        if self._counts[cube] == MASTERED_AT:
            for side, place in enumerate(cube):
                self.unlocked[(*cube[:side], slice(max(place - 1, 0), place + 2), *cube[side + 1 :])] = True
        return min(self._counts[cube], HIGHEST_SCORE)


def unlocked_share(space: Hypercubes, teacher: Teacher, episodes: int, refit_every: int) -> float:
    for _ in range(episodes // refit_every):
        tasks = teacher.draw(refit_every)
        teacher.report(tasks, np.array([space.score(task) for task in tasks]))
        teacher.fit()
    return float(space.unlocked.mean())
