"""What `env.wrappers` puts around a game of MiniGrid, whose own observations hold a text."""

from typing import Any

import gymnasium

from research.core.errors import require_extra
from research.core.rows import Array, Info

require_extra("minigrid", "minigrid", "MiniGrid")


class ViewAndSuccess(gymnasium.ObservationWrapper):
    """Shows only the agent's view, and reports whether an episode's mission was done."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space = env.observation_space["image"]

    def observation(self, observation: dict[str, Any]) -> Array:
        return observation["image"]

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, Info]:
        view, reward, terminated, truncated, info = super().step(action)
        if terminated or truncated:
            info = {**info, "is_success": float(reward) > 0}  # MiniGrid pays for nothing else.
        return view, reward, terminated, truncated, info
