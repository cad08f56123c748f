"""Plays a fixed set of episodes."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import create_empty_array

from research.contract import (
    Actor,
    Array,
    Info,
    active_slots,
    batch_of,
    columns,
    put_rows,
    require_finite,
    take_rows,
)
from research.machine import require_memory
from research.media import Clip

SCORE_NAMES = {"r": "return", "l": "length"}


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
            name = SCORE_NAMES.get(key, key)
            if name not in scores:
                scores[name] = (
                    np.zeros(self.count, bool) if values.dtype == bool else np.full(self.count, np.nan)
                )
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

    Taking whichever finish first would count short episodes too often. `options` are reset options with a row
    for each episode.
    """
    n_slots, everyone = stack.num_envs, np.arange(stack.num_envs)
    episodes, tickets = _blank_episodes(stack, count), _Tickets(stack, count)
    actions: Any = create_empty_array(stack.single_action_space, n_slots)
    choosing, beginning = np.zeros((2, n_slots), bool)

    def restart(mask: Array, **arguments: Any) -> tuple[Any, Info]:
        rows = np.minimum(tickets.offer(mask), count - 1)
        own = {name: values[rows] for name, values in (options or {}).items()}
        first, info = stack.reset(
            **arguments, options=own if arguments else {**own, "reset_mask": mask.copy()}
        )
        begun = active_slots(info, mask.nonzero()[0])
        choosing[mask], choosing[begun], beginning[begun] = False, True, True
        counted = tickets.issue(begun)
        episodes.begin(tickets.numbers[counted], counted, info)
        return first, info

    observations, info = restart(np.ones(n_slots, bool), seed=seed)
    masks = info.get("action_mask")
    if film:
        episodes.clip = Clip(lambda: batch_of(stack).render_slot(0), stack.metadata.get("render_fps"))
        episodes.clip.capture()

    while tickets.outstanding:
        before_step()
        # Where no action can be illegal or affect another slot, those that are done repeat their last one.
        acting = (choosing if tickets.shared or masks is not None else tickets.numbers < count).nonzero()[0]
        if len(acting):
            seen = take_rows(observations, acting)
            require_finite(seen, "observation")
            actions[acting] = actor(seen, None if masks is None else masks[acting], acting, beginning[acting])
        observations, rewards, terminated, truncated, info = stack.step(actions)
        require_finite(rewards, "reward")
        masks, finished = info.get("action_mask"), terminated | truncated
        choosing[:], beginning[:] = info.get("active", True), False
        if episodes.clip is not None and tickets.numbers[0] == 0:
            episodes.clip.capture(last=finished[0])
        if not finished.any():
            continue
        ended = everyone[finished & (tickets.numbers < count)]
        played = active_slots(info, ended)
        episodes.end(tickets.numbers[played], played, info)
        tickets.collect(ended, played)
        first, info = restart(finished)
        restarted = finished.nonzero()[0]
        put_rows(observations, restarted, take_rows(first, restarted))
        if "action_mask" in info:
            masks = np.ones_like(info["action_mask"]) if masks is None else masks
            masks[restarted] = info["action_mask"][restarted]
    return episodes


class _Tickets:
    """Numbers episodes as they start. Those from `count` up are played but not scored.

    Independent slots take turns, so that slot `i` plays `i`, `i + n` and so on, whatever the policy does.
    Where slots share a game, some may never get an agent, so the next episode to start takes the next number.
    """

    def __init__(self, stack: VectorEnv, count: int) -> None:
        self.shared = not stack.metadata.get("resets_one_slot", True)
        self.numbers = np.full(stack.num_envs, count)
        self.outstanding = self._count = count
        self._next = np.arange(stack.num_envs)
        self._unplayed = deque(range(count) if self.shared else ())

    def offer(self, mask: Array) -> Array:
        """The numbers that the masked slots get, if all of them begin an episode."""
        if self.shared:
            waiting = list(islice(self._unplayed, int(mask.sum())))
            self._next[:] = self._count
            self._next[mask.nonzero()[0][: len(waiting)]] = waiting
        return self._next

    def issue(self, slots: Array) -> Array:
        """Returns those of the slots whose episode is scored."""
        if self.shared:
            self.numbers[slots] = [self._unplayed.popleft() if self._unplayed else self._count for _ in slots]
        else:
            self.numbers[slots] = self._next[slots]
            self._next[slots] += len(self._next)
        return slots[self.numbers[slots] < self._count]

    def collect(self, ended: Array, played: Array) -> None:
        """An episode that ended without being played out, since its game crashed, is played again."""
        self.outstanding -= len(played)
        self._unplayed.extend(self.numbers[np.setdiff1d(ended, played)].tolist())
        self.numbers[ended] = self._count


def _blank_episodes(stack: VectorEnv, count: int) -> Episodes:
    if (rules := stack.metadata.get("pcgrl")) is None:
        return Episodes(count)
    require_memory(2 * count * rules.height * rules.width, f"{count:,} levels", "Ask for fewer.")
    starts, maps = np.zeros((2, count, rules.height, rules.width), np.uint8)
    return Episodes(count, starts=starts, maps=maps)
