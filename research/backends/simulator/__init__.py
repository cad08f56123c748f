"""A user's game over arrays. docs/simulators.md describes the class that `_target_` names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from research.backends.shared.backend import Backend, EnvironmentSpec
from research.backends.shared.opponents import RandomPlayer
from research.backends.simulator.checked import Checked, RewardOptions, Shaping
from research.backends.simulator.solo import PooledSimulator, Solo
from research.backends.simulator.two_sided import TwoSided
from research.core.contract import Batch
from research.core.errors import UserError
from research.core.options import NonNegative, Real, option


@dataclass(frozen=True)
class Options(RewardOptions, Backend):
    _target_: Any = option("Your class. It gets the number of slots, and env's other keys as arguments")
    reward_weight: NonNegative = option("The factor on the rewards that the simulator's step returns")
    winning_score: Real | None = option("A score that ends the game as a win; null sets none")

    vecs = ("batched", "dummy", "subproc")
    target_positionals = 1

    def make(self, spec: EnvironmentSpec) -> Batch:
        return simulated(self._target_, Shaping(self, self.reward_weight, self.winning_score), spec)


def simulated(make_simulator: Callable[[int], Any], shaping: Shaping, spec: EnvironmentSpec) -> Batch:
    """Makes the batch for a simulator, after a rehearsal that finds its faults."""
    n_slots = spec.n_envs if spec.vec == "batched" else 1
    description = Checked(make_simulator, n_slots)
    _check_options(description, shaping, spec)
    # Some of the slots, so that a method that answers for all of them shows.
    some_slots = np.arange(max(1, n_slots - 2), n_slots) if n_slots > 1 else np.arange(1)
    _rehearse(description, n_slots, some_slots)
    game: Checked | PooledSimulator = description
    if spec.vec != "batched":
        description.close()
        game = PooledSimulator(make_simulator, spec)
    return (
        TwoSided(game, description, shaping, spec)
        if description.sides == 2
        else Solo(game, description, shaping, spec.n_envs)
    )


def _check_options(game: Checked, shaping: Shaping, spec: EnvironmentSpec) -> None:
    if game.sides == 2 and not spec.opponents:
        choices = ", ".join(["current", "pool", "random", *game.scripts])
        raise UserError(f"{game.name} has two sides. Set versus.opponents to a run, or to any of: {choices}.")
    if "score" not in game.methods and (shaping.options.score_weight or shaping.winning_score is not None):
        raise UserError(
            f"env.score_weight and env.winning_score need the method {game.name}.score(self, slots)."
        )
    if shaping.options.win_bonus and game.sides == 1 and shaping.winning_score is None:
        raise UserError("env.win_bonus needs a way to win. Set env.winning_score.")


def _rehearse(game: Checked, n_slots: int, slots: Any) -> None:
    for some in (np.arange(n_slots), slots):
        game.reset(some, some.astype(np.uint32), {})
    player = RandomPlayer(game.action_space, 0)

    def choose(*sides: Any) -> Any:
        masks = game.legal_actions(slots, *sides) if "legal_actions" in game.methods else None
        return player(game.observe(slots, *sides), masks, slots, slots)

    if game.sides == 1:
        actions = choose()
    elif "to_move" in game.methods:
        actions = choose(game.to_move(slots))
    else:
        actions = np.stack([choose(np.full(len(slots), side)) for side in (0, 1)], axis=1)
    game.step(slots, actions)
    if "score" in game.methods:
        game.score(slots)
