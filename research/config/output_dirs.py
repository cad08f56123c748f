"""Values made from `${hydra:runtime.output_dir}`, which follow their run wherever it lies.

A config's `output_dirs` holds, for each such key, the directory that now stands in its value.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from research.config.texts import escaped, map_texts

OUTPUT_DIR = "${hydra:runtime.output_dir}"


def leaves(node: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        key = f"{prefix}{name}"
        yield from leaves(value, f"{key}.") if isinstance(value, Mapping) else [(key, value)]


def moved_to(values: Mapping[str, Any], directory: Path | str) -> dict[str, Any]:
    """The config of the same run in `directory`."""
    if not (recorded := _recorded(values)):
        return dict(values)
    moved = _rewritten(values, recorded, lambda text, old: text.replace(old, str(directory)) if old else text)
    return moved | {"output_dirs": dict.fromkeys(recorded, str(directory))}


def as_written(values: Mapping[str, Any]) -> dict[str, Any]:
    """What a config file has to hold to give these values, each run with its own directory."""
    written = _rewritten(values, _recorded(values), _with_interpolation)
    written.pop("output_dirs", None)
    return written


def _with_interpolation(text: str, directory: str | None) -> str:
    *before, last = escaped(text.split(directory) if directory else [text])
    # A backslash just before an interpolation would escape it.
    return OUTPUT_DIR.join([*(re.sub(r"(\\+)\Z", r"\1\1", part) for part in before), last])


def _recorded(values: Mapping[str, Any]) -> dict[str, str]:
    """The values need not have been checked yet."""
    recorded = values.get("output_dirs")
    pairs = recorded.items() if isinstance(recorded, Mapping) else ()
    return {key: directory for key, directory in pairs if isinstance(directory, str)}


def _rewritten(
    node: Mapping[Any, Any],
    recorded: Mapping[str, str],
    change: Callable[[str, str | None], str],
    prefix: str = "",
) -> dict[Any, Any]:
    """`change` takes a text and the directory that is recorded for its key."""

    def rewrite(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return _rewritten(value, recorded, change, f"{key}.")
        return map_texts(value, lambda text: change(text, recorded.get(key)))

    return {name: rewrite(f"{prefix}{name}", value) for name, value in node.items()}
