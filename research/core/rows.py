"""Arrays with a row for each slot, and dicts of such arrays."""

from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from research.core.errors import RunError

Array: TypeAlias = NDArray[Any]
Observations: TypeAlias = Any  # An array with one row for each slot, or a dict of such arrays.
Info: TypeAlias = dict[str, Any]
WHOLE = ""  # The key of an observation that is one array.


def parts_of(value: Any) -> dict[str, Any]:
    """The arrays of an observation, or the parts of its space, by key."""
    if type(value) is np.ndarray:  # Asking whether it is a space would take ten times as long.
        return {WHOLE: value}
    return dict(value) if isinstance(value, dict | spaces.Dict) else {WHOLE: value}


def copy_rows(observations: Observations) -> Observations:
    if isinstance(observations, dict):
        return {key: rows.copy() for key, rows in observations.items()}
    return observations.copy()


def take_rows(observations: Observations, slots: Any) -> Observations:
    if isinstance(observations, dict):
        return {key: rows[slots] for key, rows in observations.items()}
    return observations[slots]


def split_rows(observations: Observations) -> list[Observations]:
    if isinstance(observations, dict):
        return [dict(zip(observations, row, strict=True)) for row in zip(*observations.values(), strict=True)]
    return list(observations)


def stack_rows(rows: list[Observations]) -> Observations:
    if isinstance(rows[0], dict):
        return {key: np.array([row[key] for row in rows]) for key in rows[0]}
    return np.array(rows)


def put_rows(observations: Observations, slots: Array | int | slice, rows: Observations) -> None:
    if isinstance(observations, dict):
        for key, part in observations.items():
            part[slots] = rows[key]
    else:
        observations[slots] = rows


def require_finite(values: Observations, what: str) -> None:
    for rows in values.values() if isinstance(values, dict) else [values]:
        if rows.dtype.kind == "f" and not np.isfinite(rows).all():
            raise RunError(f"The environment gave a NaN or an infinite {what}.")


def columns(table: Info) -> dict[str, Array]:
    """The arrays of a batched info dict, without the `_name` masks that Gymnasium adds."""
    return {name: values for name, values in table.items() if str(name)[:1] != "_"}


def numeric_columns(table: Info) -> dict[str, Array]:
    """The entries of a batched info dict that have a number for each slot.

    Where a slot gave none, a flag is False and any other number is NaN.
    """
    numbers = {}
    for name, column in columns(table).items():
        if not isinstance(column, np.ndarray) or column.shape[1:] not in ((), (1,)) or not column.ndim:
            continue
        values = _numbers_among(column.ravel().tolist()) if column.dtype == object else column.ravel()
        if values is None or values.dtype.kind not in "biuf":
            continue
        given = table.get(f"_{name}")
        if given is not None and not given.all():
            values = values & given if values.dtype == bool else np.where(given, values, np.nan)
        numbers[name] = values
    return numbers


def _numbers_among(values: list[Any]) -> Array | None:
    known = [value for value in values if isinstance(value, Real | np.bool_)]
    if not known:
        return None
    is_flag = all(isinstance(value, bool | np.bool_) for value in known)
    absent, dtype = (False, bool) if is_flag else (np.nan, float)
    return np.array([value if isinstance(value, Real | np.bool_) else absent for value in values], dtype)
