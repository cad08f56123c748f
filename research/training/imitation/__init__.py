"""Learning from recordings. Each method is an ordinary SB3 callback."""

from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from research.config.parse import Config
from research.config.schemas.imitation import Gail
from research.core.contract import State
from research.training.budget import Budget
from research.training.imitation.cloning import Cloning
from research.training.imitation.demonstrations import Demonstrations
from research.training.imitation.gail import GailReward
from research.training.signals import StopRequest


class Imitation(CallbackList):
    def __init__(
        self, config: Config, model: BaseAlgorithm, stack: VectorEnv, budget: Budget, stop: StopRequest
    ) -> None:
        options = config.imitation
        assert options is not None and isinstance(model, OnPolicyAlgorithm)
        demonstrations = Demonstrations(config, stack)
        demonstrations.teach_wrappers()
        self.cloning = Cloning(options, model, demonstrations, budget, stop)
        self._methods: dict[str, Cloning | GailReward] = {"cloning": self.cloning}
        if isinstance(options, Gail):
            self._methods["gail"] = GailReward(options, model, demonstrations)
        super().__init__(list(self._methods.values()))

    def get_state(self) -> State:
        return {name: method.get_state() for name, method in self._methods.items()}

    def set_state(self, state: State) -> None:
        for name, method in self._methods.items():
            method.set_state(state[name])
