"""A user's class or function, named by `_target_`, with the config's other keys as its arguments."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from research.backends.shared.backend import SingleBackend
from research.config.values import escaped
from research.core.contract import WrapperOptions
from research.core.errors import UserError, import_named, suggest

_UNEXPECTED = re.compile(r"unexpected keyword argument '(\w+)'")


@dataclass(frozen=True)
class Target:
    """What a `_target_` names. `where` is its section's dotted key."""

    where: str
    path: str
    arguments: dict[str, Any]

    @property
    def named(self) -> Any:
        return resolve_name(self.path)

    @property
    def label(self) -> str:
        return f"{self.where}._target_={self.path}"

    def __call__(self, *positional: Any, **offered: Any) -> Any:
        """Calls it, with those of `offered` that it has a parameter for and the config does not set."""
        parameters = inspect.signature(self.named).parameters
        wanted = {name: value for name, value in offered.items() if name in parameters}
        with self.arguments_explained():
            return self.named(*positional, **wanted | self.built_arguments())

    def built_arguments(self) -> dict[str, Any]:
        # Hydra only builds nested targets, so that an error in the user's own code keeps its traceback.
        try:
            # It resolves the config in place, and again as it reads each value.
            return instantiate(escaped(escaped(self.arguments)), _convert_="all")
        except InstantiationException as error:
            raise UserError(f"{self.where}: {' '.join(str(error).splitlines()[:2])}") from error

    @contextmanager
    def arguments_explained(self) -> Iterator[None]:
        """Names the config's key when a call refuses it. With `**kwargs`, nothing shows that earlier."""
        try:
            yield
        except TypeError as error:
            match = _UNEXPECTED.search(str(error))
            if match is None or match[1] not in self.arguments:
                raise
            raise self.not_an_argument(match[1]) from None

    def not_an_argument(self, name: str, beside: Sequence[str] = ()) -> UserError:
        known = [*(known for known in parameter_names(self.named) if not known.startswith("_")), *beside]
        hint = suggest(name, known, f"{self.where}.")
        return UserError(f"{self.where}.{name} is not an argument of {self.path}. {hint}")


@dataclass(frozen=True)
class CustomEnv(SingleBackend):
    target: Target

    def make_single(self) -> gymnasium.Env:
        return self.target()


@dataclass(frozen=True)
class CustomWrapper(WrapperOptions):
    target: Target

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return self.target(env)


def parameter_names(target: Any) -> list[str]:
    """The names of a target's parameters. A class has its bases' too, as far as it hands them `**kwargs`."""
    if not isinstance(target, type):
        return _named_parameters(target)
    names: list[str] = []
    for base in target.__mro__[:-1]:
        if constructor := vars(base).get("__init__"):
            names += _named_parameters(constructor)[1:]
            if not takes_any(constructor):
                break
    return list(dict.fromkeys(names))


def takes_any(target: Any) -> bool:
    return any(entry.kind is entry.VAR_KEYWORD for entry in inspect.signature(target).parameters.values())


def _named_parameters(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [entry.name for entry in parameters if entry.kind not in (entry.VAR_POSITIONAL, entry.VAR_KEYWORD)]


def import_target(where: str, values: Mapping[str, Any]) -> Target:
    """Imports what a section's `_target_` names. Its other keys and its `_kwargs_` are the arguments."""
    arguments = dict(values)
    path = str(arguments.pop("_target_"))
    if not isinstance(further := arguments.pop("_kwargs_", {}), Mapping):
        raise UserError(f"{where}._kwargs_ is a section. Set its keys, as in {where}._kwargs_.NAME=VALUE.")
    named = import_named(f"{where}._target_", path)
    if not callable(named):
        raise UserError(f"{where}._target_={path} names no class or function.")
    try:
        parameters = inspect.signature(named).parameters
    except ValueError:
        raise UserError(
            f"{where}._target_={path} does not tell its arguments. Call it from a function of your own."
        ) from None
    for name in (*arguments, *further):
        if not isinstance(name, str):
            raise UserError(f"{where}.{name} cannot be the name of an argument. Put it in quotes.")
    if "name" not in parameters:
        arguments.pop("name", None)
    return Target(where, path, arguments | dict(further))


def require_callable(
    target: Target, n_positional: int, offered: Sequence[str] = (), beside: Sequence[str] = ()
) -> None:
    """Refuses arguments that the target does not take, and names the nearest.

    `offered` are passed by name if the target asks for them. `beside` are its section's other options.
    """
    signature = inspect.signature(target.named)
    known = list(signature.parameters)[n_positional:]
    for name in target.arguments:
        if name not in known and not takes_any(target.named):
            hint = suggest(name, [*known, *beside], f"{target.where}.")
            raise UserError(f"{target.where}.{name} is not an argument of {target.path}. {hint}")
    keywords = {name: None for name in offered if name in known} | target.arguments
    try:
        signature.bind(*[None] * n_positional, **keywords)
    except TypeError as error:
        is_simulator = target.where == "env" and n_positional
        hint = " Its first argument is the number of slots." if is_simulator else ""
        raise UserError(f"{target.where} does not suit {target.path}: {error}.{hint}") from None


def parse_target(
    where: str,
    values: Mapping[str, Any],
    n_positional: int,
    offered: Sequence[str] = (),
    beside: Sequence[str] = (),
) -> Target:
    """Checks that the target can be imported and called."""
    target = import_target(where, values)
    require_callable(target, n_positional, offered, beside)
    return target


def require_subclass(target: Target, bases: Any, expected: str) -> None:
    if not (isinstance(target.named, type) and issubclass(target.named, bases)):
        raise UserError(f"{target.label} must be {expected}.")
