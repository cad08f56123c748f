"""Writes the script."""

import json
from math import prod
from pathlib import Path
from typing import Any

from gymnasium import spaces
from jinja2 import StrictUndefined, Template

from research.exporting.gdscript.decision import FlatDecision
from research.exporting.gdscript.program import Program

_TEMPLATE = Path(__file__).with_name("policy.gd.jinja")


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
    terms, start = [], 0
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
    """GDScript reads JSON's lists, numbers and strings."""
    return json.dumps(value, default=int)
