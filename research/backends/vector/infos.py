"""Puts the `info` of single games together as a batch's, whatever those hold."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from research.rows import Array, Info

# The stack gives these a meaning, which a game's entry of the same name does not have.
_RESERVED = {"active", "cut_off", "episode", "game_goes_on", "raw_reward", "raw_steps", "slot_infos", "task"}
_RESERVED |= {"seated", "unplayed"}
_NUMBERS = (int, float, np.number, np.bool_)


def batched_infos(infos: Mapping[int, Mapping[Any, Any]], n_slots: int) -> Info:
    """Each entry gets a row for each slot and a mask `_NAME`, as in Gymnasium. `infos` go by slot.

    Gymnasium's own way casts every value to the type and the shape of the first. `slot_infos` keeps the dicts
    as they are, for callbacks.
    """
    if not infos:
        return {}
    entries = {name: values for name, values in _by_name(infos).items() if _fits_the_stack(name, values)}
    return {**_table(entries, n_slots), "slot_infos": infos}


def _by_name(infos: Mapping[int, Mapping[Any, Any]]) -> dict[Any, dict[int, Any]]:
    entries: dict[Any, dict[int, Any]] = defaultdict(dict)
    for slot, info in infos.items():
        for name, value in info.items():
            entries[name][slot] = value
    return entries


def _fits_the_stack(name: Any, values: Mapping[int, Any]) -> bool:
    if name == "metrics":
        return all(map(_is_table, values.values()))
    return _is_name(name) and name not in _RESERVED


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and not name.startswith("_")


def _is_table(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_name, value))


def _table(entries: Mapping[str, Mapping[int, Any]], n_slots: int) -> Info:
    table = {}
    for name, values in entries.items():
        table[name] = _column(values, n_slots)
        table[f"_{name}"] = _mask(values, n_slots)
    return table


def _column(values: Mapping[int, Any], n_slots: int) -> Array | Info:
    given = list(values.values())
    if all(map(_is_table, given)):
        return _table(_by_name(values), n_slots)
    rows = _stacked(given)
    if rows is None:
        return _objects(values, n_slots)
    column = np.zeros((n_slots, *rows.shape[1:]), rows.dtype)
    column[list(values)] = rows
    return column


def _stacked(given: list[Any]) -> Array | None:
    """The values as one array, or None if that would change any."""
    if all(isinstance(value, _NUMBERS) for value in given):
        rows = np.array(given)
        # A float cannot hold every whole number.
        is_exact = rows.dtype.kind != "f" or len(set(map(type, given))) == 1 or rows.tolist() == given
        is_whole = rows.dtype.kind != "f" or not all(isinstance(value, int) for value in given)
        return rows if is_exact and is_whole else None
    if all(type(value) is np.ndarray for value in given):
        forms = {(value.shape, value.dtype) for value in given}
        return np.array(given) if len(forms) == 1 else None
    return None


def _objects(values: Mapping[int, Any], n_slots: int) -> Array:
    column = np.full(n_slots, None)
    for slot, value in values.items():
        column[slot] = value
    return column


def _mask(values: Mapping[int, Any], n_slots: int) -> Array:
    mask = np.zeros(n_slots, bool)
    mask[list(values)] = True
    return mask
