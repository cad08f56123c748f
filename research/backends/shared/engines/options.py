"""The options that all engines have, and finding the programs that they name."""

import os
import plistlib
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from xml.parsers.expat import ExpatError

from pydantic import Field

from research.backends.shared.worlds.game import AgentGroup
from research.backends.shared.worlds.options import KindOptions
from research.core.errors import UserError, require_extra
from research.core.options import Count, Defines, PathKind, Positive, Role, Text, Whole, option
from research.core.rows import parts_of
from research.system.files import user_path

LAST_PORT = 65535
Port = Annotated[Count, Field(le=LAST_PORT)]
# What a game's name may lack, by preference, since a folder may hold builds for several systems.
_SUFFIXES = {"win32": (".exe", ".bat", ""), "darwin": ("", ".app", ".sh")}
_OTHER_SUFFIXES = ("", ".x86_64", ".sh", ".exe", ".app")


@dataclass(frozen=True)
class EngineOptions(KindOptions):
    """The options that Godot, Unity and Unreal share."""

    executable: Text | None = option("The built game; null waits for the editor", path=PathKind.GAME)
    instances: Annotated[Count, Field(le=256)] = option(
        "How many copies of the game run at once", defines=Defines.METHOD
    )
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

    can_be_probed = False

    def __post_init__(self) -> None:
        if self.instances > 1 and not self.launches():
            raise UserError(
                f"env.instances={self.instances} needs a game to launch. The editor is one instance."
            )
        if self.port and self.port + self.instances - 1 > LAST_PORT:
            raise UserError(
                f"env.port={self.port} leaves no room for {self.instances} instances. Take a lower one."
            )

    def launches(self) -> bool:
        return self.executable is not None

    def command_line_keys(self) -> list[str]:
        """The options that the user has set, among those that only a launched game gets."""
        return []

    def stops_on_errors(self) -> bool:
        return False

    def in_native_window(self, *, human: bool, movie: Path | None) -> dict[str, Any]:
        if human:
            raise UserError("human=true is for simulators and the arena. Your game has its own controls.")
        if movie:
            raise UserError("out= cannot record this game's window. Leave it out, and use a screen recorder.")
        return {"window": True, "relaunches": 0}

    def has_second_instance(self) -> bool:
        return self.launches()

    def can_be_reopened(self) -> bool:
        return self.launches()


@dataclass(frozen=True)
class CameraOptions(EngineOptions):
    """The options of an engine whose cameras send blank pictures without a window, and no sign of that."""

    cameras: bool = option(
        "Whether observations of three axes come from cameras, which need a window; false for grids",
        Role.INCIDENTAL,
    )

    def require_drawn(self, agent_groups: Mapping[str, AgentGroup]) -> None:
        if self.window or not self.cameras or not self.launches():
            return
        for kind, group in agent_groups.items():
            if any(len(part.shape) == 3 for part in parts_of(group.observation_space).values()):
                raise UserError(
                    f"An observation of {kind} is a picture. A camera draws only with env.window=true; "
                    "use Xvfb if need be. If it is a grid that no camera draws, set env.cameras=false."
                )


def require_grpc(engine: str) -> None:
    for module in ("grpc", "google.protobuf"):
        require_extra(module, engine, f"env={engine}")


def as_setting(value: object) -> str:
    """Spells a value as the engines do."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def program_at(path: Path) -> Path | None:
    """Finds a game's program. Its name may lack the system's suffix, or be that of a macOS bundle."""
    for suffix in _SUFFIXES.get(sys.platform, _OTHER_SUFFIXES):
        named = Path(f"{path}{suffix}")
        if named.is_file():
            return named
        if program := _program_in_bundle(named):
            return program
    return None


def _program_in_bundle(bundle: Path) -> Path | None:
    """Finds the program that a bundle's Info.plist names, or else the only one that it holds."""
    programs = [file for file in bundle.glob("Contents/MacOS/[!.]*") if file.is_file()]
    try:
        name = plistlib.loads((bundle / "Contents" / "Info.plist").read_bytes())["CFBundleExecutable"]
    except (OSError, ValueError, KeyError, TypeError, ExpatError):
        return programs[0] if len(programs) == 1 else None
    return next((file for file in programs if file.name.lower() == str(name).lower()), None)


def find_executable(given: str, key: str = "env.executable") -> Path:
    path = user_path(given).absolute()
    if (found := program_at(path)) is None:
        is_folder = path.is_dir() or Path(f"{path}.app").is_dir()
        problem = "is a folder. Name the program in it" if is_folder else "does not exist"
        raise UserError(f"{key}={given} {problem}.")
    if not os.access(found, os.X_OK):
        raise UserError(f"{key}={given} may not be run. Make it executable, as with chmod +x.")
    return found


def find_program(given: str, key: str) -> str:
    """Finds a program by its name in PATH or by its path. `key` names its setting in an error."""
    return shutil.which(given) or str(find_executable(given, key))
