"""Unreal Engine games that use AMD's Schola plugin."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from research.backends.backend import EnvironmentSpec
from research.backends.engines.options import EngineOptions, find_executable, require_grpc
from research.backends.engines.supervision import supervised
from research.contract import Batch
from research.errors import warn_once
from research.options import Count, Text, option


@dataclass(frozen=True)
class Options(EngineOptions):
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
        if self.map and command and _is_shipping_build(Path(command[0])):
            warn_once(
                f"This is a Shipping build, in which Unreal ignores env.map={self.map}. "
                "Package the game as Development, or make that map its default."
            )
        return supervised(UnrealLink, partial(UnrealLink, command, self), self, spec)

    def has_second_instance(self) -> bool:
        """Training's game would give up while it waited."""
        return False

    def in_own_window(self, *, human: bool, movie: Path | None) -> dict[str, Any]:
        return super().in_own_window(human=human, movie=movie) | {"fps": None}


def _is_shipping_build(program: Path) -> bool:
    """A packaged game's launcher `NAME` starts `NAME/Binaries/SYSTEM/NAME-SYSTEM-Shipping`."""
    binaries = program.parent / program.stem / "Binaries"
    return "-Shipping" in program.name or any(binaries.glob("*/*-Shipping*"))
