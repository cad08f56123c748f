"""How a run stores and names what belongs to each of its learners."""

from collections.abc import Mapping
from typing import Any

from research.core.contract import LONE


def packed(by_kind: Mapping[str, Any]) -> Any:
    """What is stored: a lone learner's value as it is, or a dict by kind."""
    return by_kind.get(LONE, dict(by_kind))


def part_of(stored: Any, kind: str) -> Any:
    """One learner's value, out of what `packed` gave."""
    return stored if kind == LONE else stored[kind]


def score_of_kind(score: str, kind: str) -> str:
    """The name of one learner's score."""
    return score if kind == LONE else f"{kind}/{score}"


def metric_of_kind(metric: str, kind: str) -> str:
    """The name of one learner's metric. `train/loss` becomes `train/KIND/loss`, and stays in its section."""
    section, slash, name = metric.partition("/")
    return f"{section}/{score_of_kind(name, kind)}" if slash else score_of_kind(metric, kind)
