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
    """The score that a metric holds, or None for a metric that is no score."""
    source, _, name = metric.partition("/")
    if source not in _NAMES:
        return None
    return next((score for score, logged in _NAMES[source].items() if logged == name), name)


def read_rows(path: Path) -> tuple[list[dict[str, Any]], int]:
    """The whole rows, and how many lines were not, as after a crash in the middle of one."""
    rows = []
    damaged = 0
    text = path.read_text("utf-8-sig", "replace") if path.exists() else ""
    for line in filter(str.strip, text.splitlines()):
        try:
            row = orjson.loads(line)
        except orjson.JSONDecodeError:
            damaged += 1
            continue
        if _is_row(row):
            rows.append(row)
        elif row is not None:
            damaged += 1
    return rows, damaged


def _is_row(value: Any) -> bool:
    has_step = isinstance(value, dict) and isinstance(value.get("step"), int)
    return has_step and set(map(type, value.values())) <= _VALUES
