"""NumPy's records in a script: each field becomes a member, which holds that field of all records.

A field of an object would be looked up by its name, which takes several times as long as an index.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from math import prod

import numpy as np

from research.exporting.translator.arrays import View, array_literal
from research.exporting.translator.scalars import bare, binary, converted, text_of
from research.exporting.translator.values import Compound, Kind, Member, Term, Value, kind_of_dtype
from research.exporting.translator.writer import Writer


class Storage:
    """An array of records that the script keeps, with the values that it begins with.

    The `fixed` fields, which may lie at any depth, never change. What is assigned to them is dropped.
    """

    def __init__(self, name: str, records: np.ndarray, fixed: Collection[str]) -> None:
        self.name = name
        self.records = records
        self.fixed = fixed
        self.inner = cache(lambda field: Storage(f"{name}_{field}", records[field], fixed))


@dataclass(frozen=True)
class Record(Compound):
    """One record of a storage, or the first of several."""

    storage: Storage
    index: Value = 0

    def moved(self, by: Value) -> "Record":
        return Record(self.storage, binary("+", self.index, by))

    def field(self, name: str, writer: Writer) -> Value:
        """A field as a known value, a record, a view, or a term that can be assigned to."""
        records = self.storage.records
        values = records[name]
        shape = values.shape[records.ndim :]
        if name in self.storage.fixed:
            first = values[(0,) * records.ndim]
            return first if shape else first.item()
        start = binary("*", self.index, prod(shape))
        if values.dtype.names:
            return Record(self.storage.inner(name), start)
        text = f"_{self.storage.name}_{name}"
        if values.size == 1 and not shape:
            kind = kind_of_dtype(values.dtype, Kind.BOOL)
            return writer.term(Member(text, kind, partial(text_of, converted(values.item(), kind))))
        kind = kind_of_dtype(values.dtype)
        buffer = Member(text, kind.buffer, partial(_first_values, values, kind))
        if shape:
            return View(buffer, kind, shape, start)
        return Term(f"{writer.term(buffer).text}[{bare(text_of(start))}]", kind)


def _first_values(values: np.ndarray, kind: Kind) -> str:
    return array_literal(values.astype("<f8" if kind is Kind.FLOAT else "<i8").ravel())
