"""The names in `metrics.jsonl`, and reading it."""

from pathlib import Path
from typing import Any

import orjson

# SB3's names for the scores that it knows.
_NAMES = {
    "eval": {"return": "mean_reward", "length": "mean_ep_length", "success": "success_rate"},
    "rollout": {"return": "ep_rew_mean", "length": "ep_len_mean", "success": "success_rate"},
}
_VALUES = {int, float, bool, type(None)}


def metric_name(source: str, score: str) -> str:
    """Where a score of the episodes of `eval` or of `rollout` is logged."""
    return f"{source}/{_NAMES[source].get(score, score)}"


def score_name(metric: str) -> str | None:
    """The inverse, or None for a metric that is no score."""
    source, _, name = metric.partition("/")
    if source not in _NAMES:
        return None
    return next((score for score, logged in _NAMES[source].items() if logged == name), name)


def read_rows(path: Path) -> tuple[list[dict[str, Any]], int]:
    """The whole rows, and how many lines were not, as after a crash in the middle of one."""
    rows, damaged = [], 0
    for line in path.read_text("utf-8-sig", "replace").splitlines() if path.exists() else ():
        try:
            row = orjson.loads(line) if line.strip() else None
        except orjson.JSONDecodeError:
            row = line
        if (
            isinstance(row, dict)
            and isinstance(row.get("step"), int)
            and set(map(type, row.values())) <= _VALUES
        ):
            rows.append(row)
        else:
            damaged += row is not None
    return rows, damaged
