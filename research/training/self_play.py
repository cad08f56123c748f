"""The opponents of a training run: the learner itself, a pool of its earlier selves, and saved policies."""

from collections import deque
from copy import deepcopy
from dataclasses import replace

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from research.algorithms.building import build_policy
from research.algorithms.weights import get_weights, to_tensors
from research.backends.shared.opponents import CURRENT, POOL, Opponent, fill_opponents
from research.backends.shared.worlds.batch import Worlds
from research.config.parse import Config
from research.core.contract import State, batch_of
from research.envs.adapter import Sb3Adapter
from research.envs.preprocessor import Preprocessor
from research.envs.state import learned_states, load_learned
from research.playing.players import Player, WrappedActor, load_opponent
from research.runs.spaces import GameSpaces
from research.training.budget import is_due


def learner_as_player(config: Config, model: BaseAlgorithm, envs: Sb3Adapter) -> Player:
    learned = learned_states(envs.stack)
    spaces = GameSpaces.of(envs.stack)
    return Player("The learner", config, model.policy, learned, model.num_timesteps, spaces)


class SelfPlay:
    def __init__(self, config: Config, model: BaseAlgorithm, envs: Sb3Adapter) -> None:
        self._config = config
        self._model = model
        self._envs = envs
        self.pool: deque[State] = deque(maxlen=config.versus.pool_size)
        self._generator = np.random.default_rng(config.run.seed)
        # Those that have a network, each with its player's name.
        self._actors: list[tuple[str, WrappedActor]] = []
        fill_opponents(envs.stack, self._add_actor)

    def start_rollout(self) -> None:
        """Lets the learner into the pool when it is due, and draws the member who plays this rollout."""
        for name, actor in self._actors:
            if name == CURRENT:
                load_learned(actor.preprocessor.stack, learned_states(self._envs.stack), in_play=True)
            elif name == POOL:
                self._admit_if_due()
                member = self.pool[self._generator.integers(len(self.pool))]
                actor.actor.policy.load_state_dict(to_tensors(member["policy"]))
                load_learned(actor.preprocessor.stack, member["wrappers"], in_play=True)
            actor.actor.notice_new_weights()

    def get_state(self) -> State:
        actors = [actor.get_state() for _, actor in self._actors]
        return {"pool": list(self.pool), "random": self._generator.bit_generator.state, "actors": actors}

    def set_state(self, state: State) -> None:
        self.pool.extend(state["pool"])
        self._generator.bit_generator.state = state["random"]
        if isinstance(batch_of(self._envs.stack), Worlds):
            return  # Their episodes begin anew, and the actors with them.
        for (_, actor), actor_state in zip(self._actors, state["actors"], strict=True):
            actor.set_state(actor_state)

    def _add_actor(self, opponent: Opponent) -> WrappedActor:
        if opponent.player in (CURRENT, POOL):
            player = learner_as_player(self._config, self._model, self._envs)
        else:
            player = load_opponent(opponent.player, self._config)
        if opponent.player == POOL:
            player = replace(player, policy=self._spare_policy())
        actor = WrappedActor.for_opponent(player, opponent, deterministic=False)
        self._actors.append((opponent.player, actor))
        return actor

    def _spare_policy(self) -> BasePolicy:
        """A network like the learner's, for the members' weights."""
        game = GameSpaces.of(self._envs.stack)
        shown = Preprocessor(self._config.wrappers, game.observation, game.action, 1).stack
        return build_policy(self._config, shown)

    def _admit_if_due(self) -> None:
        steps = self._model.num_timesteps
        every = self._config.versus.pool_every
        if not self.pool or is_due(steps, self.pool[-1]["steps"], every):
            member = {
                "steps": steps,
                "policy": get_weights(self._model.policy),
                "wrappers": learned_states(self._envs.stack),
            }
            self.pool.append(deepcopy(member))
