"""Turns a batched `info` into one for each slot that has something to say."""

from collections import defaultdict
from itertools import repeat
from typing import Any

from research.rows import Array, Info, columns


def by_slot(info: Info) -> dict[int, Info]:
    """Hands each slot the entries whose `_name` mask includes it. Entries without a mask stay behind.

    They are laid over the game's own dict for that slot, where `slot_infos` has one.
    """
    infos: dict[int, Info] = defaultdict(dict)
    for slot, given in info.get("slot_infos", {}).items():
        # These two would be taken for the monitor's totals, and for the mark of an idle slot.
        infos[slot] = {name: value for name, value in given.items() if name not in ("episode", "active")}
    for name, values in info.items():
        if (mask := info.get(f"_{name}")) is not None:
            slots = mask.nonzero()[0]
            for slot, value in zip(slots.tolist(), _rows(values, slots), strict=True):
                infos[slot][name] = value
    return infos


def episodes_of(info: Info) -> list[Info]:
    """The totals of the episodes that have just ended."""
    return _rows(info["episode"], info["_episode"].nonzero()[0]) if "episode" in info else []


def _rows(values: Any, slots: Array) -> list[Any]:
    if not isinstance(values, dict):
        return values[slots].tolist() if values.ndim == 1 else list(values[slots])
    if not values or len(columns(values)) < len(values):
        nested = by_slot(values)
        return [nested[slot] for slot in slots.tolist()]
    table = zip(*[_rows(column, slots) for column in values.values()], strict=True)
    # A dict for each row, made without a loop in Python, since thousands of episodes may end in one step.
    return list(map(dict, map(zip, repeat(tuple(values)), table)))
