"""The opponents of a training run: the learner itself, a pool of its earlier selves, and saved policies."""

from collections import deque
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from research.backends.scripted import CURRENT, POOL
from research.config.parse import Config
from research.contract import State
from research.envs.adapter import Sb3Adapter
from research.envs.state import adopt_learned, learned_states, set_stack_state, wrapper_states
from research.learning.evaluator import learner_as_player
from research.learning.players import Seated, fill_seats, load_opponent
from research.learning.snapshot import get_weights, to_tensors


class SelfPlay:
    def __init__(self, config: Config, model: BaseAlgorithm, envs: Sb3Adapter) -> None:
        self._config, self._model, self._envs = config, model, envs
        self.pool: deque[State] = deque(maxlen=config.versus.pool_size)
        self._generator = np.random.default_rng(config.run.seed)
        seats = envs.stack.metadata.get("seats", [])
        learner = learner_as_player(config, model, envs)
        for seat in seats:
            if seat.player == POOL and seat.n_slots:
                seat.actor = Seated(
                    replace(learner, policy=deepcopy(model.policy)), seat, deterministic=False
                )
        fill_seats(envs.stack, learner, partial(load_opponent, host=config), deterministic=False)
        self._seated = [(seat.player, seat.actor) for seat in seats if isinstance(seat.actor, Seated)]

    def start_rollout(self) -> None:
        """Lets the learner into the pool when it is due, and draws the member who plays this rollout."""
        for player, seated in self._seated:
            if player == CURRENT:
                adopt_learned(seated.relay.stack, learned_states(self._envs.stack), frozen=True)
            elif player == POOL:
                self._admit_if_due()
                member = self.pool[self._generator.integers(len(self.pool))]
                seated.actor.policy.load_state_dict(to_tensors(member["policy"]))
                adopt_learned(seated.relay.stack, member["wrappers"], frozen=True)

    def get_state(self) -> State:
        seats = [(wrapper_states(seated.relay.stack), seated.actor.memory) for _, seated in self._seated]
        return {"pool": list(self.pool), "random": self._generator.bit_generator.state, "seats": seats}

    def set_state(self, state: State) -> None:
        self.pool.extend(state["pool"])
        self._generator.bit_generator.state = state["random"]
        for (_, seated), (wrappers, memory) in zip(self._seated, state["seats"], strict=True):
            set_stack_state(seated.relay.stack, None, wrappers)
            adopt_learned(seated.relay.stack, wrappers, frozen=True)
            seated.actor.memory = memory

    def _admit_if_due(self) -> None:
        steps, every = self._model.num_timesteps, self._config.versus.pool_every
        if not self.pool or steps // every > self.pool[-1]["steps"] // every:
            member = {
                "steps": steps,
                "policy": get_weights(self._model),
                "wrappers": learned_states(self._envs.stack),
            }
            self.pool.append(deepcopy(member))
