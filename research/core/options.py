"""The vocabulary of schemas. A schema is a dataclass that gives types; its YAML file gives the values."""

import os
from collections.abc import Mapping
from dataclasses import Field as Entry
from dataclasses import asdict, field, fields
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from research.core.errors import UserError, suggest

Schema = TypeVar("Schema")


class Role(Enum):
    """What an option means to a run."""

    # It sets runs apart, and may not change when a run is continued.
    SETTING = auto()
    # It sets runs apart, but may change.
    CHANGEABLE = auto()
    # It leaves the learning as it was, as logging and ports do.
    INCIDENTAL = auto()


class Defines(Enum):
    """What an option is part of, when runs are compared. By default only those of `env` define the task."""

    # It changes the game or its scores, so runs that differ in it are not compared.
    TASK = auto()
    # It changes how the game is shown or learned, or how fast it runs.
    METHOD = auto()


class PathKind(Enum):
    """What the paths in an option lead to. A run stores them relative to itself."""

    # A project or a built game. A run may go on with it in another place.
    GAME = auto()
    # A bare name is looked for in PATH.
    PROGRAM = auto()
    # A saved policy. The same option takes the names of other players.
    PLAYER = auto()
    # A game file. The same option takes the names of problems.
    PROBLEM = auto()
    OTHER = auto()


def option(
    description: str,
    role: Role = Role.SETTING,
    *,
    path: PathKind | None = None,
    defines: Defines | None = None,
) -> Any:
    """Declares an option of a schema."""
    return field(metadata={"description": description, "role": role, "path": path, "defines": defines})


def as_in_format_1() -> Any:
    """Declares the field `format_1`, which is no option. The migration sets it for a stored run."""
    return field(default=False, kw_only=True, metadata={"role": Role.SETTING, "path": None})


def option_fields(schema: Any) -> list[Entry[Any]]:
    """The fields of a schema that users see."""
    return [entry for entry in fields(schema) if entry.name != "format_1"]


def as_values(options: Any) -> dict[str, Any]:
    """Options as the plain values that a run stores."""
    return {name: value for name, value in asdict(options).items() if value or name != "format_1"}


def _as_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("It should be a number")
    # Integer fields take 1e6 as a float but not as text, which is how a quoted value arrives.
    return float(value) if isinstance(value, str) and "e" in value.lower() and value[0].isdigit() else value


def _count_or_minus_one(value: int) -> int:
    if value < 1 and value != -1:
        raise ValueError("It should be 1 or more, or -1")
    return value


AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
OneOrMore = BeforeValidator(
    lambda value: [] if value is None else [value] if isinstance(value, str | int | float) else value
)
Whole = Annotated[int, Field(ge=0), BeforeValidator(_as_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_as_number)]
CountOrMinusOne = Annotated[int, AfterValidator(_count_or_minus_one), BeforeValidator(_as_number)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_as_number)]
NonNegative = Annotated[Real, Field(ge=0)]
Positive = Annotated[Real, Field(gt=0)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
Seed = Annotated[Whole, Field(lt=2**32)]
# A number, or a range whose ends may be left open.
Target = Real | tuple[Real | None, Real | None]
# Hydra reads a folder called 2026 as a number.
Text = Annotated[str, Field(coerce_numbers_to_str=True)]


def _spelled(player: str) -> str:
    """Lowers the case of a player's name, and leaves a path as it is."""
    return player.lower() if player.isidentifier() and not os.path.lexists(player) else player


PlayerName = Annotated[Text, AfterValidator(_spelled)]


def _class_or_name(name: str) -> str:
    """Lowers the case of a built-in's name, and leaves a `MODULE.CLASS` as it is."""
    return name if "." in name else name.lower()


ClassOrName = Annotated[str, AfterValidator(_class_or_name)]


def option_names(schema: Any) -> list[str]:
    return [entry.name for entry in option_fields(schema)]


@cache
def _adapter(schema: type) -> TypeAdapter:
    return TypeAdapter(schema)


def validate(schema: type[Schema], values: Any, where: str) -> Schema:
    """Fills a schema from plain values. `where` is their place in the config, such as `wrappers.crop`."""
    prefix = f"{where}." if where else ""
    if not isinstance(values, Mapping):
        raise UserError(f"{where} is a section, not a value. Set its options, as in {where}.KEY=VALUE.")
    known = option_names(schema)
    for name in values:
        if name not in (entry.name for entry in fields(schema)):  # type: ignore[arg-type]
            raise UserError(f"{prefix}{name} is not an option. {suggest(name, known, prefix)}")
    try:
        return _adapter(schema).validate_python(values)  # type: ignore[arg-type]
    except ValidationError as error:
        fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), UserError):
            raise cause from None
        key = prefix + ".".join(str(part) for part in fault["loc"] if not str(part).startswith("<"))
        if fault["type"] == "missing":
            raise UserError(f"{key} is missing. Give it a value.") from None
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "It should")
        raise UserError(f"{key}={fault['input']!r} is not valid. {reason}.") from None
