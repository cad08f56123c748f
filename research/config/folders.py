"""Where config files live, and which choices they offer."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from research.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package, and a checkout beside it.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
SINGLE_GROUPS = ("env", "vec", "algo", "policy")
LIST_GROUPS = ("wrappers", "callbacks", "logger")


@dataclass(frozen=True)
class Folders:
    """The built-in config folder, and the user's if there is one."""

    user: Path | None = None

    def __post_init__(self) -> None:
        if self.user is None:
            return
        if not self.user.is_dir():
            raise UserError(f"--config-dir: there is no folder {self.user}.")
        for path in self.user.rglob("*.yaml") if self.user != BUILT_IN else ():
            relative = path.relative_to(self.user)
            if len(relative.parts) > 1 and (BUILT_IN / relative).is_file():
                raise UserError(f"{path} has the name of a built-in file and would be ignored. Rename it.")

    @classmethod
    def at(cls, folder: str | os.PathLike[str] | None) -> "Folders":
        return cls(None if folder is None else Path(folder).expanduser().resolve())

    @property
    def roots(self) -> list[Path]:
        return [BUILT_IN, self.user] if self.user else [BUILT_IN]

    def groups(self) -> set[str]:
        return {path.parent.name for root in self.roots for path in root.glob("*/*.yaml")}

    def choices(self, group: str) -> dict[str, Path]:
        return {
            path.relative_to(root / group).with_suffix("").as_posix(): path
            for root in self.roots
            for path in sorted((root / group).rglob("*.yaml"))
        }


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
