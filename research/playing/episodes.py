"""Plays a fixed set of episodes."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import create_empty_array

from research.backends.shared.opponents import lineup_of
from research.backends.shared.worlds.batch import Worlds
from research.core.contract import Actor, active_slots, batch_of, games_over, new_games, traits_of
from research.core.rows import Array, Info, columns, numeric_columns, require_finite, take_rows
from research.core.traits import Traits
from research.envs.stepper import Stepper
from research.media.pictures import Clip
from research.playing.recorder import EpisodeRecorder
from research.playing.time_limit import Timer
from research.system.machine import require_memory
from research.system.progress import Progress

SCORE_NAMES = {"r": "return", "l": "length"}


@dataclass
class Episodes:
    """The scores and infos of played episodes. Each array has a row for each episode."""

    count: int
    # Those of the stack that they were played in.
    traits: Traits
    scores: dict[str, Array] = field(default_factory=dict)
    start_scores: dict[str, Array] = field(default_factory=dict)
    # The entries that the traits' `kept_info` names, from the first and the last step.
    first_info: dict[str, Array] = field(default_factory=dict)
    last_info: dict[str, Array] = field(default_factory=dict)
    clip: Clip | None = None
    # By episode number, the reset options that a teacher gave.
    tasks: dict[int, dict[str, Any]] = field(default_factory=dict)
    # The seed of the stack's first reset, and which of the games that it seeded each slot plays in.
    seed: int | None = 0
    game_of_slot: Array = field(default_factory=lambda: np.zeros(1, int))

    def __post_init__(self) -> None:
        self.wanted = self.count  # A time limit may leave fewer.
        self.ended = np.zeros(self.count, bool)
        self.cut_off = np.zeros(self.count, bool)  # Those that eval.max_steps ended.
        self.slots = np.zeros(self.count, int)

    def first(self, count: int) -> "Episodes":
        """The first `count` of the episodes."""
        tables: dict[str, Any] = {
            table: {name: rows[:count] for name, rows in getattr(self, table).items()}
            for table in ("scores", "start_scores", "first_info", "last_info")
        }
        part = replace(self, count=count, **tables)
        part.wanted = self.wanted
        part.ended = self.ended[:count]
        part.cut_off = self.cut_off[:count]
        part.slots = self.slots[:count]
        return part

    def begin(self, numbers: Array, slots: Array, info: Info) -> None:
        for name, rows in columns(info.get("task", {})).items():
            for number, value in zip(numbers.tolist(), np.asarray(rows)[slots].tolist(), strict=True):
                self.tasks.setdefault(number, {})[name] = value
        self._keep(self.first_info, numbers, slots, info)
        self._note(self.start_scores, numbers, slots, numeric_columns(info.get("metrics", {})))

    def end(self, numbers: Array, slots: Array, info: Info) -> None:
        self.ended[numbers] = True
        self.slots[numbers] = slots
        if "cut_off" in info:
            self.cut_off[numbers] = info["cut_off"][slots]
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
            elif scores[name].dtype == bool and values.dtype != bool:
                scores[name] = scores[name].astype(float)
            scores[name][numbers] = values[slots]


def play_episodes(
    stack: VectorEnv,
    actor: Actor,
    count: int,
    seed: int | None,
    *,
    options: Mapping[str, Array] | None = None,
    film: bool = False,
    before_step: Callable[[], None] = lambda: None,
    recorder: EpisodeRecorder | None = None,
    watcher: Callable[[Episodes, Array, Info], bool] | None = None,
    quiet: bool = False,
    timer: Timer | None = None,
) -> Episodes:
    """Plays the first `count` episodes that are started, each to its end. With `film`, it records the first.

    Taking whichever finish first would count short episodes too often. `options` are reset options with a row
    for each episode. After each step, a `watcher` gets the episodes so far, each slot's episode number and
    the info. It may cut the playing short by returning True. Unless `quiet`, long playing shows progress.
    With a `timer`, there may be fewer episodes than `count`. Without a `seed`, the games go on drawing.
    """
    playing = Playing(stack, actor, count, options=options, recorder=recorder)
    playing.start(seed, film=film)
    with nullcontext() if quiet else Progress("Playing", count, "episodes") as progress:
        while playing.outstanding:
            before_step()
            finished, info = playing.step()
            if watcher is not None and watcher(playing.episodes, playing.numbers, info):
                break
            playing.restart(finished, info)
            if timer is not None and (enough := timer.enough([playing.episodes.ended], stack.num_envs)):
                return playing.episodes.first(enough)
            if progress is not None:
                progress.show(count - playing.outstanding)
    return playing.episodes


class Playing:
    """An actor at play in a stack, step by step. It goes on after the episodes that are scored."""

    def __init__(
        self,
        stack: VectorEnv,
        actor: Actor,
        count: int,
        *,
        options: Mapping[str, Array] | None = None,
        recorder: EpisodeRecorder | None = None,
    ) -> None:
        self.episodes = Episodes(count, traits_of(stack), game_of_slot=_game_of_slot(stack))
        self._stepper = Stepper(stack)
        self._tickets = _Tickets(stack, count)
        # Each slot's episode. Those from `count` up are not scored.
        self.numbers = self._tickets.numbers
        self._actor = actor
        self._count = count
        self._options = options or {}
        self._recorder = recorder
        self._actions: Any = create_empty_array(stack.single_action_space, stack.num_envs)
        # The slots that have an observation to act on, and those for which it is an episode's first.
        self._choosing, self._beginning = np.zeros((2, stack.num_envs), bool)

    @property
    def outstanding(self) -> int:
        """How many of the scored episodes have yet to end."""
        return self._tickets.outstanding

    def start(self, seed: int | None, *, film: bool) -> None:
        stack = self._stepper.stack
        self.episodes.seed = seed
        everyone = np.ones(stack.num_envs, bool)
        _, info = self._stepper.reset(seed, self._next_options(everyone))
        self._note_beginnings(everyone, info)
        if film:
            self.episodes.clip = Clip(
                lambda: batch_of(stack).render_slot(0), stack.metadata.get("render_fps")
            )
            self.episodes.clip.capture()

    def step(self) -> tuple[Array, Info]:
        """Makes one step. Returns which slots have finished, and the info, which then go to `restart`."""
        self._choose()
        _, rewards, terminated, truncated, info = self._stepper.step(self._actions)
        if self._recorder is not None:
            self._recorder.note_step(info)
        require_finite(rewards, "reward")
        finished = terminated | truncated
        self._choosing[:] = info.get("active", True)
        self._beginning[:] = False
        if self.episodes.clip is not None and self.numbers[0] == 0:
            self.episodes.clip.capture(last=_scored_ends(finished, info)[0])
        return finished, info

    def restart(self, finished: Array, info: Info) -> None:
        """Scores the episodes that have ended, and begins the next."""
        if not finished.any():
            return
        if "unplayed" in info:  # An engine tells of such an episode only as it ends.
            self._tickets.issue(info["unplayed"].nonzero()[0], None)
        is_counted = self.numbers < self._count
        if self._recorder is not None:
            self._recorder.end_episodes(active_slots(info, np.flatnonzero(finished & is_counted)))
        scored = _scored_ends(finished, info)
        if len(slots := np.flatnonzero(scored & is_counted)):
            self.episodes.end(self.numbers[slots], slots, info)
        over = games_over(finished, info)
        self._tickets.collect(over, scored)
        _, info = self._stepper.restart(finished, self._next_options(over))
        self._note_beginnings(finished, info)

    def _choose(self) -> None:
        stepper = self._stepper
        # Where no action can be illegal or affect another slot, those that are done repeat their last one.
        all_matter = self._tickets.shared or stepper.masks is not None
        acting = np.flatnonzero(
            self._choosing if all_matter else self._choosing & (self.numbers < self._count)
        )
        if len(acting):
            seen = take_rows(stepper.observations, acting)
            require_finite(seen, "observation")
            masks = None if stepper.masks is None else stepper.masks[acting]
            self._actions[acting] = self._actor(seen, masks, acting, self._beginning[acting])
        if self._recorder is not None:
            counted = acting[self.numbers[acting] < self._count]
            self._recorder.note_decisions(counted, self._beginning, stepper.masks)

    def _next_options(self, mask: Array) -> Info:
        numbers = self._tickets.offer(mask)
        rows = np.minimum(numbers, self._count - 1)
        options = {name: values[rows] for name, values in self._options.items()}
        if self.episodes.traits.can_rest:
            options["resting"] = numbers >= self._count
        return options

    def _note_beginnings(self, mask: Array, info: Info) -> None:
        begun = active_slots(info, mask.nonzero()[0])
        self._choosing[mask] = False
        self._choosing[begun] = self._beginning[begun] = True
        counted = self._tickets.issue(new_games(info, begun), info.get("seated"))
        self.episodes.begin(self.numbers[counted], counted, info)


def _game_of_slot(stack: VectorEnv) -> Array:
    batch = batch_of(stack)
    if isinstance(batch, Worlds):
        return batch.shared_worlds.slots[lineup_of(batch).kind or ""].world_of
    return np.arange(stack.num_envs)


def _scored_ends(finished: Array, info: Info) -> Array:
    """Flags the slots whose episode has ended, with or without a move.

    An idle slot's other ends do not count.
    """
    return games_over(finished, info) & (info.get("active", True) | info.get("unplayed", False))


def repeated(options: Mapping[str, Any], count: int) -> dict[str, Array]:
    """Makes the same reset options for each of `count` episodes."""
    return {name: np.broadcast_to(value, (count, *np.shape(value))) for name, value in options.items()}


class _Tickets:
    """Numbers episodes as they start. Those from `count` up are played but not scored.

    Independent slots take turns, so that slot `i` plays `i`, `i + n` and so on, whatever the policy does.
    Where slots share a game, some may never get an agent, so the next episode to start takes the next number.
    An episode starts when it is dealt, so that the seat which moves first does not get more than its share.
    """

    def __init__(self, stack: VectorEnv, count: int) -> None:
        self.shared = not traits_of(stack).resets_one_slot
        self.numbers = np.full(stack.num_envs, count)
        self.outstanding = self._count = count
        self._next = np.arange(stack.num_envs)
        self._unissued = deque(range(count) if self.shared else ())
        # The slots whose episode has its number, but has not yet come to their first turn.
        self._seated = np.zeros(stack.num_envs, bool)

    def offer(self, mask: Array) -> Array:
        """The numbers that the masked slots get, if all of them begin an episode."""
        if self.shared:
            waiting = list(islice(self._unissued, int(mask.sum())))
            self._next[:] = self._count
            self._next[mask.nonzero()[0][: len(waiting)]] = waiting
        return self._next

    def issue(self, begun: Array, seated: Array | None) -> Array:
        """Numbers the episodes that have begun, unless that was done. Returns those slots that are scored."""
        slots = begun if seated is None else np.union1d(begun, seated.nonzero()[0])
        slots = slots[~self._seated[slots]]
        if seated is not None:
            self._seated |= seated
        self._seated[begun] = False
        if self.shared:
            self.numbers[slots] = [self._unissued.popleft() if self._unissued else self._count for _ in slots]
        else:
            self.numbers[slots] = self._next[slots]
            self._next[slots] += len(self._next)
        return slots[self.numbers[slots] < self._count]

    def collect(self, over: Array, scored: Array) -> None:
        """Takes back the numbers of ended episodes.

        One that is `over` but not `scored`, since its game crashed, is played again.
        """
        returned = over & ~self._seated & (self.numbers < self._count)
        self.outstanding -= int(np.count_nonzero(returned & scored))
        self._unissued.extend(self.numbers[returned & ~scored].tolist())
        self.numbers[returned] = self._count
