"""The ways of a player who walks from each landmark to the next."""

import numpy as np

from research.compute.kernels import kernel
from research.core.rows import Array
from research.pcgrl.queue_search import distances_from
from research.pcgrl.routes import MOVES_UNIT

# For each landmark: whether it can walk up to the cell, in how many moves, the most moves to any cell, and
# how much nearer one of the cell's neighbours is than another.
HAS_WAY, DISTANCE, FARTHEST, SPREAD = range(PER_LANDMARK := 4)
# For each leg between two landmarks: its length, whether the cell is on a shortest way, and one over the
# number of such cells that are as far along.
LENGTH, ON_WAY, NARROWNESS = range(PER_LEG := 3)
NO_WAY = -1


def entries_for(n_landmarks: int) -> int:
    return PER_LANDMARK * n_landmarks + PER_LEG * max(n_landmarks - 1, 0)


@kernel
def survey(level: Array, stats: Array, landmarks: Array, passable: int, out: Array, work: Array) -> None:
    moves = np.full((len(landmarks), level.size), NO_WAY, np.int32)
    scratch = np.empty(2 * level.size, np.int32)  # A problem's own `work` may be of any size.
    places = np.full(len(landmarks), NO_WAY)
    for landmark in range(len(landmarks)):
        for cell in range(level.size - 1, -1, -1):
            if level.flat[cell] == landmarks[landmark]:
                places[landmark] = cell
        if places[landmark] != NO_WAY:
            distances = distances_from(level, passable, places[landmark], scratch)
            _describe_distances(distances, level.shape[1], moves[landmark], out, PER_LANDMARK * landmark)
    for leg in range(len(landmarks) - 1):
        end = places[leg + 1]
        if end != NO_WAY and moves[leg, end] != NO_WAY:
            at = PER_LANDMARK * len(landmarks) + PER_LEG * leg
            _describe_leg(moves[leg], moves[leg + 1], moves[leg, end], out, at, scratch)


@kernel
def _describe_distances(distances: Array, width: int, moves: Array, out: Array, at: int) -> None:
    """Writes a landmark's entries and `moves`. An obstacle is one further than its nearest neighbour."""
    farthest = distances.max()
    n_cells = len(distances)
    for row in range(0, n_cells, width):
        for x in range(width):
            cell = row + x
            least = n_cells
            most = NO_WAY
            for neighbour, on_map in (
                (cell - 1, x > 0),
                (cell + 1, x < width - 1),
                (cell - width, row > 0),
                (cell + width, row + width < n_cells),
            ):
                if on_map and distances[neighbour] >= 0:
                    least, most = min(least, distances[neighbour]), max(most, distances[neighbour])
            out[cell, at + FARTHEST] = farthest / MOVES_UNIT
            if distances[cell] >= 0 or most >= 0:
                moves[cell] = distances[cell] if distances[cell] >= 0 else least + 1
                out[cell, at + HAS_WAY] = 1
                out[cell, at + DISTANCE] = moves[cell] / MOVES_UNIT
                out[cell, at + SPREAD] = max(most - least - 2, 0) / MOVES_UNIT


@kernel
def _describe_leg(from_start: Array, from_end: Array, length: int, out: Array, at: int, work: Array) -> None:
    abreast = work[: length + 1]
    abreast[:] = 0
    for cell in range(len(out)):
        out[cell, at + LENGTH] = length / MOVES_UNIT
        is_reached = min(from_start[cell], from_end[cell]) >= 0
        if is_reached and from_start[cell] + from_end[cell] == length:
            out[cell, at + ON_WAY] = 1
            abreast[from_start[cell]] += 1
    for cell in range(len(out)):
        if out[cell, at + ON_WAY]:
            out[cell, at + NARROWNESS] = 1 / abreast[from_start[cell]]
