"""Composes a config with Hydra, and resolves it into a job's plain values."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from research.config.cleanup import clean_up
from research.config.dict_config import resolved
from research.config.environment import with_references
from research.config.folders import BUILT_IN, REQUIRED_GROUPS, Folders
from research.config.hydra_errors import BUILD_ON_CONFIG, composition_errors_explained
from research.config.hydra_private import get_overrides_dirname, own_hydra
from research.config.imports import make_importable
from research.config.output_dirs import leaves
from research.config.overrides import parse_override, single_value, tidy_overrides
from research.config.parse import Config, parse_config
from research.config.placement import place_alone, set_hydra_values
from research.config.references import hydra_keys, is_among, references, require_bounded, texts_in
from research.config.source import BUDGETS, search_path_of
from research.config.texts import escaped
from research.core.errors import UserError, suggest, warn_once

_CHOSEN_TWICE = re.compile(r"Multiple values for (\S+)\. |(\S+) appears more than once")
_JOB_NUMBERS = ("job.num", "job.id")


def compose_config(
    overrides: Sequence[str], config_dir: str | os.PathLike[str] | None, config_name: str | None = None
) -> Config:
    folders = Folders.at(config_dir, config_name)
    with composed(overrides, folders) as cfg:
        return parse_config(job_values(cfg, folders))


def hydra_for(folders: Folders) -> AbstractContextManager[object]:
    """Meanwhile `GlobalHydra` sees these folders."""
    return own_hydra(str(BUILT_IN), [search_path_of(folders.user)] if folders.user else [])


@contextmanager
def composed(overrides: Sequence[str], folders: Folders, *, new_keys: bool = True) -> Iterator[DictConfig]:
    """The config, not yet resolved. Meanwhile `HydraConfig` is set, as it is in a job.

    With `new_keys`, a key needs no +, which leaves it to the schemas to refuse one and name the nearest.
    """
    with hydra_for(folders):
        for line in overrides:
            single_value(parse_override(line))
        with composition_errors_explained(folders):
            try:
                cfg = _compose(tidy_overrides(overrides, folders, force=False), folders)
            except ConfigCompositionException:
                if not new_keys:
                    raise
                cfg = _compose(tidy_overrides(overrides, folders, force=True), folders)
            require_bounded(unresolved(cfg))
        # Hydra puts these two in as they are, and would then resolve a `${` in them.
        texts = {"runtime.cwd": os.getcwd(), "job.override_dirname": _override_dirname(cfg, overrides)}  # noqa: PTH109
        set_hydra_values(cfg, escaped(texts))
        yield cfg


def _compose(lines: list[str], folders: Folders) -> DictConfig:
    try:
        loader = GlobalHydra.instance().config_loader()
        return loader.load_configuration(folders.primary, lines, RunMode.RUN, from_shell=False)
    except ConfigCompositionException as error:
        twice = _CHOSEN_TWICE.match(str(error))
        added = f"+{twice[1] or twice[2]}=" if twice else None
        if added is None or not any(line.startswith(added) for line in lines):
            raise
    # One of the user's files has given the group a default, so it takes no +.
    return _compose([line[1:] if line.startswith(added) else line for line in lines], folders)


def _override_dirname(cfg: DictConfig, lines: Sequence[str]) -> str:
    """From the overrides as they were typed."""
    typed = [override for override in map(parse_override, lines) if not override.is_hydra_override()]
    return get_overrides_dirname(typed, **resolved(cfg, "hydra", "job", "config", "override_dirname"))


def unresolved(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=False)


def job_values(cfg: DictConfig, folders: Folders) -> dict[str, Any]:
    """The plain values of the job. One that has not been placed is a single run."""
    if OmegaConf.is_missing(cfg.hydra.runtime, "output_dir"):
        place_alone(cfg)
    values = resolved_job(cfg)
    if folders.has_own_primary and not values.keys() >= set(REQUIRED_GROUPS):
        raise UserError(
            f"{folders.primary}.yaml lacks one of {', '.join(REQUIRED_GROUPS)}. {BUILD_ON_CONFIG}"
        )
    if values.get("resume"):
        _require_typed_references(cfg, job_keys(folders))
    if folders.user and isinstance(paths := values.setdefault("import_paths", []), list):
        # The working directory is where `python -m` finds modules, and later commands may run elsewhere.
        own = [str(folders.user), HydraConfig.get().runtime.cwd]
        paths += [folder for folder in dict.fromkeys(own) if folder not in paths]
    if isinstance(values.get("import_paths"), list):
        make_importable([str(folder) for folder in values["import_paths"]])
    clean_up(values, job_keys(folders), folders)
    return values


def resolved_job(cfg: DictConfig) -> dict[str, Any]:
    """Everything but Hydra's own section, with `output_dirs` and `from_env` filled in."""
    _check_hydra_keys(cfg)
    with job_environment(cfg):
        values = _job_part(cfg)
        followers = _made_from_output_dir(cfg, values)
    values = with_references(values, partial(resolved, cfg), partial(job_environment, cfg))
    if followers and isinstance(recorded := values.setdefault("output_dirs", {}), dict):
        recorded |= followers
    return values


