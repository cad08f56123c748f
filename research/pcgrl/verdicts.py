"""Tells a person why a level of a built-in problem cannot be finished, and which cells are cut off."""

import numpy as np

from research.core.rows import Array
from research.pcgrl.measures import moves_from, tile_set
from research.pcgrl.problem import Problem, SolverProblem, Verdict


def cells_in(mask: Array) -> list[tuple[int, int]]:
    return [(x, y) for y, x in np.argwhere(mask).tolist()]


def miscounted(problem: Problem, level: Array) -> Verdict | None:
    """The verdict on a level that lacks one of the problem's unique tiles, or has two."""
    for name in problem.unique_tiles:
        cells = cells_in(level == problem.palette.index(name))
        if not cells:
            return Verdict(False, f"There is no {name}.")
        if len(cells) > 1:
            return Verdict(False, f"There is more than one {name}.", cells)
    return None


def out_of_reach(problem: Problem, level: Array, name: str) -> Verdict:
    return Verdict(False, f"The {name} cannot be reached.", cells_in(level == problem.palette.index(name)))


def finishable(route: list[tuple[int, int]], pockets: Array, *, is_shortest: bool) -> Verdict:
    """The verdict on a level with a route. `pockets` marks the open cells that nobody can get to."""
    cells = cells_in(pockets)
    reason = f"Nobody can get to {len(cells)} open cell{'s' * (len(cells) > 1)}." if cells else ""
    return Verdict(True, reason, cells, route, is_shortest)


def pockets_of(level: Array, passable: int, origin: tuple[int, int]) -> Array:
    """Marks the passable cells to which there is no way from `origin`."""
    is_passable = (passable >> level.astype(np.int64)) & 1 == 1
    return is_passable & (moves_from(level, passable, origin) < 0)


def solver_verdict(problem: SolverProblem, level: Array) -> Verdict:
    """The verdict of the reference's solver, for a problem whose first landmark is the player."""
    if fault := miscounted(problem, level):
        return fault
    tile_of = problem.palette.index
    passable = ~tile_set(*map(tile_of, problem.obstacles))
    player, *stops = problem.landmarks
    pockets = pockets_of(level, passable, cells_in(level == tile_of(player))[0])
    for name in stops:
        if pockets[level == tile_of(name)].any():
            return out_of_reach(problem, level, name)
    # The solver plays only levels of one region.
    filled = np.where(pockets, tile_of(problem.border), level).astype(np.uint8)
    has_won, trace = problem.attempt(filled)
    if has_won:
        return finishable(trace.positions, pockets, is_shortest=False)
    if has_won is None:
        return Verdict(None, "The search gave up without a route.")
    stranded = cells_in(np.isin(level, [tile_of(name) for name in stops]))
    return Verdict(False, f"The solver finds no safe way to the {' and then the '.join(stops)}.", stranded)
