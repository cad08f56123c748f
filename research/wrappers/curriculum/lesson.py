"""One lesson, as a config gives it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import Annotated, Any

from pydantic import AfterValidator, Field, with_config

from research.errors import UserError
from research.options import Count, Real, Text

# The score of a lesson that ends after so many steps of training, however well it goes.
STEPS = "steps"
MAX_EPISODES = 100_000


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and isfinite(value)


def _value_or_range(value: Any) -> Any:
    if isinstance(value, bool | str) or _is_number(value):
        return value
    if not (isinstance(value, list | tuple) and len(value) == 2 and all(map(_is_number, value))):
        raise ValueError("It should be one value, or [low, high]")
    if value[0] > value[1]:
        raise ValueError("It falls. Put the lower end first")
    return list(value)


@with_config(extra="forbid")
@dataclass(frozen=True)
class Lesson:
    parameters: dict[str, Annotated[Any, AfterValidator(_value_or_range)]] = field(default_factory=dict)
    name: Text | None = None
    # It is passed when the mean `score` of its latest `episodes` is `reach` or more.
    score: str = "return"
    reach: Real | None = None
    episodes: Annotated[Count, Field(le=MAX_EPISODES)] = 100


def parameters_by_lesson(lessons: Sequence[Lesson]) -> list[dict[str, Any]]:
    """A lesson keeps what it leaves out from the one before."""
    tables = [lessons[0].parameters]
    for number, lesson in enumerate(lessons[1:], start=2):
        for name in lesson.parameters.keys() - tables[0].keys():
            raise UserError(f"wrappers.lessons: lesson {number} sets {name}, so the first has to set it too.")
        tables.append(tables[-1] | lesson.parameters)
    return tables
