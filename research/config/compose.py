"""Composes a config with Hydra."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from research.config.cleanup import clean_up, missing_header
from research.config.folders import BUILT_IN, Folders
from research.config.overrides import parse_override, quoted, single_value, tidy_overrides
from research.config.parse import Config, make_importable, parse_config
from research.config.source import search_path_of
from research.errors import UserError, suggest


def compose_config(overrides: Sequence[str], config_dir: str | os.PathLike[str] | None) -> Config:
    folders = Folders.at(config_dir)
    with composed(overrides, folders) as cfg:
        return parse_config(job_values(cfg, folders))


@contextmanager
def composed(overrides: Sequence[str], folders: Folders) -> Iterator[DictConfig]:
    """The config as a job gets it. Meanwhile `HydraConfig` is set, as it is in a job."""
    # The caller may be a Hydra application itself.
    outer_hydra, outer_config = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    try:
        with hydra_errors_explained(folders), initialize_config_dir(str(BUILT_IN), "train", "1.3"):
            try:
                cfg = _compose(overrides, folders, force=False)
            except ConfigCompositionException:
                cfg = _compose(overrides, folders, force=True)
            HydraConfig.instance().set_config(cfg)
            yield cfg
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = outer_hydra, outer_config


def _compose(overrides: Sequence[str], folders: Folders, *, force: bool) -> DictConfig:
    lines = tidy_overrides(overrides, folders, force=force)
    for line in lines:
        single_value(parse_override(line))
    return compose("config", [*lines, *search_path_overrides(folders)], return_hydra_config=True)


def search_path_overrides(folders: Folders) -> list[str]:
    return [f"hydra.searchpath=[{quoted(search_path_of(folders.user))}]"] if folders.user else []


def job_values(cfg: DictConfig, folders: Folders) -> dict:
    """The plain values of the job that `HydraConfig` describes."""
    keys = [str(key) for key in cfg if key != "hydra"]
    with hydra_errors_explained(folders):
        values = OmegaConf.to_container(OmegaConf.masked_copy(cfg, keys), resolve=True, throw_on_missing=True)
    assert isinstance(values, dict)
    if folders.user and isinstance(values.get("import_paths"), list):
        # The working directory is where `python -m` finds modules, and later commands may run elsewhere.
        own = [str(folders.user), HydraConfig.get().runtime.cwd]
        values["import_paths"] = list(dict.fromkeys([*values["import_paths"], *own]))
    if isinstance(values.get("import_paths"), list):
        make_importable([str(folder) for folder in values["import_paths"]])
    clean_up(values, job_keys(), folders)
    return values


def job_keys() -> list[str]:
    """The keys and groups that the job's command line sets."""
    return [parse_override(line).key_or_group for line in HydraConfig.get().overrides.task]


def job_words(folders: Folders) -> list[str]:
    """The arguments of `research.train` that ask for the job alone."""
    # Without a +, each gets the one that it needs when it is read again.
    lines = [line.removeprefix("++") for line in HydraConfig.get().overrides.task]
    return [*([f"--config-dir={folders.user}"] if folders.user else []), *lines]


@contextmanager
def hydra_errors_explained(folders: Folders) -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        source = str(error).partition(":")[0]
        # Hydra knows its plugins' choices too.
        choices = dict.fromkeys([*folders.choices(group), *(error.options or ())])
        raise UserError(f"{source}: there is no {group}/{name}. {suggest(name, choices)}") from None
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key or 'config'}: {str(error).splitlines()[0]}") from None
    except HydraException as error:
        if headless := re.match(r"In '(.+)': Could not override '\w+@experiment", str(error)):
            raise missing_header(f"{headless[1]}.yaml", "_global_") from None
        if "merge DictConfig with ListConfig" in str(error):
            raise UserError(
                f"{str(error).partition(':')[0]}: a section is set to a list. "
                "Choose wrappers under defaults, as in `- override /wrappers: [crop, one_hot]`."
            ) from None
        causes = (str(fault).splitlines()[:2] for fault in (error, error.__cause__) if fault)
        raise UserError(" ".join(line.strip() for lines in causes for line in lines)) from None
    except yaml.YAMLError as error:
        raise UserError(f"A config file is not valid YAML: {' '.join(str(error).split())}") from None
    except UnicodeDecodeError:
        raise UserError(
            f"A config file in {folders.user} is not UTF-8. Save it with that encoding."
        ) from None
