"""The two files that a user may give a report: its style, and the tasks' reference scores."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from matplotlib.colors import is_color_like, to_hex
from pydantic import AfterValidator, BeforeValidator, Field

from research.config.config_file import read_config_file
from research.core.errors import UserError
from research.core.options import Count, Real, Text, validate
from research.system.files import user_path

Entry = TypeVar("Entry")


def _as_colour(colour: Any) -> str:
    if colour is None:
        raise ValueError('YAML takes # for a comment, so put the colour in quotes, as in "#0072b2"')
    if not isinstance(colour, str) or not is_color_like(colour):
        raise ValueError('It should be a name such as teal, or a code such as "#0072b2"')
    return to_hex(colour)


def _as_entries(entries: Any) -> Any:
    """Takes a list of names for entries that set nothing but the order."""
    if isinstance(entries, list) and not any(isinstance(name, dict | list) for name in entries):
        entries = dict.fromkeys(entries)
    if isinstance(entries, dict):
        return {str(name): entry for name, entry in entries.items()}
    return {} if entries is None else entries


Name = Annotated[Text, AfterValidator(str.strip), Field(min_length=1)]
Entries = Annotated[dict[str, Any], BeforeValidator(_as_entries)]
Inches = Annotated[Real, Field(ge=0.5, le=30)]


@dataclass(frozen=True)
class TaskLook:
    name: Name | None = None


@dataclass(frozen=True)
class MethodLook(TaskLook):
    colour: Annotated[str | None, BeforeValidator(_as_colour)] = None


@dataclass(frozen=True)
class Reference:
    """The scores of a task that count as 0 and as 1, and the one to which steps are counted."""

    high: Real
    low: Real | None = None
    threshold: Real | None = None


@dataclass(frozen=True)
class Layout:
    """The sizes of the figures. Those that are None follow from the number of tasks."""

    width: Annotated[Inches, Field(ge=2)] | None = None
    panel_height: Inches | None = None
    columns: Count | None = None
    font_size: Annotated[Real, Field(ge=4, le=24)] = 8


@dataclass(frozen=True)
class _StyleFile(Layout):
    methods: Entries | None = None
    tasks: Entries | None = None
    axes: dict[Text, Name] | None = None


@dataclass(frozen=True)
class Style:
    """How a report looks. Methods and tasks are in their order, by their default names."""

    layout: Layout
    methods: dict[str, MethodLook]
    tasks: dict[str, TaskLook]
    # The labels of axes, by their default labels.
    axes: dict[str, str]


def read_style(path: str | None) -> Style:
    values = _read("style", path) if path else {}
    try:
        file = validate(_StyleFile, values, "")
        methods = _looks(MethodLook, file.methods or {}, "methods")
        return Style(file, methods, _looks(TaskLook, file.tasks or {}, "tasks"), file.axes or {})
    except UserError as error:
        raise UserError(f"style={path}: {error}") from None


def read_references(path: str) -> dict[str, Reference]:
    """Reads the reference scores, by task."""
    references = {}
    for task, entry in _read("reference", path).items():
        if not isinstance(entry, dict):
            raise UserError(
                f"reference={path}: {str(task)[:60]!r} has no scores. The file is YAML, "
                "with a line such as `CartPole-v1: {low: 22, high: 500}` for each task."
            )
        try:
            references[str(task)] = validate(Reference, entry, str(task))
        except UserError as error:
            raise UserError(f"reference={path}: {error}") from None
    return references


def _looks(schema: type[Entry], entries: dict[str, Any], where: str) -> dict[str, Entry]:
    return {
        name: validate(schema, entry if isinstance(entry, dict) else {"name": entry}, f"{where}.{name}")
        for name, entry in entries.items()
    }


def _read(key: str, path: str) -> dict[Any, Any]:
    if not user_path(path).is_file():
        raise UserError(f"{key}={path} is not a file.")
    return read_config_file(user_path(path)).values
