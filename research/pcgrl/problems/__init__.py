"""The built-in problems. Each module holds one, as a class named after it."""

from importlib import import_module
from pkgutil import iter_modules

from research.errors import choose
from research.pcgrl.problem import Problem

NAMES = tuple(module.name for module in iter_modules(__path__))


def find_problem(name: str) -> type[Problem]:
    name = choose("env.problem", name, NAMES)
    return getattr(import_module(f"{__name__}.{name}"), name.title().replace("_", ""))
