"""The parallel view."""

from collections.abc import Mapping
from typing import Any

from pettingzoo import ParallelEnv

from research.rows import Info
from research.unity.scene import View


class UnityParallelEnv(View, ParallelEnv):
    """An agent whose `info["deciding"]` is false repeats its observation, and its action is ignored."""

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[Info, Info]:
        scene = self._scene
        scene.reset(seed, options)
        self.agents = scene.live
        observations = {agent: scene.observe(agent) for agent in self.agents}
        return observations, {agent: scene.info(agent) for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[Info, Info, Info, Info, Info]:
        scene = self._scene
        rewards = scene.step(actions) if self.agents else {}
        present, self.agents = dict.fromkeys([*self.agents, *scene.live]), scene.live
        return (
            {agent: scene.observe(agent) for agent in present},
            {agent: rewards.get(agent, 0.0) for agent in present},
            {agent: scene.flags(agent)[0] for agent in present},
            {agent: scene.flags(agent)[1] for agent in present},
            {agent: scene.info(agent) for agent in present},
        )
