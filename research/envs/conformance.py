"""Plays an environment at random, twice, and says in plain words what is wrong with it."""

import hashlib
from contextlib import closing
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np
from gymnasium.vector import VectorEnv

from research.backends.opponents.mapping import fill_opponents, random_stand_in
from research.backends.opponents.scripted import RandomPlayer
from research.backends.vector.inspection import Inspector
from research.config.parse import Config
from research.config.schemas.vec import Dummy, Subproc
from research.contract import active_slots, traits_of, wrappers_of
from research.envs.endings import Endings, WatchEndings
from research.envs.stack import probe, training_stack
from research.envs.stepper import Stepper
from research.masks import have_choices
from research.rows import Array, Observations, parts_of, take_rows
from research.script_errors import ScriptErrors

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
ENOUGH_STEPS, ENOUGH_ENDS = 200, 100


@dataclass
class Findings:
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
        stepper, everyone = Stepper(self.stack), np.arange(self.stack.num_envs)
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
        seconds, finished = perf_counter() - started, terminated | truncated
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
        """`rows` are new observations, and `going_on` the slots that have to act on theirs."""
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
