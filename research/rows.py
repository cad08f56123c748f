"""Arrays with a row for each slot, and dicts of such arrays."""

from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from research.errors import RunError

Array: TypeAlias = NDArray[Any]
Observations: TypeAlias = Any  # An array with one row for each slot, or a dict of such arrays.
Info: TypeAlias = dict[str, Any]
WHOLE = ""  # The key of an observation that is one array.


def parts_of(value: Any) -> dict[str, Any]:
    """The arrays of an observation, or the parts of its space, by key."""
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
    return {name: values for name, values in table.items() if not name.startswith("_")}
