"""Writes a policy as a C# class."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from jinja2 import StrictUndefined, Template

from research.core.rows import Array
from research.core.spaces.actions import bounds_of
from research.core.spaces.leaves import Place, sizes_of, starts_of
from research.exporting.csharp.translation import BLOCK, Translation
from research.exporting.flat import FlatDecision, Script
from research.exporting.meanings import meaning_of

# For these engines, the class deals in the game's own parts, in its order.
ENGINES = ("Godot", "Unity")
USUAL_NAME = "Policy"
# The largest whole numbers that these types hold without a gap.
LARGEST_IN_A_FLOAT = 2**24
LARGEST_IN_AN_INT = 2**31 - 1
_TEMPLATE = Path(__file__).with_name("Policy.cs.jinja")


@dataclass(frozen=True)
class Interface:
    """What a class takes and gives. Its numbers are floats and ints, unless the game's need more."""

    observation_type: str
    continuous_type: str
    discrete_type: str
    # Where the values of `Continuous` and of `Discrete` lie in the flat action.
    continuous: list[int]
    discrete: list[int]


def interface_of(decision: FlatDecision) -> Interface:
    actions = decision.action_parts.values()
    is_continuous: Array = np.repeat(
        [_is_continuous(part) for part in actions], [prod(part.shape) for part in actions]
    )
    largest_choice = max((_largest(part) for part in actions if not _is_continuous(part)), default=0)
    return Interface(
        observation_type=_real_type(decision.observation_parts.values()),
        continuous_type=_real_type(filter(_is_continuous, actions)),
        discrete_type="int" if largest_choice <= LARGEST_IN_AN_INT else "long",
        continuous=np.flatnonzero(is_continuous).tolist(),
        discrete=np.flatnonzero(~is_continuous).tolist(),
    )


def csharp_of(script: Script, name: str) -> str:
    """Writes the class of that name."""
    decision = script.decision
    actions = decision.action_parts
    translation = Translation()
    return rendered(
        _TEMPLATE,
        **script.template_values(),
        name=name,
        interface=interface_of(decision),
        observation_parts=_described(decision.observation_parts),
        continuous_parts=_described({key: part for key, part in actions.items() if _is_continuous(part)}),
        discrete_parts=_described({key: part for key, part in actions.items() if not _is_continuous(part)}),
        block=BLOCK,
        lines=lambda steps: [line for step in steps for line in translation.lines(step)],
        definitions=translation.definitions,
    )


def rendered(template: Path, **values: Any) -> str:
    text = template.read_text("utf-8")
    return Template(text, trim_blocks=True, undefined=StrictUndefined).render(values) + "\n"


def class_name(file: Path) -> str:
    """Names a class after its file, as Unity does: `policy-hunter.cs` holds `PolicyHunter`."""
    letters = "".join(sign if sign.isalpha() or sign.isdecimal() else " " for sign in file.stem)
    # C# takes no letter beyond the first 65,536 in a name.
    words = re.sub(r"[^\x00-\uffff]", " ", letters).split()
    name = "".join(word[0].upper() + word[1:] for word in words)
    code = re.sub(r"//.*", "", _TEMPLATE.read_text("utf-8"))
    is_taken = name in re.findall(r"\w+", code) or re.fullmatch(r"Network\d", name)
    return name if name[:1].isalpha() and not is_taken else USUAL_NAME + name


def _is_continuous(part: Any) -> bool:
    return isinstance(part, spaces.Box) and np.issubdtype(part.dtype, np.floating)


def _largest(part: Any) -> float:
    """How far from 0 the values of a part can lie."""
    if isinstance(part, spaces.Box):
        return np.abs(bounds_of(part)).max(initial=0)
    return np.abs([starts_of(part), starts_of(part) + sizes_of(part) - 1]).max(initial=0)


def _real_type(parts: Iterable[Any]) -> str:
    fits = all(
        np.can_cast(part.dtype, np.float32) if _is_continuous(part) else _largest(part) <= LARGEST_IN_A_FLOAT
        for part in parts
    )
    return "float" if fits else "double"


def _described(parts: Mapping[Place, Any]) -> Iterator[str]:
    """Yields a line for each part, with its places in an array that lays them end to end."""
    start = 0
    for place, part in parts.items():
        size = prod(part.shape)
        places = f"[{start}]" if size == 1 else f"[{start}] to [{start + size - 1}]"
        label = f" {_quoted('/'.join(map(str, place)))}" if place else ""
        yield f"{places}{label}: {meaning_of(part)}"
        start += size


def _quoted(name: str) -> str:
    """Writes a name so that it cannot end its line of a comment."""
    return '"' + "".join(sign if sign.isprintable() else json.dumps(sign)[1:-1] for sign in name) + '"'
