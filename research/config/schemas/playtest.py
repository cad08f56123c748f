"""The options of `research.playtest`, which tests either levels or a run's game."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from research.config.schemas.run import Checkpoint, Device, EpisodeCount, OpenOptions
from research.core.options import Count, OneOrMore, Positive, Seed, Text, Whole, option


@dataclass(frozen=True)
class SharedRequest(OpenOptions):
    """What applies to any run that a playtest opens: a generator's or a player's."""

    checkpoint: Checkpoint = option("Which checkpoint of the run: latest, best, or a step that was kept")
    device: Device = option("Where the run's network runs")
    seed: Seed = option("The seed of the run's episodes. A level's difficulty does not depend on it")
    out: Text | None = option("The folder to write into; null makes a new one under playtests/")


@dataclass(frozen=True)
class LevelPlaytestRequest(SharedRequest):
    problem: Text | None = option("The levels' game: a game file or a problem; null takes the generator's")
    levels: Text | None = option("A level file, a folder, a levels.jsonl, a collection or a generator's run")
    count: EpisodeCount = option("How many levels a generator's run makes")
    tileset: Text | None = option("Your own art for the levels' pictures, as in research.generate")
    ignore_layers: Annotated[list[Text], OneOrMore] = option(
        "Layers or groups of Tiled maps or LDtk levels to leave out"
    )


@dataclass(frozen=True)
class GamePlaytestRequest:
    kind: Text | None = option("Which of the run's several policies is followed; null takes the first")
    deterministic: bool | None = option(
        "The policy takes its most likely action; null follows the run's eval.deterministic"
    )
    episodes: Annotated[Count, Field(le=10_000)] = option(
        "How many episodes the policy plays. The explorer plays twice as many, and the clumsy player half"
    )
    position: Annotated[list[Text], Field(min_length=1), OneOrMore] = option(
        "The entries of the game's info that hold the position, or numbers such as observation.0"
    )
    level: Text | None = option("The entry of the game's info that names the level, where it has several")
    cell: Positive | None = option(
        "The side of a place on the maps, in the game's units; null takes about one step"
    )
    explorer_steps: Whole = option("How many steps the explorer learns for; 0 leaves it out")
    watch: Whole | None = option("Shows the episode of this number from the playtest in out, in the game")
    film: Text | None = option("With watch: a new .gif, .mp4 or .webm file, in place of a window")
    fps: Annotated[Positive, Field(ge=0.01, le=1000)] | None = option(
        "With watch: steps in a second; null takes the game's own rate"
    )


@dataclass(frozen=True)
class RunPlaytestRequest(GamePlaytestRequest, SharedRequest):
    run: Text | None = option("In place of levels: a run whose policy plays its game")


@dataclass(frozen=True)
class PlaytestOptions(RunPlaytestRequest, LevelPlaytestRequest):
    pass
