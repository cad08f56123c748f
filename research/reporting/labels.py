"""Names settings by the keys in which they differ."""

import json
from typing import Any

from research.runs.settings import setting_of

MOST_KEYS_IN_A_LABEL = 4
_ABSENT = "-"
_CHOICES = ("env.name", "algo.name", "policy.name", "algo._target_", "policy._target_", "wrappers")


def labels_of(configs: list[dict[str, Any]]) -> list[tuple[str, dict[str, str]]]:
    """For each config, its label and its values of all the keys that differ."""
    tables = [
        {
            key: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
            for key, value in setting_of(config).items()
        }
        for config in configs
    ]
    if len({table["wrappers"] for table in tables}) > 1:
        _leave_out_shared_wrappers(tables)
    every = dict.fromkeys(key for table in tables for key in table)
    differing = [key for key in every if len({table.get(key, _ABSENT) for table in tables}) > 1]
    # A key that only some have follows from another choice, so it is named only if nothing else will do.
    differing.sort(key=lambda key: (key not in _CHOICES, not all(key in table for table in tables)))
    named: list[str] = []
    for key in differing:
        common = key in _CHOICES or all(key in table for table in tables)
        tells_more_apart = _count(tables, [*named, key]) > _count(tables, named)
        if (common and len(named) < MOST_KEYS_IN_A_LABEL) or tells_more_apart:
            named.append(key)
    labels = []
    for table in tables:
        words = [f"{_spoken(key)}={table[key]}" for key in named if key in table]
        label = " ".join(words) or ("the others" if differing else "all runs")
        labels.append((label, {key: table.get(key, _ABSENT) for key in differing}))
    return labels


def _spoken(key: str) -> str:
    return key.removesuffix(".name").removesuffix("._target_")


def _leave_out_shared_wrappers(tables: list[dict[str, str]]) -> None:
    lists = [json.loads(table["wrappers"]) for table in tables]
    shared = set.intersection(*map(set, lists))
    own = [[name for name in names if name not in shared] for names in lists]
    # Where only the order differs, the whole list is needed.
    short = len(set(map(tuple, own))) == len(set(map(tuple, lists))) and shared
    for table, names, few in zip(tables, lists, own, strict=True):
        table["wrappers"] = f"[{','.join(['…', *few] if short else names)}]"


def _count(tables: list[dict[str, str]], keys: list[str]) -> int:
    return len({tuple(table.get(key, _ABSENT) for key in keys) for table in tables})
