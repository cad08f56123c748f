"""Writes a policy as GDScript."""

import json
from math import prod
from pathlib import Path
from typing import Any

from gymnasium import spaces
from jinja2 import StrictUndefined, Template

from research.exporting.flat import FlatDecision, Script
from research.exporting.gdscript.translation import Translation

# For this engine, the script deals in the dictionaries of the addon's controllers.
ENGINES = ("Godot",)
DRIVER = Path(__file__).with_name("policy_driver.gd")
_TEMPLATE = Path(__file__).with_name("policy.gd.jinja")


def gdscript_of(script: Script) -> str:
    decision = script.decision
    translation = Translation()
    template = Template(
        _TEMPLATE.read_text("utf-8"), trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    )
    return template.render(
        script.template_values(),
        observation_keys=_literal(list(decision.observation_parts)),
        named_actions=decision.layout is not None,
        answer=_answer(decision),
        lines=lambda steps: [line for step in steps for line in translation.lines(step)],
        definitions=translation.definitions,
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
