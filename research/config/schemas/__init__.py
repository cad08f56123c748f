"""The types and descriptions of options. Backends and wrappers keep theirs beside their code."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path

from research.config.schemas import algo, exploration, imitation, logger, policy, vec
from research.config.schemas.run import Eval, Train, Versus

SECTIONS = {"train": Train, "versus": Versus, "eval": Eval}
SCHEMAS: dict[str, Mapping[str, type]] = {
    "vec": vec.SCHEMAS,
    "algo": algo.SCHEMAS,
    "policy": policy.SCHEMAS,
    "imitation": imitation.SCHEMAS,
    "exploration": exploration.SCHEMAS,
    "logger": logger.SCHEMAS,
}
# These groups have a module for each built-in.
_PACKAGES = {"env": "research.backends", "wrappers": "research.wrappers"}


def schema_of(group: str, name: str) -> type:
    """The schema of a group's built-in."""
    if group in _PACKAGES:
        return import_module(_module_of(_PACKAGES[group], name)).Options
    return SCHEMAS[group][name]


@cache
def _module_of(package: str, name: str) -> str:
    """A built-in lies in its group's package, or in a folder directly below that."""
    folder = Path(import_module(package).__path__[0])
    if not (folder / f"{name}.py").exists() and not (folder / name).is_dir():
        package += f".{next(folder.glob(f'*/{name}.py')).parent.name}"
    return f"{package}.{name}"
