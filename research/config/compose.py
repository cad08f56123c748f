"""Composes a config with Hydra, and resolves it into a job's plain values."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.errors import MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override

from research.config.cleanup import clean_up
from research.config.config_file import BUDGETS
from research.config.environment import with_references
from research.config.folders import REQUIRED_GROUPS, Folders
from research.config.hydra_private import (
    errors_explained,
    get_overrides_dirname,
    isolated_hydra,
    resolved,
    unresolved,
    within_limit,
)
from research.config.imports import make_importable
from research.config.overrides import for_hydra, parse_override, search_path_overrides
from research.config.values import escaped, leaves, texts_in
from research.core.errors import RunError, UserError, suggest
from research.system.files import user_path

if TYPE_CHECKING:
    from research.config.parse import Config


class JobEndedError(RunError):
    """Tells Hydra's callbacks that a job did not finish. The user hears of that in another way."""


def compose_config(
    overrides: Sequence[str], config_dir: str | os.PathLike[str] | None, config_name: str | None = None
) -> "Config":
    """The checked config of a single run."""
    from research.config.parse import parse_config  # The schemas load NumPy and Numba.

    with composed(overrides, Folders.at(config_dir, config_name)) as job:
        job.place_alone()
        return parse_config(job.values())


@contextmanager
def composed(overrides: Sequence[str], folders: Folders) -> Iterator["Composition"]:
    """Composes a config. Meanwhile `GlobalHydra` and `HydraConfig` are set, as they are in a job."""
    with isolated_hydra(folders, search_path_overrides(overrides)) as (hydra, folders):
        lines = for_hydra(overrides, folders)
        with within_limit():
            try:
                cfg = hydra.compose_config(folders.primary, lines, RunMode.RUN)
            except MissingConfigException as error:
                group, _, name = str(error.missing_cfg_file).rpartition("/")
                hint = suggest(name, error.options or folders.choices(group))
                raise UserError(f"There is no config file {error.missing_cfg_file}. {hint}") from None
        job = Composition(cfg, folders)
        # Hydra has named the job after the overrides as it got them, and not as they were typed.
        typed = [override for override in map(parse_override, overrides) if not override.is_hydra_override()]
        dirname = get_overrides_dirname(typed, **job.read("hydra", "job", "config", "override_dirname"))
        job.set_hydra({"job.override_dirname": escaped(dirname)})
        yield job


