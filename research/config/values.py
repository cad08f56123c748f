"""A config as plain values: nested dicts that are addressed by dotted keys, and in which `${` is text.

Values made from `${hydra:runtime.output_dir}` follow their run wherever it lies. For each such key, a
config's `output_dirs` holds the directory that now stands in its value.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

OUTPUT_DIR = "${hydra:runtime.output_dir}"
_OPENING = re.compile(r"(?<!\\)(\\*)\$\{")


def is_among(key: str, keys: Iterable[str]) -> bool:
    """Whether the dotted `key` is one of `keys`, or lies below one."""
    return any(f"{key}.".startswith(f"{other}.") for other in keys)


def leaves(node: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is no dict, with its dotted key."""
    for name, value in node.items():
        key = f"{prefix}{name}"
        yield from leaves(value, f"{key}.") if isinstance(value, Mapping) else [(key, value)]


def texts_in(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each string in `value`, with the keys and list indices that lead to it."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for name, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(child, (*path, str(name)))


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of `value` in which each string is changed. Keys stay."""
    if isinstance(value, Mapping):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def with_value(values: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A copy of `values` in which the dotted `key` holds `value`."""
    node = result = deepcopy(dict(values))
    *parents, last = key.split(".")
    for parent in parents:
        if not isinstance(node.get(parent), dict):
            node[parent] = {}
        node = node[parent]
    node[last] = value
    if isinstance(listed := result.get("from_env"), dict):  # What is set here is no reference.
        result["from_env"] = {other: mark for other, mark in listed.items() if not is_among(other, [key])}
    return result


def escaped(value: Any) -> Any:
    """What OmegaConf resolves to `value`. It takes any other `${` for the start of an interpolation."""
    return map_texts(value, lambda text: _OPENING.sub(r"\1\1\\${", text))


def before_interpolation(text: str) -> str:
    """Doubles the backslashes at the end of `text`, which would escape an interpolation that follows."""
    return re.sub(r"(\\+)\Z", r"\1\1", text)


def moved_to(values: Mapping[str, Any], directory: Path | str) -> dict[str, Any]:
    """The config of the same run in `directory`."""
    if not (recorded := _output_dirs(values)):
        return dict(values)
    moved = _rewritten(values, recorded, lambda text, old: text.replace(old, str(directory)) if old else text)
    return moved | {"output_dirs": dict.fromkeys(recorded, str(directory))}


def as_written(values: Mapping[str, Any]) -> dict[str, Any]:
    """What a config file has to hold to give these values, each run with its own directory."""
    written = _rewritten(values, _output_dirs(values), _with_interpolation)
    written.pop("output_dirs", None)
    return written


def _with_interpolation(text: str, directory: str | None) -> str:
    *before, last = escaped(text.split(directory) if directory else [text])
    return OUTPUT_DIR.join([*map(before_interpolation, before), last])


def _output_dirs(values: Mapping[str, Any]) -> dict[str, str]:
    """The well-formed entries of `output_dirs`, since the values may not have been checked yet."""
    recorded = values.get("output_dirs")
    pairs = recorded.items() if isinstance(recorded, Mapping) else ()
    return {key: directory for key, directory in pairs if isinstance(directory, str)}


def _rewritten(
    node: Mapping[Any, Any],
    recorded: Mapping[str, str],
    change: Callable[[str, str | None], str],
    prefix: str = "",
) -> dict[Any, Any]:
    """Applies `change` to each string and the directory that is `recorded` for its key."""

    def rewrite(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return _rewritten(value, recorded, change, f"{key}.")
        return map_texts(value, lambda text: change(text, recorded.get(key)))

    return {name: rewrite(f"{prefix}{name}", value) for name, value in node.items()}
