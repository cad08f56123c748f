"""One decision as a function of flat tensors, which is all that the script computes."""

from math import prod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from research.conversion.leaves import Place
from research.errors import UserError
from research.exporting.conversion import game_actions, policy_observations
from research.exporting.network import Network, best_options, legal_actions
from research.masks import branch_sizes
from research.rows import Array


class FlatDecision(nn.Module):
    """An observation is the numbers of its parts, laid end to end, and so is an action."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, pipeline = network, network.pipeline
        self._observations, self._actions = pipeline.observations, pipeline.actions
        layout = pipeline.player.spaces and pipeline.player.spaces.layout
        # Where there is one, the script deals in the dictionaries of the addon's controllers.
        self.layout = layout if layout and layout.engine == "Godot" else None
        if self.layout and not pipeline.keeps_spaces:
            raise UserError(
                "The run has a wrapper between the game and the policy that a script cannot hold."
            )
        # By the keys that lead to each.
        self.observation_parts: dict[Place, Any] = dict(self._observations.leaves)
        self.action_parts: dict[Place, Any] = dict(self._actions.leaves)
        if self.layout:
            if () in self.observation_parts:
                self.observation_parts = {(name,): part for name, part in self.layout.observations.items()}
            self.action_parts = {(name,): part for name, part in self.layout.actions.items()}
        self.observation_sizes = [prod(part.shape) for part in self.observation_parts.values()]
        # The addon has no masks.
        self.mask_sizes = branch_sizes(pipeline.action_space) if pipeline.masked and not self.layout else []

    def example(self) -> tuple[Tensor, Tensor, Tensor]:
        observation = self.flat_observations(
            self.network.pipeline.draw_observations(np.random.default_rng(0), 1)
        )
        allowed, memory = torch.ones(1, sum(self.mask_sizes)), torch.zeros(1, self.network.memory_size)
        return torch.from_numpy(observation), allowed, memory

    def forward(self, observation: Tensor, allowed: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The best action, a sampled one, and the next memory."""
        parts = observation.split(self.observation_sizes, dim=1)
        rows = {
            place: values.reshape(1, *leaf.shape)
            for (place, leaf), values in zip(self._observations.leaves.items(), parts, strict=True)
        }
        seen = policy_observations(self._observations, rows)
        decision = self.network(seen, memory if self.network.memory_size else None)
        best, sampled = (self._action(scores, allowed) for scores in (decision.scores, decision.sampled))
        return best, sampled, memory if decision.memory is None else decision.memory

    def flat_observations(self, observations: Any) -> Array:
        rows, _ = self._observations.read(observations)
        return np.hstack([values.reshape(len(values), -1) for values in rows.values()]).astype(np.float64)

    def expected(self, actions: Array) -> dict[str, Array]:
        """The parts that the script has to give for the policy's actions, in the order of its numbers."""
        if self.layout:
            parts = self.layout.split(actions)
            return {name: parts[name] for name in self.layout.actions}
        return {
            f"action{list(place) or ''}": rows for place, rows in self._actions.leaf_rows(actions).items()
        }

    def _action(self, scores: Tensor, allowed: Tensor) -> Tensor:
        flags = allowed if self.mask_sizes else None
        if self.layout:
            columns = self.layout.columns(scores=True)
            parts = []
            for name, part in self.layout.actions.items():
                own = scores[:, columns[name]]
                is_choice = not isinstance(part, spaces.Box)
                parts.append(best_options(own, branch_sizes(part)) if is_choice else own)
        else:
            parts = list(
                game_actions(self._actions, legal_actions(scores, self._actions.space, flags)).values()
            )
        return torch.cat([part.reshape(-1).double() for part in parts])
