"""Unreal Engine games that use AMD's Schola plugin."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.engines.instance import supervised
from research.backends.shared.engines.options import CameraOptions, find_executable, require_grpc
from research.core.contract import Batch
from research.core.errors import UserError
from research.core.options import Count, Text, option


@dataclass(frozen=True)
class Options(CameraOptions):
    map: Text | None = option("The level to load; null takes the game's first")
    fps: Count | None = option("Frames in a game second, run as fast as can be; null follows the clock")
    arguments: list[Text] = option("Further words for the game's command line")
    reset_options: dict[str, bool | int | float | str] = option(
        "Options that each environment gets at a reset"
    )

    def make(self, spec: EnvironmentSpec) -> Batch:
        require_grpc("unreal")
        from research.backends.unreal.link import UnrealLink

        command = [str(find_executable(self.executable))] if self.executable else []
        level = self.map or next(
            (argument for argument in self.arguments if argument.startswith("/Game/")), None
        )
        if level and command and _is_shipping_build(Path(command[0]).resolve()):
            raise UserError(
                f"This is a Shipping build, in which Unreal would ignore the map {level}. Package the game "
                f"as Development, or make that map its default and leave it out of "
                f"env.{'map' if self.map else 'arguments'}."
            )
        return supervised(UnrealLink, partial(UnrealLink, command, self), self, spec)

    def command_line_keys(self) -> list[str]:
        return [key for key in ("map", "arguments") if getattr(self, key)]

    def has_second_instance(self) -> bool:
        """Returns False, since training's game would give up while it waited for an evaluation."""
        return False

    def in_native_window(self, *, human: bool, movie: Path | None) -> dict[str, Any]:
        return super().in_native_window(human=human, movie=movie) | {"fps": None}


def _is_shipping_build(program: Path) -> bool:
    """Tells whether a program is `NAME-SYSTEM-Shipping`, or launches one in `PROJECT/Binaries/SYSTEM/`."""
    folder = program.parent
    projects = [binaries.parent for binaries in folder.glob("*/Binaries") if binaries.parent.name != "Engine"]
    if folder / program.stem in projects:  # Unless the launcher was renamed.
        projects = [folder / program.stem]
    programs = [program, *(file for project in projects for file in project.glob("Binaries/*/*"))]
    # A game without C++ runs the engine's program. The engine's helpers may be Shipping in any package.
    programs += folder.glob("Engine/Binaries/*/UnrealGame*")
    return any("-shipping" in file.name.lower() for file in programs)
