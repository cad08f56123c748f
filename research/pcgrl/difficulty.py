"""How hard a level is, and where players fail in it. It depends on the game and the level alone."""

from dataclasses import dataclass, field

import numpy as np

from research.core.rows import Array
from research.pcgrl.game.built_in import as_game
from research.pcgrl.game.judge import DEAD_END, UNREACHABLE, Finding
from research.pcgrl.game.players import CAUSES, SKILLS, STUCK, failures_in
from research.pcgrl.game.problem import GameProblem, examine
from research.pcgrl.game.search import HOPELESS
from research.pcgrl.problem import Problem
from research.pcgrl.problems.sokoban import Warehouse
from research.pcgrl.problems.zelda import ENEMIES, OPEN, Room
from research.pcgrl.sokoban.solver import plain_fault, solve
from research.pcgrl.verdicts import miscounted

# Further digits could differ from one processor to another.
DIGITS = 4
SIMULATED = (
    "The share of attempts that fail, among simulated players of three skills. "
    "It has not been checked against people."
)
PREDICTED = "The share of people's attempts that are expected to fail. It was checked against people."
# In Sokoban, a player guesses at a push so many times as often as they make a wrong move elsewhere.
GUESSING = 5
# A step onto one of zelda's enemies, beside it, or two moves from it kills so many times as often.
NEAR_AN_ENEMY = (4, 2, 1)


@dataclass(frozen=True, eq=False)
class Difficulty:
    """What players make of a level."""

    # From 0 for easy to 1 for hard. It is None without a route, unless Sokoban's solver has only given up.
    value: float | None
    # What `value` is, in a sentence for a person.
    basis: str
    shape: tuple[int, ...]
    # By skill, the share of attempts that fail for each of `players.CAUSES` in each row and column.
    failures: dict[str, Array] = field(default_factory=dict)
    # Masks of cells, or None where they are not known.
    dead_ends: Array | None = None
    unreachable: Array | None = None

    @property
    def heat(self) -> Array:
        """For each row and column, the share of all attempts that fail there."""
        by_skill = [failures.sum(axis=0) for failures in self.failures.values()]
        return np.mean(by_skill, axis=0) if by_skill else np.zeros(self.shape)

    @property
    def wins(self) -> dict[str, float]:
        """By skill, the share of attempts that succeed."""
        return {skill: round(1 - float(failures.sum()), DIGITS) for skill, failures in self.failures.items()}


def has_difficulty(problem: Problem) -> bool:
    """Whether a problem's levels have rules of play, as game files, zelda, the mazes and Sokoban do."""
    return problem.moves is not None


def difficulty_of(problem: Problem, level: Array) -> Difficulty | None:
    """The difficulty of a level of any size, or None if the problem has no rules of play."""
    if not has_difficulty(problem):
        return None
    if isinstance(problem, Warehouse):
        return _of_puzzle(level)
    if not isinstance(problem, GameProblem) and miscounted(problem, level):
        return Difficulty(None, SIMULATED, level.shape)
    found = examine(*as_game(problem, level))[1]
    graph = found["graph"]
    marks = found["marks"][: level.shape[0], : level.shape[1]]
    is_searched = graph["n_starts"] > 0 and graph["lowest_priority"] >= HOPELESS
    unreachable = marks & UNREACHABLE != 0 if is_searched else None
    if found["finding"] != Finding.PLAYABLE:
        return Difficulty(None, SIMULATED, level.shape, unreachable=unreachable)
    dead_ends = marks & DEAD_END != 0 if is_searched else None
    failures = failures_in(found, _danger_in(level) if isinstance(problem, Room) else np.zeros(level.shape))
    value = round(float(np.mean([failed.sum() for failed in failures.values()])), DIGITS)
    return Difficulty(value, SIMULATED, level.shape, failures, dead_ends, unreachable)


def _danger_in(room: Array) -> Array:
    """The danger of each cell of a zelda room, from the nearest enemy that no wall keeps away."""
    from scipy.ndimage import binary_dilation  # Every PCGRL run would wait for it to load.

    is_near, is_open = ((tiles >> room.astype(np.int64)) & 1 == 1 for tiles in (ENEMIES, OPEN))
    danger = np.zeros(room.shape)
    for risk in NEAR_AN_ENEMY:
        danger = np.maximum(danger, risk * is_near)
        is_near = binary_dilation(is_near, mask=is_open)
    return danger


def _of_puzzle(level: Array) -> Difficulty:
    """Sokoban's difficulty, which is also known where the solver gives up."""
    from research.pcgrl.sokoban.difficulty import dead_squares, difficulty, failure_heat  # It loads SciPy.

    if plain_fault(level):
        return Difficulty(None, PREDICTED, level.shape)
    verdict = solve(level)
    failures = {}
    unreachable = None
    if verdict.playable:
        for skill, slip in SKILLS.items():
            failures[skill] = np.zeros((len(CAUSES), *level.shape))
            failures[skill][STUCK] = failure_heat(level, GUESSING * slip)
        unreachable = np.zeros(level.shape, bool)
        for x, y in verdict.cells:
            unreachable[y, x] = True
    value = None if verdict.playable is False else round(difficulty(level), DIGITS)
    return Difficulty(value, PREDICTED, level.shape, failures, dead_squares(level), unreachable)