@contextmanager
def job_environment(cfg: DictConfig) -> Iterator[None]:
    """Sets the variables of `hydra.job.env_set`."""
    variables = resolved(cfg, "hydra", "job", "env_set")
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise UserError(f"hydra.job.env_set: {name!r} cannot be set to {value!r}.")
    with env_override(variables):
        yield


def _job_part(cfg: DictConfig) -> dict[Any, Any]:
    return {key: resolved(cfg, key) for key in cfg if key != "hydra"}


def _made_from_output_dir(cfg: DictConfig, values: dict[str, Any]) -> dict[str, str]:
    """The keys that hold the job's directory, and would hold another for a job that lay elsewhere."""
    directory = resolved(cfg, "hydra", "runtime", "output_dir")
    holding = {
        key: value for key, value in leaves(values) if any(directory in text for _, text in texts_in(value))
    }
    if not holding:
        return {}
    places = ("runtime.output_dir", "run.dir", "sweep.subdir")
    written = dict(leaves(unresolved(cfg.hydra)))
    set_hydra_values(cfg, dict.fromkeys(places, "elsewhere"))
    elsewhere = dict(leaves(_job_part(cfg)))
    set_hydra_values(cfg, {key: written[key] for key in places})
    return {key: directory for key, value in holding.items() if elsewhere.get(key) != value}


def _check_hydra_keys(cfg: DictConfig) -> None:
    """Hydra gives None for a key that it does not have."""
    written = unresolved(cfg)
    hydra = written.pop("hydra")
    for key, wanted in hydra_keys(written):
        where = f"{'.'.join(key)}: ${{hydra:{wanted}}}"
        node = hydra
        for name in wanted.replace("[", ".").replace("]", "").split("."):
            if not isinstance(node, dict) or wanted.startswith("runtime.choices."):
                break  # A group that was not chosen has None by right.
            if name not in node:
                raise UserError(f"{where} does not exist. {suggest(wanted, dict(leaves(hydra)))}")
            node = node[name]
        if node == "???":
            warn_once(f"{where} is None, since only the jobs of a sweep have one.")


def _require_typed_references(cfg: DictConfig, typed: list[str]) -> None:
    """A resumed run takes its other values from its directory, which composition knows nothing of."""
    if "experiment" in typed:
        return
    for key, text in texts_in(unresolved(cfg)):
        if ".".join(key) not in typed or key == ("resume",):
            continue
        for wanted in references(text, key):
            if wanted[0] != "hydra" and not is_among(".".join(wanted), typed):
                raise UserError(
                    f"{'.'.join(key)} refers to {'.'.join(wanted)}, which resume takes from the run. "
                    "Type the value itself."
                )


def job_overrides() -> list[str]:
    """The job's overrides, without those of Hydra's own section."""
    return unresolved(HydraConfig.get().overrides.task)


def typed_budgets() -> dict[str, Any]:
    """The budgets that the job's command line gives a value, by their names under `train`."""
    typed = {override.key_or_group: override.value() for override in map(parse_override, job_overrides())}
    return {unit: typed[f"train.{unit}"] for unit in BUDGETS if typed.get(f"train.{unit}") is not None}


def job_keys(folders: Folders) -> list[str]:
    """The keys and groups that the job's command line sets. `--config-name` counts as an experiment."""
    keys = [parse_override(line).key_or_group for line in job_overrides()]
    return [*keys, "experiment"] if folders.has_own_primary else keys


def job_words(cfg: DictConfig, folders: Folders) -> list[str]:
    """The arguments of `research.train` that ask for the job alone."""
    words = [f"--config-dir={folders.user}"] if folders.user else []
    if folders.has_own_primary:
        words.append(f"--config-name={folders.primary}")
    # Without a +, each gets the one that it needs when it is read again.
    words += [line.removeprefix("++") for line in job_overrides()]
    written = unresolved(cfg)
    hydra = dict(leaves(written.pop("hydra")))
    wanted = {".".join(other) for key, text in texts_in(written) for other in references(text, key)}
    numbers = [key for key in _JOB_NUMBERS if f"hydra.{key}" in wanted and hydra[key] != "???"]
    return [*words, *(f"hydra.{key}={hydra[key]}" for key in numbers)]
