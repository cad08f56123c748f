"""What makes two runs one setting: their config, without the seed and what cannot affect the result."""

import json
from collections.abc import Collection, Iterator, Mapping
from hashlib import sha256
from typing import Any

# Logging, and what else leaves the learning itself as it was.
INCIDENTAL = (
    "train.log_every",
    "train.checkpoint_seconds",
    "logger",
    "wrappers.render_monitor",
    "env.port",
    "env.window",
    "env.connect_timeout",
    "env.timeout",
    "env.relaunches",
    "env.godot",
    "vec.threads",
    "vec.timeout",
    "import_paths",
    "resume",
    "trust_zip",
)


def flat_keys(values: Mapping[str, Any], left_out: Collection[str]) -> dict[str, Any]:
    """The values by dotted key, and the order of the wrappers."""
    order = [label for label in values.get("wrappers") or () if f"wrappers.{label}" not in left_out]
    return {"wrappers": order, **dict(_leaves(values, left_out))}


def setting_of(values: Mapping[str, Any]) -> dict[str, Any]:
    # The number of threads changes the rounding, as a seed changes the draws.
    return flat_keys(values, (*INCIDENTAL, "seed", "train.threads"))


def setting_id(values: Mapping[str, Any]) -> str:
    return sha256(json.dumps(setting_of(values), sort_keys=True, default=str).encode()).hexdigest()


def _leaves(
    node: Mapping[str, Any], left_out: Collection[str], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        if (key := f"{prefix}{name}") not in left_out:
            yield from _leaves(value, left_out, f"{key}.") if isinstance(value, Mapping) else [(key, value)]
