"""Chooses how a policy is exported, and says what the export takes and how it was checked."""

import torch

from research.algorithms.global_state import isolated_randomness, unvalidated_distributions
from research.backends.godot import Options as GodotOptions
from research.backends.godot.project import godot_at_hand
from research.config.parse import Config
from research.config.schemas.commands import ExportRequest
from research.core.errors import UserError
from research.exporting.checking import DECISIONS
from research.exporting.gdscript.script import FlatDecision, script_of
from research.exporting.gdscript.trial import try_in_godot, try_in_torch
from research.exporting.network import Network
from research.exporting.pipeline import Pipeline
from research.exporting.sb3_zip import export_zip
from research.playing.players import load_player, shown_stack
from research.playing.prediction import conversion_of
from research.playing.saved_policy import SavedPolicy
from research.playing.wrapper_effects import effects_in_play


def exported(policy: SavedPolicy, request: ExportRequest) -> tuple[bytes, str]:
    """Makes and checks an export.

    Returns its bytes, and a few words on what it takes, how it was checked and how it chooses.
    """
    source = policy.source
    config = policy.config
    target = request.target
    known = conversion_of(source, config, may_lack=request.without_wrappers)
    conversion = known or source.spaces.conversion
    assert conversion is not None
    deterministic = config.eval.deterministic if request.deterministic is None else request.deterministic
    with isolated_randomness(torch.device("cpu"), 0), unvalidated_distributions():
        player = load_player(source, config)
        effects = effects_in_play(policy)
        pipeline = Pipeline(
            player, shown_stack(source, config), conversion, effects, holds_memory=target != "sb3"
        )
        if pipeline.lacks and not request.without_wrappers:
            raise UserError(
                f"An export holds less than the run was scored with, since {pipeline.lacks}. "
                "If your game will do that itself, add without_wrappers=true. See docs/export.md."
            )
        file, where = _file_for(target, pipeline, config, deterministic=deterministic)

    if pipeline.source:
        takes = f"observations as {pipeline.source} gives them"
    elif known is None:
        takes = "observations as the policy saw them, counts choices from 0"
    elif pipeline.observations.encoded and target != "sb3":
        takes = "the game's own observations, a Text or a OneOf as gymnasium.spaces.flatten gives it"
    else:
        takes = "the game's own observations"
    if pipeline.lacks:
        check = f"matched the network alone on {DECISIONS} made-up ones.{where}"
        check += f"\nIt plays as it was scored only if your game does what it lacks: {pipeline.lacks}."
    else:
        check = f"agreed with the policy on {DECISIONS} made-up ones.{where}"
    choosing = _choosing(target, pipeline, deterministic=deterministic, as_scored=config.eval.deterministic)
    return file, f"It takes {takes}, and {check}\n{choosing}"


def _file_for(target: str, pipeline: Pipeline, config: Config, *, deterministic: bool) -> tuple[bytes, str]:
    """Makes the target's file. Also returns a sentence on where it was checked, if that needs saying."""
    if target == "sb3":
        return export_zip(pipeline), ""
    network = Network(pipeline)
    if target != "gdscript":
        return _graph_class(target)(network).export(deterministic=deterministic), ""
    decision = FlatDecision(network)
    script = script_of(decision, deterministic=deterministic)
    godot = godot_at_hand(config.env.godot if isinstance(config.env, GodotOptions) else None)
    if godot is None:
        try_in_torch(decision, deterministic=deterministic)
        where = "before it became a script. The script was not checked, since Godot is not in GODOT or PATH."
    else:
        seconds = try_in_godot(godot, script, decision, deterministic=deterministic)
        where = f"in Godot, where each took {1000 * seconds:.2f} ms."
    return script.encode(), f" That was {where}"


def _choosing(target: str, pipeline: Pipeline, *, deterministic: bool, as_scored: bool) -> str:
    ways = {True: "takes the most likely action", False: "samples its actions"}
    scored = "as in the run's scores" if deterministic == as_scored else "unlike in the run's scores"
    if target != "sb3":
        return f"It {ways[deterministic]}, {scored}."
    # Under gSDE, SB3 would keep one draw of the noise for ever.
    keeps_noise = not deterministic and any(
        vars(part).get("use_sde") for part in pipeline.player.policy.modules()
    )
    noise = " and model.policy.reset_noise() before each call" if keeps_noise else ""
    return f"With predict(..., deterministic={deterministic}){noise}, it {ways[deterministic]}, {scored}."


def _graph_class(target: str) -> type:
    # ONNX is an extra, which a zip does not need.
    from research.exporting import layouts

    return {
        "onnx": layouts.PlainGraph,
        "godot": layouts.GodotGraph,
        "unity": layouts.UnityGraph,
        "schola_1.1": layouts.Schola11Graph,
        "schola_2.0": layouts.Schola20Graph,
        "schola_2.1": layouts.Schola21Graph,
    }[target]
