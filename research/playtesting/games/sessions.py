"""Plays a playtest's episodes, and plays them again from their recorded actions.

A session is one opening of the game. The policy and the clumsy player share one, and the explorer has one.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from research.config.schemas.playtest import GamePlaytestRequest
from research.core.errors import UserError, refusals_prefixed
from research.core.rows import Array, Info, Observations
from research.playing.episode_rows import Row, episode_rows
from research.playing.episodes import Episodes, Playing
from research.playing.players import Player
from research.playing.recorder import with_game_view
from research.playing.saved_policy import N_SEEDS, SavedPolicy
from research.playtesting.games.players import Cast, Script, train_explorer
from research.playtesting.games.positions import Located
from research.playtesting.games.survey import Scale, scale_of, without_restarts
from research.playtesting.games.trails import Backdrop, DivergedError, Ending, Role, Tracer, Trail
from research.system.progress import Progress

# Unless the user sets eval.max_steps, no episode is followed for longer.
MOST_STEPS = 5000
# An explorer has no wish to finish. It gets this many steps, or twice those of the policy's longest episode.
EXPLORER_STEPS = 500
# How many games of a native batch the explorer learns in.
EXPLORER_SLOTS = 64
# So many episodes that all end on the last step that any reached have met a clock.
FEWEST_TIMEOUTS = 3
_ABOUT_EXPLORER = "For the explorer, which explorer_steps=0 leaves out: "


class Plan(NamedTuple):
    """The episodes of a session. `first` is the playtest's number for its first."""

    first: int
    n_episodes: int
    seed: int
    max_steps: int

    def holds(self, number: int) -> bool:
        return self.first <= number < self.first + self.n_episodes


class Recording(NamedTuple):
    """All that is needed to play a session again."""

    plan: Plan
    # The actions of all slots, one after another as they were chosen.
    actions: Array
    # The tracer's checksums.
    checks: Array


@dataclass(frozen=True)
class Played:
    """What a playtest's players did."""

    trails: list[Trail]
    recordings: list[Recording]
    scale: Scale
    backdrops: dict[str, Backdrop]
    # 0 without an explorer.
    explorer_steps: int


class Sessions:
    """Opens a run's game anew for each session."""

    def __init__(self, policy: SavedPolicy, request: GamePlaytestRequest) -> None:
        self.policy = policy
        self._request = request
        self._evaluator = policy.evaluator(request.deterministic)

    def play(self, seed: int) -> Played:
        """Lets all players play. A game that cannot be opened twice gets no explorer."""
        config = self.policy.config
        count = self._request.episodes
        max_steps = config.eval.max_steps
        if "eval.max_steps" not in self.policy.changes:
            max_steps = min(max_steps, MOST_STEPS)
        script = Script.for_policy(count)
        plan = Plan(0, len(script.roles), seed, max_steps)
        sessions = [self._session(plan, script, [])]
        paths = sessions[0].tracer.paths()
        scale = scale_of(paths, self._request.cell)

        steps = self._request.explorer_steps if config.env.can_be_reopened() else 0
        if steps:
            longest = int(sessions[0].episodes.scores["length"].max())
            max_steps = min(max_steps, max(EXPLORER_STEPS, 2 * longest))
            learning = Plan(0, EXPLORER_SLOTS, (seed + 1) % N_SEEDS, max_steps)
            with self._opened(learning) as (stack, reset_seed), refusals_prefixed(_ABOUT_EXPLORER):
                stages = train_explorer(stack, config, scale, steps, reset_seed)
            script = Script.for_explorer(paths[:count], scale, seed)
            plan = Plan(plan.n_episodes, len(script.roles), (seed + 2) % N_SEEDS, max_steps)
            sessions.append(self._session(plan, script, stages))
        trails = _trails_of(sessions, self.policy)
        if not sessions[0].episodes.traits.resets_one_slot:
            trails = [replace(trail, path=without_restarts(trail.path, scale)) for trail in trails]
        backdrops = {name: each for session in sessions for name, each in session.tracer.backdrops.items()}
        return Played(trails, [session.recording for session in sessions], scale, backdrops, steps)

    def repeats(self, recording: Recording, numbers: Collection[int]) -> bool:
        """Whether the game plays those episodes of a recording again, step for step."""
        wanted = [number - recording.plan.first for number in numbers if recording.plan.holds(number)]
        if not wanted or not self.policy.config.env.can_be_reopened():
            return False
        with suppress(DivergedError), Progress("Checking the replays", len(wanted), "episodes") as progress:
            for _, playing, _ in self.replayed(recording, wanted):
                progress.show(int(playing.episodes.ended[wanted].sum()))
            return True
        return False

    def replayed(self, recording: Recording, wanted: list[int]) -> Iterator[tuple[Located, Playing, Info]]:
        """Plays a recording until its `wanted` episodes have ended, and yields after each step."""
        with self._opened(recording.plan) as (stack, reset_seed):
            tracer = Tracer(stack, recording.plan.n_episodes, expected=recording.checks)
            playing = Playing(tracer, _Recorded(recording.actions), recording.plan.n_episodes)
            tracer.numbers = playing.numbers
            playing.start(reset_seed, film=False)
            while not playing.episodes.ended[wanted].all():
                finished, info = playing.step()
                yield stack, playing, info
                playing.restart(finished, info)

    @contextmanager
    def _opened(self, plan: Plan) -> Iterator[tuple[Located, int]]:
        """Opens the game for a session. Also yields the seed to reset it with."""
        _, count, seed, max_steps = plan
        config = self.policy.config
        config = with_game_view(replace(config, eval=replace(config.eval, max_steps=max_steps)))
        with self._evaluator.opened(config, self.policy.player, count, seed) as (stack, reset_seed):
            yield Located(stack, self._request.position, config.values["env"].get("name")), reset_seed

    def _session(self, plan: Plan, script: Script, explorers: Sequence[Player]) -> "_Session":
        count = plan.n_episodes
        with self._opened(plan) as (stack, reset_seed):
            actors = [self._evaluator.actor_of(self.policy.player, stack)]
            actors += [each.actor(stack.num_envs, deterministic=False) for each in explorers]
            tracer = Tracer(stack, count, self._request.level)
            cast = Cast(tracer, actors, script, reset_seed)
            playing = Playing(tracer, cast, count)
            tracer.numbers = playing.numbers
            playing.start(reset_seed, film=False)
            with Progress(f"Playing the {script.roles[0]}", count, "episodes") as progress:
                while playing.outstanding:
                    playing.restart(*playing.step())
                    progress.show(count - playing.outstanding)
            stack.require_positions()
        if self._request.level and not tracer.levels:
            raise UserError(f"level: the game reports no {self._request.level!r} in its info.")
        recording = Recording(plan, np.concatenate(cast.actions), np.array(tracer.checks, np.uint32))
        return _Session([Role(role) for role in script.roles], playing.episodes, tracer, recording)


