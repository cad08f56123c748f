"""One decision as a function of flat tensors, and all that a policy's script holds in any language."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from research.core.errors import UserError
from research.core.masks import branch_sizes
from research.core.rows import Array
from research.core.spaces.leaves import Place
from research.evaluation.handicap import Handicap
from research.exporting.network import Network, best_options, game_actions, legal_actions, policy_observations
from research.exporting.program import Program, Step


class FlatDecision(nn.Module):
    """One decision as a function of flat tensors.

    An observation is the numbers of its parts, laid end to end, and so is an action.
    """

    def __init__(self, network: Network, engines: Collection[str]) -> None:
        """Lays out the parts. For a run of one of the `engines`, they are that game's, in its order."""
        super().__init__()
        self.network = network
        pipeline = network.pipeline
        self._observations = pipeline.observations
        self._actions = pipeline.actions
        layout = pipeline.player.spaces and pipeline.player.spaces.layout
        self.layout = layout if layout and layout.engine in engines else None
        # By the keys that lead to each.
        self.observation_parts: dict[Place, Any] = dict(self._observations.leaves)
        self.action_parts: dict[Place, Any] = dict(self._actions.leaves)
        self.mask_sizes = branch_sizes(pipeline.action_space) if pipeline.masked else []
        if self.layout:
            if not pipeline.keeps_spaces:
                raise UserError(
                    "The run has a wrapper between the game and the policy that a script cannot hold."
                )
            self.observation_parts = {(name,): part for name, part in self.layout.observations.items()}
            self.action_parts = {(name,): part for name, part in self.layout.actions.items()}
            # Godot's addon has no masks. Unity's hold for a mix of numbers and choices under any algorithm.
            has_masks = self.layout.engine == "Unity" and (pipeline.masked or self.layout.is_continuous)
            choices = self.layout.actions.get("discrete")
            self.mask_sizes = branch_sizes(choices) if has_masks and choices is not None else []
        self.observation_sizes = [prod(part.shape) for part in self.observation_parts.values()]
        # The conversion's leaves, in the order of those parts. An engine's lone observation has no key there.
        leaves = self._observations.leaves
        self._leaf_order = list(self.observation_parts if len(leaves) > 1 else leaves)

    def forward(self, observation: Tensor, allowed: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the best action, a sampled one, and the next memory."""
        parts = dict(zip(self._leaf_order, observation.split(self.observation_sizes, dim=1), strict=True))
        rows = {
            place: parts[place].reshape(1, *leaf.shape) for place, leaf in self._observations.leaves.items()
        }
        seen = policy_observations(self._observations, rows)
        decision = self.network(seen, memory if self.network.memory_size else None)
        best, sampled = (self.action(scores, allowed) for scores in (decision.scores, decision.sampled))
        return best, sampled, memory if decision.memory is None else decision.memory

    def action(self, scores: Tensor, allowed: Tensor) -> Tensor:
        """Makes the game's flat action from the policy's scores."""
        flags = allowed if self.mask_sizes else None
        if self.layout:
            columns = self.layout.columns(scores=True)
            parts = []
            for name, part in self.layout.actions.items():
                values = scores[:, columns[name]]
                is_choice = not isinstance(part, spaces.Box)
                parts.append(best_options(values, branch_sizes(part), flags) if is_choice else values)
        else:
            parts = list(
                game_actions(self._actions, legal_actions(scores, self._actions.space, flags)).values()
            )
        return torch.cat([part.reshape(-1).double() for part in parts])

    def flat_observations(self, observations: Any) -> Array:
        rows, _ = self._observations.read(observations)
        parts = [rows[place].reshape(len(rows[place]), -1) for place in self._leaf_order]
        return np.hstack(parts, dtype=np.float64)

    def expected(self, actions: Array, masks: Array | None) -> dict[str, Array]:
        """The parts that the script has to give for the policy's actions, in the order of its numbers."""
        if self.layout:
            parts = self.layout.split(actions, masks)
            return {name: parts[name] for name in self.layout.actions}
        return {
            f"action{list(place) or ''}": rows for place, rows in self._actions.leaf_rows(actions).items()
        }

    @cached_property
    def traced(self) -> "TracedDecision":
        drawn = self.network.pipeline.draw_observations(np.random.default_rng(0), 1)
        examples = {
            "observation": torch.from_numpy(self.flat_observations(drawn)),
            "allowed": torch.ones(1, sum(self.mask_sizes)),
            "memory": torch.zeros(1, self.network.memory_size),
        }
        program = Program(self, examples)
        best, sampled, memory = program.results
        in_both = set(program.steps_for(best, memory)) & set(program.steps_for(sampled, memory))

        def ending_of(action: str) -> Ending:
            return Ending([step for step in program.steps_for(action) if step not in in_both], action)

        shared = [step for step in program.steps_for(best, memory) if step in in_both]
        return TracedDecision(shared, memory, ending_of(best), ending_of(sampled))


class Ending(NamedTuple):
    """The last steps to an action, and the variable that then holds it."""

    steps: list[Step]
    action: str


class TracedDecision(NamedTuple):
    """The steps of a decision, which read the variables `observation`, `allowed` and `memory`."""

    shared: list[Step]
    # The variable with the next memory.
    memory: str
    best: Ending
    sampled: Ending


class _RandomAction(nn.Module):
    """Draws a legal action as `RandomPlayer` does."""

    def __init__(self, decision: FlatDecision) -> None:
        super().__init__()
        self._action = decision.action
        self._space = decision.network.pipeline.action_space

    def forward(self, allowed: Tensor) -> tuple[Tensor]:
        space = self._space
        if isinstance(space, spaces.Box):
            low, high = torch.tensor(space.low.ravel()).float(), torch.tensor(space.high.ravel()).float()
            scores = low + (high - low) * torch.rand(1, len(low))
        else:
            scores = torch.rand(1, sum(branch_sizes(space)))
        return (self._action(scores, allowed),)


class ScriptedLevel(NamedTuple):
    """A level of skill in a script."""

    # The place of its network among the script's.
    network: int
    handicap: Handicap


@dataclass(frozen=True)
class Script:
    """What a policy's script holds."""

    # One for each network. The last is that of the checkpoint that was asked for.
    decisions: Sequence[FlatDecision]
    deterministic: bool
    # Easy, medium and hard, if it has skills, and the lines that tell how they scored.
    levels: Sequence[ScriptedLevel] = ()
    report: Sequence[str] = ()

    @property
    def decision(self) -> FlatDecision:
        """The last network's decision, which takes and gives the same parts as all the others."""
        return self.decisions[-1]

    def template_values(self) -> dict[str, Any]:
        """The values that the templates of both languages use."""
        decision = self.decision
        return {
            "steps": f"{decision.network.pipeline.player.steps:,}",
            "deterministic": str(self.deterministic).lower(),
            "action_repeat": (decision.layout and decision.layout.action_repeat) or 0,
            "observation_size": sum(decision.observation_sizes),
            "mask_sizes": decision.mask_sizes,
            "mask_size": sum(decision.mask_sizes),
            "memory_size": decision.network.memory_size,
            "networks": [each.traced for each in self.decisions],
            "levels": self.levels,
            "report": self.report,
            "at_random": self._at_random() if self.levels else None,
        }

    def _at_random(self) -> Ending:
        allowed = torch.ones(1, sum(self.decision.mask_sizes))
        program = Program(_RandomAction(self.decision), {"allowed": allowed})
        return Ending(program.steps_for(*program.results), *program.results)
