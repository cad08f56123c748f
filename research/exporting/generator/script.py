"""Translates a generator's attempt, and puts it into the script with the network and the game's names."""

import json
from pathlib import Path
from typing import Any, TypeAlias

from jinja2 import StrictUndefined, Template

from research.exporting.generator.editing import STAND_INS, Editing
from research.exporting.generator.network import ScriptedNetwork
from research.exporting.generator.repairing import Repairing
from research.exporting.translator.arrays import View
from research.exporting.translator.functions import Translator
from research.exporting.translator.script import script_of
from research.exporting.translator.values import Kind, Term
from research.generation.files import art_of
from research.pcgrl.problem import MAX_SIDE, Palette
from research.pcgrl.rules import Rules

Attempts: TypeAlias = Repairing | Editing

_TEMPLATE = Path(__file__).with_name("generator.gd.jinja")
_ATTEMPT = (
    "func _attempt(level_seed: int, number: int, size: Vector2i, pins: PackedInt64Array, "
    "targets: PackedFloat64Array) -> void"
)


def generator_script(attempts: Attempts, network: ScriptedNetwork, steps: int) -> str:
    rules = attempts.rules
    translator = Translator(STAND_INS, attempts.constants)
    seed, number, width, height = (
        Term(text, Kind.INT) for text in ("level_seed", "number", "size.x", "size.y")
    )
    pins = View(Term("pins", Kind.INTS), Kind.INT, (height, width))
    targets = View(Term("targets", Kind.FLOATS), Kind.FLOAT, (len(rules.goals), 3))
    translator.call(attempts.attempt, seed, number, pins, targets)
    template = Template(_TEMPLATE.read_text("utf-8"), trim_blocks=True, undefined=StrictUndefined)
    return template.render(
        steps=f"{steps:,}",
        width=rules.width,
        height=rules.height,
        max_side=MAX_SIDE,
        attempts=attempts.usual_attempts,
        # GDScript reads JSON's strings, so names stay text.
        game={name: json.dumps(value) for name, value in _game_of(rules).items()},
        statistics=json.dumps(list(rules.goals)),
        unique_tiles=json.dumps(rules.tile_ids(rules.problem.unique_tiles).tolist()),
        translated=script_of(translator, _ATTEMPT),
        network=network,
    )


def _game_of(rules: Rules) -> dict[str, Any]:
    """What the painter has to know."""
    return {
        "tiles": list(rules.tiles),
        "things": sorted(map(int, art_of(rules, None).things)),
        "floor": rules.floor,
        "wall": rules.border,
        "pits": isinstance(rules.tiles, Palette) and rules.tiles.pits,
    }
