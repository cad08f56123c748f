"""Changes to a config that is resolved already, such as a stored run's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from research.config.compose import composed, resolved_job, unresolved
from research.config.folders import Folders
from research.config.hydra_errors import config_errors_explained
from research.config.overrides import with_value
from research.config.placement import place_at
from research.config.references import require_bounded, texts_in
from research.config.texts import escaped, with_real_paths_escaped


def with_changes(values: dict[str, Any], changes: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """`changes` are as typed, by dotted key. Their interpolations see `values`, and the run's `directory`."""
    interpolating = {}
    for key, value in changes.items():
        values = with_value(values, key, value)
        if any("${" in text for _, text in texts_in(value)):
            interpolating[key] = with_real_paths_escaped(value)
    if not interpolating:
        return values
    written = escaped(values)
    for key, value in interpolating.items():
        written = with_value(written, key, value)
    with composed([], Folders()) as defaults, config_errors_explained():
        cfg = OmegaConf.create({**written, "hydra": defaults.hydra})
        require_bounded(unresolved(cfg))
        place_at(cfg, directory)
        return resolved_job(cfg)
