"""What this project needs of Hydra's private names. pyproject.toml holds Hydra to the tested version."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import get_overrides_dirname
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobRuntime, JobStatus
from omegaconf import OmegaConf
from omegaconf.basecontainer import BaseContainer

__all__ = ["Callbacks", "FileConfigSource", "error_of", "get_overrides_dirname", "own_hydra"]

_STATE: tuple[type, ...] = (GlobalHydra, HydraConfig, JobRuntime, version.VersionBase)
_RESOLVERS = ("hydra", "now", "python_version")


@contextmanager
def own_hydra(main_folder: str, further_sources: Sequence[str]) -> Iterator[Hydra]:
    """A Hydra for the time being. The caller may be a Hydra application, and gets its own state back."""
    outer = {kind: Singleton._instances.pop(kind) for kind in _STATE if kind in Singleton._instances}
    resolvers = {name: call for name, call in BaseContainer._resolvers.items() if name in _RESOLVERS}
    try:
        version.setbase("1.3")
        search_path = create_config_search_path(main_folder)
        for source in further_sources:
            search_path.prepend("command-line", source, anchor=SearchPathQuery(provider="schema"))
        yield Hydra.create_main_hydra2("train", search_path)
    finally:
        for kind in _STATE:
            Singleton._instances.pop(kind, None)
        Singleton._instances.update(outer)
        for name in _RESOLVERS:
            BaseContainer._resolvers.pop(name, None)
        BaseContainer._resolvers.update(resolvers)


@contextmanager
def resolvers_replaced(resolvers: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """OmegaConf has no public way to get a resolver back."""
    before = dict(BaseContainer._resolvers)
    try:
        for name, resolver in resolvers.items():
            OmegaConf.register_new_resolver(name, resolver, replace=True)
        yield
    finally:
        BaseContainer._resolvers.update(before)


def error_of(job: JobReturn) -> Exception | None:
    """`return_value` would print the job's whole command line, and raise."""
    return job._return_value if job.status is JobStatus.FAILED else None
