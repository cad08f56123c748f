"""A user's own batch: an SB3 `VecEnv` or a Gymnasium `VectorEnv`."""

import inspect
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from gymnasium.vector import VectorEnv

from research.backends.shared.backend import Backend, EnvironmentSpec
from research.backends.shared.vector.results import same_values
from research.backends.shared.worlds.game import AGENTS
from research.backends.vecenv.batch import ForeignBatch, ForeignGame
from research.backends.vecenv.gymnasium_game import GymnasiumGame
from research.backends.vecenv.sb3_game import Sb3Game
from research.core.contract import Batch
from research.core.errors import UserError
from research.core.options import option
from research.core.rows import Observations

# That of vec=batched. With it, a target may make as many games as it likes.
DEFAULT_N_ENVS = 64
_HAND_ON = "Name a function that has the parameters num_envs and seed, and hands them on"


@dataclass(frozen=True)
class Options(Backend):
    _target_: Any = option(
        "What makes it. It gets env's other keys, and n_envs or num_envs and seed if it asks"
    )
    second_instance: bool = option("Evaluation may make another while training's is open")

    can_be_probed = False
    target_offers = ("n_envs", "num_envs", "seed")

    def make(self, spec: EnvironmentSpec) -> Batch:
        game = self._game(spec)
        if not spec.for_evaluation:
            with ExitStack() as on_error:
                on_error.callback(game.close)
                game.refuse_observation_statistics()
                self._require_size(game, spec)
                self._require_seeding(game, spec)
                on_error.pop_all()
        return ForeignBatch(game, spec)

    def has_second_instance(self) -> bool:
        return self.second_instance

    def _game(self, spec: EnvironmentSpec) -> ForeignGame:
        envs = self._target_(n_envs=spec.n_envs, num_envs=spec.n_envs, seed=spec.small_seed)
        if isinstance(envs, VectorEnv):
            return GymnasiumGame(envs, spec)
        if not hasattr(envs, "step_wait"):
            raise UserError(
                "env._target_ must make an SB3 VecEnv or a Gymnasium VectorEnv, "
                f"but it made a {type(envs).__name__}."
            )
        return Sb3Game(envs, spec)

    def _require_size(self, game: ForeignGame, spec: EnvironmentSpec) -> None:
        """Refuses a batch of another size than `vec.n_envs`.

        A target that is told the number may have several slots for each game.
        """
        is_told = any(map(self._is_offered, ("n_envs", "num_envs")))
        if not is_told and spec.n_envs not in (game.size, DEFAULT_N_ENVS):
            raise UserError(
                f"vec.n_envs={spec.n_envs}, but {self._target_.label} made {game.size} without being told. "
                f"{_HAND_ON}, or leave vec.n_envs out."
            )

    def _require_seeding(self, game: ForeignGame, spec: EnvironmentSpec) -> None:
        """Refuses one that ignores the seed of `reset` and has one of its own, as EnvPool does."""
        takes_seed = self._is_offered("seed") or "seed" in self._target_.arguments
        if takes_seed or not self.second_instance:
            return
        first = _first_observations(game)
        if same_values(first, _first_observations(game)):
            return
        with closing(self._game(spec)) as other:
            if same_values(first, _first_observations(other, seed=1)):
                raise UserError(
                    f"{self._target_.label} plays the same episodes whatever the seed is. {_HAND_ON}."
                )

    def _is_offered(self, name: str) -> bool:
        parameters = inspect.signature(self._target_.named).parameters
        return name in parameters and name not in self._target_.arguments


def _first_observations(game: ForeignGame, seed: int = 0) -> Observations:
    (results,) = game.restart({0: seed}, {0: {}})
    return deepcopy(results[AGENTS].observations)
