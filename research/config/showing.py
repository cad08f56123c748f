"""`--cfg` and `--info`, which show a config instead of running it."""

import logging
from collections.abc import Sequence
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import InterpolationToMissingValueError, MissingMandatoryValue

from research.config.compose import composed, job_overrides, unresolved
from research.config.folders import Folders
from research.config.hydra_errors import config_errors_explained
from research.config.placement import place_alone
from research.config.texts import escaped

INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def show_config(lines: Sequence[str], folders: Folders, part: str, *, resolve: bool) -> None:
    """`part` is job, hydra or all."""
    with composed(lines, folders, new_keys=False) as cfg, config_errors_explained():
        if resolve:
            place_alone(cfg)
        keys = [key for key in cfg if part == "all" or (key == "hydra") == (part == "hydra")]
        written = unresolved(cfg)
        shown = {key: _filled_in(cfg, key) if resolve else written[key] for key in keys}
        if part == "hydra":
            del shown["hydra"]["help"], shown["hydra"]["hydra_help"]
        print(OmegaConf.to_yaml(shown), end="")


def _filled_in(node: Any, key: Any) -> Any:
    """As a file would hold it. `OmegaConf.resolve` would resolve again what another value refers to."""
    try:
        value = node[key]
    except (MissingMandatoryValue, InterpolationToMissingValueError):
        return "???"
    if isinstance(value, DictConfig):
        return {name: _filled_in(value, name) for name in value}
    if isinstance(value, ListConfig):
        return [_filled_in(value, index) for index in range(len(value))]
    return escaped(value)


def show_info(lines: Sequence[str], folders: Folders, topic: str) -> None:
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    with composed(lines, folders, new_keys=False) as cfg, config_errors_explained():
        hydra = GlobalHydra.instance().hydra
        assert hydra is not None
        try:
            hydra.show_info(
                topic, folders.primary, [*unresolved(cfg.hydra.overrides.hydra), *job_overrides()]
            )
        finally:
            # Hydra prints through the root logger, and leaves it so.
            root.handlers = handlers
            root.setLevel(level)
