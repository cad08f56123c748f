"""Tries a user's problem and representation on a few maps, so that their faults show before a run starts."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sysconfig import get_path
from typing import Any

from gymnasium.vector.utils import batch_space
from numba.core.errors import NumbaError

from research.compute.kernels import is_ours
from research.core.errors import RunError, UserError
from research.pcgrl.batch import LevelBatch
from research.pcgrl.rules import Rules

SLOTS = 16
STEPS = 8
_LONGEST_CAUSE = 200
_NOT_THE_USERS = [
    Path(folder).resolve() for folder in (Path(__file__).parents[1], get_path("stdlib"), get_path("platlib"))
]


def rehearse(rules: Rules) -> None:
    problem, representation = type(rules.problem), type(rules.representation)
    if is_ours(problem) and is_ours(representation):
        return
    with faults_explained(f"{problem.__name__}.measure"):
        batch = LevelBatch(rules, SLOTS)
        batch.reset(seed=0)
    actions = batch_space(batch.single_action_space, SLOTS)
    actions.seed(0)
    own = " with ".join(part.__name__ for part in (problem, representation) if not is_ours(part))
    for _ in range(STEPS):
        with faults_explained(f"A step of {own}"):
            batch.step(actions.sample())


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
        place = _own_place([(frame.filename, frame.lineno) for frame in innermost_first])
        raise UserError(f"{subject} raised {type(error).__name__}: {error}{place}") from error


def _compiler_cause(error: NumbaError) -> str:
    """Numba's report runs to pages. Its first line that is no heading says what, and a later one where."""
    report = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip(" >") for line in report.splitlines()]
    cause = next(line for line in lines if line and not line.startswith("Failed in"))
    return cause[:_LONGEST_CAUSE] + _own_place(re.findall(r'File "(.+)", line (\d+)', report))


def _own_place(places: list[tuple[str, Any]]) -> str:
    """The first of these files and lines that is the user's, as the end of a message."""
    for file, line in places:
        if not any(map(Path(file).resolve().is_relative_to, _NOT_THE_USERS)):
            return f" ({file}, line {line})"
    return ""
