"""A user's own environment or wrapper, named by `_target_`."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from research.backends.backend import SingleBackend
from research.errors import UserError, import_named, suggest


@dataclass(frozen=True)
class Target(SingleBackend):
    where: str
    path: str
    arguments: dict[str, Any]

    def make_single(self) -> Any:
        return self()

    def wrap(self, env: Any) -> Any:
        return self(env)

    def __call__(self, *positional: Any, **offered: Any) -> Any:
        """Passes on those of `offered` that the target has a parameter for and the config does not set."""
        # Hydra only builds nested targets, so that an error in the user's own code keeps its traceback.
        try:
            arguments = instantiate(self.arguments, _convert_="all")
        except InstantiationException as error:
            raise UserError(f"{self.where}: {' '.join(str(error).splitlines()[:2])}") from error
        target = resolve_name(self.path)
        parameters = inspect.signature(target).parameters
        return target(
            *positional, **{name: offered[name] for name in offered if name in parameters} | arguments
        )


def parse_target(
    where: str,
    values: dict[str, Any],
    n_positional: int,
    offered: Sequence[str] = (),
    beside: Sequence[str] = (),
) -> Target:
    """Checks that the target can be imported and called. `beside` are the other options of its section."""
    arguments = dict(values)
    path = str(arguments.pop("_target_"))
    if not callable(target := import_named(f"{where}._target_", path)):
        raise UserError(f"{where}._target_={path} names no class or function.")
    signature = inspect.signature(target)
    if "name" not in signature.parameters:
        arguments.pop("name", None)
    known = list(signature.parameters)[n_positional:]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    for name in arguments:
        if name not in known and not takes_any:
            raise UserError(
                f"{where}.{name} is not an argument of {path}. "
                f"{suggest(name, [*known, *beside], f'{where}.')}"
            )
    try:
        signature.bind(
            *[None] * n_positional, **{name: None for name in offered if name in known} | arguments
        )
    except TypeError as error:
        first = " Its first argument is the number of slots." * (where == "env" and n_positional)
        raise UserError(f"{where} does not suit {path}: {error}.{first}") from None
    return Target(where, path, arguments)
