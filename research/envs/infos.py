"""Turns a batch's `info` into SB3's list of infos, which has a dict for each slot."""

from collections import defaultdict, deque
from collections.abc import Callable
from itertools import repeat
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np

from research.core.entries import NOT_THE_GAMES
from research.core.rows import Array, Info, columns

_UNREAD = object()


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


def unmasked_entries(info: Info, n_slots: int) -> Info:
    """The game's entries that have a row for every slot, and no mask."""
    return {
        name: values
        for name, values in columns(info).items()
        if f"_{name}" not in info and name not in NOT_THE_GAMES and _has_rows(values, n_slots)
    }


def _has_rows(values: Any, n_slots: int) -> bool:
    if isinstance(values, dict):
        return all(map(_has_rows, values.values(), repeat(n_slots)))
    return isinstance(values, np.ndarray) and values.shape[:1] == (n_slots,)


def _rows(values: Any, slots: Array) -> list[Any]:
    if not isinstance(values, dict):
        return values[slots].tolist() if values.ndim == 1 else list(values[slots])
    if not values or len(columns(values)) < len(values):
        nested = by_slot(values)
        return [nested[slot] for slot in slots.tolist()]
    table = zip(*[_rows(column, slots) for column in values.values()], strict=True)
    # A dict for each row, made without a loop in Python, since thousands of episodes may end in one step.
    return list(map(dict, map(zip, repeat(tuple(values)), table)))


def _row(values: Any, row: int) -> Any:
    if not isinstance(values, dict):
        return values.item(row) if values.ndim == 1 else values[row].copy()
    given = (name for name in columns(values) if f"_{name}" not in values or values[f"_{name}"][row])
    return {name: _row(values[name], row) for name in given}


def _taken(values: Any, slots: Array) -> Any:
    if isinstance(values, dict):
        return {name: _taken(column, slots) for name, column in values.items()}
    return values[slots]


class _Table(NamedTuple):
    """Where lazy infos find their values."""

    entries: Info
    # The rows whose infos have fetched them.
    fetched: list[int]


def _fetching(method: Callable[..., Any]) -> Any:
    def fetch_first(info: "LazyInfo", *args: Any, **kwargs: Any) -> Any:
        info.fetch()
        return method(info, *args, **kwargs)

    return fetch_first


class LazyInfo(dict[str, Any]):
    """A slot's info that has its keys from the start, and fetches their values when it is first read.

    Filling a dict for every slot takes longer than a step of a native game does.
    """

    __slots__ = ("row", "table")
    row: int
    table: _Table | None

    def fetch(self) -> None:
        if self.table is None:
            return
        entries, fetched = self.table
        self.table = None
        fetched.append(self.row)
        for name, values in entries.items():
            if super().__getitem__(name) is _UNREAD:
                super().__setitem__(name, _row(values, self.row))

    def __getitem__(self, name: str) -> Any:
        if dict.__getitem__(self, name) is _UNREAD:
            self.fetch()
        return dict.__getitem__(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __eq__(self, other: object) -> bool:
        return self.copy() == other

    def __ne__(self, other: object) -> bool:
        return self.copy() != other

    def __reduce__(self) -> tuple[type, tuple[Info]]:
        return dict, (self.copy(),)

    # `dict(info)` reads the values directly, unless the class has an `__iter__` of its own.
    __iter__ = _fetching(dict.__iter__)
    __repr__ = _fetching(dict.__repr__)
    __setitem__ = _fetching(dict.__setitem__)
    __delitem__ = _fetching(dict.__delitem__)
    __ior__ = _fetching(dict.__ior__)
    items = _fetching(dict.items)
    values = _fetching(dict.values)
    pop = _fetching(dict.pop)
    popitem = _fetching(dict.popitem)
    setdefault = _fetching(dict.setdefault)
    update = _fetching(dict.update)
    clear = _fetching(dict.clear)


def _lazy_info(known: Info, table: _Table, row: int) -> LazyInfo:
    info = LazyInfo(known)
    info.table = table
    info.row = row
    return info


def add_rows(infos: dict[int, Info], entries: Info, slots: Array) -> None:
    """Lays the `infos` of those slots over their rows of `entries`, as these are now."""
    table = _Table(_taken(entries, slots), [])
    unread = dict.fromkeys(entries, _UNREAD)
    for row, slot in enumerate(slots.tolist()):
        infos[slot] = _lazy_info(unread | infos[slot], table, row)


class _LazyInfos:
    """A lazy info for each slot. They serve again for a later step, if nobody has kept any."""

    def __init__(self, entries: Info, n_slots: int) -> None:
        self._table = _Table(dict(entries), [])
        self._unread = dict.fromkeys(entries, _UNREAD)
        self.infos: list[Info] = [_lazy_info(self._unread, self._table, slot) for slot in range(n_slots)]
        self._references_if_unkept = self._references()

    def reuse_for(self, entries: Info) -> bool:
        """Makes them show other values, and returns whether it could."""
        for slot in self._table.fetched:
            self.infos[slot] = _lazy_info(self._unread, self._table, slot)
        self._table.fetched.clear()
        if entries.keys() != self._unread.keys() or self._references() != self._references_if_unkept:
            return False
        self._table.entries.update(entries)
        return True

    def _references(self) -> int:
        return sum(map(getrefcount, self.infos))


class InfoLists:
    """Makes the lists of infos for a batch's steps, with no new dict for a slot that has nothing its own."""

    def __init__(self, n_slots: int) -> None:
        self._n_slots = n_slots
        self._blank: list[Info] = []
        # Two take turns, since the caller still holds one step's infos while it asks for the next's.
        self._lazy: deque[_LazyInfos] = deque(maxlen=2)

    def of(self, slot_infos: dict[int, Info], entries: Info) -> list[Info]:
        """Lists `slot_infos`. Each of the other slots gets its row of `entries`."""
        infos = (self._lazy_infos(entries) if entries else self._blank_infos()).copy()
        for slot, info in slot_infos.items():
            infos[slot] = info
        return infos

    def _blank_infos(self) -> list[Info]:
        # Even empty dicts for all slots would take a tenth of a step, so they serve until written to.
        if not self._blank or any(self._blank):
            self._blank = [{} for _ in range(self._n_slots)]
        return self._blank

    def _lazy_infos(self, entries: Info) -> list[Info]:
        if len(self._lazy) == self._lazy.maxlen and self._lazy[0].reuse_for(entries):
            self._lazy.rotate()
        else:
            self._lazy.append(_LazyInfos(entries, self._n_slots))
        return self._lazy[-1].infos
