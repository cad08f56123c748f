"""Another trainer's settings, which keep track of what has been carried over."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from research.config.config_file import MAX_DEPTH, bracket_depth
from research.core.errors import UserError, choose

MAX_LENGTH = 10_000
LARGEST = 1e300


@dataclass(frozen=True)
class Code:
    """An expression that is no plain value. It stays text."""

    text: str

    def __str__(self) -> str:
        return self.text


def read_literal(text: str) -> Any:
    """Reads, and never runs, the Python that RL Zoo keeps in strings, such as `dict(net_arch=[64])`."""
    source = text.strip()
    if len(source) > MAX_LENGTH or bracket_depth(source) > MAX_DEPTH:
        return Code(source)
    try:
        return _value(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Code(source)


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(ast.Name("dict"), [], keywords) if all(keyword.arg for keyword in keywords):
            return {keyword.arg: _value(keyword.value) for keyword in keywords}
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Constant(None | bool() | int() | float() | str() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return -value
    return Code(ast.unparse(node))


def is_plain(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, Code)


@dataclass
class Experiment:
    """A converted config, with what was lost on the way."""

    name: str
    # A config with only what differs from the built-in files. Each group has its choice under `name`.
    values: dict[str, Any]
    # Each setting or default that was not carried over, with the reason.
    dropped: list[str] = field(default_factory=list)
    # What its reader has to check or to know.
    remarks: list[str] = field(default_factory=list)


class Settings:
    """One section of another trainer's file. Reading a key counts as carrying it over."""

    def __init__(self, values: Any, where: str) -> None:
        if not isinstance(values, Mapping | None):
            raise UserError(f"{where} should be a section of KEY: VALUE lines, but it is {values!r:.60}.")
        self._values = {str(key): value for key, value in (values or {}).items()}
        self._where = where
        self._read: dict[str, list[Settings]] = {}
        self._reasons: dict[str, str] = {}
        self._differences: dict[str, str] = {}

    def __contains__(self, key: str) -> bool:
        return self._values.get(key) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def place(self, key: str) -> str:
        return f"{self._where}.{key}" if self._where else key

    def peek(self, key: str) -> Any:
        return self._values.get(key)

    def take(self, key: str, default: Any = None) -> Any:
        self._read.setdefault(key, [])
        return self._values[key] if key in self else default

    def number(self, key: str, default: float | None = None) -> float:
        given = self.take(key, default)
        value = read_literal(given) if isinstance(given, str) else given
        if type(value) not in (int, float) or not abs(value) < LARGEST:
            raise UserError(f"{self.place(key)} should be a number, but it is {given!r:.60}.")
        return value

    def count(self, key: str, default: int | None = None, *, most: float = 1e18) -> int:
        value = self.number(key, default)
        if value != int(value) or not 0 <= value <= most:
            raise UserError(
                f"{self.place(key)} should be a whole number from 0 to {most:g}, but it is {value}."
            )
        return int(value)

    def flag(self, key: str, default: bool) -> bool:
        value = self.take(key, default)
        if not isinstance(value, bool):
            raise UserError(f"{self.place(key)} should be true or false, but it is {value!r:.60}.")
        return value

    def choice(self, key: str, default: str, choices: tuple[str, ...]) -> str:
        return choose(self.place(key), str(self.take(key, default)), choices)

    def section(self, key: str) -> "Settings":
        if not self._read.get(key):
            self.adopt(key, Settings(self.peek(key), self.place(key)))
        return self._read[key][0]

    def sections(self, key: str) -> list["Settings"]:
        listed = self.peek(key)
        if not isinstance(listed, list) or not listed:
            raise UserError(f"{self.place(key)} should be a list, but it is {listed!r:.60}.")
        self._read[key] = [Settings(item, self.place(f"{key}.{index}")) for index, item in enumerate(listed)]
        return self._read[key]

    def adopt(self, key: str, section: "Settings") -> "Settings":
        """Lets `section` stand for what the key holds."""
        self._read[key] = [section]
        return section

    def drop(self, key: str, reason: str) -> None:
        """Has the key listed with that reason, if it is set."""
        self._reasons[key] = reason

    def differs(self, key: str, how: str) -> None:
        """Has the key listed even if it is not set, since its default does not mean the same here either."""
        self.take(key)
        self._differences[key] = how

    def accept(self, key: str, value: Any) -> None:
        """Counts the key as carried over if it has the one value that holds here anyway."""
        if self.peek(key) == value:
            self.take(key)

    def left_over(self, reasons: Mapping[str, str]) -> Iterator[str]:
        """Yields a line for each setting that was not carried over. `reasons` go by the key's last word."""
        for key, how in self._differences.items():
            yield self._line(key, how)
        for key in self._values | self._read:
            if key in self._read and key not in self._reasons:
                for section in self._read[key]:
                    yield from section.left_over(reasons)
            elif key in self:
                yield self._line(
                    key, self._reasons.get(key) or reasons.get(key, "there is no such option here")
                )

    def _line(self, key: str, reason: str) -> str:
        value = self.peek(key)
        shown = "" if isinstance(value, Mapping | list | None) else f"={' '.join(str(value).split()):.60}"
        return f"{self.place(key)}{shown}: {reason}"
