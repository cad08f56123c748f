"""The paths in a run's config. They are stored relative to the run, so they move and are copied with it.

The summary keeps the name under which each was first given. Reports go by that, so that the seeds of a
setting stay together wherever they were trained.
"""

import os
import posixpath
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from research.backends.shared.engines.options import program_at
from research.backends.shared.opponents import is_saved_policy
from research.config.environment import with_variables
from research.config.eval_sets import about_set, values_of_set
from research.config.values import is_among
from research.core.errors import UserError
from research.core.options import PathKind
from research.runs.directory import RunDirectory
from research.runs.migration import format_of_config
from research.runs.settings import changeable_keys, options_of
from research.system.files import user_path

# As in example:arena. A single letter would be a drive.
_SCHEME = re.compile(r"[A-Za-z]{2,}:")


@dataclass(frozen=True)
class _Entry:
    """One text in an option that can hold paths."""

    # The keys and list indices that lead to it.
    place: tuple[Any, ...]
    leads_to: PathKind
    text: str

    @property
    def key(self) -> str:
        """What to set on a command line, where a list is given whole."""
        end = next((index for index, step in enumerate(self.place) if isinstance(step, int)), None)
        return ".".join(self.place[:end])

    @property
    def is_path(self) -> bool:
        """Whether the text is a path, and not the name of a player, a program in PATH or an example."""
        has_folder = "/" in self.text or "\\" in self.text
        if self.leads_to is PathKind.PLAYER:
            return has_folder or self.text.lower().endswith((".zip", ".npz")) or is_saved_policy(self.text)
        if self.leads_to is PathKind.PROBLEM:
            return self.text.lower().endswith((".yaml", ".yml"))
        if self.leads_to is PathKind.PROGRAM:
            return has_folder or (shutil.which(self.text) is None and self.exists())
        return self.leads_to is not PathKind.GAME or (bool(self.text) and not _SCHEME.match(self.text))

    @property
    def absolute(self) -> str:
        """The absolute path. A link at its end stays, since a game finds its data by that name."""
        path = user_path(self.text)
        if _is_absolute(self.text) and not path.is_absolute():
            return self.text
        return str(path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name)

    def exists(self) -> bool:
        may_lack_suffix = self.leads_to in (PathKind.GAME, PathKind.PROGRAM)
        path = Path(self.absolute)
        return os.access(path, os.F_OK) or (may_lack_suffix and program_at(path) is not None)


def check_paths(values: Mapping[str, Any]) -> None:
    for key in values["path_keys"]:
        if all(_find(part, key) is None for part in (values, *values["eval"]["sets"].values())):
            raise UserError(f"path_keys: the config has no {key}. List whole keys, such as env.level_file.")
    # The run stores the reference to a variable, which has to mean the same in any working directory.
    for entry in _paths_in(with_variables(values) | {"from_env": {}}):
        if is_among(entry.key, values.get("from_env", ())) and not user_path(entry.text).is_absolute():
            raise UserError(
                f"{entry.key} has a relative path from an environment variable. Make it absolute."
            )


def with_absolute_paths(values: Mapping[str, Any], scripts: Collection[str] = ()) -> dict[str, Any]:
    """A config with absolute paths. `scripts` name the game's players, who come before folders."""
    names = {name.lower() for name in scripts}

    def absolute(entry: _Entry) -> str:
        is_script = entry.leads_to is PathKind.PLAYER and entry.text.lower() in names
        return entry.absolute if entry.is_path and not is_script else entry.text

    return _changed(values, absolute)


