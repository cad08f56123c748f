"""The game's own observations and actions below a policy's wrappers, for recordings, scripts and people."""

from dataclasses import replace

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import create_empty_array

from research.config.parse import Config
from research.contract import Actor, ResetResult, StepResult, Wrapper, WrapperOptions, wrappers_of
from research.reset_options import reset_slots
from research.rows import Array, Info, Observations, copy_rows, put_rows, take_rows


class GameView(Wrapper):
    """Holds the latest of each slot, and changes nothing."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self.observations: Observations = create_empty_array(env.single_observation_space, self.num_envs)
        self.actions = np.zeros(0)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        put_rows(self.observations, slots, take_rows(observations, slots))
        return observations, info

    def step(self, actions: Array) -> StepResult:
        self.actions = actions
        result = self.env.step(actions)
        self.observations = copy_rows(result[0])
        return result

    def shown_to(self, actor: Actor) -> Actor:
        """That actor, given these observations in place of the wrappers'."""
        return lambda _, masks, slots, beginning: actor(
            take_rows(self.observations, slots), masks, slots, beginning
        )


class _Options(WrapperOptions):
    def wrap(self, env: VectorEnv) -> VectorEnv:
        return GameView(env)


def with_game_view(config: Config) -> Config:
    return replace(config, wrappers={"eval.game_view": _Options(), **config.wrappers})


def game_view_of(stack: VectorEnv) -> GameView:
    return next(layer for layer in wrappers_of(stack) if isinstance(layer, GameView))
