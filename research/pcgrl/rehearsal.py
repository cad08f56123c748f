"""Tries a user's game file, problem and representation, so that their faults show before a run starts."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from sysconfig import get_path
from typing import Any

from gymnasium.vector.utils import batch_space
from numba.core.errors import NumbaError

from research.compute.kernels import is_ours
from research.core.errors import RunError, UserError, warn_once
from research.pcgrl.game.file import Game
from research.pcgrl.game.problem import (
    MOST_JUDGED,
    GameProblem,
    require_possible_goals,
    stated_goals,
    verdict_of,
)
from research.pcgrl.problem import range_in_words
from research.pcgrl.rules import Rules
from research.pcgrl.scoring import Scorer, measure_level
from research.pcgrl.style.batch import make_batch
from research.pcgrl.style.search import require_reachable_goals

SLOTS = 16
STEPS = 8
MOST_NAMED = 5
_LONGEST_CAUSE = 200
_NOT_THE_USERS = [
    Path(folder).resolve() for folder in (Path(__file__).parents[1], get_path("stdlib"), get_path("platlib"))
]


def rehearse(rules: Rules) -> None:
    """Plays a few steps if the problem or the representation is the user's."""
    problem = type(rules.problem)
    representation = type(rules.representation)
    if is_ours(problem) and is_ours(representation):
        return
    with faults_explained(
        f"{problem.__name__}.{'statistics' if issubclass(problem, GameProblem) else 'measure'}"
    ):
        batch = make_batch(rules, SLOTS)
        batch.reset(seed=0)
    actions = batch_space(batch.single_action_space, SLOTS)
    actions.seed(0)
    custom = " with ".join(part.__name__ for part in (problem, representation) if not is_ours(part))
    for _ in range(STEPS):
        with faults_explained(f"A step of {custom}"):
            batch.step(actions.sample())


def check_game(rules: Rules) -> None:
    """Names a game's examples that cannot be finished, and refuses goals that cannot be met."""
    game = _game_of(rules)
    names = list(game.examples)
    faults = []
    for name in names[:: ceil(len(names) / MOST_JUDGED) or 1]:
        verdict = verdict_of(game, game.examples[name])
        if verdict.playable is False:
            faults.append(f"{name} cannot be finished, but still lends its style. {verdict.reason}")
    for fault in faults[:MOST_NAMED]:
        warn_once(fault)
    if len(faults) > MOST_NAMED:
        warn_once("More examples cannot be finished. research.check lists them all.")
    require_goals_in_reach(rules)


def require_goals_in_reach(rules: Rules) -> None:
    """Refuses a game's goals unless an example meets them, or a short search does."""
    game = _game_of(rules)
    require_possible_goals(game, (rules.width, rules.height))
    rehearse(rules)
    scorer = Scorer(rules)
    fitting = [level for level in game.examples.values() if level.shape == (rules.height, rules.width)]
    for level in fitting[:MOST_JUDGED]:
        stats = measure_level(rules, scorer, level)[0]
        if all(rules.goals[name].low <= value <= rules.goals[name].high for name, value in stats.items()):
            return
    require_reachable_goals(rules)


def game_report(rules: Rules) -> Iterator[str]:
    """The lines in which `research.check` tells of each example, and of the goals."""
    game = _game_of(rules)
    view = "side" if game.side_view else "top"
    yield f"{game.name}: {len(game.tiles)} tiles, seen from the {view}, on {rules.width}x{rules.height} maps"
    yield f"Examples: {len(game.examples) or 'none'}"
    for name, level in game.examples.items():
        verdict = verdict_of(game, level)
        if verdict.playable:
            bound = "" if verdict.is_shortest else " or fewer"
            yield f"  {'playable':<11} {name}: {len(verdict.route) - 1} moves{bound}"
        else:
            yield f"  {'unknown' if verdict.playable is None else 'UNPLAYABLE':<11} {name}"
            yield f"{'':<14}{verdict.reason} It still lends its style."
    yield "Goals:"
    stated = stated_goals(game)
    width = max(map(len, rules.reported))
    for name in rules.reported:
        goal = rules.goals[name]
        source = " (from the file)" if name in stated else ""
        yield f"  {name:<{width}}  {range_in_words(goal.low, goal.high)}{source}"


def _game_of(rules: Rules) -> Game:
    assert isinstance(rules.problem, GameProblem)
    return rules.problem.game


@contextmanager
def faults_explained(subject: str) -> Iterator[None]:
    """Turns whatever a user's code raises into one line."""
    try:
        yield
    except UserError:
        raise
    except RunError as error:
        raise UserError(str(error)) from None
    except NumbaError as error:
        raise UserError(f"{subject} cannot be compiled by Numba: {_compiler_cause(error)}") from error
    except Exception as error:
        innermost_first = reversed(traceback.extract_tb(error.__traceback__))
        place = _users_place([(frame.filename, frame.lineno) for frame in innermost_first])
        raise UserError(f"{subject} raised {type(error).__name__}: {error}{place}") from error


def _compiler_cause(error: NumbaError) -> str:
    """Numba's report runs to pages. Its first line that is no heading says what, and a later one where."""
    report = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip(" >") for line in report.splitlines()]
    cause = next(line for line in lines if line and not line.startswith("Failed in"))
    return cause[:_LONGEST_CAUSE] + _users_place(re.findall(r'File "(.+)", line (\d+)', report))


def _users_place(places: list[tuple[str, Any]]) -> str:
    """The first of these files and lines that is the user's, as the end of a message."""
    for file, line in places:
        if not any(map(Path(file).resolve().is_relative_to, _NOT_THE_USERS)):
            return f" ({file}, line {line})"
    return ""
