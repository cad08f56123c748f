"""The `defaults` list of a user's file, which names the other files that it is made of."""

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from research.config.config_file import MAX_DEPTH, read_config_file
from research.core.errors import UserError

MAX_INCLUDED = 200
_EXAMPLE = "as in `- cartpole` or `- override /algo: dqn`"


def defaults_of(path: Path) -> list[Any]:
    """Its entries, in which a name such as 2024 or 1e3 is the text that was written."""
    file = read_config_file(path)
    entries = file.values.get("defaults", [])
    if not isinstance(entries, list):
        raise UserError(f"{path}: defaults should be a list. Begin each entry with a dash, {_EXAMPLE}.")
    if not entries:
        return []
    written = yaml.load(file.text, yaml.BaseLoader).get("defaults", entries)
    return [_entry(path, entry, text) for entry, text in zip(entries, written, strict=True)]


def _entry(path: Path, entry: Any, written: Any) -> Any:
    if isinstance(written, str) and written:
        return written
    if isinstance(written, dict) and len(written) == len(entry) == 1:
        [(group, choice)] = written.items()
        names = choice if isinstance(choice, list) else [choice]
        if list(entry.values()) == [None]:
            return {group: None}
        if all(isinstance(name, str) for name in names):
            return {group: choice}
    raise UserError(f"{path}: each entry of defaults should name one file or one group, {_EXAMPLE}.")


def check_inclusions(folder: Path, name: str) -> None:
    """Hydra would follow a circle until the stack is full, and repeats for as long as they multiply."""
    chains = [[name]]
    for _ in range(MAX_INCLUDED + 1):
        if not chains:
            return
        chain = chains.pop()
        for included in _included(folder, chain[-1]):
            if included in chain:
                circle = " > ".join([*chain[chain.index(included) :], included])
                raise UserError(
                    f"{folder / included}.yaml includes itself under defaults ({circle}). "
                    "Its own values are called _self_ there."
                )
            chains.append([*chain, included])
        if len(chain) > MAX_DEPTH:
            raise UserError(f"{folder / name}.yaml includes files more than {MAX_DEPTH} levels deep.")
    if chains:
        raise UserError(f"{folder / name}.yaml includes more than {MAX_INCLUDED} files, counting repeats.")


def _included(folder: Path, name: str) -> Iterator[str]:
    """Those of the files that are in `folder`."""
    for entry in defaults_of(folder / f"{name}.yaml"):
        for relative in _names(entry):
            included = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))
            included = included.lstrip("/").removesuffix(".yaml")
            if posixpath.isfile(folder / f"{included}.yaml"):
                yield included


def _names(entry: Any) -> list[str]:
    if isinstance(entry, str):
        return [entry.partition("@")[0]]
    [(key, choice)] = entry.items()
    *keywords, group = key.partition("@")[0].split(" ")
    if choice is None or "override" in keywords:
        return []
    return [f"{group}/{name}" for name in (choice if isinstance(choice, list) else [choice])]
