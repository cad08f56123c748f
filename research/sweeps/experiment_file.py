"""Writes a composed config as an experiment file that needs no other file of the user's."""

from typing import Any

from omegaconf import OmegaConf

from research.config.environment import with_live_references
from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, built_in_names
from research.config.output_dirs import OUTPUT_DIR, as_written, moved_to


def experiment_text(values: dict[str, Any], summary: str) -> str:
    """Built-ins are chosen under `defaults`, so that the command line can still replace them."""
    body = with_live_references(as_written(values), moved_to(values, OUTPUT_DIR))
    defaults = []
    for group in filter(body.get, SINGLE_GROUPS):
        built_in = body[group].get("name") in built_in_names(group)
        defaults.append({f"override /{group}": body[group].pop("name") if built_in else None})
    for group in LIST_GROUPS:
        members = body[group]
        names = [node.get("name") for node in members.values()]
        # A defaults list gives each member its file's name as its label.
        built_in = names == list(members) and all(name in built_in_names(group) for name in names)
        if built_in:
            for node in members.values():
                del node["name"]
        defaults.append({f"override /{group}": names if built_in else []})
    return f"# @package _global_\n# {summary}\n" + OmegaConf.to_yaml({"defaults": defaults, **body})
