"""Checks, before training starts, that a run's policies can be played in each of its `eval.sets`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv

from research.config.eval_sets import about_set
from research.config.parse import Config
from research.config.schemas.vec import Dummy, Subproc
from research.core.errors import UserError
from research.core.rows import parts_of
from research.envs.stack import evaluation_stacks
from research.envs.state import learned_states
from research.runs.spaces import GameSpaces
from research.runs.stored_config import config_of_set


@dataclass(frozen=True)
class Surroundings:
    """What one kind of agent meets in a stack."""

    game: GameSpaces
    # The same as the policy gets them, through the wrappers.
    shown: GameSpaces
    # The labels of the wrappers whose state a policy relies on.
    learning: frozenset[str]

    @classmethod
    def of(cls, stack: VectorEnv) -> "Surroundings":
        game = GameSpaces.of(stack)
        shown = GameSpaces(stack.single_observation_space, stack.single_action_space, game.layout)
        return cls(game, shown, frozenset(learned_states(stack)))

    def require_like(self, training: "Surroundings") -> None:
        """Refuses surroundings in which a policy from `training` cannot play."""
        shown = self.shown
        if _shapes(shown.observation) == _shapes(training.shown.observation):
            shown = replace(shown, observation=training.shown.observation)
        if difference := training.shown.difference(shown):
            raise UserError(f"Its spaces differ from the run's, which trains on a game {difference}")
        for label in sorted(self.learning - training.learning):
            raise UserError(f"wrappers.{label} has a state that training does not give it. Leave it out.")


def _shapes(space: Any) -> dict[Any, Any]:
    """The parts of an observation space, without the bounds of real numbers, which no network reads."""
    return {
        key: part.shape if isinstance(part, Box) and np.issubdtype(part.dtype, np.floating) else part
        for key, part in parts_of(space).items()
    }


def surroundings_of_sets(config: Config, names: Iterable[str]) -> dict[str, dict[str, Surroundings]]:
    """Opens each of those sets for a moment. Returns what it holds for each kind of agent."""
    found = {}
    for name in names:
        with about_set(name):
            found[name] = _surroundings(config_of_set(config, name))
    return found


def _surroundings(config: Config) -> dict[str, Surroundings]:
    if config.env.can_be_probed and isinstance(config.vec, Subproc):
        config = replace(config, vec=Dummy(n_envs=1))
    # Several kinds meet an opponent one at a time, and have the same spaces without one.
    spec: dict[str, Any] = {"opponents": ()} if config.env.trains_by_kind() else {}
    with ExitStack() as cleanup:
        stacks = evaluation_stacks(config, 1, defaultdict(lambda: None), **spec)
        for stack in stacks.values():
            cleanup.enter_context(closing(stack))
        return {kind: Surroundings.of(stack) for kind, stack in stacks.items()}


def require_sets_fit(sets: Mapping[str, Mapping[str, Surroundings]], kind: str, stack: VectorEnv) -> None:
    """Refuses a set that cannot be played by the policy which one kind of agent learns in `stack`."""
    for name, by_kind in sets.items():
        with about_set(name):
            if name == kind:
                raise UserError(
                    "A kind of agent has the same name, and logs its scores under it. Rename the set."
                )
            if kind not in by_kind:
                raise UserError("Its game has other kinds of agent than the run's.")
            by_kind[kind].require_like(Surroundings.of(stack))
