"""`train.until`: the values at which a run stops before its budget is spent."""

from collections.abc import Mapping

from research.errors import UserError, suggest


def is_reached(goal: Mapping[str, float], scores: Mapping[str, float], logged: Mapping[str, float]) -> bool:
    """`scores` are empty while there are none to go by. `logged` is what the wrappers log."""
    values = {**scores, **logged}
    for name in goal:
        if scores and name not in values:
            raise UserError(f"train.until: there is no {name!r}. {suggest(name, values)}")
    return all(name in values and values[name] >= wanted for name, wanted in goal.items())
