"""A comparison of methods on tasks: what is compared with what, and what a reader should know of that."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from math import isnan
from typing import TypeVar

from research.config.schemas.commands import ComparisonRequest
from research.core.errors import UserError, suggest
from research.reporting.discovery import ReportedRun, find_runs
from research.reporting.grouping import Setting, settings_of
from research.reporting.statistics import ENOUGH_SEEDS, FEWEST_SEEDS
from research.reporting.style import Reference, TaskLook, read_references, read_style
from research.reporting.task import AUTO, LOGGED, Cell, Task
from research.runs.metrics import score_name
from research.system.files import user_path

Entry = TypeVar("Entry")

# The figures and the probabilities of improvement are of the first so many methods.
MOST_SHOWN = 10
MOST_LISTED = 8


class Comparison:
    """The runs that a request names, as a table of methods by tasks."""

    def __init__(self, request: ComparisonRequest) -> None:
        self._request = request
        self.style = read_style(request.style)
        references = read_references(request.reference) if request.reference else None
        self.runs = find_runs([user_path(folder) for folder in request.runs], request.metric)
        self._settings = settings_of(self.runs, request.task_keys, request.method_keys)
        self.has_references = references is not None
        self.sign = -1 if request.lower_is_better else 1
        metric = request.metric and _known_metric(request.metric, self.runs)
        by_task = defaultdict(list)
        for setting in self._settings:
            by_task[setting.task].append(setting)
        self.tasks = [
            self._task(by_task[name], metric, references) for name in _in_order(by_task, self.style.tasks)
        ]
        _require_distinct([task.name for task in self.tasks], "tasks")
        listed = [_renamed(name, self.style.methods) for name in self.style.methods]
        self.methods = _in_order(self._ranked(), listed)
        self.shown = self.methods[:MOST_SHOWN]
        self.colours = {
            _renamed(setting.method, self.style.methods): look.colour
            for setting in self._settings
            if (look := _find(self.style.methods, setting.method)) and look.colour
        }

    @cached_property
    def scored_tasks(self) -> list[Task]:
        return [task for task in self.tasks if task.scored]

    @cached_property
    def normalised_tasks(self) -> list[Task]:
        return [task for task in self.tasks if task.can_be_normalised]

    def missing(self, method: str) -> list[str]:
        """The tasks on which a method has no score, and another has. It then has no results over tasks."""
        return [task.name for task in self.scored_tasks if not task.cell(method).counted]

    @cached_property
    def notes(self) -> list[str]:
        """What may surprise a reader of the results."""
        return [*self._notes_on_runs(), *self._notes_on_tasks(), *self._notes_on_style()]

    def _task(
        self, settings: list[Setting], metric: str | None, references: Mapping[str, Reference] | None
    ) -> Task:
        default_name = settings[0].task
        name = _renamed(default_name, self.style.tasks)
        cells = [
            Cell(_renamed(setting.method, self.style.methods), setting.method_keys, setting.runs)
            for setting in settings
        ]
        _require_distinct([cell.method for cell in cells], f"methods on {name}")
        task = Task(name, settings[0].task_keys, cells, metric, self._request.curves, self.sign)
        reference = None
        if references is not None:
            reference = _find(references, default_name) or _find(references, name)
            if reference is None:
                self._refuse_references(references)
        task.set_scale(reference, self._request.threshold)
        return task

    def _refuse_references(self, references: Mapping[str, Reference]) -> None:
        lacking = [
            name
            for name in dict.fromkeys(setting.task for setting in self._settings)
            if not (_find(references, name) or _find(references, _renamed(name, self.style.tasks)))
        ]
        raise UserError(
            f"reference={self._request.reference} has no scores for {_listed(map(repr, lacking))}. "
            f"Add a line such as `{lacking[0]}: {{low: 0, high: 1}}` for each."
        )

    def _ranked(self) -> list[str]:
        """The methods, by the number of tasks on which they have a score, and then by their mean rank."""
        ranks: dict[str, list[int]] = {method: [] for task in self.tasks for method in task.cells}
        for task in self.tasks:
            scores = sorted((self.sign * cell.estimate.value for cell in task.scored), reverse=True)
            for cell in task.scored:
                ranks[cell.method].append(scores.index(self.sign * cell.estimate.value))
        return sorted(ranks, key=lambda method: (-len(ranks[method]), sum(ranks[method])))

    def _notes_on_runs(self) -> Iterator[str]:
        if unfinished := sum(run.status != "finished" for run in self.runs):
            yield (
                f"{unfinished} run(s) failed or did not finish. "
                "A method that loses its bad seeds this way looks better than it is."
            )
        if any(len(cell.counted) < ENOUGH_SEEDS for task in self.tasks for cell in task.scored):
            yield (
                f"Too few seeds: with fewer than {ENOUGH_SEEDS}, an interval is much too narrow and a "
                f"ranking is largely chance. With fewer than {FEWEST_SEEDS}, no interval is given."
            )
        if broken := sum(run.script_errors > 0 for run in self.runs):
            yield f"In {broken} run(s) the game had script errors, so it may not have played by its rules."

    def _notes_on_tasks(self) -> Iterator[str]:
        by_metric = defaultdict(list)
        for task in self.scored_tasks:
            by_metric[task.metric].append(task.name)
        if len(by_metric) > 1:
            uses = ", ".join(f"{metric} ({_listed(names)})" for metric, names in by_metric.items())
            yield f"The tasks have different metrics: {uses}. Set metric= to use one for all."
        if gaps := [f"{name} on {task}" for name in self.methods for task in self.missing(name)]:
            yield f"Missing: {_listed(gaps)}. A method that lacks a task has no results over tasks."
        if unscored := [f"{task.name} ({task.metric})" for task in self.tasks if not task.scored]:
            yield f"No finished run has the metric on {_listed(unscored)}. Results over tasks leave that out."
        by_reason = defaultdict(list)
        for task in self.scored_tasks if len(self.tasks) > 1 else ():
            if not task.can_be_normalised:
                reason = "no random baseline is stored" if isnan(task.low) else "no method beats random play"
                by_reason[reason].append(task.name)
        for reason, names in by_reason.items():
            yield f"Normalised results leave out {_listed(names)}, where {reason}. Set reference=FILE."
        for task in self.tasks:
            yield from self._notes_on_curves(task)

    def _notes_on_curves(self, task: Task) -> Iterator[str]:
        for name in task.sets:
            if len({repr(run.sets[name]) for run in task.runs if name in run.sets}) > 1:
                yield f"The set {name} is not the same in all runs of {task.name}."
        if self._request.curves != AUTO and task.source != LOGGED:
            bare = [curve for cell in task.scored for curve in task.curves_of(cell) if len(curve) == 1]
            if bare:
                yield f"curves={task.source}: {len(bare)} run(s) of {task.name} have only their final score."

    def _notes_on_style(self) -> Iterator[str]:
        for section, entries, names in (
            ("methods", self.style.methods, {setting.method: None for setting in self._settings}),
            ("tasks", self.style.tasks, {setting.task: None for setting in self._settings}),
        ):
            known = {name.casefold() for name in names}
            for name in entries:
                if name.casefold() not in known:
                    yield f"The style's {section} have {name!r}, and the runs do not. {suggest(name, names)}"


def _known_metric(metric: str, runs: list[ReportedRun]) -> str:
    known = {name.lower(): name for name in sorted({name for run in runs for name in run.metric_names})}
    if metric.lower() not in known:
        logged = {name for run in runs for name in run.logged}
        scores = [name for name in known.values() if name not in logged]
        others = [name for name in known.values() if name in logged and score_name(name) is None]
        raise UserError(
            f"metric: the runs have no {metric!r}. They have: {', '.join(scores + others) or 'none yet'}."
        )
    return known[metric.lower()]


def _find(entries: Mapping[str, Entry], name: str) -> Entry | None:
    """The user's entry for a name, in any letter case."""
    return entries.get(name) or {key.casefold(): entry for key, entry in entries.items()}.get(name.casefold())


def _renamed(name: str, looks: Mapping[str, TaskLook]) -> str:
    look = _find(looks, name)
    return look.name if look and look.name else name


def _in_order(names: Iterable[str], first: Iterable[str]) -> list[str]:
    places = {name: place for place, name in enumerate(dict.fromkeys(map(str.casefold, first)))}
    return sorted(names, key=lambda name: places.get(name.casefold(), len(places)))


def _require_distinct(names: list[str], what: str) -> None:
    if len(set(names)) < len(names):
        raise UserError(f"style: two {what} are called {max(names, key=names.count)!r}. Rename one.")


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f"; and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return "; ".join(names[:MOST_LISTED]) + more