def with_relative_paths(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A config as it is stored in `folder`. The paths of `values` are absolute."""
    return _changed(values, lambda entry: _relative(entry.text, str(folder.resolve())))


def located(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The config that is stored in `folder`, with absolute paths."""
    return _changed(values, lambda entry: _joined(folder, entry.text))


def located_config(run: RunDirectory) -> dict[str, Any]:
    values = run.read_config()
    if format_of_config(values) >= 3:
        return located(values, run.path)
    trained_in = run.read_summary().get("paths", {}).get("run")
    return _changed(values, lambda entry: _located_in_old_format(entry, run.path, trained_in))


def require_found(run: RunDirectory, values: Mapping[str, Any], keys: Collection[str]) -> None:
    """Refuses a path below one of `keys` that `values` took from the run, and that leads nowhere."""
    missing = [entry for entry in _paths_in(values) if is_among(entry.key, keys) and not entry.exists()]
    if not missing:
        return
    stored = {entry.place: entry.text for entry in _entries(run.read_config())}
    taken = {entry.place: entry.text for entry in _entries(located_config(run))}
    outputs = run.read_summary().get("paths", {}).get("absent", [])
    for entry in missing:
        if taken.get(entry.place) == entry.text and stored[entry.place] not in outputs:
            raise UserError(
                f"{run.path} needs {entry.text}, which does not exist. Set {entry.key} to where it is now."
            )


def with_moves(
    stored: Mapping[str, Any], wanted: Mapping[str, Any], *, resuming: bool = False
) -> dict[str, Any]:
    """`stored`, with the paths of `wanted` wherever those name the same thing.

    Whoever is `resuming` has named the run, and may say where its game, or anything that is gone, is now.
    """
    wanted_at = {entry.place: entry for entry in _paths_in(wanted)}

    def moved(old: _Entry) -> str:
        new = wanted_at.get(old.place)
        if new is None or not old.is_path:
            return old.text
        is_named_anew = resuming and (old.leads_to is PathKind.GAME or not old.exists())
        return new.text if is_named_anew or _is_same(old, new) else old.text

    return _changed(stored, moved)


def path_record(run: RunDirectory, values: Mapping[str, Any]) -> dict[str, Any]:
    """What the summary keeps of the paths of a run that starts or goes on with the config `values`."""
    folder = str(run.path.resolve())
    values = {**values, "import_paths": []}
    given = {_relative(path, folder): name for path, name in _first_names(run, values).items()}
    # A user's part may take the path of a file that it writes.
    absent = [_relative(entry.absolute, folder) for entry in _paths_in(values) if not entry.exists()]
    return {"given": given, "absent": absent}


def first_named(run: RunDirectory, values: Mapping[str, Any]) -> dict[str, Any]:
    """The config with which the run starts or goes on, with each path as it was first given."""
    names = _first_names(run, values)
    return _changed(values, lambda entry: names[entry.absolute] if entry.is_path else entry.text)


def as_recorded(values: Mapping[str, Any], summary: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config with each path as it was first given, by its summary alone."""
    names = summary["paths"]["given"] if "paths" in summary else {}
    return _changed(values, lambda entry: names.get(entry.text, entry.text))


def _first_names(run: RunDirectory, values: Mapping[str, Any]) -> dict[str, str]:
    """The name under which each path was first given, by its absolute path."""
    stored = located_config(run) if run.exists() else {}
    named = as_recorded(run.read_config(), run.read_summary()) if run.exists() else {}
    old_at = {entry.place: entry for entry in _paths_in(stored)}
    name_at = {entry.place: entry.text for entry in _entries(named)}
    may_change = changeable_keys(values)
    names: dict[str, str] = {}
    for new in _paths_in(values):
        old = old_at.get(new.place)
        if old is None:
            name = new.text
        elif not is_among(new.key, may_change) or _is_same(old, new):
            name = name_at[new.place]
        else:
            # From another working directory, the old name can lead to something else.
            name = new.absolute if new.text == name_at[new.place] else new.text
        names.setdefault(new.absolute, name)
    return names


def _relative(path: str, folder: str) -> str:
    """The way from `folder` to an absolute path that shares a folder with it. Any other text stays."""
    system = PurePosixPath if folder.startswith("/") else PureWindowsPath
    parts = system(path).parts
    start = system(folder).parts
    if not _is_absolute(path) or parts[:2] != start[:2]:
        return path
    # The leading dot tells a path from the name of a player.
    way = posixpath.relpath(posixpath.join("/", *parts[1:]), posixpath.join("/", *start[1:]))
    return way if way.startswith("../") else f"./{way}"


def _joined(folder: Path, text: str) -> str:
    return os.path.normpath(folder.resolve() / text) if text.startswith(("./", "../")) else text


def _is_absolute(text: str) -> bool:
    """Whether a path is absolute on any system."""
    return text.startswith("/") or PureWindowsPath(text).is_absolute()


def _located_in_old_format(entry: _Entry, run: Path, trained_in: str | None) -> str:
    """Locates a path of an earlier format.

    Format 2 stored absolute paths and where the run was, and format 1 whatever was typed.
    """
    if not entry.is_path or entry.text.startswith("~"):
        return entry.text
    if not _is_absolute(entry.text):
        # The working directory of its training is not known, but was above the run.
        is_above = run.resolve().is_relative_to(Path.cwd())
        return entry.absolute if is_above else os.path.normpath(run.resolve() / entry.text)
    if trained_in is None:
        return entry.text
    beside = _Entry(entry.place, entry.leads_to, _joined(run, _relative(entry.text, trained_in)))
    return beside.text if beside.exists() else entry.text


def _is_same(one: _Entry, other: _Entry) -> bool:
    return os.path.realpath(one.absolute) == os.path.realpath(other.absolute)


def _changed(values: Mapping[str, Any], change: Callable[[_Entry], str]) -> dict[str, Any]:
    result = deepcopy(dict(values))
    for entry in _entries(values):
        node = result
        for step in entry.place[:-1]:
            node = node[step]
        node[entry.place[-1]] = change(entry)
    return result


def _paths_in(values: Mapping[str, Any]) -> list[_Entry]:
    return [entry for entry in _entries(values) if entry.is_path]


def _path_options(values: Mapping[str, Any]) -> dict[str, PathKind]:
    """The keys that can hold paths, also in each of `eval.sets`."""
    found = dict.fromkeys(values.get("path_keys", ()), PathKind.GAME)
    found |= {key: option.metadata["path"] for key, option in options_of(values) if option.metadata["path"]}
    for name, changes in (values.get("eval", {}).get("sets") or {}).items():
        with about_set(name):
            in_set = {} if changes is None else _path_options(values_of_set(values, name))
        found |= {f"eval.sets.{name}.{key}": leads_to for key, leads_to in in_set.items()}
    return found


def _entries(values: Mapping[str, Any]) -> Iterator[_Entry]:
    for key, leads_to in _path_options(values).items():
        for place, text in _texts(*_find(values, key) or (None, ())):
            # One that is made from an environment variable is stored as that reference.
            if not is_among(".".join(map(str, place)), values.get("from_env", ())):
                yield _Entry(place, leads_to, text)


def _find(values: Mapping[str, Any], key: str) -> tuple[Any, tuple[Any, ...]] | None:
    """The value at a dotted key, such as `env.wrappers.0.file`, and the steps that lead to it."""
    node: Any = values
    place = []
    for name in key.split("."):
        steps = node if isinstance(node, Mapping) else range(len(node) if isinstance(node, list) else 0)
        step = next((step for step in steps if str(step) == name), None)
        if step is None:
            return None
        node = node[step]
        place.append(step)
    return node, tuple(place)


def _texts(node: Any, place: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], str]]:
    if isinstance(node, str):
        yield place, node
    elif isinstance(node, Mapping | list):
        for step, item in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _texts(item, (*place, step))
