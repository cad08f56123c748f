"""Writes docs/reference.md from the schemas and their YAML files: python -m docs.write_reference"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, built_in_names, built_in_values
from research.config.schemas import SECTIONS, commands, schema_of
from research.config.schemas.playtest import PlaytestOptions
from research.config.schemas.run import RunOptions
from research.core.options import option_fields
from research.sweeps.space import DEFAULTS, Search

PAGE = Path(__file__).with_name("reference.md")
_COMMANDS = (
    commands.EvaluateOptions,
    commands.PlayOptions,
    PlaytestOptions,
    commands.GenerateOptions,
    commands.DesignOptions,
    commands.ExportOptions,
    commands.ReportOptions,
    commands.ConvertOptions,
    commands.DashboardOptions,
)


def reference() -> str:
    defaults = built_in_values("config")
    lines = [
        "# Config reference",
        "",
        "Every key with its default. `python -m docs.write_reference` writes this page.",
    ]
    lines += _table("Every run", RunOptions, defaults, "")
    for name, schema in SECTIONS.items():
        lines += _table(f"`{name}`", schema, defaults[name], f"{name}.")
    for group in (*SINGLE_GROUPS, *LIST_GROUPS):
        for name in built_in_names(group):
            values, prefix = (
                built_in_values(group, name),
                f"{group}.{name}." if group in LIST_GROUPS else f"{group}.",
            )
            lines += _table(f"`{group}={name}`", schema_of(group, name), values.get(group, values), prefix)
    lines += _table("`research.tune`", Search, DEFAULTS, "search.")
    for command in _COMMANDS:
        name = command.__name__.removesuffix("Options").lower()
        lines += _table(f"`research.{name}`", command, built_in_values(name), "")
    return "\n".join(lines) + "\n"


def _table(title: str, schema: Any, values: Mapping[str, Any], prefix: str) -> Iterator[str]:
    if option_fields(schema):
        yield from ("", f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|")
    for entry in option_fields(schema):
        value = values.get(entry.name, "???")
        shown = (
            "required" if value == "???" else f"`{value if isinstance(value, str) else json.dumps(value)}`"
        )
        yield f"| `{prefix}{entry.name}` | {shown} | {entry.metadata['description']} |"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
