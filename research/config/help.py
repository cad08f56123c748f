"""The text of `--help`, made from the config folders and the schemas."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, Folders, built_in_names
from research.config.parse import SECTIONS, schema_of
from research.config.schemas.run import RunOptions


def option_lines(schema: Any, values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for entry in fields(schema):
        value = values.get(entry.name, "???")
        setting = f"{prefix}{entry.name}={value if isinstance(value, str) else json.dumps(value)}"
        yield f"  {setting:<42}  {entry.metadata['description']}"


def training_help(folders: Folders, values: Mapping[str, Any]) -> str:
    lines = ["experiments (+experiment=NAME):"]
    lines += [f"  {name:<24}  {_summary(path)}" for name, path in folders.choices("experiment").items()]
    lines += [
        "",
        "groups (GROUP=NAME; wrappers, callbacks and logger take a list, as in wrappers=[crop,one_hot]):",
    ]
    lines += [
        f"  {group:<10}  {', '.join(folders.choices(group))}" for group in (*SINGLE_GROUPS, *LIST_GROUPS)
    ]
    lines += ["", "options of this config (KEY=VALUE):", *option_lines(RunOptions, values)]
    for name, schema in SECTIONS.items():
        lines += option_lines(schema, values[name], f"{name}.")
    nodes = [(group, group, values[group]) for group in SINGLE_GROUPS if group in values]
    nodes += [
        (group, f"{group}.{label}", node) for group in LIST_GROUPS for label, node in values[group].items()
    ]
    for group, where, node in nodes:
        if node.get("name") in built_in_names(group):
            lines += option_lines(schema_of(group, node["name"]), node, f"{where}.")
    return "\n".join(lines)


def _summary(path: Path) -> str:
    """An experiment's first comment."""
    comments = (
        line[1:].strip() for line in path.read_text("utf-8", "replace").splitlines() if line[:1] == "#"
    )
    return next((comment for comment in comments if not comment.startswith("@")), "")
