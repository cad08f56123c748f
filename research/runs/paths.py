"""The paths in a run's config: stored absolute, found again after a move, and compared by what they name.

The summary keeps the name under which each was first given. Reports go by that, so that the seeds of a
setting stay together wherever they were trained.
"""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from research.backends.engines.options import program_at
from research.backends.opponents.scripted import is_saved_policy
from research.config.overrides import is_among
from research.errors import UserError, warn_once
from research.options import PathKind
from research.paths import user_path
from research.runs.directory import RunDirectory
from research.runs.settings import changeable_keys, options_of

# As in example:arena. A single letter would be a drive.
_SCHEME = re.compile(r"[A-Za-z]{2,}:")


@dataclass(frozen=True)
class _Entry:
    """One text in an option that can hold paths."""

    key: str
    # The keys and list indices that lead to it.
    place: tuple[Any, ...]
    kind: PathKind
    text: str

    @property
    def is_path(self) -> bool:
        has_folder = "/" in self.text or "\\" in self.text
        if self.kind is PathKind.PLAYER:
            return has_folder or self.text.lower().endswith((".zip", ".npz")) or is_saved_policy(self.text)
        if self.kind is PathKind.PROGRAM:
            return has_folder or (shutil.which(self.text) is None and self.is_at(self.text))
        return self.kind is not PathKind.GAME or (bool(self.text) and not _SCHEME.match(self.text))

    @property
    def absolute(self) -> str:
        return _absolute(self.text)

    def is_at(self, path: str | Path) -> bool:
        path = Path(_absolute(str(path)))
        may_lack_suffix = self.kind in (PathKind.GAME, PathKind.PROGRAM)
        return os.access(path, os.F_OK) or (may_lack_suffix and program_at(path) is not None)


def require_path_keys(values: Mapping[str, Any]) -> None:
    for key in values["path_keys"]:
        node: Any = values
        for name in key.split("."):
            if not isinstance(node, Mapping) or name not in node:
                raise UserError(
                    f"path_keys: the config has no {key}. List whole keys, such as env.level_file."
                )
            node = node[name]


def with_absolute_paths(values: Mapping[str, Any], scripts: Collection[str] = ()) -> dict[str, Any]:
    """`scripts` name the game's own players, who come before a folder of the same name."""
    names = {name.lower() for name in scripts}

    def absolute(entry: _Entry) -> str:
        is_script = entry.kind is PathKind.PLAYER and entry.text.lower() in names
        return entry.absolute if entry.is_path and not is_script else entry.text

    return _changed(values, absolute)


def located_config(run: RunDirectory) -> dict[str, Any]:
    """The stored config. A path that leads nowhere any more is looked for where it may have moved to."""
    record = run.read_summary().get("paths")

    def located(entry: _Entry) -> str:
        if not entry.is_path or entry.is_at(entry.text):
            return entry.text
        found = next(filter(entry.is_at, _other_places(entry.text, run, record)), None)
        if found is None:
            return entry.text
        if entry.kind is not PathKind.OTHER:
            warn_once(f"{entry.key}: there is no {entry.text}. Using {found}.")
        return str(found)

    return _changed(run.read_config(), located)


def with_moves(stored: Mapping[str, Any], wanted: Mapping[str, Any], *, resuming: bool) -> dict[str, Any]:
    """`stored`, with the paths of `wanted` wherever those name the same thing.

    Whoever is `resuming` has named the run, and so cannot have met another's by chance.
    """
    wanted_at = {entry.place: entry for entry in _paths_in(wanted)}
    may_change = changeable_keys(stored)

    def moved(old: _Entry) -> str:
        new = wanted_at.get(old.place)
        if new is None or not old.is_path or is_among(old.key, may_change):
            return old.text
        if _is_same(old, new):
            return new.text
        is_renamed = resuming and (old.kind is PathKind.GAME or not old.is_at(old.text))
        if not (is_renamed or _has_moved(old, new)):
            return old.text
        if new.is_at(new.text):
            warn_once(f"{old.key}: the run goes on with {new.absolute} in place of {old.text}.")
        return new.text

    return _changed(stored, moved)


