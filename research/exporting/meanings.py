"""Says in words what a part of an observation or an action holds, for ONNX's metadata and C#'s comments."""

from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from research.core.spaces.leaves import sizes_of, starts_of

MOST_LISTED = 16


def meaning_of(part: Any) -> str:
    """Describes a space, as in `a choice from 0 to 2` or `4 numbers from -1 to 1`."""
    size = prod(part.shape)
    shape = f" in the shape {'x'.join(map(str, part.shape))}" if len(part.shape) > 1 else ""
    if isinstance(part, spaces.MultiBinary):
        return f"{_counted(size, 'flag')} of 0 or 1{shape}"
    if isinstance(part, spaces.Box):
        noun = "number" if part.dtype.kind == "f" else "whole number"
        has_bounds = np.isfinite(part.low).any() or np.isfinite(part.high).any()
        bounds = _range(part.low, part.high) if has_bounds else ""
        return f"{_counted(size, noun)}{shape}{bounds}"
    starts = starts_of(part)
    return f"{_counted(size, 'choice')}{shape}{_range(starts, starts + sizes_of(part) - 1)}"


def _counted(count: int, noun: str) -> str:
    return f"a {noun}" if count == 1 else f"{count} {noun}s"


def _range(lows: Any, highs: Any) -> str:
    return f" from {_bound(lows, np.min)} to {_bound(highs, np.max)}"


def _bound(values: Any, outermost: Any) -> str:
    """Writes one bound for each number, or only the outermost where they are alike or many."""
    if len(np.unique(values)) == 1 or values.size > MOST_LISTED:
        return str(outermost(values))
    return f"[{', '.join(map(str, values.ravel()))}]"
