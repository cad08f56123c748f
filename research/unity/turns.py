"""The turn-based view."""

from typing import Any

from pettingzoo import AECEnv

from research.rows import Info, Observations
from research.unity.scene import View


class UnityAECEnv(View, AECEnv):
    """Only an agent that needs an action gets a turn. The game moves on once all of those have had theirs."""

    rewards: Info
    _cumulative_rewards: Info
    terminations: Info
    truncations: Info
    infos: Info

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        self._scene.reset(seed, options)
        self.agents = []
        self.rewards, self._cumulative_rewards = {}, {}
        self.terminations, self.truncations, self.infos = {}, {}, {}
        self._take({})

    def observe(self, agent: str) -> Observations:
        return self._scene.observe(agent)

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if agent in self._scene.finished:
            self._was_dead_step(action)
        else:
            self._actions[agent], self._cumulative_rewards[agent] = action, 0.0
            self._clear_rewards()
        if not self._select() and self.agents:
            self._take(self._scene.step(self._actions))

    def _take(self, rewards: dict[str, float]) -> None:
        scene = self._scene
        self._actions: dict[str, Any] = {}
        self.agents = list(dict.fromkeys([*self.agents, *scene.live]))
        for agent in self.agents:
            self.rewards[agent] = rewards.get(agent, 0.0)
            self._cumulative_rewards[agent] = self._cumulative_rewards.get(agent, 0.0) + self.rewards[agent]
            self.terminations[agent], self.truncations[agent] = scene.flags(agent)
            self.infos[agent] = scene.info(agent)
        self._select()

    def _select(self) -> bool:
        """Gives the turn to an agent that has finished, or else to one that still has to act."""
        scene = self._scene
        due = [agent for agent in self.agents if agent in scene.finished]
        due += [agent for agent in self.agents if scene.is_deciding(agent) and agent not in self._actions]
        if due:
            self.agent_selection = due[0]
        return bool(due)
