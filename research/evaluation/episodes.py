"""Plays a fixed set of episodes."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import create_empty_array

from research.contract import Actor, active_slots, batch_of, traits_of
from research.envs.stepper import Stepper
from research.evaluation.recorder import EpisodeRecorder
from research.machine import require_memory
from research.media import Clip
from research.rows import Array, Info, columns, require_finite, take_rows
from research.traits import Traits

SCORE_NAMES = {"r": "return", "l": "length"}


@dataclass
class Episodes:
    """Each array has one row for each episode."""

    count: int
    # Those of the stack that they were played in.
    traits: Traits
    scores: dict[str, Array] = field(default_factory=dict)
    start_scores: dict[str, Array] = field(default_factory=dict)
    # The entries that the traits' `kept_info` names, from the first and the last step.
    first_info: dict[str, Array] = field(default_factory=dict)
    last_info: dict[str, Array] = field(default_factory=dict)
    clip: Clip | None = None

    def __post_init__(self) -> None:
        self.ended = np.zeros(self.count, bool)

    def begin(self, numbers: Array, slots: Array, info: Info) -> None:
        self._keep(self.first_info, numbers, slots, info)
        self._note(self.start_scores, numbers, slots, columns(info.get("metrics", {})))

    def end(self, numbers: Array, slots: Array, info: Info) -> None:
        self.ended[numbers] = True
        self._keep(self.last_info, numbers, slots, info)
        self._note(self.scores, numbers, slots, info["episode"])

    def _keep(self, kept: dict[str, Array], numbers: Array, slots: Array, info: Info) -> None:
        for name in self.traits.kept_info:
            rows = info[name]
            if name not in kept:
                require_memory(2 * self.count * rows[0].nbytes, f"{self.count:,} episodes", "Ask for fewer.")
                kept[name] = np.zeros((self.count, *rows.shape[1:]), rows.dtype)
            kept[name][numbers] = rows[slots]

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
    recorder: EpisodeRecorder | None = None,
    watcher: Callable[[Episodes, Array, Info], bool] | None = None,
) -> Episodes:
    """Plays the first `count` episodes that are started, each to its end. With `film`, it records the first.

    Taking whichever finish first would count short episodes too often. `options` are reset options with a row
    for each episode. After each step, a `watcher` gets the episodes so far, each slot's episode number and
    the info. It may cut the playing short by returning True.
    """
    stepper, episodes, tickets = Stepper(stack), Episodes(count, traits_of(stack)), _Tickets(stack, count)
    actions: Any = create_empty_array(stack.single_action_space, stack.num_envs)
    choosing, beginning = np.zeros((2, stack.num_envs), bool)

    def next_options(mask: Array) -> Info:
        rows = np.minimum(tickets.offer(mask), count - 1)
        return {name: values[rows] for name, values in (options or {}).items()}

    def note_beginnings(mask: Array, info: Info) -> None:
        begun = active_slots(info, mask.nonzero()[0])
        choosing[mask] = False
        choosing[begun] = beginning[begun] = True
        counted = tickets.issue(begun)
        episodes.begin(tickets.numbers[counted], counted, info)

    everyone = np.ones(stack.num_envs, bool)
    note_beginnings(everyone, stepper.reset(seed, next_options(everyone))[1])
    if film:
        episodes.clip = Clip(lambda: batch_of(stack).render_slot(0), stack.metadata.get("render_fps"))
        episodes.clip.capture()

    while tickets.outstanding:
        before_step()
        # Where no action can be illegal or affect another slot, those that are done repeat their last one.
        all_matter = tickets.shared or stepper.masks is not None
        acting = np.flatnonzero(choosing if all_matter else tickets.numbers < count)
        if len(acting):
            seen = take_rows(stepper.observations, acting)
            require_finite(seen, "observation")
            masks = None if stepper.masks is None else stepper.masks[acting]
            actions[acting] = actor(seen, masks, acting, beginning[acting])
        if recorder is not None:
            recorder.note_decisions(acting[tickets.numbers[acting] < count], beginning, stepper.masks)
        _, rewards, terminated, truncated, info = stepper.step(actions)
        if recorder is not None:
            recorder.note_step(info)
        require_finite(rewards, "reward")
        finished = terminated | truncated
        choosing[:], beginning[:] = info.get("active", True), False
        if episodes.clip is not None and tickets.numbers[0] == 0:
            episodes.clip.capture(last=finished[0])
        if watcher is not None and watcher(episodes, tickets.numbers, info):
            break
        if finished.any():
            ended = np.flatnonzero(finished & (tickets.numbers < count))
            played = active_slots(info, ended)
            episodes.end(tickets.numbers[played], played, info)
            if recorder is not None:
                recorder.end_episodes(played)
            tickets.collect(ended, played)
            note_beginnings(finished, stepper.restart(finished, next_options(finished))[1])
    return episodes


def repeated(options: Mapping[str, Any], count: int) -> dict[str, Array]:
    """The same reset options for each of `count` episodes."""
    return {name: np.broadcast_to(value, (count, *np.shape(value))) for name, value in options.items()}


class _Tickets:
    """Numbers episodes as they start. Those from `count` up are played but not scored.

    Independent slots take turns, so that slot `i` plays `i`, `i + n` and so on, whatever the policy does.
    Where slots share a game, some may never get an agent, so the next episode to start takes the next number.
    """

    def __init__(self, stack: VectorEnv, count: int) -> None:
        self.shared = not traits_of(stack).resets_one_slot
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
