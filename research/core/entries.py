"""Reads a game's own entries from a batch's `info`, in whichever form its backend has left them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from research.core.rows import Array, Info, columns

# The entries of `info` by which the layers of a stack talk to each other.
NOT_THE_GAMES = (
    "active",
    "raw_reward",
    "raw_steps",
    "game_goes_on",
    "cut_off",
    "unplayed",
    "seated",
    "slot_infos",
)


def entry_of(info: Info, name: str, slots: Array) -> Array | list[Any]:
    """Returns what some slots report under a name, in which dots lead into dicts.

    Numbers that the batch holds as an array come as flat rows of floats, with NaN where a slot gave none.
    Anything else comes as a list of the values as they are, with None there.
    """
    path = name.split(".")
    column = _find(info, path)
    if column is None:  # Games in which agents share a world give a dict for each slot.
        infos = info.get("slot_infos", {})
        return [_find(infos.get(slot), path) for slot in slots.tolist()]
    mask = _find(info, [*path[:-1], f"_{path[-1]}"])
    is_given = np.ones(len(slots), bool) if mask is None else mask[slots]
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        rows = column.reshape(len(column), -1)[slots].astype(float)
        rows[~is_given] = np.nan
        return rows
    pairs = zip(slots.tolist(), is_given, strict=True)
    return [_row_of(column, slot) if given else None for slot, given in pairs]


def entries_account(info: Info) -> str:
    """A sentence that lists the game's entries, for someone who has named one that is not there."""
    batched = {key: value for key, value in info.items() if key not in NOT_THE_GAMES}
    tables = [batched, *info.get("slot_infos", {}).values()]
    known = sorted({name for table in tables for name in _names_in(table)})
    return f"Its info has: {', '.join(known)}." if known else "Its info is empty."


def _find(table: Any, path: list[str]) -> Any:
    for name in path:
        table = table.get(name) if isinstance(table, Mapping) else None
    return table


def _row_of(column: Any, slot: int) -> Any:
    if isinstance(column, Mapping):
        return {name: _row_of(part, slot) for name, part in columns(dict(column)).items()}
    return column[slot]


def _names_in(table: Mapping[Any, Any]) -> Iterator[str]:
    for name, value in columns(dict(table)).items():
        yield from (
            [f"{name}.{inner}" for inner in _names_in(value)] if isinstance(value, Mapping) else [str(name)]
        )
