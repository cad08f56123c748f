"""Where config files live, and which choices they offer."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from research.core.errors import UserError, choose
from research.system.files import user_path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package, and a checkout beside it.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
PRIMARY = "config"
LEARNER_GROUPS = ("algo", "policy")
REQUIRED_GROUPS = ("env", "vec", *LEARNER_GROUPS)
OPTIONAL_GROUPS = ("imitation", "exploration")
SINGLE_GROUPS = (*REQUIRED_GROUPS, *OPTIONAL_GROUPS)
LIST_GROUPS = ("wrappers", "callbacks", "logger")
# The sections of the primary config, which belong to no group.
PLAIN_SECTIONS = ("train", "versus", "eval")


@dataclass(frozen=True)
class Folders:
    """The user's config folders, and the file that composition starts from."""

    # That of --config-dir.
    user: Path | None = None
    primary: str = PRIMARY
    # Those that `hydra.searchpath` and Hydra's plugins add.
    further: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.user and not self.user.is_dir():
            raise UserError(f"--config-dir: there is no folder {self.user}.")
        for root in self.roots[1:]:
            for built_in in BUILT_IN.glob("*/**/*.yaml"):
                _refuse_if_hidden(root, built_in.relative_to(BUILT_IN))

    @classmethod
    def at(cls, folder: str | os.PathLike[str] | None, config_name: str | None = None) -> "Folders":
        """The folders that --config-dir and --config-name ask for."""
        user = None if folder is None else Path(os.path.realpath(user_path(folder)))
        folders = cls(user)
        if config_name is None:
            return folders
        names = [name for root in folders.roots[1:] for name in _files_in(root)]
        name = choose("--config-name", config_name.removesuffix(".yaml"), [PRIMARY, *names])
        for root in folders.roots[1:]:
            _refuse_if_hidden(root, Path(f"{name}.yaml"))
        return cls(user, name)

    @property
    def has_custom_primary(self) -> bool:
        return self.primary != PRIMARY

    @property
    def roots(self) -> list[Path]:
        """All folders, in the order in which Hydra searches them."""
        return [root for root in dict.fromkeys([BUILT_IN, self.user, *self.further]) if root]

    def groups(self) -> set[str]:
        return {path.parent.name for root in self.roots for path in root.glob("*/*.yaml")}

    def choices(self, group: str) -> dict[str, Path]:
        """The files of a group, by name."""
        found: dict[str, Path] = {}
        for root in self.roots:
            for name, path in _files_in(root / group).items():
                found.setdefault(name, path)
        return found


def _files_in(folder: Path) -> dict[str, Path]:
    paths = sorted(path for path in folder.rglob("*.yaml") if path.is_file())
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def _refuse_if_hidden(root: Path, file: Path) -> None:
    if (root / file).is_file() and (BUILT_IN / file).is_file():
        raise UserError(f"{root / file} has the name of a built-in file and would be ignored. Rename it.")


@cache
def built_in_values(*path: str) -> dict[str, Any]:
    """The contents of a built-in file, such as ("algo", "ppo"), without Hydra's keys."""
    text = BUILT_IN.joinpath(*path).with_suffix(".yaml").read_text("utf-8")
    values = yaml.load(text, yaml.CSafeLoader) or {}
    return {key: value for key, value in values.items() if key not in ("defaults", "hydra")}


@cache
def built_in_names(group: str) -> list[str]:
    """The built-ins of a group, without the files that choose nothing or only set up another built-in."""
    files = {name: built_in_values(group, name) for name in Folders().choices(group)}
    return [name for name, values in files.items() if values.get(group, values).get("name") == name]


def with_built_in_defaults(group: str, name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a built-in, without its name."""
    defaults = built_in_values(group, name)
    return {key: value for key, value in {**defaults.get(group, defaults), **values}.items() if key != "name"}
