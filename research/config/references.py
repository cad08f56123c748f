"""What a config's interpolations refer to, found without resolving them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from research.config.config_file import MAX_VALUES
from research.core.errors import UserError

Key = tuple[str, ...]

# After an even number of backslashes: an optional resolver, leading dots, and as much of a key as is fixed.
_INTERPOLATION = re.compile(
    r"""(?<!\\)(?:\\\\)*\$\{\s*(?:([\w.]+)\s*:\s*['"]?)?(\.*)([^${}:,'"\s\\]*)(?=(\$?))"""
)
_RESOLVERS_OF_KEYS = ("", "oc.select", "oc.deprecated", "oc.dict.keys", "oc.dict.values")
# It stands for the part of a key that another interpolation gives.
_ANY = "*"
_CHARACTERS_PER_VALUE = 100


def texts_in(value: Any, key: Key = ()) -> Iterator[tuple[Key, str]]:
    if isinstance(value, str):
        yield key, value
    for name, child in _children(value).items():
        yield from texts_in(child, (*key, name))


def is_among(key: str, keys: Iterable[str]) -> bool:
    """Whether the dotted `key` is one of `keys`, or lies below one."""
    return any(f"{key}.".startswith(f"{other}.") for other in keys)


def references(text: str, key: Key) -> Iterator[Key]:
    """The keys that the text at `key` refers to. That of `${hydra:job.num}` is `hydra.job.num`."""
    for resolver, dots, path, is_nested in _INTERPOLATION.findall(text):
        parts = re.split(r"[.\[]", path.replace("]", "").removeprefix("["))
        if is_nested:
            parts[-1] = _ANY
        if resolver == "hydra":
            yield ("hydra", *parts)
        elif resolver in _RESOLVERS_OF_KEYS:
            yield (*(key[: -len(dots)] if dots else ()), *parts)


def hydra_keys(values: Any) -> Iterator[tuple[Key, str]]:
    """For each `${hydra:KEY}`, where it stands and its KEY."""
    for key, text in texts_in(values):
        for resolver, _, path, is_nested in _INTERPOLATION.findall(text):
            if resolver == "hydra" and not is_nested:
                yield key, path


def require_bounded(values: dict[Any, Any]) -> None:
    """Interpolations multiply as aliases do, and OmegaConf resolves each anew wherever it is used."""
    sizes: dict[Key, int] = {}

    def size(value: Any, key: Key) -> int:
        if key not in sizes:
            sizes[key] = 1  # For a circle, which OmegaConf finds itself.
            total = 1 + sum(size(child, (*key, name)) for name, child in _children(value).items())
            if isinstance(value, str):
                total += len(value) // _CHARACTERS_PER_VALUE
                total += sum(size_at(values, (), wanted) for wanted in references(value, key))
            if total > 2 * MAX_VALUES:
                raise UserError(
                    f"{'.'.join(key) or 'The config'} has more than {2 * MAX_VALUES:,} values, "
                    "counting what interpolations repeat."
                )
            sizes[key] = total
        return sizes[key]

    def size_at(value: Any, key: Key, rest: Key) -> int:
        if not rest or isinstance(value, str):
            return size(value, key)
        children = _children(value)
        names = children.keys() if rest[0] == _ANY else children.keys() & {rest[0]}
        return max((size_at(children[name], (*key, name), rest[1:]) for name in names), default=1)

    size(values, ())


def _children(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(index): child for index, child in enumerate(value)}
    if isinstance(value, dict):
        return {str(name): child for name, child in value.items()}
    return {}
