"""The options of `research.playtest run=RUN`, which tests a game with a run's policy."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from research.core.options import Count, OneOrMore, Positive, Text, Whole, option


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
