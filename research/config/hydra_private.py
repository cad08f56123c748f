"""How this project calls Hydra and OmegaConf: in a state of its own, within a limit, with one-line errors.

No other module uses their private names. pyproject.toml holds Hydra to the tested version.
"""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum
from importlib import resources
from pathlib import Path, PurePath
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import get_overrides_dirname
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.core_plugins import file_config_source, importlib_resources_config_source
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobRuntime, JobStatus
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig, OmegaConf
from omegaconf.basecontainer import BaseContainer
from omegaconf.errors import InterpolationResolutionError, MissingMandatoryValue, OmegaConfBaseException
from omegaconf.grammar_visitor import GrammarVisitor

from research.config.config_file import MAX_BYTES, MAX_VALUES, TOO_LARGE, as_replacing, read_config_file
from research.config.folders import BUILT_IN, LIST_GROUPS, Folders
from research.config.values import leaves
from research.core.errors import UserError, suggest, warn_once

__all__ = ["Callbacks", "get_args_parser", "get_overrides_dirname"]

# Following an interpolation or an entry of `defaults` takes as long as reading this many values.
VALUES_PER_REFERENCE = 10
_LONGEST_MESSAGE = 400
_STATE: tuple[type, ...] = (GlobalHydra, HydraConfig, JobRuntime, version.VersionBase)


class _FolderSource(ConfigSource):
    """Makes one of Hydra's sources read its files with `read_config_file`."""

    @property
    def folder(self) -> Path:
        return Path(str(resources.files(self.path)) if self.scheme() == "pkg" else self.path).resolve()

    def load_config(self, config_path: str) -> ConfigResult:
        file = read_config_file(self.folder / f"{config_path.removesuffix('.yaml')}.yaml")
        # Without a header, a file belongs to its group, or is a part of an experiment.
        group = config_path.rpartition("/")[0].removeprefix("experiment")
        place = re.findall("[^./]+", (file.package or group).removeprefix("_global_"))
        for name in () if place else LIST_GROUPS:
            if isinstance(file.values.get(name), list):
                raise UserError(f"{config_path}: choose {name} under defaults: `- override /{name}: [...]`.")
        config = OmegaConf.create(as_replacing(tuple(place), file.values))
        return ConfigResult(self.provider, self.full_path(), config, {"package": file.package})


# A launcher's worker registers Hydra's sources again, which it allows only under the same class names.
class FileConfigSource(_FolderSource, file_config_source.FileConfigSource):
    pass


class ImportlibResourcesConfigSource(
    _FolderSource, importlib_resources_config_source.ImportlibResourcesConfigSource
):
    pass


@contextmanager
def isolated_hydra(folders: Folders, overrides: Sequence[str] = ()) -> Iterator[tuple[Hydra, Folders]]:
    """Gives a Hydra, and `folders` with the search path that `overrides` or the primary config add.

    The caller may be a Hydra application, and gets its state back.
    """
    search_path = create_config_search_path(str(BUILT_IN))
    if folders.user:
        search_path.prepend("command-line", f"file://{folders.user}", SearchPathQuery(provider="schema"))
    registry = SourcesRegistry.instance()
    sources = registry.types | {"file": FileConfigSource, "pkg": ImportlibResourcesConfigSource}
    outer = {cls: Singleton._instances.pop(cls) for cls in _STATE if cls in Singleton._instances}
    try:
        with _replaced(registry, "types", sources), resolvers_replaced({}):
            version.setbase("1.3")
            hydra = Hydra.create_main_hydra2("train", search_path)
            OmegaConf.register_new_resolver("hydra", _hydra_value, replace=True)
            yield hydra, _with_search_path(hydra.config_loader, folders, overrides)
    finally:
        for cls in _STATE:
            Singleton._instances.pop(cls, None)
        Singleton._instances.update(outer)


def _with_search_path(loader: Any, folders: Folders, overrides: Sequence[str]) -> Folders:
    with errors_explained(), warnings.catch_warnings(action="ignore"):
        repository = loader._parse_overrides_and_create_caching_repo(folders.primary, list(overrides))[1]
    loader.repository = repository.delegate  # Globs and completion then see the search path too.
    sources = [source for source in loader.get_sources() if source.provider not in ("hydra", "schema")]
    for source in sources:
        if not source.available():
            raise UserError(
                f"hydra.searchpath: there is no {source.full_path()}. "
                "Name a folder, or an installed package that has an __init__.py."
            )
    return replace(folders, further=tuple(s.folder for s in sources if isinstance(s, _FolderSource)))


