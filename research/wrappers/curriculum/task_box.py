"""The box from which a teacher draws tasks. A task reaches the environment as reset options."""

from dataclasses import dataclass, replace

import numpy as np
from gymnasium.vector import VectorEnv

from research.compute.kernels import kernel
from research.compute.random_generators import restart, uniform
from research.core.contract import ResetResult, State, Wrapper, WrapperOptions, slot_seeds, traits_of
from research.core.errors import UserError, choose, warn_once
from research.core.options import Real, as_in_format_1, option
from research.core.reset_options import with_defaults
from research.core.rows import Array, Info
from research.core.traits import ANY_NUMBER, Range, TaskSpace, Traits, checked_target

EPISODES_PER_STREAM = 2**48


@dataclass(frozen=True)
class TaskOptions(WrapperOptions):
    box: dict[str, tuple[Real, Real]] = option(
        "[low, high] by reset option or statistic; controls that it leaves out span their bounds"
    )
    whole_numbers: bool = option("Round tasks, so that integer statistics can meet them")
    format_1: bool = as_in_format_1()  # It also drew statistics that are no controls.


class TaskBox:
    def __init__(self, env: VectorEnv, options: TaskOptions, wrapper: str) -> None:
        where = f"wrappers.{wrapper}"
        self.traits = traits_with_teacher(env, where)
        known = self.traits.tasks
        if known is None:
            sides = dict(options.box)
            for name, side in sides.items():
                checked_target({name: ANY_NUMBER}, f"{where}.box", name, side)
        else:
            sides = _target_sides(known, options, where)
            self.traits = replace(self.traits, tasks=replace(known, usual=sides))
        if not sides:
            raise UserError(f"{where} has no controls. Name reset options, as in {where}.box.NAME=[0,1].")
        self.names = list(sides)
        self.low, self.high = np.array(list(sides.values()), float).T
        self._whole_numbers = options.whole_numbers

    def settled(self, tasks: Array) -> Array:
        """Drawn points as the environment gets them."""
        if not self._whole_numbers:
            return tasks
        return np.clip(np.rint(tasks), np.ceil(self.low), np.floor(self.high))

    def as_options(self, tasks: Array) -> Info:
        columns = tasks.T.astype(int if self._whole_numbers else float)
        return dict(zip(self.names, columns, strict=True))


def traits_with_teacher(env: VectorEnv, where: str) -> Traits:
    """The stack's traits once the teacher at that place in the config is on it."""
    traits = traits_of(env)
    if not traits.takes_options:
        raise UserError(
            f"{where} sends tasks as reset options, which this game cannot take. "
            "Remove it, or use a backend whose games can, such as env=gymnasium."
        )
    if traits.resets_one_slot:
        return traits
    return traits.idling(f"a slot waits until its whole game can take a task from {where}")


def reset_with_tasks(teacher: Wrapper, tasks: Info, seed: int | None, options: Info | None) -> ResetResult:
    """Resets what lies below a teacher with its `tasks`. Outside training, `info["task"]` tells them."""
    options = with_defaults(options, tasks)
    observations, info = teacher.env.reset(seed=seed, options=options)
    if teacher.training:
        return observations, info
    # Agents that share a game share one task, which the game has told.
    return observations, {**info, "task": {name: options[name] for name in tasks} | info.get("task", {})}


def _target_sides(known: TaskSpace, options: TaskOptions, where: str) -> dict[str, Range]:
    if not known.controls and not (options.format_1 and options.box and known.limits):
        raise UserError(f"{where} has no controls to draw targets for. {known.advice}")
    sides = dict(known.controls)
    for given, side in options.box.items():
        name = choose(f"{where}.box", given, known.limits)
        if name in known.controls or options.format_1:
            sides[checked_target(known.limits, f"{where}.box", name, side)] = side
        else:
            # A preset's box stays when its controls are replaced.
            warn_once(f"{where}.box.{name} is left out, since the controls are {', '.join(known.controls)}.")
    return sides


class EpisodeDraws:
    """Random numbers that depend only on a slot's seed and its episode's number."""

    def __init__(self, n_slots: int, stream: int = 0) -> None:
        """Wrappers in one stack each take another `stream`, so that their draws are independent."""
        self._first_index = -1 - stream * EPISODES_PER_STREAM
        self._seeds = np.random.SeedSequence().generate_state(n_slots, np.uint64)
        self._episodes = np.zeros(n_slots, np.int64)
        self.generators = np.zeros(n_slots, np.uint64)

    def begin_episodes(self, slots: Array, seed: int | None) -> None:
        if seed is not None:
            self._seeds[slots] = np.array(slot_seeds(seed, len(self._seeds)))[slots]
            self._episodes[slots] = 0
        _restart(self.generators, slots, self._seeds, self._episodes, self._first_index)
        self._episodes[slots] += 1

    def uniform(self, slots: Array, n_values: int) -> Array:
        """Draws a row of numbers for each slot, from 0 up to 1."""
        return _draw(self.generators, slots, n_values)

    def get_state(self) -> State:
        return {
            "seeds": self._seeds.copy(),
            "episodes": self._episodes.copy(),
            "streams": self.generators.copy(),
        }

    def set_state(self, state: State) -> None:
        self._seeds[:] = state["seeds"]
        self._episodes[:] = state["episodes"]
        self.generators[:] = state["streams"]


@kernel
def _restart(generators: Array, slots: Array, seeds: Array, episodes: Array, first_index: int) -> None:
    for slot in slots:
        # A backend counts its own streams of the same seed up from 0.
        restart(generators, slot, seeds[slot], first_index - episodes[slot])


@kernel
def _draw(generators: Array, slots: Array, n_values: int) -> Array:
    values = np.empty((len(slots), n_values))
    for row, slot in enumerate(slots):
        for column in range(n_values):
            values[row, column] = uniform(generators, slot)
    return values
