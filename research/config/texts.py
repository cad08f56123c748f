"""Text on its way into OmegaConf, which takes any `${` for the start of an interpolation."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from research.system.files import user_path

_OPENING = re.compile(r"(?<!\\)(\\*)\$\{")


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of plain values in which each text is changed. Keys stay."""
    if isinstance(value, Mapping):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def escaped(value: Any) -> Any:
    """What resolves to `value`."""
    return map_texts(value, lambda text: _OPENING.sub(r"\1\1\\${", text))


def escaped_for_instantiate(value: Any) -> Any:
    """Hydra's `instantiate` resolves its config in place, and again as it reads each value."""
    return escaped(escaped(value))


def with_real_paths_escaped(value: Any) -> Any:
    """A typed path that leads through a folder such as `a${seed}b` means that folder, if there is one."""
    return map_texts(value, _escape_real_path)


def _escape_real_path(text: str) -> str:
    if "${" not in text:
        return text
    ends = [match.start() for match in re.finditer(f"[/{re.escape(os.sep)}]", text)]
    for end in reversed([*ends, len(text)]):
        start = text[:end]
        if "${" in start and os.path.lexists(user_path(start)):
            return escaped(start) + text[end:]
    return text
