"""Python's and NumPy's functions, for arguments that are not all known."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
from numba import literal_unroll

from research.exporting.translator.arrays import Arrays, Formula, View, is_array, transposed
from research.exporting.translator.scalars import (
    TRUTHS,
    bare,
    binary,
    by_kind,
    called,
    converted,
    either,
    logical,
    product,
    text_of,
)
from research.exporting.translator.values import (
    Counting,
    Instance,
    Kind,
    Maybe,
    Stack,
    Term,
    TranslationError,
    Value,
    given,
    is_known,
    kind_of,
    kind_of_dtype,
)
from research.exporting.translator.writer import Writer

Changed = TypeVar("Changed")


def with_attributes(base: Changed, **attributes: Any) -> Changed:
    """A copy of an object with these attributes. In translated code they need not be known."""
    changed = copy(base)
    vars(changed).update(attributes)
    return changed


def truth(value: Value) -> Value:
    """What `if` makes of a value, as a known truth or as a term of any kind."""
    if isinstance(value, Maybe):
        return logical(True, value.is_given, truth(value.value))
    if isinstance(value, Stack):
        return Term(f"{value.buffer.text}.size()", Kind.INT)
    if isinstance(value, tuple) or is_known(value):
        return bool(value)
    if not isinstance(value, Term):
        raise TranslationError(f"{value} is neither true nor false")
    return value


def is_among(number: Value, choices: Sequence[Value]) -> Value:
    return reduce(partial(logical, False), (binary("==", number, choice) for choice in choices), False)


class BuiltIns:
    """The translations of functions, by the functions. They take formulas as they are."""

    def __init__(self, writer: Writer, arrays: Arrays) -> None:
        self._writer = writer
        self._arrays = arrays
        # These make arrays that may be changed later, so they are never computed at export.
        self.makers: dict[Any, Callable[..., Value]] = {
            np.empty: self._filled,
            np.zeros: self._filled,
            np.ones: lambda shape, dtype=float: self._filled(shape, dtype, 1),
            np.full: lambda shape, number, dtype=None: self._filled(shape, dtype or kind_of(number), number),
            np.empty_like: self._zeros_like,
            np.zeros_like: self._zeros_like,
        }
        of_numbers: dict[Any, Callable[..., Value]] = {
            abs: partial(by_kind, abs),
            math.ceil: partial(called, "ceili", Kind.INT),
            math.floor: partial(called, "floori", Kind.INT),
            np.abs: partial(by_kind, abs),
            np.clip: lambda number, low, high: by_kind(min, by_kind(max, number, low), high),
            # The script has its own exponential and logarithm, which are the same on every machine.
            np.exp: partial(called, "_exp", Kind.FLOAT),
            np.log1p: lambda number: called("_log", Kind.FLOAT, binary("+", number, 1.0)),
            np.maximum: partial(by_kind, max),
            np.minimum: partial(by_kind, min),
            np.sign: partial(by_kind, np.sign),
            np.sqrt: lambda number: called("sqrt", Kind.FLOAT, converted(number, Kind.FLOAT)),
            np.square: lambda number: binary("**", writer.computed(number), 2),
            np.where: either,
        }
        for cast in (int, float, np.int32, np.int64, np.uint8, np.uint32, np.uint64):
            of_numbers[cast] = partial(converted, kind=kind_of_dtype(cast))
        self.functions: dict[Any, Callable[..., Value]] = {
            **{function: partial(arrays.each, each) for function, each in of_numbers.items()},
            bool: lambda value: converted(truth(value), Kind.BOOL),
            dict: lambda pairs: dict(self.items(pairs)),
            dict.fromkeys: dict.fromkeys,
            divmod: self._divmod,
            enumerate: lambda values: tuple(enumerate(self.items(values))),
            len: lambda values: values.shape[0] if is_array(values) else len(values),
            literal_unroll: lambda values: values,
            max: partial(self._extreme, max),
            min: partial(self._extreme, min),
            range: lambda *ends: Counting(*ends) if len(ends) > 1 else Counting(0, *ends),
            slice: slice,
            zip: lambda *columns, strict: tuple(zip(*map(self.items, columns), strict=strict)),
            with_attributes: self._with_attributes,
            np.arange: lambda length: Formula((writer.computed(length),), lambda at: at[0]),
            np.isin: self._isin,
            np.logical_and.reduce: lambda truths: reduce(partial(logical, True), truths),
            np.ravel: self._flat,
        }

    def items(self, values: Value) -> list[Value]:
        """What a loop over the values yields. Their number has to be known."""
        values = given(values)
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype != np.uint64:
            return values.tolist()
        if isinstance(values, View | Formula) and is_known(values.shape[0]):
            view = self._arrays.view(values)
            return [self._arrays.index(view, place) for place in range(view.shape[0])]
        if is_known(values) or isinstance(values, tuple | list | dict):
            return list(values)
        raise TranslationError(f"the length of {values} is not known at export")

    def of_array(self, array: Value, name: str) -> Value:
        """An attribute of an array, or a function that translates the method of that name."""
        arrays = self._arrays
        match name:
            case "shape":
                return array.shape
            case "size":
                return product(array.shape)
            case "T":
                return transposed(arrays.view(array))
            case "flat":
                return self._flat(array)
        methods: dict[str, Callable[..., Value]] = {
            "astype": lambda dtype: arrays.each(partial(self._cast, kind=kind_of_dtype(dtype)), array),
            "copy": partial(arrays.copy, array),
            "ravel": partial(self._flat, array),
            "reshape": partial(arrays.reshaped, array),
            "tolist": partial(arrays.view, array),
            # All whole numbers have 64 bits here.
            "view": lambda dtype: array,
        }
        if name not in methods:
            raise TranslationError(f"an array's {name} is not translated")
        return Method(methods[name])

    def new_stack(self, rows: Sequence[Sequence[Value]]) -> Stack:
        stack = Stack(self._writer.copied(called("_new_ints", Kind.INTS, 0), "stack"), len(rows[0]))
        for row in rows:
            self._push(stack, row)
        return stack

    def of_stack(self, stack: Stack, name: str) -> "Method":
        return Method(partial(self._push if name == "append" else self._pop, stack))

    def _push(self, stack: Stack, row: Sequence[Value]) -> None:
        for number in row:
            self._writer.write(f"{stack.buffer.text}.append({bare(text_of(number))})")

    def _pop(self, stack: Stack) -> tuple[Value, ...]:
        buffer = stack.buffer.text
        row = self._writer.copied([Term(f"{buffer}[{place}]", Kind.INT) for place in range(-stack.width, 0)])
        self._writer.write(f"{buffer}.resize({buffer}.size() - {stack.width})")
        return row

    def _filled(self, shape: Value, dtype: Any = float, number: Value = 0) -> View:
        kind = dtype if isinstance(dtype, Kind) else kind_of_dtype(dtype)
        return self._arrays.new(shape, Kind.FLAG if kind in TRUTHS else kind, number)

    def _zeros_like(self, like: Value) -> Value:
        if not is_array(like):
            return 0
        view = self._arrays.view(like)
        return self._arrays.new(view.shape, view.kind)

    def _flat(self, array: Value) -> View:
        return self._arrays.reshaped(array, -1)

    @staticmethod
    def _cast(number: Value, kind: Kind) -> Value:
        return converted(number, Kind.BOOL if kind is Kind.FLAG else kind)

    def _isin(self, cells: Value, choices: Sequence[Value]) -> Value:
        return self._arrays.each(lambda number: is_among(self._writer.computed(number), choices), cells)

    def _divmod(self, number: Value, divisor: Value) -> tuple[Value, Value]:
        number, divisor = self._writer.computed((given(number), divisor))
        return binary("//", number, divisor), binary("%", number, divisor)

    def _extreme(self, function: Callable[..., Any], *numbers: Value) -> Value:
        return by_kind(function, *map(given, numbers if len(numbers) > 1 else self.items(numbers[0])))

    @staticmethod
    def _with_attributes(base: Value, **attributes: Value) -> Instance:
        if isinstance(base, Instance):
            return Instance(base.base, base.attributes | attributes)
        return Instance(base, attributes)


class Method:
    """A function of the translator that stands for a method, or for one that is written in GDScript."""

    def __init__(self, translate: Callable[..., Value]) -> None:
        self.translate = translate
