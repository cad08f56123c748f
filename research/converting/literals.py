"""Reads the Python that RL Zoo keeps in strings, such as `dict(net_arch=[64], activation_fn=nn.ReLU)`."""

import ast
from dataclasses import dataclass
from typing import Any

from research.config.config_file import MAX_DEPTH, bracket_depth

MAX_LENGTH = 10_000


@dataclass(frozen=True)
class Code:
    """An expression that is no plain value. It stays text."""

    text: str

    def __str__(self) -> str:
        return self.text


def read_literal(text: str) -> Any:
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
