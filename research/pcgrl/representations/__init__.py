"""The representations. Each module holds one, as a class named after it."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import numpy as np
from gymnasium import spaces

from research.errors import UserError, choose, import_named
from research.pcgrl.representation import Representation

NAMES = tuple(module.name for module in iter_modules(__path__))


def make_representation(name: str, *fields: Any) -> Representation:
    """`name` is a built-in's, or `MODULE.CLASS`."""
    if "." not in name:
        name = choose("env.representation", name, NAMES)
        return getattr(import_module(f"{__name__}.{name}"), name.title())(*fields)
    where = f"env.representation={name}"
    own = import_named("env.representation", name)
    if not (isinstance(own, type) and issubclass(own, Representation)):
        raise UserError(f"{where} must be a subclass of research.pcgrl.Representation.")
    if own.__abstractmethods__:
        raise UserError(f"{where} must define {' and '.join(sorted(own.__abstractmethods__))}.")
    try:
        representation = own(*fields)
    except TypeError as error:
        raise UserError(
            f"{where} cannot be made: {error}. Give its own fields defaults, and define no __init__."
        ) from None
    space = representation.action_space()
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete) or np.any(space.start):
        raise UserError(f"{where} must have Discrete or MultiDiscrete actions from 0 up, not {space}.")
    return representation
