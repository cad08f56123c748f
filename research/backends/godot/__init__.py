"""Godot 4 games that use the Godot RL Agents addon."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from research.backends.godot.agents import Endings
from research.backends.godot.importing import import_if_needed
from research.backends.godot.link import GodotLink, Setup
from research.backends.godot.project import (
    ARENA,
    action_repeat_of,
    find_project,
    game_command,
    scene_in_project,
)
from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.engines.instance import supervised
from research.backends.shared.engines.options import EngineOptions
from research.core.contract import Batch
from research.core.errors import UserError
from research.core.options import AnyCase, Count, Defines, PathKind, Positive, Role, Text, option

_ADDON_ARGUMENTS = {
    "port": "env.port",
    "env_seed": "seed",
    "action_repeat": "env.action_repeat",
    "speedup": "env.speedup",
}


@dataclass(frozen=True)
class Options(EngineOptions):
    project: Text | None = option(
        "The folder with project.godot, to run from source; example:arena and example:courtyard are ours",
        path=PathKind.GAME,
    )
    scene: Text | None = option("The project's scene to run; null takes its main scene")
    godot: Text | None = option(
        "The engine that runs a project; null looks in GODOT and then in PATH",
        Role.INCIDENTAL,
        path=PathKind.PROGRAM,
    )
    blender: Text | None = option(
        "The Blender that imports .blend files; null looks in PATH, then in the editor's settings",
        Role.INCIDENTAL,
        path=PathKind.PROGRAM,
    )
    stop_on_errors: bool = option(
        "Save and stop at the game's first script error; false plays on, and counts them", Role.INCIDENTAL
    )
    movie: Text | None = option("An .avi file into which Godot records its window", Role.INCIDENTAL)
    speedup: Positive | None = option(
        "Game seconds for each real second; null runs as fast as it can", defines=Defines.METHOD
    )
    action_repeat: Count | None = option("Physics ticks in each step; null takes the game's setting")
    arguments: dict[str, bool | int | float | str] = option("The game's own settings, passed as --name=value")
    # A run's spaces.json holds the game to the order that was trained.
    action_order: Annotated[Literal["declared", "sorted"], AnyCase] | list[str] = option(
        "How actions are flattened: declared, sorted (for older models), or a list of their names",
        Role.CHANGEABLE,
        defines=Defines.METHOD,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.project and self.executable:
            raise UserError("env.project and env.executable are both set. Set one of them to null.")
        if self.movie and not (self.window and self.instances == 1):
            raise UserError("env.movie needs env.window=true and env.instances=1.")
        if self.scene and not self.project:
            raise UserError("env.scene needs env.project. An exported game runs only its main scene.")
        if self.scene and self.project:
            object.__setattr__(self, "scene", scene_in_project(self.project, self.scene))
        for name, value in self.arguments.items():
            if name in _ADDON_ARGUMENTS:
                raise UserError(
                    f"env.arguments.{name} is the addon's own. Set {_ADDON_ARGUMENTS[name]} instead."
                )
            if "=" in f"{name}{value}":
                raise UserError(f"env.arguments.{name} holds a =, at which the addon would cut it.")

    def launches(self) -> bool:
        return bool(self.project or self.executable)

    def command_line_keys(self) -> list[str]:
        # For the editor, `action_repeat` tells recordings and exports what its Sync node has.
        return [key for key in ("arguments", "speedup", "movie") if getattr(self, key)]

    def stops_on_errors(self) -> bool:
        return self.stop_on_errors

    def in_native_window(self, *, human: bool, movie: Path | None) -> dict[str, Any]:
        is_arena = (self.project or "").lower() == ARENA
        # The base class refuses both, but the arena takes the keyboard, and a launched Godot can record.
        values = super().in_native_window(
            human=human and not is_arena, movie=None if self.launches() else movie
        )
        if is_arena:
            values |= {"arguments.pitches": 1, "arguments.human": human}
        if movie:
            return values | {"movie": str(movie), "instances": 1, "speedup": None}
        return values | {"speedup": 1 if self.launches() else None}

    def make(self, spec: EnvironmentSpec) -> Batch:
        command = game_command(self) if self.launches() else []
        action_repeat = self.action_repeat
        failed_assets: list[str] = []
        if self.project:
            godot = command[0]
            project = find_project(self.project)
            failed_assets = import_if_needed(godot, project, self.blender, spec.logs)
            action_repeat = action_repeat or action_repeat_of(project, self.scene)
        setup = Setup(command, self, spec, action_repeat, failed_assets, Endings(spec))
        return supervised(GodotLink, partial(GodotLink, setup), self, spec)
