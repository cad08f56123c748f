"""The representations. Each module holds one, as a class named after it."""

from importlib import import_module
from pkgutil import iter_modules

from research.errors import choose
from research.pcgrl.representation import Representation

NAMES = tuple(module.name for module in iter_modules(__path__))


def find_representation(name: str) -> type[Representation]:
    name = choose("env.representation", name, NAMES)
    return getattr(import_module(f"{__name__}.{name}"), name.title())
