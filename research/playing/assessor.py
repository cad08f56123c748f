"""What a backend adds to evaluation: its own scores, baselines, pictures and studies."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, TypeAlias

import numpy as np
from gymnasium.vector import VectorEnv
from rich.console import RenderableType

from research.backends.shared.opponents import RANDOM, RandomPlayer, lineup_of, script_of
from research.config.eval_sets import score_of_set
from research.config.parse import Config
from research.config.schemas.commands import StartRequest
from research.core.contract import LONE, Actor, Drawing, traits_of
from research.core.errors import UserError
from research.core.rows import Array
from research.core.spaces.conversion import Conversion
from research.core.traits import Range, Traits, checked_target, ends_of
from research.playing.episodes import Episodes
from research.playing.recorder import game_view_of
from research.playing.scores import Score, mean_scores
from research.runs.by_kind import score_of_kind

# `play(count, options=..., config=...)` plays the policy, with a row of reset options for each episode.
Play: TypeAlias = Callable[..., Episodes]


@dataclass(frozen=True)
class Baseline:
    """A player without a network, to compare the policy with."""

    # Takes the stack and a seed.
    make_actor: Callable[[VectorEnv, int], Actor]
    # Whether it needs the game's own observations. Of the wrappers, only time limits then stay.
    sees_the_game: bool = False
    # Only a quick one is scored unasked.
    is_quick: bool = True
    # What a reader of its scores should know.
    remark: str = ""


@dataclass(frozen=True)
class Study:
    """The result of further episodes that answer one question about a policy."""

    topic: str
    name: str
    table: RenderableType
    picture: Drawing
    values: dict[str, Any]


class Starts:
    """Where a request's episodes begin. This base class leaves that to the game."""

    def config_changes(self) -> dict[str, Any]:
        """The values, by dotted key, that the config needs for these starts."""
        return {}

    def reset_options(self, count: int, seed: int) -> dict[str, Array]:
        """Makes the reset options that ask for these starts, with a row for each episode."""
        return {}


class Assessor:
    """The scores, baselines and pictures of any game. A backend names its subclass in its traits."""

    def __init__(self, traits: Traits) -> None:
        self.traits = traits

    def score_names(self) -> list[str] | None:
        """Lists the names of the scores. Returns None where they show only once an episode has ended."""
        return None

    def scores(self, episodes: Episodes) -> dict[str, Score]:
        return mean_scores(episodes)

    def baselines(self) -> dict[str, Baseline]:
        return {RANDOM: Baseline(lambda stack, seed: RandomPlayer(stack.single_action_space, seed))}

    def pictures(self, episodes: Episodes, config: Config, play: Play) -> dict[str, Drawing]:
        """The pictures that a run ends with, by name. `episodes` are those of its final evaluation."""
        return self.plots(episodes)

    def plots(self, episodes: Episodes) -> dict[str, Drawing]:
        """What `research.evaluate` draws of the episodes that it has scored, by name."""
        return {}

    def starts(self, request: StartRequest) -> Starts:
        if request.gives_a_level:
            raise UserError(
                "start, pins and their options are for level generators, and this run plays a game."
            )
        return Starts()

    def studies(self, config: Config, seed: int, play: Play) -> Iterator[Study]:
        """What `research.evaluate` shows after the scores."""
        return iter(())

    def target_options(self, targets: Mapping[str, Any]) -> dict[str, float | Range]:
        """The reset options that ask for `targets`, which are numbers or ranges."""
        tasks = self.traits.tasks
        if not targets:
            return {}
        if tasks is None or not tasks.controls:
            raise UserError(
                "targets: this run follows none. Train one that does, such as +experiment=binary_control."
            )
        options: dict[str, float | Range] = {}
        for given, target in targets.items():
            name = checked_target(tasks.limits, "targets", given, target)
            if name not in tasks.controls:
                raise UserError(
                    f"targets.{name}: this run does not follow it. Choose from: {', '.join(tasks.controls)}."
                )
            low, high = np.clip(ends_of(target), *tasks.limits[name]).tolist()
            # A policy aims at the middle of a range, which has to lie among the targets that it knows.
            lowest, highest = tasks.usual.get(name, (low, high))
            if tasks.needs_training and lowest < highest and low <= highest and lowest <= high:
                low, high = max(low, lowest), min(high, highest)
            options[name] = low if low == high else (low, high)
        return options


def assessor_for(traits: Traits) -> Assessor:
    return resolve_name(traits.assessor)(traits)


def score_episodes(episodes: Episodes) -> dict[str, Score]:
    return assessor_for(episodes.traits).scores(episodes)


def score_together(by_kind: Mapping[str, Episodes]) -> dict[str, Score]:
    """Scores a run's kinds. Several have each score under their names, and its mean under the plain one."""
    if LONE in by_kind:
        return score_episodes(by_kind[LONE])
    first, *rest = played = by_kind.values()
    shared = [name for name in first.scores if all(name in episodes.scores for episodes in rest)]
    # Episodes of one number may be the same game, so they count as one.
    count = min(episodes.count for episodes in played)
    means = {name: np.mean([episodes.scores[name][:count] for episodes in played], axis=0) for name in shared}
    scores = mean_scores(Episodes(count, first.traits, means))
    for kind, episodes in by_kind.items():
        scores |= {score_of_kind(name, kind): score for name, score in score_episodes(episodes).items()}
    return scores


def joined_scores(by_set: Mapping[str, Mapping[str, Score]]) -> dict[str, Score]:
    """The scores of the run's own config and of its `eval.sets` in one table, each set's under its name."""
    return {
        score_of_set(name, set_name): score
        for set_name, scores in by_set.items()
        for name, score in scores.items()
    }


def stand_in_for(name: str, stack: VectorEnv, seed: int) -> Actor:
    """Makes the actor of `player=`, who has no network and plays in the policy's place.

    `stack` has a `GameView`.
    """
    view = game_view_of(stack)
    traits = traits_of(stack)
    if baseline := assessor_for(traits).baselines().get(name):
        return view.shown_to(baseline.make_actor(view, seed))
    script = script_of(name, view.single_action_space, lineup_of(stack).scripts, traits.find(Conversion))
    if script is None:
        raise UserError(f"player={name} has a network. Name its run in run= instead.")
    return view.shown_to(script)
