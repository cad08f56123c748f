"""Unity games that use ML-Agents."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.engines.instance import Instances
from research.backends.shared.engines.link import MAX_AGENTS
from research.backends.shared.engines.options import CameraOptions, find_executable, require_grpc
from research.backends.shared.worlds.batch import worlds_batch
from research.backends.unity.channels import Channels, Parameter
from research.core.contract import Batch
from research.core.options import Count, Defines, Real, Role, Text, Whole, as_in_format_1, option

if TYPE_CHECKING:
    from research.backends.shared.engines.link import Link


@dataclass(frozen=True)
class Options(CameraOptions):
    arguments: list[Text] = option("Further words for the game's command line")
    time_scale: Annotated[Real, Field(ge=1)] = option(
        "Game seconds for each real second", defines=Defines.METHOD
    )
    capture_frame_rate: Annotated[Whole, Field(le=10_000)] = option(
        "Frames in a game second, however long they take; 0 follows the clock"
    )
    quality_level: Annotated[Whole, Field(le=100)] | None = option(
        "The graphics preset; null keeps the game's"
    )
    resolution: tuple[Count, Count] | None = option("The window's [width, height]; null keeps the game's")
    parameters: dict[str, Parameter] = option("Environment parameters: numbers, or samplers")
    group_rewards: bool = option("Add a group's reward to each member's own")
    survey_steps: Whole = option(
        "Steps played at the start, to count the agents that do not decide at once",
        Role.CHANGEABLE,
        defines=Defines.METHOD,
    )
    max_agents: Annotated[Count, Field(le=MAX_AGENTS)] | None = option(
        "Slots for each behaviour; null takes the most agents that the survey saw at a time",
        Role.CHANGEABLE,
        defines=Defines.METHOD,
    )
    num_areas: Annotated[Count, Field(le=MAX_AGENTS)] = option(
        "How many training areas the game's TrainingAreaReplicator makes", defines=Defines.METHOD
    )
    format_1: bool = as_in_format_1()  # It flattened the entities of a buffer sensor.

    def command_line_keys(self) -> list[str]:
        return ["arguments"] if self.arguments else []

    def in_native_window(self, *, human: bool, movie: Path | None) -> dict[str, Any]:
        return super().in_native_window(human=human, movie=movie) | {"time_scale": 1, "capture_frame_rate": 0}

    def make(self, spec: EnvironmentSpec) -> Batch:
        return worlds_batch(self.start(spec), spec, self)

    def start(self, spec: EnvironmentSpec, channels: Channels | None = None) -> Instances:
        """Launches the game. Each link has side channels of its own, unless they are given."""
        require_grpc("unity")
        from research.backends.unity.link import UnityLink

        command = [str(find_executable(self.executable))] if self.executable else []

        def make_link(port: int, seed: int) -> "Link":
            return UnityLink(command, self, channels or self.channels(), port, seed, spec.takes_masks)

        return Instances(UnityLink, make_link, self, spec)

    def channels(self) -> Channels:
        channels = Channels()
        channels.set_engine(
            resolution=self.resolution,
            quality_level=self.quality_level,
            time_scale=self.time_scale,
            target_frame_rate=-1,
            capture_frame_rate=self.capture_frame_rate,
        )
        for name, value in self.parameters.items():
            channels.set_parameter(name, value)
        return channels
