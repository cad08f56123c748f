"""The box from which a teacher draws tasks. A task reaches the environment as reset options."""

from dataclasses import dataclass, replace

import numpy as np
from gymnasium.vector import VectorEnv

from research.contract import WrapperOptions, traits_of
from research.errors import UserError, choose, warn_once
from research.options import Real, option
from research.rows import Array, Info
from research.traits import ANY_NUMBER, Range, TaskSpace, Traits, checked_target


@dataclass(frozen=True)
class TaskOptions(WrapperOptions):
    box: dict[str, tuple[Real, Real]] = option(
        "[low, high] by reset option or statistic; controls that it leaves out span their bounds"
    )
    whole_numbers: bool = option("Round tasks, so that integer statistics can meet them")
    unseen: bool = option("Also draw the box's statistics that are no controls, which the policy cannot see")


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
    """Those of the stack once the teacher at that place in the config is on it."""
    traits = traits_of(env)
    if not traits.takes_options:
        raise UserError(f"{where} sends tasks as reset options, which this game cannot take. Remove it.")
    if traits.resets_one_slot:
        return traits
    return traits.idling(f"a slot waits until its whole game can take a task from {where}")


def _target_sides(known: TaskSpace, options: TaskOptions, where: str) -> dict[str, Range]:
    if not known.controls and not (options.unseen and options.box and known.limits):
        raise UserError(f"{where} has no controls to draw targets for. {known.advice}")
    sides = dict(known.controls)
    for given, side in options.box.items():
        name = choose(f"{where}.box", given, known.limits)
        if name in known.controls or options.unseen:
            sides[checked_target(known.limits, f"{where}.box", name, side)] = side
        else:
            # A preset's box stays when its controls are replaced.
            warn_once(f"{where}.box.{name} is left out, since the controls are {', '.join(known.controls)}.")
    return sides
