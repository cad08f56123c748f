"""Plays a fixed set of episodes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space, create_empty_array

from research.contract import (
    Array,
    Info,
    Observations,
    batch_of,
    columns,
    put_rows,
    require_finite,
    take_rows,
)
from research.machine import require_memory
from research.media import Clip

# From the observations of some slots, those slots, and which of them begin an episode, to their actions.
Actor: TypeAlias = Callable[[Observations, Array, Array], Array]

_SCORE_NAMES = {"r": "return", "l": "length"}


@dataclass
class Episodes:
    """Each array has one row for each episode. `starts` and `maps` are there for PCGRL."""

    count: int
    scores: dict[str, Array] = field(default_factory=dict)
    start_scores: dict[str, Array] = field(default_factory=dict)
    starts: Array | None = None
    maps: Array | None = None
    clip: Clip | None = None

    def begin(self, numbers: Array, slots: Array, info: Info) -> None:
        if self.starts is not None:
            self.starts[numbers] = info["map"][slots]
        self._note(self.start_scores, numbers, slots, columns(info.get("metrics", {})))

    def end(self, numbers: Array, slots: Array, info: Info) -> None:
        if self.maps is not None:
            self.maps[numbers] = info["map"][slots]
        self._note(self.scores, numbers, slots, info["episode"])

    def _note(self, scores: dict[str, Array], numbers: Array, slots: Array, table: Info) -> None:
        for key, values in table.items():
            name = _SCORE_NAMES.get(key, key)
            if name not in scores:
                scores[name] = np.zeros(self.count, bool if values.dtype == bool else float)
            scores[name][numbers] = values[slots]


def play_episodes(
    stack: VectorEnv,
    actor: Actor,
    count: int,
    seed: int,
    *,
    options: Mapping[str, Array] | None = None,
    film: bool = False,
    before_step: Callable[[], None] = lambda: None,
) -> Episodes:
    """Plays the first `count` episodes that are started, each to its end. With `film`, it records the first.

    Slots start episodes in turn: slot `i` plays numbers `i`, `i + n`, and so on. Taking whichever finish
    first would count short episodes too often. `options` are reset options with a row for each episode.
    """
    n_slots = stack.num_envs
    episodes = _blank_episodes(stack, count)
    numbers, beginning = np.arange(n_slots), np.ones(n_slots, bool)
    actions: Any = create_empty_array(stack.single_action_space, n_slots)

    def own_options() -> Info:
        return {name: rows[np.minimum(numbers, count - 1)] for name, rows in (options or {}).items()}

    observations, info = stack.reset(seed=seed, options=own_options())
    playing = np.flatnonzero(numbers < count)
    episodes.begin(playing, playing, info)
    if film:
        episodes.clip = Clip(lambda: batch_of(stack).render_slot(0))
        episodes.clip.capture()

    while len(playing):
        before_step()
        seen = take_rows(observations, playing)
        require_finite(seen, "observation")
        # Slots that have played their share repeat their last action, which spares the network their rows.
        actions[playing] = actor(seen, playing, beginning[playing])
        observations, rewards, terminated, truncated, info = stack.step(actions)
        require_finite(rewards, "reward")
        beginning = terminated | truncated
        if episodes.clip is not None and numbers[0] == 0:
            episodes.clip.capture(last=beginning[0])
        if not beginning.any():
            continue
        ended = playing[beginning[playing]]
        episodes.end(numbers[ended], ended, info)
        numbers[ended] += n_slots
        first, info = stack.reset(options={**own_options(), "reset_mask": beginning.copy()})
        playing = np.flatnonzero(numbers < count)
        begun = playing[beginning[playing]]
        episodes.begin(numbers[begun], begun, info)
        put_rows(observations, begun, take_rows(first, begun))
    return episodes


def random_actor(stack: VectorEnv, seed: int) -> Actor:
    space = batch_space(stack.single_action_space, stack.num_envs)
    space.seed(seed)
    return lambda observations, slots, beginning: space.sample()[slots]


def _blank_episodes(stack: VectorEnv, count: int) -> Episodes:
    if (rules := stack.metadata.get("pcgrl")) is None:
        return Episodes(count)
    require_memory(2 * count * rules.height * rules.width, f"{count:,} levels", "Ask for fewer.")
    starts, maps = np.zeros((2, count, rules.height, rules.width), np.uint8)
    return Episodes(count, starts=starts, maps=maps)
