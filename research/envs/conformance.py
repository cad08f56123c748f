"""Plays an environment at random, twice, and says in plain words what is wrong with it."""

import hashlib
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from research.backends import godot
from research.backends.shared.opponents import RandomPlayer, fill_opponents, random_stand_in
from research.backends.shared.vector.results import Inspector
from research.config.parse import Config
from research.config.schemas.vec import Dummy, Subproc
from research.core.contract import (
    ResetResult,
    StepResult,
    Wrapper,
    WrapperOptions,
    active_slots,
    traits_of,
    wrappers_of,
)
from research.core.masks import have_choices
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info, Observations, copy_rows, parts_of, put_rows, take_rows
from research.core.traits import ScriptErrors
from research.envs.stack import probe, training_stack
from research.envs.stepper import Stepper

FEWEST_ENDS = 8
MOST_SAMPLES = 200
# How much more often than the length below it the longest length must occur to look like a clock.
SPIKE = 4
CHECKS = {
    "space": "Observations lie in their space",
    "dtype": "Observations have their space's dtype",
    "buffers": "Observations stay as they were returned",
    "numbers": "Observations and rewards are finite",
    "final": "Last observations come from before the reset",
    "truncation": "Time limits truncate",
    "lengths": "Episodes last more than one step",
    "scripts": "The game's scripts run without errors",
    "masks": "Masks leave a legal action, and forbid some",
    "seeds": "A seed repeats its episodes",
    "totals": "The VecEnv's own episode totals are right",
    "attributes": "The VecEnv's get_attr answers",
}
_EXTRA = ("scripts", "totals", "attributes")
MAX_STEPS = 5000
MAX_SECONDS = 15.0
# It stops sooner once it has made this many steps and seen this many episodes end.
ENOUGH_STEPS = 200
ENOUGH_ENDS = 100


class WatchEndings(WrapperOptions):
    """Adds `Endings` to a stack."""

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return Endings(env)


