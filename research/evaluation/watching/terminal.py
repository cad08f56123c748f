"""A person who plays in the terminal."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.contract import traits_of
from research.errors import UserError
from research.masks import branch_sizes, branches
from research.narration import Narration
from research.rows import Array, Observations, take_rows


class PlayerLeft(Exception):  # noqa: N818
    """The person has typed q, or their input has ended."""


def view_of(stack: VectorEnv, observations: Observations) -> str:
    """The first slot's, in the game's own words if it has any."""
    narration = traits_of(stack).find(Narration) or Narration()
    if narration.view:
        return f"\n{narration.view(0)}"
    with np.printoptions(precision=3, suppress=True):
        return f"Observation: {take_rows(observations, 0)}"


class TerminalPlayer:
    """An actor for one slot."""

    def __init__(self, stack: VectorEnv) -> None:
        self._stack, self._space = stack, stack.single_action_space
        self._action_text = (traits_of(stack).find(Narration) or Narration()).action
        if isinstance(self._space, spaces.Box) or stack.num_envs > 1:
            raise UserError("human=true needs a game in which each side is one agent that makes choices.")

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        print(view_of(self._stack, observations))
        sizes = branch_sizes(self._space)
        allowed = np.ones((1, sum(sizes)), bool) if masks is None else masks
        choices = []
        for number, flags in enumerate(branches(allowed, self._space), start=1):
            options = np.flatnonzero(flags).tolist()
            question = "Your move" if len(sizes) == 1 else f"Part {number} of your move"
            choices.append(options[_ask(question, [self._name(option) for option in options])])
        return np.array(choices).reshape(1, *self._space.shape or ())

    def _name(self, option: Any) -> str:
        is_whole_action = isinstance(self._space, spaces.Discrete)
        return self._action_text(option) if self._action_text and is_whole_action else f"action {option}"


def _ask(question: str, options: list[str]) -> int:
    """The index of the option whose number or name is typed."""
    by_answer = {name.lower(): index for index, name in enumerate(options)}
    for index, name in enumerate(options):
        print(f"{index + 1:>4}. {name}")
        by_answer[str(index + 1)] = index
    while True:
        try:
            answer = input(f"{question}, from 1 to {len(options)}, or q to quit: ")
        except EOFError:
            raise PlayerLeft from None
        answer = " ".join(answer.lower().split()).removesuffix(".")
        if answer in ("q", "quit"):
            raise PlayerLeft
        if answer in by_answer:
            return by_answer[answer]
        print(f"{answer!r} is none of the legal moves.")
