"""What the two kinds of vector environment share: each is one world."""

from typing import Any

import numpy as np
from gymnasium import spaces

from research.backends.vector.inspection import Inspector
from research.backends.vector.slot import is_nested
from research.backends.worlds.game import AGENTS, AgentGroup, Game, GroupResult, GroupResults
from research.errors import UserError
from research.masks import as_mask, branch_sizes
from research.rows import Array, Observations, parts_of


class ForeignGame(Game):
    n_worlds = 1

    def __init__(
        self,
        envs: Any,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        inspector: Inspector | None,
    ) -> None:
        self.envs, self.size, self.inspector = envs, envs.num_envs, inspector
        if is_nested(observation_space) or getattr(action_space, "start", np.zeros(1)).any():
            envs.close()
            raise UserError(
                f"{type(envs).__name__} has nested observations, or choices that do not start at 0. "
                "Wrap it to give arrays or a flat Dict."
            )
        self.agent_group = AgentGroup(
            self.size, observation_space, action_space, option_groups=tuple(range(self.size))
        )
        self.agent_groups = {AGENTS: self.agent_group}

    def close(self) -> None:
        self.envs.close()

    def opening(self, observations: Observations, masks: Array | None) -> list[GroupResults]:
        nothing = np.zeros(self.size, bool)
        return [
            {AGENTS: GroupResult(observations, ~nothing, np.zeros(self.size), nothing, nothing, masks=masks)}
        ]

    def checked(self, observations: Observations) -> Observations:
        space = self.agent_group.observation_space
        if self.inspector is not None:
            self.inspector.see(self, observations, space, batched=True)
        given = {key: np.shape(rows) for key, rows in parts_of(observations).items()}
        wanted = {key: (self.size, *part.shape) for key, part in parts_of(space).items()}
        if given != wanted:
            raise UserError(
                f"{type(self.envs).__name__} must give observations of the shape {wanted.get('', wanted)}, "
                f"not {given.get('', given)}."
            )
        return observations

    def per_slot(self, what: str, values: Any, dtype: type) -> Array:
        values = np.array(values, dtype)
        if values.shape != (self.size,):
            raise UserError(
                f"{type(self.envs).__name__}.step must give {what} of the shape ({self.size},), "
                f"not {values.shape}."
            )
        return values

    def as_masks(self, rows: Any) -> Array:
        space = self.agent_group.action_space
        if isinstance(rows, np.ndarray) and rows.shape == (self.size, sum(branch_sizes(space))):
            return rows != 0
        if len(rows) != self.size:
            raise UserError(
                f"{type(self.envs).__name__} gave {len(rows)} action masks for {self.size} slots."
            )
        return np.array([as_mask(row, space) for row in rows])