class Endings(Wrapper):
    """Watches how episodes end, for signs of a reset that came too early or of a hidden clock."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self.terminated_at: Counter[int] = Counter()
        self.truncations = 0
        # For some episodes: the observation before the last, the last, and the first of the next episode.
        self._samples: list[tuple[Array, Array, Array]] = []
        self._ended: dict[int, tuple[Array, Array]] = {}
        self._lengths = np.zeros(self.num_envs, np.int64)
        self._latest: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        observations, info = self.env.reset(seed=seed, options=options)
        slots = active_slots(info, reset_slots(options, self.num_envs))
        self._latest = copy_rows(observations) if self._latest is None else self._latest
        put_rows(self._latest, slots, take_rows(observations, slots))
        self._lengths[slots] = 0
        for slot in self._ended.keys() & set(slots.tolist()):
            self._samples.append((*self._ended.pop(slot), _flat(observations, slot)))
        return observations, info

    def step(self, actions: Array) -> StepResult:
        result = observations, _, terminated, truncated, info = self.env.step(actions)
        slots = active_slots(info, np.arange(self.num_envs))
        self._lengths[slots] += 1
        self.terminated_at.update(self._lengths[slots[terminated[slots]]].tolist())
        self.truncations += int(truncated[slots].sum())
        room = max(0, MOST_SAMPLES - len(self._samples) - len(self._ended))
        for slot in slots[(terminated | truncated)[slots]][:room].tolist():
            self._ended[slot] = _flat(self._latest, slot), _flat(observations, slot)
        put_rows(self._latest, slots, take_rows(observations, slots))
        return result

    @property
    def enough(self) -> bool:
        return len(self._samples) >= FEWEST_ENDS

    def early_reset(self) -> str | None:
        before, last, first = map(np.array, zip(*self._samples, strict=True))
        fix = "Return the observation from before the reset, or values are learned from the wrong state."
        if (last == first).all() and (before != last).any(axis=1).mean() > 0.5:
            return (
                f"In all {len(last)} episodes looked at, the last observation was the next one's first. {fix}"
            )
        fixed = (first == first[0]).all(axis=0)
        was_fresh, is_fresh = ((rows == first[0])[:, fixed].all(axis=1) for rows in (before, last))
        if is_fresh.all() and was_fresh.mean() < 0.5:
            return f"In all {len(last)} episodes looked at, the last observation was like a first one. {fix}"
        return None

    def hidden_clock(self) -> str | None:
        longest = max(self.terminated_at, default=0)
        total = self.terminated_at.total()
        count = self.terminated_at[longest]
        spike = count >= max(FEWEST_ENDS, total / 10, SPIKE * self.terminated_at[longest - 1])
        if self.truncations or longest < 2 or not spike or self.traits.timeouts_terminate:
            return None
        return (
            f"{count} of {total} episodes terminated on step {longest}, and none was longer or truncated. "
            "Unless the rules fix that length, report the time limit as a truncation."
        )


def _flat(observations: Observations, slot: int) -> Array:
    return np.concatenate([np.ravel(rows[slot]) for rows in parts_of(observations).values()])


@dataclass
class Findings:
    """The result of checking an environment."""

    # By check. One that is in neither passed.
    faults: dict[str, str]
    unchecked: dict[str, str]
    checks: list[str]
    n_slots: int
    transitions: int
    episodes: int
    steps_per_second: float


@dataclass
class _Round:
    """One playing of a stack."""

    stack: VectorEnv
    inspector: Inspector
    digests: list[bytes] = field(default_factory=list)
    transitions: int = 0
    episodes: int = 0
    seconds: list[float] = field(default_factory=list)
    masks_seen: bool = False
    masks_forbid: bool = False

    def play(self, seed: int, steps: int | None = None) -> None:
        stepper = Stepper(self.stack)
        everyone = np.arange(self.stack.num_envs)
        fill_opponents(self.stack, random_stand_in)
        player = RandomPlayer(self.stack.single_action_space, seed)
        observations, info = stepper.reset(seed)
        slots = active_slots(info, everyone)
        self._take(stepper, take_rows(observations, slots), going_on=slots)
        deadline = perf_counter() + MAX_SECONDS
        while self._wants_more(steps, deadline):
            self._step(stepper, player(None, stepper.masks, everyone, everyone))

    def _step(self, stepper: Stepper, actions: Array) -> None:
        started = perf_counter()
        observations, rewards, terminated, truncated, info = stepper.step(actions)
        seconds = perf_counter() - started
        finished = terminated | truncated
        slots = active_slots(info, np.arange(self.stack.num_envs))
        self._take(stepper, take_rows(observations, slots), going_on=slots[~finished[slots]])
        if not np.isfinite(rewards[slots]).all():
            self.inspector.note("numbers", "A reward is a NaN or an infinity.")
        self.digests.append(rewards[slots].tobytes() + finished.tobytes())
        self.transitions += len(slots)
        self.episodes += int(finished[slots].sum())
        if finished.any():
            started = perf_counter()
            first, info = stepper.restart(finished)
            seconds += perf_counter() - started
            begun = stepper.playing[finished]
            self._take(stepper, take_rows(first, begun), going_on=finished.nonzero()[0][begun])
        self.inspector.watch("stack", observations)
        self.seconds.append(seconds)

    def _wants_more(self, exact_steps: int | None, deadline: float) -> bool:
        steps = len(self.seconds)
        if exact_steps:
            return steps < exact_steps
        if steps == 0:
            return True
        enough = steps >= ENOUGH_STEPS and self.episodes >= max(ENOUGH_ENDS, 2 * self.stack.num_envs)
        return not enough and steps < MAX_STEPS and perf_counter() <= deadline

    def _take(self, stepper: Stepper, rows: Observations, going_on: Array) -> None:
        """Judges the new observations in `rows`, and the masks of the slots that are `going_on`."""
        self.inspector.judge(rows, self.stack.single_observation_space, batched=True)
        content = b"".join(part.tobytes() for part in parts_of(rows).values())
        self.digests.append(hashlib.sha1(content).digest())
        if stepper.masks is not None:
            self._take_masks(stepper.masks, going_on)

    def _take_masks(self, masks: Array, slots: Array) -> None:
        self.masks_seen = True
        self.masks_forbid |= not masks[slots].all()
        has_choices = have_choices(masks, self.stack.single_action_space)
        if not has_choices[slots].all():
            self.inspector.note(
                "masks",
                "A mask allows no action, though its episode goes on. Give the game a move that passes.",
            )
        masks[~has_choices] = True  # So that the playing can go on.


def examine(config: Config) -> Findings:
    if isinstance(config.env, godot.Options):  # Its errors are findings here.
        config = replace(config, env=replace(config.env, stop_on_errors=False))
    probe(config)
    inspector = Inspector()
    unchecked: dict[str, str] = {}
    # The inspector cannot look into workers, so they only play the second round.
    vec = Dummy(config.vec.n_envs) if isinstance(config.vec, Subproc) else config.vec
    watched = replace(config, vec=vec, wrappers={"endings": WatchEndings(), **config.wrappers})
    with closing(training_stack(watched, inspector=inspector)) as stack:
        timed = first = _Round(stack, inspector)
        first.play(config.run.seed)
    _judge_endings(first, inspector, unchecked)
    _judge_scripts(first, inspector)
    if not first.masks_seen:
        unchecked["masks"] = "The environment gives no masks."
    elif not first.masks_forbid:
        inspector.note("masks", "Every mask allowed every action. Compute them from the rules, or give none.")

    if config.env.can_be_reopened():
        with closing(training_stack(config)) as stack:
            timed = _Round(stack, Inspector())
            timed.play(config.run.seed, len(first.seconds))
        if timed.digests != first.digests:
            inspector.note(
                "seeds",
                "Two runs with the same seed and actions differed. "
                "Draw all randomness from the seed that is given.",
            )
    else:
        unchecked["seeds"] = "There is no second instance to compare with."
    # The first steps compile kernels.
    speed = timed.transitions / len(timed.seconds) / float(np.mean(timed.seconds[len(timed.seconds) // 10 :]))
    checks = [name for name in CHECKS if name in inspector.extra_checks or name not in _EXTRA]
    unchecked = {name: reason for name, reason in unchecked.items() if name not in inspector.faults}
    return Findings(
        inspector.faults, unchecked, checks, stack.num_envs, first.transitions, first.episodes, speed
    )


def _judge_scripts(played: _Round, inspector: Inspector) -> None:
    if (errors := traits_of(played.stack).find(ScriptErrors)) is not None:
        inspector.extra_checks.append("scripts")
        if errors.count:
            inspector.note("scripts", errors.account())


def _judge_endings(played: _Round, inspector: Inspector, unchecked: dict[str, str]) -> None:
    endings = next(wrapper for wrapper in wrappers_of(played.stack) if isinstance(wrapper, Endings))
    if not played.episodes and len(played.seconds) >= MAX_STEPS:
        inspector.note(
            "truncation", f"No episode ended in {MAX_STEPS:,} steps. Add a time limit, such as max_step."
        )
    if played.episodes == played.transitions > played.stack.num_envs:
        inspector.note(
            "lengths",
            f"All {played.episodes:,} episodes lasted one step. Unless that is the game, something ends "
            "them at once, such as a flag that is never cleared.",
        )
    if not endings.enough:
        unchecked["final"] = unchecked["truncation"] = "The game itself ended too few episodes to tell."
        return
    for check, finding in (("final", endings.early_reset()), ("truncation", endings.hidden_clock())):
        if finding:
            inspector.note(check, finding)
