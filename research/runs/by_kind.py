"""How a run with several learners keeps them apart. The kind of a lone learner is None."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

Value = TypeVar("Value")
ByKind: TypeAlias = Mapping[str | None, Value]


def packed(by_kind: ByKind[Any]) -> Any:
    """What is stored: a lone learner's value as it is, or a dict by kind."""
    return by_kind[None] if None in by_kind else dict(by_kind)


def part_of(stored: Any, kind: str | None) -> Any:
    return stored if kind is None else stored[kind]


def score_of_kind(score: str, kind: str) -> str:
    return f"{kind}/{score}"


def metric_of_kind(metric: str, kind: str) -> str:
    """`train/loss` becomes `train/KIND/loss`, and so stays in its section of a dashboard."""
    section, slash, name = metric.partition("/")
    return f"{section}/{kind}/{name}" if slash else f"{kind}/{metric}"
