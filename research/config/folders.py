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
REQUIRED_GROUPS = ("env", "vec", "algo", "policy")
SINGLE_GROUPS = (*REQUIRED_GROUPS, "imitation")
LIST_GROUPS = ("wrappers", "callbacks", "logger")


@dataclass(frozen=True)
class Folders:
    """The built-in config folder, the user's if there is one, and the file that composition starts from."""

    user: Path | None = None
    primary: str = PRIMARY

    def __post_init__(self) -> None:
        if self.user is None:
            return
        if not self.user.is_dir():
            raise UserError(f"--config-dir: there is no folder {self.user}.")
        for path in self.user.rglob("*.yaml") if self.user != BUILT_IN else ():
            relative = path.relative_to(self.user)
            if len(relative.parts) > 1 and (BUILT_IN / relative).is_file():
                raise _ignored(path)

    @classmethod
    def at(cls, folder: str | os.PathLike[str] | None, config_name: str | None = None) -> "Folders":
        folders = cls(None if folder is None else Path(os.path.realpath(user_path(folder))))
        return folders if config_name is None else cls(folders.user, folders.primary_named(config_name))

    def primary_named(self, name: str) -> str:
        own = _files_in(self.user) if self.user and self.user != BUILT_IN else {}
        name = choose("--config-name", name.removesuffix(".yaml"), [PRIMARY, *own])
        if name in own and (BUILT_IN / f"{name}.yaml").is_file():
            raise _ignored(own[name])
        return name

    @property
    def has_own_primary(self) -> bool:
        return self.primary != PRIMARY

    @property
    def roots(self) -> list[Path]:
        return [BUILT_IN, self.user] if self.user else [BUILT_IN]

    def groups(self) -> set[str]:
        return {path.parent.name for root in self.roots for path in root.glob("*/*.yaml")}

    def choices(self, group: str) -> dict[str, Path]:
        return {name: path for root in self.roots for name, path in _files_in(root / group).items()}


def _files_in(folder: Path) -> dict[str, Path]:
    paths = sorted(path for path in folder.rglob("*.yaml") if path.is_file())
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def _ignored(path: Path) -> UserError:
    return UserError(f"{path} has the name of a built-in file and would be ignored. Rename it.")


@cache
def built_in_values(*path: str) -> dict[str, Any]:
    """The contents of a built-in file, such as ("algo", "ppo"), without Hydra's own keys."""
    values = yaml.safe_load(BUILT_IN.joinpath(*path).with_suffix(".yaml").read_text("utf-8")) or {}
    return {key: value for key, value in values.items() if key not in ("defaults", "hydra")}


@cache
def built_in_names(group: str) -> list[str]:
    """Without the files that choose nothing, or only set up another built-in."""
    files = {name: built_in_values(group, name) for name in Folders().choices(group)}
    return [name for name, values in files.items() if values.get(group, values).get("name") == name]


def with_built_in_defaults(group: str, name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a built-in, without its name."""
    defaults = built_in_values(group, name)
    return {key: value for key, value in {**defaults.get(group, defaults), **values}.items() if key != "name"}