@dataclass(frozen=True)
class _Session:
    roles: list[Role]
    episodes: Episodes
    tracer: Tracer
    recording: Recording


class _Recorded:
    """An actor that takes recorded actions, in the order in which they were chosen."""

    def __init__(self, actions: Array) -> None:
        self._left = actions

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        actions, self._left = np.split(self._left, [len(slots)])
        if len(actions) < len(slots):
            raise DivergedError
        return actions


def _trails_of(sessions: list[_Session], policy: SavedPolicy) -> list[Trail]:
    labels: dict[str, Any] = dict.fromkeys(["episode", "player", "ending", "level", "slot"])
    rows = [row for each in sessions for row in episode_rows(each.episodes, policy.config, labels)]
    has_goal = any(row.get(name) is not None for row in rows for name in ("success", "win"))
    flags_timeouts = any(each.tracer.timed_out.any() for each in sessions)
    lengths = Counter(row["length"] for row in rows if not _has_won(row))
    longest = max(lengths, default=0)
    clock = longest if not flags_timeouts and lengths[longest] >= FEWEST_TIMEOUTS else None

    trails = []
    for session in sessions:
        tracer = session.tracer
        for index, path in enumerate(tracer.paths()):
            number = session.recording.plan.first + index
            row = rows[number]
            timed_out = tracer.timed_out[index] or row["length"] == clock
            ending = _ending_of(row, np.diff(path.totals), timed_out=timed_out, has_goal=has_goal)
            role = session.roles[index]
            level = tracer.levels.get(index, "")
            slot = int(session.episodes.slots[index])
            row |= {"episode": number, "player": role, "ending": ending, "level": level, "slot": slot}
            trails.append(Trail(number, role, ending, level, path, row))
    return trails


def _has_won(row: Row) -> bool:
    return row.get("success") == 1 or row.get("win") == 1


def _ending_of(row: Row, rewards: Array, *, timed_out: bool, has_goal: bool) -> Ending:
    if _has_won(row):
        return Ending.WON
    if timed_out:
        return Ending.TIMED_OUT
    if has_goal:
        return Ending.ENDED if row.get("draw") else Ending.FAILED
    is_penalised = len(rewards) > 1 and rewards[-1] < 2 * min(0, rewards[:-1].min())
    return Ending.FAILED if is_penalised else Ending.ENDED
