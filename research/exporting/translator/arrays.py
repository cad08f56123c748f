"""NumPy's arrays as views of GDScript's flat ones, and expressions over all their cells."""

import base64
import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from research.exporting.translator.scalars import (
    bare,
    binary,
    by_kind,
    called,
    converted,
    product,
    text_of,
    total,
)
from research.exporting.translator.values import (
    Compound,
    Kind,
    Member,
    Term,
    TranslationError,
    Value,
    given,
    is_known,
    kind_of,
    kind_of_dtype,
    widest,
)
from research.exporting.translator.writer import Writer

MOST_LISTED_NUMBERS = 24


@dataclass(frozen=True)
class View(Compound):
    """An array of numbers of a `kind`. It has no `strides` if its cells follow each other in the buffer."""

    buffer: Term | Member
    kind: Kind
    shape: tuple[Value, ...]
    offset: Value = 0
    strides: tuple[Value, ...] = ()

    @property
    def steps(self) -> tuple[Value, ...]:
        """How far apart neighbours lie in the buffer, along each axis."""
        return self.strides or tuple(product(self.shape[axis + 1 :]) for axis in range(len(self.shape)))


@dataclass(frozen=True)
class Formula(Compound):
    """An array that is not computed yet. One loop then serves a whole expression."""

    shape: tuple[Value, ...]
    # Gives a cell's number, from its index along each axis.
    cell: Callable[[Sequence[Value]], Value]


def is_array(value: Value) -> bool:
    return isinstance(value, View | Formula | np.ndarray)


def table(values: Any) -> View:
    """Known numbers as an array of the script."""
    values = np.asarray(values)
    kind = kind_of_dtype(values.dtype)
    numbers = values.astype("<f8" if kind is Kind.FLOAT else "<i8").ravel()
    name = hashlib.sha256(numbers.tobytes() + numbers.dtype.str.encode()).hexdigest()[:10]
    return View(Member(f"_table_{name}", kind.buffer, partial(array_literal, numbers)), kind, values.shape)


def array_literal(numbers: np.ndarray) -> str:
    """A flat array of 64-bit numbers as GDScript."""
    buffer = kind_of_dtype(numbers.dtype).buffer
    if not numbers.any():
        return f"_new_{buffer.name.lower()}({len(numbers)})"
    if len(numbers) <= MOST_LISTED_NUMBERS:
        return f"{buffer.type_name}([{', '.join(bare(text_of(number)) for number in numbers.tolist())}])"
    packed = base64.b64encode(zlib.compress(numbers.tobytes())).decode()
    return f'_unpacked("{packed}", {numbers.nbytes}).to_{numbers.dtype.name}_array()'


def transposed(view: View) -> View:
    return _laid_out(view, view.shape[::-1], view.offset, view.steps[::-1])


def _laid_out(view: View, shape: Sequence[Value], offset: Value, strides: Sequence[Value]) -> View:
    flat = replace(view, shape=tuple(shape), offset=offset, strides=())
    is_flat = all(
        side == 1 or one == other for side, one, other in zip(shape, strides, flat.steps, strict=True)
    )
    return flat if is_flat else replace(flat, strides=tuple(strides))


def _span(key: slice, side: Value) -> tuple[Value, Value]:
    """Where a slice begins, and its length."""
    if key.step is not None:
        raise TranslationError("a slice has a step")
    if key.start is None and key.stop is None:
        return 0, side
    start = by_kind(max, binary("+", side, key.start), 0) if _is_negative(key.start) else key.start
    start = 0 if start is None else start
    stop = side
    if key.stop is not None:
        stop = binary("+", side, key.stop) if _is_negative(key.stop) else by_kind(min, key.stop, side)
    return start, by_kind(max, binary("-", stop, start), 0)


def _is_negative(index: Value) -> bool:
    return index is not None and is_known(index) and index < 0


