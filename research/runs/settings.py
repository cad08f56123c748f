"""What makes two runs one setting: their config, without the seed and what cannot affect the result."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import Field, fields
from hashlib import sha256
from typing import Any

from research.config.folders import SINGLE_GROUPS, built_in_names
from research.config.schemas import SECTIONS, schema_of
from research.config.schemas.run import RunOptions
from research.config.values import OUTPUT_DIR, moved_to
from research.core.options import Role

# The sections in which every option has that role.
_WHOLE_SECTIONS = {Role.INCIDENTAL: ("logger", "wrappers.render_monitor"), Role.CHANGEABLE: ("eval",)}


def options_of(values: Mapping[str, Any]) -> list[tuple[str, Field]]:
    """The options that the schemas of a config declare, each with its dotted key."""
    schemas: dict[str, type] = {"": RunOptions} | {f"{name}.": schema for name, schema in SECTIONS.items()}
    parts = [(group, group, values.get(group) or {}) for group in SINGLE_GROUPS]
    parts += [("wrappers", f"wrappers.{label}", node) for label, node in values.get("wrappers", {}).items()]
    for group, where, node in parts:
        name = str(node.get("name")).lower()
        # A user's class may have an argument called `name`.
        if name in built_in_names(group) and (group == "env" or "_target_" not in node):
            schemas[f"{where}."] = schema_of(group, name)
    return [(prefix + entry.name, entry) for prefix, schema in schemas.items() for entry in fields(schema)]


def changeable_keys(values: Mapping[str, Any]) -> list[str]:
    """The keys that may differ when a run is continued."""
    return [*keys_with_role(values, Role.INCIDENTAL), *keys_with_role(values, Role.CHANGEABLE)]


def keys_with_role(values: Mapping[str, Any], role: Role) -> list[str]:
    """The dotted keys of a config that their schemas give that role."""
    keys = [key for key, entry in options_of(values) if entry.metadata["role"] is role]
    if role is Role.INCIDENTAL:
        keys += values.get("incidental") or []
    return [*keys, *_WHOLE_SECTIONS[role]]


def flat_keys(values: Mapping[str, Any], left_out: Collection[str]) -> dict[str, Any]:
    """The values by dotted key, and the order of the wrappers. A run's own directory has one name in all."""
    values = moved_to(values, OUTPUT_DIR)
    order = [label for label in values.get("wrappers") or () if f"wrappers.{label}" not in left_out]
    flat = {"wrappers": order, **dict(_leaves(values, left_out))}
    # The same reference to an environment variable may have stood for different values.
    marks = values.get("from_env", {})
    return flat | {key: f"{flat[key]} #{mark[:6]}" for key, mark in marks.items() if mark and key in flat}


def setting_of(values: Mapping[str, Any]) -> dict[str, Any]:
    # The number of threads changes the rounding, as a seed changes the draws.
    return flat_keys(values, (*keys_with_role(values, Role.INCIDENTAL), "seed", "train.threads"))


def setting_id(values: Mapping[str, Any]) -> str:
    return sha256(json.dumps(setting_of(values), sort_keys=True, default=str).encode()).hexdigest()


def _leaves(
    node: Mapping[str, Any], left_out: Collection[str], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        if (key := f"{prefix}{name}") not in left_out:
            yield from _leaves(value, left_out, f"{key}.") if isinstance(value, Mapping) else [(key, value)]
