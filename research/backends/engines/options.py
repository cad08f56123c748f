"""The options that all engines have."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from research.backends.worlds.options import KindOptions
from research.errors import UserError, require_extra
from research.options import Count, PathKind, Positive, Role, Text, Whole, option
from research.paths import user_path

Port = Annotated[Count, Field(le=65535)]


@dataclass(frozen=True)
class EngineOptions(KindOptions):
    executable: Text | None = option(
        "The built game; null waits for the editor", verbatim=True, path=PathKind.GAME
    )
    instances: Annotated[Count, Field(le=256)] = option("How many copies of the game run at once")
    port: Port | None = option(
        "The first instance's port; null takes free ones, or the editor's usual one", Role.INCIDENTAL
    )
    window: bool = option("Show the game, and let its cameras draw", Role.INCIDENTAL)
    connect_timeout: Positive | None = option(
        "Seconds to wait for the game; null takes 60, or 600 for the editor", Role.INCIDENTAL
    )
    timeout: Positive = option("Seconds that the game may take to answer", Role.INCIDENTAL)
    relaunches: Whole = option(
        "How often an instance that crashes or hangs is started again", Role.INCIDENTAL
    )

    vecs = ("batched",)
    can_be_probed = False

    def __post_init__(self) -> None:
        if self.instances > 1 and not self.launches():
            raise UserError(
                f"env.instances={self.instances} needs a game to launch. The editor is one instance."
            )
        if self.port and self.port + self.instances > 65536:
            raise UserError(
                f"env.port={self.port} leaves no room for {self.instances} instances. Take a lower one."
            )

    def launches(self) -> bool:
        return self.executable is not None

    def stops_on_errors(self) -> bool:
        return False

    def in_own_window(self, *, human: bool, movie: Path | None) -> dict[str, Any]:
        if human:
            raise UserError("human=true is for simulators and the arena. Your game has its own controls.")
        if movie:
            raise UserError("out= cannot record this game's window. Leave it out, and use a screen recorder.")
        return {"window": True, "relaunches": 0}

    def has_second_instance(self) -> bool:
        return self.launches()

    def can_be_reopened(self) -> bool:
        return self.launches()


def require_grpc(engine: str) -> None:
    for module in ("grpc", "google.protobuf"):
        require_extra(module, engine, f"env={engine}")


def as_setting(value: object) -> str:
    """A value as the engines spell it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def program_at(path: Path) -> Path | None:
    """A game's program. Its name may lack the system's suffix, or be that of a macOS bundle."""
    # A folder may hold builds for several systems.
    suffixes = (".exe", ".bat", "") if sys.platform == "win32" else ("", ".x86_64", ".sh", ".exe")
    candidates = [Path(f"{path}{suffix}") for suffix in suffixes]
    for bundle in (path, Path(f"{path}.app")):
        candidates += sorted(bundle.glob("Contents/MacOS/*"))
    return next((file for file in candidates if file.is_file()), None)


def find_executable(given: str, key: str = "env.executable") -> Path:
    path = user_path(given).absolute()
    if (found := program_at(path)) is None:
        problem = "is a folder. Name the program in it" if path.is_dir() else "does not exist"
        raise UserError(f"{key}={given} {problem}.")
    if not os.access(found, os.X_OK):
        raise UserError(f"{key}={given} may not be run. Make it executable, as with chmod +x.")
    return found


def find_program(given: str, key: str) -> str:
    """`given` is a name in PATH, or a path. `key` names its setting in an error."""
    return shutil.which(given) or str(find_executable(given, key))
