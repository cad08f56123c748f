"""A user's own batch: an SB3 `VecEnv` or a Gymnasium `VectorEnv`."""

from dataclasses import dataclass
from typing import Any

from gymnasium.vector import VectorEnv

from research.backends.backend import Backend, EnvironmentSpec
from research.backends.vecenv.gymnasium_game import GymnasiumGame
from research.backends.vecenv.sb3_game import Sb3Game
from research.backends.worlds.batch import Worlds
from research.backends.worlds.shared import SharedWorlds
from research.contract import Batch
from research.errors import UserError
from research.options import option


@dataclass(frozen=True)
class Options(Backend):
    _target_: Any = option(
        "What makes it. It gets env's other keys, and n_envs or num_envs and seed if it asks"
    )
    second_instance: bool = option("Evaluation may make another while training's is open")

    vecs = ("batched",)
    can_be_probed = False
    target_offers = ("n_envs", "num_envs", "seed")

    def make(self, spec: EnvironmentSpec) -> Batch:
        envs = self._target_(n_envs=spec.n_envs, num_envs=spec.n_envs, seed=spec.small_seed)
        if isinstance(envs, VectorEnv):
            return Worlds(SharedWorlds(GymnasiumGame(envs, spec.inspector), spec))
        if not hasattr(envs, "step_wait"):
            raise UserError(
                "env._target_ must make an SB3 VecEnv or a Gymnasium VectorEnv, "
                f"but it made a {type(envs).__name__}."
            )
        return Worlds(SharedWorlds(Sb3Game(envs, spec.inspector), spec))

    def has_second_instance(self) -> bool:
        return self.second_instance
