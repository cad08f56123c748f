"""What an expression can stand for: a Python object that is known at export, or something in the script.

Values are trees, whose leaves are known objects and `Term`s. A type is such a tree too: a variable of that
type has a GDScript variable for each `Term`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeAlias

import numpy as np

from research.core.errors import RunError

Value: TypeAlias = Any
_SUFFIXES = {"shape": "_side", "offset": "_offset", "strides": "_stride", "is_given": "_is_given"}


class TranslationError(RunError):
    """Python that the translator does not take."""


class Kind(Enum):
    """What a term holds. Each sort of number can hold those before it."""

    FLAG = 0  # A truth as 0 or 1, which is how arrays hold one.
    BOOL = 1
    INT = 2
    WORD = 3  # An unsigned number of 64 bits, in a signed one.
    FLOAT = 4
    INTS = 5
    FLOATS = 6

    @property
    def type_name(self) -> str:
        return ("int", "bool", "int", "int", "float", "PackedInt64Array", "PackedFloat64Array")[self.value]

    @property
    def buffer(self) -> "Kind":
        """The array that holds such numbers."""
        return Kind.FLOATS if self is Kind.FLOAT else Kind.INTS


@dataclass(frozen=True)
class Term:
    """An expression of GDScript without effects. Unless it is a name or a call, it is in brackets."""

    text: str
    kind: Kind

    def __bool__(self) -> bool:
        raise TranslationError(f"{self.text} is not known at export")


@dataclass(frozen=True)
class Member:
    """A variable of the whole script, which may have a function that gives its first value as GDScript."""

    text: str
    kind: Kind
    first_value: Callable[[], str] | None = field(default=None, compare=False)


class Compound:
    """The base of dataclasses whose fields are values."""


@dataclass(frozen=True)
class Maybe(Compound):
    """A value or None."""

    is_given: Value
    value: Value


@dataclass(frozen=True)
class Instance(Compound):
    """An object with these attributes. Its others are those of `base`, which is a class or a known object."""

    base: Any
    attributes: dict[str, Value]


@dataclass(frozen=True)
class Bound(Compound):
    """A function with its first argument."""

    function: Any
    receiver: Value


@dataclass(frozen=True)
class Counting(Compound):
    """A `range` whose ends are not all known."""

    start: Value
    stop: Value
    step: Value = 1


@dataclass(frozen=True)
class Stack(Compound):
    """A list of tuples of so many whole numbers, which is appended to and popped."""

    buffer: Term
    width: int


def parts_of(value: Value) -> dict[Any, Value] | None:
    """The branches of a value by their keys, or None for a leaf."""
    if type(value) in (tuple, list):
        return dict(enumerate(value))
    if isinstance(value, slice):
        return {"start": value.start, "stop": value.stop, "step": value.step}
    if isinstance(value, Compound):
        return vars(value)
    return value if type(value) is dict else None


def rebuilt(value: Value, parts: dict[Any, Value]) -> Value:
    if isinstance(value, Compound):
        return type(value)(**parts)
    if isinstance(value, slice):
        return slice(*parts.values())
    return parts if isinstance(value, dict) else tuple(parts.values())


def is_known(value: Value) -> bool:
    if isinstance(value, Term | Member | Compound):
        return False
    return all(map(is_known, (parts_of(value) or {}).values()))


def terms_of(value: Value) -> Iterator[Term]:
    if isinstance(value, Term):
        yield value
    for part in (parts_of(value) or {}).values():
        yield from terms_of(part)


def with_terms(value: Value, change: Callable[[Term, str], Value], name: str = "") -> Value:
    """The value with each term changed. `change` is also given a name for the term."""
    if isinstance(value, Term):
        return change(value, name)
    if isinstance(value, Instance):
        attributes = {key: with_terms(part, change, key) for key, part in value.attributes.items()}
        return Instance(value.base, attributes)
    parts = parts_of(value)
    if parts is None or is_known(value):
        return value
    # The keys of a dict never become names, since they may be those of a user's tiles.
    suffixes = _SUFFIXES if isinstance(value, Compound) else {}
    changed = {key: with_terms(part, change, name + suffixes.get(key, "")) for key, part in parts.items()}
    return rebuilt(value, changed)


def kind_of(value: Value) -> Kind | None:
    """The kind of a term, a member or a known number. It is None for anything else."""
    if isinstance(value, Term | Member):
        return value.kind
    if isinstance(value, bool | int | float | np.bool_ | np.number):
        return kind_of_dtype(np.asarray(value).dtype, Kind.BOOL)
    return None


def kind_of_dtype(dtype: Any, truth: Kind = Kind.FLAG) -> Kind:
    dtype = np.dtype(dtype)
    return Kind.WORD if dtype == np.uint64 else {"b": truth, "f": Kind.FLOAT}.get(dtype.kind, Kind.INT)


def widest(*values: Value) -> Kind:
    """The kind that holds all these numbers."""
    kinds = [kind for kind in map(kind_of, values) if kind is not None]
    if len(kinds) < len(values):
        raise TranslationError(f"one of {values} is no number")
    return max(kinds, key=lambda kind: kind.value)


def given(value: Value) -> Value:
    """A value that is taken not to be None."""
    return value.value if isinstance(value, Maybe) else value


def is_given(value: Value) -> Value:
    return value.is_given if isinstance(value, Maybe) else value is not None


def signature(value: Value) -> Any:
    """A key that is equal for two values if the same GDScript serves both."""
    if isinstance(value, Term):
        return value.kind
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if (parts := parts_of(value)) is not None:
        container = tuple if isinstance(value, list) else type(value)
        return container, tuple((key, signature(part)) for key, part in parts.items())
    try:
        return type(value), hash(value), value
    except TypeError:
        return id(value)


def joined(one: Value, other: Value) -> Value:
    """The narrowest type that holds both values."""
    if signature(one) == signature(other):
        return one
    if one is None or other is None:
        return Maybe(Term("", Kind.BOOL), given(other if one is None else one))
    if isinstance(one, Maybe) or isinstance(other, Maybe):
        return Maybe(Term("", Kind.BOOL), joined(given(one), given(other)))
    if kind_of(one) and kind_of(other):
        kind = widest(one, other)
        if kind is not Kind.FLOATS or kind_of(one) is kind_of(other):
            return Term("", kind)
    first, second = parts_of(one), parts_of(other)
    if first is None or second is None or list(first) != list(second):
        raise TranslationError(f"one variable cannot hold both {one} and {other}")
    return rebuilt(one, {key: joined(part, second[key]) for key, part in first.items()})


def matched(variable: Value, value: Value) -> Iterator[tuple[Term, Value]]:
    """Each term of a variable, with what it gets when the variable is given a value."""
    if isinstance(variable, Term):
        yield variable, value
    elif isinstance(variable, Maybe):
        yield from matched(variable.is_given, is_given(value))
        if value is not None:
            yield from matched(variable.value, given(value))
    elif parts := parts_of(variable):
        values = parts_of(value) or {}
        for key, part in parts.items():
            yield from matched(part, values[key])
