"""Reset options have a row for each slot. With a mask `_NAME`, the option `NAME` is for its slots only."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array, Info, columns


def reset_slots(options: Info | None, n_slots: int) -> Array:
    """The indices of the slots that a reset with these options restarts."""
    if options is None or "reset_mask" not in options:
        return np.arange(n_slots)
    mask = np.asarray(options["reset_mask"])
    if mask.shape != (n_slots,) or mask.dtype != bool:
        raise ValueError(f"reset_mask must hold {n_slots} booleans, not {mask.dtype} of shape {mask.shape}.")
    return mask.nonzero()[0]


def game_options(options: Info | None) -> Info:
    """The options that are meant for the game, with their masks."""
    return {name: np.asarray(rows) for name, rows in (options or {}).items() if name != "reset_mask"}


def slots_given(options: Info, name: str, slots: Array) -> Array:
    """Returns those of `slots` that get the option `name`."""
    if name not in options:
        return slots[:0]
    if f"_{name}" not in options:
        return slots
    return slots[np.asarray(options[f"_{name}"], bool)[slots]]


def options_of_slot(options: Info, slot: int) -> Info:
    """Returns the reset options that one slot gets."""
    return {
        name: rows[slot]
        for name, rows in columns(options).items()
        if name != "reset_mask" and len(slots_given(options, name, np.array([slot])))
    }


class WatchedOptions(dict[str, Any]):
    """One game's reset options, which note those that it has not looked at."""

    def __init__(self, options: Info) -> None:
        super().__init__(options)
        self._unread = dict.fromkeys(options)

    def require_read(self, game: str) -> None:
        """Refuses options that the game never read.

        Call it at the episode's end, since a game may read them late.
        """
        if self._unread:
            raise UserError(
                f"{game} never looked at the reset option {', '.join(self._unread)}. "
                "Check the name, or read it in the game's reset."
            )

    def __getitem__(self, name: str) -> Any:
        self._unread.pop(name, None)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def pop(self, name: str, *default: Any) -> Any:
        self._unread.pop(name, None)
        return super().pop(name, *default)

    # Whoever takes them all at once may use any.
    def __iter__(self) -> Iterator[str]:
        self._unread.clear()
        return super().__iter__()

    def items(self) -> Any:
        self._unread.clear()
        return super().items()

    def values(self) -> Any:
        self._unread.clear()
        return super().values()

    def __reduce__(self) -> tuple[type, tuple[Info]]:
        return dict, (dict(self.items()),)


def batched_options(by_slot: Sequence[Info]) -> Info:
    """Joins a dict of reset options for each slot into the options of the batch."""
    options: Info = {}
    for name in dict.fromkeys(name for values in by_slot for name in columns(values)):
        example = next(values[name] for values in by_slot if name in values)
        options[name] = _as_rows([values.get(name, example) for values in by_slot])
        given = np.array([name in values and values.get(f"_{name}", True) for values in by_slot], bool)
        if not given.all():
            options[f"_{name}"] = given
    return options


def _as_rows(values: list[Any]) -> Array:
    """Makes an array with a row for each value.

    NumPy alone would turn a number beside a word into a word, and refuse lists of different lengths.
    """
    with suppress(ValueError):
        rows = np.array(values)
        if rows.dtype.kind in "biuf" or all(isinstance(value, str) for value in values):
            return rows
    return np.fromiter(values, object, len(values))


def with_defaults(options: Info | None, defaults: Info) -> Info:
    """Gives the slots that `options` leave out a wrapper's own values."""
    options = options or {}
    merged = {**defaults, **options}
    for name in columns(defaults).keys() & options.keys():
        merged.pop(f"_{name}", None)
        if f"_{name}" not in options:
            continue
        given = np.asarray(options[f"_{name}"], bool)
        rows = np.asarray(options[name])
        merged[name] = np.where(given.reshape(-1, *[1] * (rows.ndim - 1)), rows, defaults[name])
        if f"_{name}" in defaults:
            merged[f"_{name}"] = given | defaults[f"_{name}"]
    return merged