def _hydra_value(key: str) -> Any:
    """The resolver of `${hydra:KEY}`. Hydra's gives None for a key that does not exist."""
    hydra: Any = HydraConfig.get()
    # A group that was not chosen has None by right.
    absent = None if key.startswith("runtime.choices.") else KeyError
    try:
        value = OmegaConf.select(hydra, key, default=absent, throw_on_missing=True)
    except MissingMandatoryValue:
        warn_once(f"${{hydra:{key}}} is None, since only the jobs of a sweep have one.")
        return None
    if value is KeyError:
        hint = suggest(key, dict(leaves(unresolved(hydra))))
        raise InterpolationResolutionError(f"Hydra has no {key}. {hint}")
    return value


@contextmanager
def resolvers_replaced(resolvers: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """Registers `resolvers` for the time being, and afterwards puts Hydra's and those back as they were."""
    before = dict(BaseContainer._resolvers)
    try:
        for name, resolver in resolvers.items():
            OmegaConf.register_new_resolver(name, resolver, replace=True)
        yield
    finally:
        for name in ("hydra", "now", "python_version"):
            BaseContainer._resolvers.pop(name, None)
        BaseContainer._resolvers.update(before)


@contextmanager
def within_limit() -> Iterator[None]:
    """Stops Hydra and OmegaConf once `defaults` or interpolations have repeated more than the limit."""
    total = 0

    def counted(follow: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            nonlocal total
            result = follow(*arguments, **keywords)
            is_file = isinstance(result, ConfigResult)
            total += VALUES_PER_REFERENCE + (0 if is_file else _size(result))
            if total > MAX_VALUES:
                # OmegaConf passes this class on, and adds the key.
                raise InterpolationResolutionError(f"The config {TOO_LARGE}.")
            return result

        return call

    with (
        _replaced(GrammarVisitor, "visitInterpolation", counted(GrammarVisitor.visitInterpolation)),
        _replaced(CachingConfigRepository, "load_config", counted(CachingConfigRepository.load_config)),
        errors_explained(),
    ):
        yield


def _size(value: Any) -> int:
    """About how many values it has. A long text counts by its share of the limit on bytes."""
    text = str(value)
    return text.count(",") * OmegaConf.is_config(value) + len(text) * MAX_VALUES // MAX_BYTES


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def errors_explained() -> Iterator[None]:
    """Turns what Hydra or OmegaConf object to into a `UserError` of one line."""
    try:
        yield
    except UserError:
        raise
    except RecursionError:
        raise UserError("The config has values or files that refer to each other without end.") from None
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key or 'config'}: {brief(error)}") from None
    except HydraException as error:
        parts = [brief(error, lines=2).rstrip(".:"), brief(error.__cause__ or "", lines=2)]
        raise UserError(": ".join(filter(None, parts))) from None
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError) as error:
        # Hydra has no class of its own for some bad input.
        raise UserError(f"Hydra refuses this config: {type(error).__name__}: {brief(error)}") from error


def brief(error: object, lines: int = 1) -> str:
    """The start of an error's message, on one line."""
    text = " ".join(line.strip() for line in str(error).strip().splitlines()[:lines])
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}…"


def unresolved(node: Any) -> Any:
    """The plain values of a config, with its interpolations as they are written."""
    return OmegaConf.to_container(node, resolve=False)


def resolved(node: DictConfig, *path: Any) -> Any:
    """The plain value under the keys `path`, with its interpolations filled in."""
    with errors_explained():
        value: Any = node
        for key in path:
            value = value[key]
        return _plain(value)


def _plain(value: Any) -> Any:
    """Converts what a resolver may give, such as a path or a part of Hydra's config."""
    if OmegaConf.is_config(value):
        value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Enum):
        return value.name if type(value).__module__.startswith("hydra.") else value
    return str(value) if isinstance(value, PurePath) else value


def error_of(job: JobReturn) -> Exception | None:
    """What a job has raised. `return_value` would print the job's whole command line."""
    return job._return_value if job.status is JobStatus.FAILED else None
