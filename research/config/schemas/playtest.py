"""The options of `research.playtest`, which tests either levels or a run's game."""

from dataclasses import dataclass
from typing import Annotated

from research.config.schemas.game_playtest import GamePlaytestRequest
from research.config.schemas.run import Checkpoint, Device, EpisodeCount, OpenOptions
from research.core.options import OneOrMore, Seed, Text, option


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
class RunPlaytestRequest(GamePlaytestRequest, SharedRequest):
    run: Text | None = option("In place of levels: a run whose policy plays its game")


@dataclass(frozen=True)
class PlaytestOptions(RunPlaytestRequest, LevelPlaytestRequest):
    pass
