"""Sorts runs into tasks and methods, and names those.

Runs are of one task if they agree in all of the task's keys. Methods are told apart only as far as is needed
within each task. So what an experiment has tuned for its game does not make another method.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias, TypeVar

from research.config.values import is_among
from research.core.errors import UserError, suggest
from research.core.options import Defines
from research.reporting.discovery import ReportedRun
from research.runs.names import FILE, algorithm_name, game_name, is_typed, name_of, typed_in
from research.runs.settings import CHOICES, Keys, task_and_method

Item = TypeVar("Item")
Value: TypeAlias = str | tuple[str, ...] | None
# The values that set a task or a method apart from the others.
Marks: TypeAlias = dict[str, Value]

# Other keys follow from these, so they are tried first, in this order.
_FIRST_KEYS = (
    "algo",
    f"{FILE}experiment",
    "env.name",
    "env.representation",
    "policy",
    "exploration",
    "imitation",
    "wrappers",
    "env.wrappers",
    "callbacks",
)


@dataclass(frozen=True)
class Setting:
    """The runs that differ only in their seeds."""

    task: str
    method: str
    task_keys: Keys
    method_keys: Keys
    runs: list[ReportedRun]


@dataclass(eq=False)
class _Candidate:
    """A task or a setting that is to be named. It has to differ from the others of its `rivals`."""

    rivals: Hashable
    keys: Keys
    runs: list[ReportedRun]

    def __post_init__(self) -> None:
        commands = [typed_in(run.summary.get("arguments")) for run in self.runs]
        self.typed = {
            key: value for key, value in commands[0].items() if all(key in other for other in commands)
        }
        files = {
            f"{FILE}{group}": self.typed[group]
            for group in ("experiment", *CHOICES)
            if group in self.typed and all(other[group] == self.typed[group] for other in commands)
        }
        self.values: Keys = self.keys | files


def settings_of(runs: list[ReportedRun], task_keys: list[str], method_keys: list[str]) -> list[Setting]:
    """Groups the runs that have a config. The two lists hold keys that the user has placed."""
    moved = dict.fromkeys(task_keys, Defines.TASK) | dict.fromkeys(method_keys, Defines.METHOD)
    split = {run: task_and_method(run.values, moved) for run in runs if run.values}
    _check_placed({key for task, method in split.values() for key in task | method}, task_keys, method_keys)
    tasks = [
        _Candidate(game_name(split[of_task[0]][0]), split[of_task[0]][0], of_task)
        for of_task in _grouped(split, lambda run: frozenset(split[run][0].items()))
    ]
    task_names = _task_names(tasks)
    settings = [
        _Candidate(task_names[task], split[seeds[0]][1], seeds)
        for task in tasks
        for seeds in _grouped(task.runs, lambda run: frozenset(split[run][1].items()))
    ]
    method_names = _method_names(settings, method_keys)
    return [
        Setting(str(setting.rivals), method_names[setting], *split[setting.runs[0]], setting.runs)
        for setting in settings
    ]


def differing_keys(tables: Collection[Keys]) -> list[str]:
    every = dict.fromkeys(key for table in tables for key in table)
    return [key for key in every if len({table.get(key) for table in tables}) > 1]


def _check_placed(known: set[str], task_keys: list[str], method_keys: list[str]) -> None:
    for option, keys in (("task_keys", task_keys), ("method_keys", method_keys)):
        for key in keys:
            if key in task_keys and key in method_keys:
                raise UserError(f"{key} is among both task_keys and method_keys. Leave it out of one.")
            if not any(is_among(other, [key]) for other in known):
                raise UserError(f"{option}: no run is set apart by {key!r}. {suggest(key, sorted(known))}")


def _task_names(tasks: list[_Candidate]) -> dict[_Candidate, str]:
    names: dict[_Candidate, str] = {}
    for of_game in _grouped(tasks, lambda task: task.rivals):
        for marks, (task,) in _told_apart(of_game, (), {}):
            names[task] = _unused(name_of(str(task.rivals), marks), names.values())
    return names


def _method_names(settings: list[_Candidate], method_keys: list[str]) -> dict[_Candidate, str]:
    has_no_rivals = len({setting.rivals for setting in settings}) == len(settings)
    names_algorithms = has_no_rivals or any(is_typed("algo", setting.typed) for setting in settings)
    always = [
        key
        for key in differing_keys([setting.keys for setting in settings])
        if is_among(key, method_keys) or (key == "algo" and names_algorithms)
    ]
    methods = list(_told_apart(settings, always, {}))
    swept = {key for marks, _ in methods for key in marks}
    names: dict[_Candidate, str] = {}
    for marks, members in methods:
        # A sweep that lacks some of its runs must not pass off two of its values as one.
        varying = [key for key in differing_keys([each.keys for each in members]) if key not in marks]
        typed = [key for key in varying if key in swept and all(_sets(each, key) for each in members)]
        for same in _grouped(members, lambda setting: tuple(map(setting.keys.get, typed))):  # noqa: B023
            algorithm, *others = {setting.keys.get("algo") for setting in same}
            first = algorithm_name(str(algorithm)) if algorithm and not others else ""
            name = name_of(first, marks | {key: same[0].keys[key] for key in typed})
            names |= dict.fromkeys(same, _unused(name, names.values()))
    return names


def _sets(setting: _Candidate, key: str) -> bool:
    return isinstance(setting.keys.get(key), str) and is_typed(key, setting.typed)


def _told_apart(
    candidates: list[_Candidate], always: Collection[str], marks: Marks
) -> Iterator[tuple[Marks, list[_Candidate]]]:
    """Splits candidates by one key after another, until no part holds two rivals.

    The keys in `always` split them in any case. Yields each part with the values that led to it.
    """
    rivalries = _grouped(candidates, lambda candidate: candidate.rivals)
    between_rivals = [differing_keys([each.values for each in rivals]) for rivals in rivalries]
    keys = dict.fromkeys(key for keys in between_rivals for key in keys)
    keys |= dict.fromkeys(key for key in always if len({each.values.get(key) for each in candidates}) > 1)
    if not keys:
        yield marks, candidates
        return
    key = min(keys, key=lambda key: (key not in always, _unfitness(key, rivalries)))
    values = {each: each.values.get(key) for each in candidates}
    if key not in always:
        values = _without_tuning(key, values, rivalries)
    for part in _grouped(candidates, values.__getitem__):
        yield from _told_apart(part, always, marks | {key: values[part[0]]})


def _unfitness(key: str, rivalries: list[list[_Candidate]]) -> tuple[int, ...]:
    """Orders the keys by how well they name a difference. The lowest is the best."""
    by_rivalry = [{each.values.get(key) for each in rivals} for rivals in rivalries]
    every = set.union(*by_rivalry)
    # How far the tasks are from having the same values of it.
    mismatch = len(every) - max(map(len, by_rivalry))
    is_file = key.startswith(FILE)
    is_first = key in _FIRST_KEYS and not (is_file and mismatch)
    was_typed = any(is_typed(key, each.typed) for rivals in rivalries for each in rivals)
    rank = _FIRST_KEYS.index(key) if is_first else len(_FIRST_KEYS)
    return rank, not was_typed, mismatch, not is_file, None in every


def _without_tuning(
    key: str, values: dict[_Candidate, Value], rivalries: list[list[_Candidate]]
) -> dict[_Candidate, Value]:
    """Leaves out of a key's values what comes with each task, if all rivals then still differ as they did."""
    lists = {each: value for each, value in values.items() if isinstance(value, tuple)}
    if len(lists) == len(values):
        sets = [[set(lists[each]) for each in rivals] for rivals in rivalries]
        varying = {name for names in sets for name in set.union(*names) - set.intersection(*names)}
        plain: dict[_Candidate, Value] = {
            each: tuple(name for name in names if name in varying) for each, names in lists.items()
        }
    else:
        # A baseline keeps whatever value each experiment has, and its rival types one.
        plain = {each: value if is_typed(key, each.typed) else None for each, value in values.items()}
        if _count(plain, values) >= _count(values, values):
            return values
    return plain if all(_count(plain, rivals) == _count(values, rivals) for rivals in rivalries) else values


def _count(values: Mapping[_Candidate, Value], candidates: Iterable[_Candidate]) -> int:
    return len({values[each] for each in candidates})


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _unused(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name} ({number})" for number in count(2))
    return name if name not in taken else next(other for other in numbered if other not in taken)
