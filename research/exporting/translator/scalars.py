"""Arithmetic on single numbers, as Python and Numba do it. What is known is computed at once."""

import operator
from collections.abc import Callable
from functools import reduce
from math import isinf, prod
from typing import Any

import numpy as np

from research.exporting.translator.values import (
    Kind,
    Term,
    TranslationError,
    Value,
    is_known,
    kind_of,
    widest,
)

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
TRUTHS = (Kind.FLAG, Kind.BOOL)
# By operation: the right operand that changes nothing.
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "//": 1, "**": 1, "|": 0, "^": 0, "<<": 0, ">>": 0}
_COMMUTING = ("+", "*", "&", "|", "^")
# Godot reads a decimal exactly only if it has no more digits than this.
_EXACT_DIGITS = 15
_WIDEST_SHIFT = 62


def text_of(value: Value) -> str:
    """A number as GDScript."""
    if isinstance(value, Term):
        return value.text
    kind = widest(value)
    if kind is Kind.BOOL:
        return "true" if value else "false"
    if kind is Kind.FLOAT:
        return _float_literal(float(value))
    signed = int(np.array(value).astype(np.int64))
    return f"({signed})" if signed < 0 else str(signed)


def _float_literal(value: float) -> str:
    if value < 0:
        return f"(-{_float_literal(-value)})"
    if isinf(value):
        return "INF"
    if sum(map(str.isdigit, repr(value))) <= _EXACT_DIGITS:
        return repr(value)
    numerator, denominator = value.as_integer_ratio()
    whole_shifts, rest = divmod(denominator.bit_length() - 1, _WIDEST_SHIFT)
    divisors = [2**rest, *[2**_WIDEST_SHIFT] * whole_shifts]
    return f"({' / '.join(f'float({number})' for number in (numerator, *divisors))})"


def converted(value: Value, kind: Kind) -> Value:
    """The number as that kind. A fraction is cut off."""
    if not isinstance(value, Term):
        casts = {Kind.FLAG: lambda value: int(bool(value)), Kind.BOOL: bool, Kind.FLOAT: float}
        return np.uint64(int(value) % 2**64) if kind is Kind.WORD else casts.get(kind, int)(value)
    if kind in TRUTHS and value.kind not in TRUTHS:
        return converted(Term(f"({value.text} != 0)", Kind.BOOL), kind)
    if kind.type_name == value.kind.type_name:
        return Term(value.text, kind)
    return Term(f"({value.text} != 0)", kind) if kind is Kind.BOOL else called(kind.type_name, kind, value)


def called(function: str, kind: Kind, *arguments: Value) -> Term:
    """A call of one of GDScript's functions that has no effects."""
    return Term(f"{function}({', '.join(bare(text_of(argument)) for argument in arguments)})", kind)


def bare(text: str) -> str:
    """An expression without the brackets around all of it."""
    depth = 0
    for letter in text[:-1]:
        depth += (letter == "(") - (letter == ")")
        if depth == 0:
            return text
    return text[1:-1] if depth else text


def binary(sign: str, left: Value, right: Value) -> Value:
    if is_known(left) and is_known(right):
        return OPERATIONS[sign](left, right)
    kind = widest(left, right)
    if kind in TRUTHS and sign in ("&", "|", "^"):
        if kind is Kind.FLAG:
            return Term(f"({left.text} {sign} {right.text})", kind)
        return binary("!=", left, right) if sign == "^" else logical(sign == "&", left, right)
    kind = Kind.FLOAT if sign == "/" else Kind.INT if kind in TRUTHS else kind
    if sign in _COMMUTING and is_known(left):
        left, right = right, left
    # Beside a float, GDScript turns a whole number into one by itself.
    if not (kind_of(left) is Kind.INT and isinstance(right, Term) and right.kind is Kind.FLOAT):
        left = converted(left, kind)
    if not (kind_of(left) is Kind.FLOAT and isinstance(right, Term) and right.kind is Kind.INT):
        right = converted(right, kind)
    if sign in COMPARISONS:
        return Term(f"({text_of(left)} {sign} {text_of(right)})", Kind.BOOL)
    if is_known(right) and (shortcut := _with_known(sign, left, right)) is not None:
        return shortcut
    if sign == "**" or (sign in ("//", "%") and kind is not Kind.INT):
        raise TranslationError(f"{sign} is not translated for these numbers")
    if sign == "//":
        return called("floori", kind, binary("/", left, right))
    if sign == "%":
        return called("posmod", kind, left, right)
    return Term(f"({text_of(left)} {sign} {text_of(right)})", kind)


def _with_known(sign: str, left: Term, right: Any) -> Value:
    """The result of an operation whose right operand is known, or None if that does not help."""
    if right == _NEUTRAL.get(sign):
        return left
    if sign == "**" and right > 1 and right == int(right):
        return product([left] * int(right))
    if left.kind is Kind.FLOAT:
        return None
    right = int(right)
    if right == 0 and sign in ("*", "&"):
        return 0
    if sign == ">>" and left.kind is Kind.WORD:
        return Term(f"(({left.text} >> {right}) & {2 ** (64 - right) - 1})", Kind.WORD)
    if sign in ("//", "%") and right > 0 and right.bit_count() == 1:
        return binary(">>", left, right.bit_length() - 1) if sign == "//" else binary("&", left, right - 1)
    return None


def total(numbers: Any, start: Value = 0) -> Value:
    """A sum of whole numbers, whose known ones are added up first."""
    numbers = sorted([start, *numbers], key=is_known)
    unknown = [number for number in numbers if not is_known(number)]
    return reduce(lambda left, right: binary("+", left, right), [*unknown, sum(numbers[len(unknown) :])])


def product(numbers: Any) -> Value:
    unknown = [number for number in numbers if not is_known(number)]
    return reduce(lambda left, right: binary("*", left, right), [*unknown, prod(filter(is_known, numbers))])


def logical(is_and: bool, left: Value, right: Value) -> Value:
    """The truth of `and` or `or`. GDScript takes any number for a truth."""
    for one, other in ((left, right), (right, left)):
        if is_known(one):
            return converted(other, Kind.BOOL) if bool(one) == is_and else bool(one)
    return Term(f"({left.text} {'and' if is_and else 'or'} {right.text})", Kind.BOOL)


def negation(value: Value) -> Value:
    return not value if is_known(value) else Term(f"(not {value.text})", Kind.BOOL)


def inverse(value: Value) -> Value:
    """NumPy's `~`."""
    if kind_of(value) is Kind.FLAG:
        return Term(f"({value.text} ^ 1)", Kind.FLAG)
    if kind_of(value) is Kind.BOOL:
        return negation(value)
    return ~value if is_known(value) else Term(f"(~{value.text})", value.kind)


def either(condition: Value, one: Value, other: Value) -> Value:
    """`one if condition else other`, as the kind that holds both."""
    kind = widest(one, other)
    one, other = converted(one, kind), converted(other, kind)
    if is_known(condition):
        return one if condition else other
    return Term(f"({text_of(one)} if {condition.text} else {text_of(other)})", kind)


def by_kind(function: Callable[..., Any], *numbers: Value) -> Value:
    """`min`, `max`, `abs` or `np.sign`, of which GDScript has one for whole numbers and one for floats."""
    if is_known(numbers):
        return function(*numbers)
    kind = Kind.FLOAT if widest(*numbers) is Kind.FLOAT else Kind.INT
    name = function.__name__ + kind.type_name[0]
    first, *rest = (converted(number, kind) for number in numbers)
    return (
        reduce(lambda left, right: called(name, kind, left, right), rest, first)
        if rest
        else called(name, kind, first)
    )
