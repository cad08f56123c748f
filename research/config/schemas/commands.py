"""The options of the commands that play a trained policy."""

from dataclasses import dataclass
from typing import Annotated, Literal

from research.config.schemas.run import Device, Episodes
from research.options import AnyCase, Seed, Text, option


@dataclass(frozen=True)
class Play:
    run: Text = option("The run directory")
    checkpoint: Annotated[Literal["latest", "best"], AnyCase] = option("Which checkpoint: latest or best")
    seed: Seed = option("The seed of the start states and the sampled actions")
    device: Device = option("Where the network runs")
    deterministic: bool | None = option(
        "Take the most likely action; null follows the run's eval.deterministic"
    )


@dataclass(frozen=True)
class Evaluate(Play):
    episodes: Episodes = option("How many episodes are scored")
    baseline: bool = option("Also score random actions, from the same start states")
    out: Text | None = option("A new JSON file for the scores")


@dataclass(frozen=True)
class Generate(Play):
    count: Episodes = option("How many episodes are played, each giving one level")
    out: Text | None = option("The folder to write into; null makes a new one under the run's levels/")