@dataclass(frozen=True)
class Composition:
    """A composed config that is not resolved yet.

    Hydra gives a job its directory and number only once it runs. The `place` methods do that beforehand,
    so that the job can be checked before anything is written.
    """

    cfg: DictConfig
    folders: Folders

    def read(self, *path: Any) -> Any:
        """The resolved value under the keys `path`."""
        with within_limit():
            return resolved(self.cfg, *path)

    def set_hydra(self, values: Mapping[str, Any]) -> None:
        """Sets values by their dotted keys below `hydra`. `${hydra:KEY}` then gives this config's."""
        with errors_explained(), flag_override(self.cfg.hydra, "readonly", False):
            for key, value in values.items():
                OmegaConf.update(self.cfg.hydra, key, value, merge=False)
        self.make_current()

    def make_current(self) -> None:
        # `set_config` would copy the section each time, which takes a tenth of a composition.
        HydraConfig.instance().cfg = self.cfg  # type: ignore[assignment]

    @property
    def overrides(self) -> list[str]:
        """The overrides as Hydra got them, without those of its own section."""
        return unresolved(self.cfg.hydra.overrides.task)

    @property
    def typed(self) -> dict[str, Any]:
        """What the command line sets, by key or group. `--config-name` counts as an experiment."""
        typed = {override.key_or_group: override.value() for override in map(parse_override, self.overrides)}
        return typed | {"experiment": None} if self.folders.has_custom_primary else typed

    def typed_budgets(self) -> dict[str, Any]:
        """The budgets that the command line gives a value, by their names under `train`."""
        typed = self.typed
        return {unit: typed[f"train.{unit}"] for unit in BUDGETS if typed.get(f"train.{unit}") is not None}

    def typed_directories(self) -> set[str]:
        """Which of `hydra.run.dir` and `hydra.sweep.dir` the command line sets, as run and sweep."""
        keys = {parse_override(line).key_or_group for line in unresolved(self.cfg.hydra.overrides.hydra)}
        return {section for section in ("run", "sweep") if f"hydra.{section}.dir" in keys}

    def arguments(self) -> list[str]:
        """The arguments of `research.train` that ask for this job alone."""
        arguments = [f"--config-dir={self.folders.user}"] if self.folders.user else []
        if self.folders.has_custom_primary:
            arguments.append(f"--config-name={self.folders.primary}")
        arguments += search_path_overrides(unresolved(self.cfg.hydra.overrides.hydra))
        arguments += [line.removeprefix("++") for line in self.overrides]
        written = unresolved(self.cfg)
        job = written.pop("hydra")["job"]
        numbers = [name for name in ("num", "id") if f"job.{name}" in str(written) and job[name] != "???"]
        return [*arguments, *(f"hydra.job.{name}={job[name]}" for name in numbers)]

    def place_alone(self) -> Path:
        """Makes it the config of a single run, and returns that run's directory."""
        # For now an interpolation, so that a directory which is named after itself is found out.
        self.set_hydra({"mode": RunMode.RUN, "runtime.output_dir": "${hydra.run.dir}"})
        resume = self.read("resume") if "resume" in list(self.cfg) else None
        directory = _absolute(resume or self.read("hydra", "run", "dir"))
        if "run" in self.typed_directories() and directory != _absolute(self.read("hydra", "run", "dir")):
            raise UserError(
                "resume continues a run in its own directory, so hydra.run.dir would have no effect. "
                "To go on elsewhere, copy the run and resume the copy."
            )
        self.place_at(directory)
        return directory

    def place_at(self, directory: Path) -> None:
        self.set_hydra(dict.fromkeys(("run.dir", "runtime.output_dir"), str(_absolute(directory))))

    def place_sweep(self, section: str = "sweep") -> Path:
        """Makes it the config of a whole sweep, and returns the directory that `hydra.SECTION.dir` names."""
        if section == "sweep" and self.typed_directories() == {"run"}:
            raise UserError("hydra.run.dir is for a single run. Set hydra.sweep.dir for a sweep.")
        self.set_hydra({"mode": RunMode.MULTIRUN, "runtime.output_dir": f"${{hydra.{section}.dir}}"})
        directory = _absolute(self.read("hydra", section, "dir"))
        self.set_hydra(dict.fromkeys(("sweep.dir", "runtime.output_dir"), str(directory)))
        return directory

    def place_in_sweep(self, sweep: "Composition", number: int) -> Path:
        """Makes it the config of a job of the placed `sweep`, and returns the job's directory."""
        OmegaConf.copy_cache(sweep.cfg, self.cfg)  # All jobs then agree on `${now:...}`.
        folder = sweep.read("hydra", "sweep", "dir")
        self.set_hydra({"mode": RunMode.MULTIRUN, "job.num": number, "job.id": str(number)})
        self.set_hydra({"sweep.dir": folder, "runtime.output_dir": "${hydra.sweep.subdir}"})
        directory = _absolute(Path(folder, self.read("hydra", "sweep", "subdir")))
        self.set_hydra({"runtime.output_dir": str(directory)})
        return directory

    @contextmanager
    def environment(self) -> Iterator[None]:
        """Sets the variables of `hydra.job.env_set`."""
        variables = self.read("hydra", "job", "env_set")
        for name, value in variables.items():
            if not name or "=" in name or "\0" in name + value:
                raise UserError(f"hydra.job.env_set: {name!r} cannot be set to {value!r}.")
        with env_override(variables):
            yield

    def values(self) -> dict[str, Any]:
        """The plain values of the placed job, which `parse_config` takes. Its modules become importable."""
        values = self.resolve()
        typed = self.typed
        if self.folders.has_custom_primary and not values.keys() >= set(REQUIRED_GROUPS):
            raise UserError(
                f"{self.folders.primary}.yaml lacks one of {', '.join(REQUIRED_GROUPS)}. "
                "A file for --config-name begins with `defaults: [config, _self_]`."
            )
        if values.get("resume") and "experiment" not in typed:
            self._require_typed_references(typed)
        if isinstance(paths := values.setdefault("import_paths", []), list):
            # The working directory is where `python -m` finds modules, and later commands may run elsewhere.
            added = [str(self.folders.user), str(Path.cwd())] if self.folders.user else []
            paths += [folder for folder in dict.fromkeys(added) if folder not in paths]
            make_importable([str(folder) for folder in paths])
        clean_up(values, typed, self.read("hydra", "runtime", "choices"), self.folders)
        return values

    def resolve(self) -> dict[str, Any]:
        """Everything but Hydra's section, with `output_dirs` and `from_env` filled in."""
        with self.environment():
            values = self._job_part()
            followers = self._made_from_output_dir(values)
        values = with_references(values, self.cfg, self.environment)
        if followers and isinstance(recorded := values.setdefault("output_dirs", {}), dict):
            recorded |= followers
        return values

    def _job_part(self) -> dict[Any, Any]:
        with within_limit():
            return {key: resolved(self.cfg, key) for key in self.cfg if key != "hydra"}

    def _made_from_output_dir(self, values: dict[str, Any]) -> dict[str, str]:
        """The keys that hold the job's directory, and would hold another for a job that lay elsewhere."""
        directory = self.read("hydra", "runtime", "output_dir")
        holding = {
            key: value
            for key, value in leaves(values)
            if any(directory in text for _, text in texts_in(value))
        }
        if not holding:
            return {}
        places = ("runtime.output_dir", "run.dir", "sweep.subdir")
        written = dict(leaves(unresolved(self.cfg.hydra)))
        self.set_hydra(dict.fromkeys(places, "elsewhere"))
        elsewhere = dict(leaves(self._job_part()))
        self.set_hydra({key: written[key] for key in places})
        return {key: directory for key, value in holding.items() if elsewhere.get(key) != value}

    def _require_typed_references(self, typed: Mapping[str, Any]) -> None:
        """Refuses a typed value that needs any other, since a resumed run takes those from its directory."""
        settings = {key: value for key, value in typed.items() if key not in self.folders.groups()}
        if "${" not in str(settings):
            return
        alone = OmegaConf.create({"hydra": self.cfg.hydra})
        for key, value in settings.items():
            OmegaConf.update(alone, key, value, force_add=True)
        for key, value in settings.items():
            try:
                is_known = "oc.select" not in str(value)
                with self.environment():
                    resolved(alone, *key.split("."))
            except UserError:
                is_known = False
            if not is_known:
                raise UserError(f"{key} refers to a value which resume takes from the run. Type it out.")


def _absolute(path: object) -> Path:
    directory = Path(os.path.realpath(user_path(str(path))))
    if "${" in str(directory):
        raise UserError(f"Hydra cannot run a job in {directory}, because of its ${{. Rename it.")
    return directory
