"""Changes to a config that is resolved already, such as a stored run's."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from research.config.compose import composed, resolved_job, unresolved
from research.config.environment import with_live_references
from research.config.folders import Folders
from research.config.hydra_errors import config_errors_explained
from research.config.overrides import with_value
from research.config.parse import SECTIONS
from research.config.placement import place_at
from research.config.references import require_bounded, texts_in
from research.config.texts import escaped, with_real_paths_escaped
from research.core.errors import UserError

# The options that only training reads, each with the one that does the same for a command that plays.
_FOR_TRAINING = {
    **dict.fromkeys(["train.steps", "train.minutes", "train.until", "train.log_every"]),
    **dict.fromkeys(["train.checkpoint_seconds", "versus.pool_size", "versus.pool_every"]),
    **dict.fromkeys(["eval.every", "eval.metric"]),
    "eval.episodes": "episodes",
    "eval.final_episodes": "episodes",
    "eval.seed": "seed",
}


def with_changes(values: dict[str, Any], changes: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """`changes` are as typed, by dotted key. Their interpolations see `values`, and the run's `directory`."""
    interpolating = {}
    for key, value in _by_option(changes):
        values = with_value(values, key, value)
        if any("${" in text for _, text in texts_in(value)):
            interpolating[key] = with_real_paths_escaped(value)
    if not interpolating:
        return values
    written = with_live_references(escaped(values), values)
    for key, value in interpolating.items():
        written = with_value(written, key, value)
    with composed([], Folders()) as defaults, config_errors_explained():
        cfg = OmegaConf.create({**written, "hydra": defaults.hydra})
        require_bounded(unresolved(cfg))
        place_at(cfg, directory)
        changed = resolved_job(cfg)
    # The run's own references keep their fingerprints, which say what it was trained with.
    fingerprints = {**changed.get("from_env", {}), **values.get("from_env", {})}
    return with_live_references(changed, values) | {"from_env": fingerprints}


def _by_option(changes: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Splits a whole section into its options, and refuses those that playing would ignore."""
    for key, value in changes.items():
        if key in SECTIONS and isinstance(value, Mapping):
            yield from _by_option({f"{key}.{name}": item for name, item in value.items()})
        elif (option := ".".join(key.split(".")[:2])) in _FOR_TRAINING:
            advice = f"Use {_FOR_TRAINING[option]}= instead" if _FOR_TRAINING[option] else "Leave it out"
            raise UserError(f"{key} is for training, and has no effect here. {advice}.")
        else:
            yield key, value
