"""Writes a policy as GDScript, from one decision as a function of flat tensors."""

import json
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from jinja2 import StrictUndefined, Template
from torch import Tensor, nn

from research.core.errors import UserError
from research.core.masks import branch_sizes
from research.core.rows import Array
from research.core.spaces.leaves import Place
from research.exporting.gdscript.program import Program
from research.exporting.network import Network, best_options, game_actions, legal_actions, policy_observations

_TEMPLATE = Path(__file__).with_name("policy.gd.jinja")


class FlatDecision(nn.Module):
    """One decision as a function of flat tensors, which is all that the script computes.

    An observation is the numbers of its parts, laid end to end, and so is an action.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        pipeline = network.pipeline
        self._observations = pipeline.observations
        self._actions = pipeline.actions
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
        allowed = torch.ones(1, sum(self.mask_sizes))
        memory = torch.zeros(1, self.network.memory_size)
        return torch.from_numpy(observation), allowed, memory

    def forward(self, observation: Tensor, allowed: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the best action, a sampled one, and the next memory."""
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
                values = scores[:, columns[name]]
                is_choice = not isinstance(part, spaces.Box)
                parts.append(best_options(values, branch_sizes(part)) if is_choice else values)
        else:
            parts = list(
                game_actions(self._actions, legal_actions(scores, self._actions.space, flags)).values()
            )
        return torch.cat([part.reshape(-1).double() for part in parts])


def script_of(decision: FlatDecision, *, deterministic: bool) -> str:
    examples = dict(zip(("observation", "allowed", "memory"), decision.example(), strict=True))
    program = Program(decision, examples)
    best, sampled, memory = program.results
    remembering = [f"_memory = {memory}"] if decision.network.memory_size else []
    functions = {
        name: [*program.lines_for(action, memory), *remembering, f"return {action}"]
        for name, action in (("_best", best), ("_sampled", sampled))
    }
    template = Template(_TEMPLATE.read_text("utf-8"), trim_blocks=True, undefined=StrictUndefined)
    return template.render(
        steps=f"{decision.network.pipeline.player.steps:,}",
        deterministic=_literal(deterministic),
        action_repeat=(decision.layout and decision.layout.action_repeat) or 0,
        observation_keys=_literal(list(decision.observation_parts)),
        observation_size=sum(decision.observation_sizes),
        mask_sizes=_literal(decision.mask_sizes),
        mask_size=sum(decision.mask_sizes),
        memory_size=decision.network.memory_size,
        named_actions=decision.layout is not None,
        answer=_answer(decision),
        functions=functions,
        definitions=program.constants.definitions,
    )


def _answer(decision: FlatDecision) -> str:
    """The expression that makes the game's action from the numbers in `action`."""
    terms = []
    start = 0
    for place, part in decision.action_parts.items():
        end = start + prod(part.shape)
        numbers = f"action.slice({start}, {end})"
        if decision.layout:
            # A controller got its choices as floats in training, since they came as JSON.
            value = f"Array({numbers})" if isinstance(part, spaces.Box) else f"action[{start}]"
            terms.append(f"{_literal(place[0])}: {value}")
        elif not place and isinstance(part, spaces.Discrete):
            terms.append("int(action[0])")
        elif part.dtype.kind == "f":
            terms.append(f"Array({numbers})")
        else:
            terms.append(f"Array(PackedInt64Array(Array({numbers})))")
        start = end
    return f"{{{', '.join(terms)}}}" if decision.layout else " + ".join(terms)


def _literal(value: Any) -> str:
    """Writes a value as GDScript, which reads JSON's lists, numbers and strings."""
    return json.dumps(value, default=int)