def path_record(run: RunDirectory, values: Mapping[str, Any]) -> dict[str, Any]:
    """For the summary of a run that starts or goes on with the config `values`."""
    return {"run": str(run.path.resolve()), "given": _first_names(run, values)}


def first_named(run: RunDirectory, values: Mapping[str, Any]) -> dict[str, Any]:
    """The config with which the run starts or goes on, with each path as it was first given."""
    names = _first_names(run, values)
    return _changed(values, lambda entry: names[entry.absolute] if entry.is_path else entry.text)


def as_recorded(values: Mapping[str, Any], summary: Mapping[str, Any]) -> dict[str, Any]:
    """The same for a stored config, by its summary alone."""
    names = summary["paths"]["given"] if "paths" in summary else {}
    return _changed(values, lambda entry: names.get(entry.text, entry.text))


def _first_names(run: RunDirectory, values: Mapping[str, Any]) -> dict[str, str]:
    """By absolute path."""
    located = located_config(run) if run.exists() else {}
    named = as_recorded(run.read_config(), run.read_summary()) if run.exists() else {}
    old_at = {entry.place: entry for entry in _paths_in(located)}
    name_at = {entry.place: entry.text for entry in _entries(named)}
    may_change = changeable_keys(values)
    names: dict[str, str] = {}
    for new in _paths_in(values):
        old = old_at.get(new.place)
        if old is None:
            name = new.text
        elif not is_among(new.key, may_change) or _is_same(old, new) or _has_moved(old, new):
            name = name_at[new.place]
        else:
            # From another working directory, the old name can lead to something else.
            name = new.absolute if new.text == name_at[new.place] else new.text
        names.setdefault(new.absolute, name)
    return names


def _other_places(path: str, run: RunDirectory, record: Mapping[str, Any] | None) -> Iterator[Path]:
    here = run.path.resolve()
    if record is None:
        # Format 1 stored paths as they were given, and runs usually lie below the working directory.
        yield from (folder / path for folder in here.parents)
        return
    # A folder that holds both the run and the path may have moved as a whole.
    old_root, new_root = _parts(record["run"]), here
    while len(old_root) > 1 and old_root[-1] == new_root.name:
        old_root, new_root = old_root[:-1], new_root.parent
    if _parts(path)[: len(old_root)] == old_root:
        yield new_root.joinpath(*_parts(path)[len(old_root) :])
    if path in record["given"]:
        yield Path(_absolute(record["given"][path]))


def _is_same(one: _Entry, other: _Entry) -> bool:
    return os.path.realpath(one.absolute) == os.path.realpath(other.absolute)


def _has_moved(old: _Entry, new: _Entry) -> bool:
    return not old.is_at(old.text) and _parts(old.absolute)[-1] == _parts(new.absolute)[-1]


def _parts(path: str) -> tuple[str, ...]:
    """It may have been stored on another system. Windows' rules split at both kinds of slash."""
    return PureWindowsPath(path).parts


def _absolute(text: str) -> str:
    """A link at its end stays, since a game finds its data by the name that it was started under."""
    path = user_path(text)
    if path.is_absolute():
        return str(path)
    return str(path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name)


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


def _entries(values: Mapping[str, Any]) -> Iterator[_Entry]:
    kinds = dict.fromkeys(values.get("path_keys", ()), PathKind.GAME)
    kinds |= {key: option.metadata["path"] for key, option in options_of(values) if option.metadata["path"]}
    for key, kind in kinds.items():
        place = tuple(key.split("."))
        node: Any = values
        for name in place:
            node = node.get(name) if isinstance(node, Mapping) else None
        yield from (_Entry(key, inner, kind, text) for inner, text in _texts(node, place))


def _texts(node: Any, place: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], str]]:
    if isinstance(node, str):
        yield place, node
    elif isinstance(node, Mapping | list):
        for step, item in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _texts(item, (*place, step))