class Arrays:
    """Writes what is done with arrays."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def new(self, shape: Value, kind: Kind, number: Value = 0) -> View:
        shape = self._writer.computed(shape if isinstance(shape, tuple) else (shape,), "side")
        name = f"_new_{kind.buffer.name.lower()}"
        buffer = self._writer.copied(called(name, kind.buffer, product(shape)), "cells")
        if not is_known(number) or number:
            self._writer.write(f"{buffer.text}.fill({bare(text_of(converted(number, kind)))})")
        return View(buffer, kind, shape)

    def view(self, array: Value) -> View:
        """An array, or a tuple of numbers, in a buffer."""
        if isinstance(array, View):
            return array
        if isinstance(array, Formula):
            with self._writer.aside():
                kind = widest(array.cell([Term("", Kind.INT)] * len(array.shape)))
            view = self.new(array.shape, Kind.FLAG if kind is Kind.BOOL else kind)
        elif is_known(array):
            return table(array)
        else:
            kind = widest(*array)
            view = self.new(len(array), Kind.FLAG if kind is Kind.BOOL else kind)
        self.fill(view, array)
        return view

    def copy(self, array: Value) -> View:
        """An array with a buffer that holds it and nothing else."""
        if isinstance(array, Formula):
            return self.view(array)
        view = self.view(array)
        if view.strides:
            return self.view(self.each(lambda number: number, view))
        start = view.offset
        stop = binary("+", start, product(view.shape))
        cells = called(f"{self._writer.term(view.buffer).text}.slice", view.kind.buffer, start, stop)
        return View(self._writer.copied(cells, "cells"), view.kind, view.shape)

    def reshaped(self, array: Value, *shape: Value) -> View:
        view = self.view(array)
        view = self.copy(view) if view.strides else view
        shape = shape[0] if isinstance(shape[0], tuple) else shape
        rest = binary("//", product(view.shape), product([side for side in shape if side != -1]))
        return replace(view, shape=tuple(rest if side == -1 else side for side in shape))

    def index(self, array: Value, key: Value) -> Value:
        """A cell, as a term that can be assigned to, or a view."""
        view = self.view(array)
        axes = iter(zip(view.shape, view.steps, strict=True))
        shifts = []
        kept = []
        for part in map(given, key if isinstance(key, tuple) else (key,)):
            side, step = (1, 0) if part is None else next(axes)
            if part is None or isinstance(part, slice):
                start, length = _span(part or slice(None), side)
                kept.append((length, step))
            else:
                start = binary("+", side, part) if _is_negative(part) else converted(part, Kind.INT)
            shifts.append(binary("*", start, step))
        offset = total(shifts, view.offset)
        if kept := [*kept, *axes]:
            return _laid_out(view, [side for side, _ in kept], offset, [step for _, step in kept])
        return Term(f"{self._writer.term(view.buffer).text}[{bare(text_of(offset))}]", view.kind)

    def each(self, function: Callable[..., Value], *operands: Value) -> Value:
        """Applies a function of numbers to each cell. The operands are broadcast, as by NumPy."""
        operands = tuple(map(given, operands))
        shapes = [operand.shape for operand in operands if is_array(operand)]
        if not shapes:
            return function(*operands)
        operands = tuple(map(self._before_loop, operands))
        shape = []
        for axis in range(-max(map(len, shapes)), 0):
            sides = [each[axis] for each in shapes if len(each) >= -axis and each[axis] != 1]
            shape.append(max(sides, key=is_known, default=1))
        return Formula(tuple(shape), lambda at: function(*(self._cell(each, at) for each in operands)))

    def fill(self, view: View, value: Value) -> None:
        """`view[:] = value`."""
        if isinstance(value, tuple | list):
            for place, part in enumerate(value):
                (self.fill if view.shape[1:] else self._writer.store)(self.index(view, place), part)
            return
        view = self._writer.computed(view, "cells")
        value = self._before_loop(given(value))
        with self._loops(view.shape) as at:
            self._writer.store(self.index(view, tuple(at)), self._cell(value, at))

    def _before_loop(self, operand: Value) -> Value:
        if isinstance(operand, np.ndarray):
            return table(operand)
        return operand if isinstance(operand, Formula) else self._writer.computed(operand)

    def _cell(self, operand: Value, at: Sequence[Value]) -> Value:
        if kind_of(operand):
            return operand
        indices = zip(at[len(at) - len(operand.shape) :], operand.shape, strict=True)
        own = tuple(0 if side == 1 else index for index, side in indices)
        return operand.cell(own) if isinstance(operand, Formula) else self.index(operand, own)

    @contextmanager
    def _loops(self, shape: Sequence[Value]) -> Iterator[list[Value]]:
        at: list[Value] = []
        with ExitStack() as loops:
            for name, side in zip("ijkl", shape, strict=False):
                at.append(0 if side == 1 else self._writer.variable(name, Kind.INT))
                if side != 1:
                    loops.enter_context(self._writer.block(f"for {at[-1].text} in {text_of(side)}"))
            yield at
