"""Writes a composed config as an experiment file that needs no other file of the user's."""

from typing import Any

from omegaconf import OmegaConf

from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, built_in_names
from research.config.output_dirs import as_written


def experiment_text(values: dict[str, Any], summary: str) -> str:
    """Built-ins are chosen under `defaults`, so that the command line can still replace them."""
    body, defaults = as_written(values), []
    for group in filter(body.get, SINGLE_GROUPS):
        built_in = body[group].get("name") in built_in_names(group)
        defaults.append({f"override /{group}": body[group].pop("name") if built_in else None})
    for group in LIST_GROUPS:
        members = body[group]
        built_in = all(node.get("name") == label in built_in_names(group) for label, node in members.items())
        defaults.append(
            {f"override /{group}": [node.pop("name") for node in members.values()] if built_in else []}
        )
    return f"# @package _global_\n# {summary}\n" + OmegaConf.to_yaml({"defaults": defaults, **body})
