"""Chooses how a policy is exported."""

import torch

from research.algorithms.global_state import own_randomness, unvalidated_distributions
from research.backends.godot import Options as GodotOptions
from research.backends.godot.launching import godot_at_hand
from research.config.parse import Config
from research.evaluation.game_conversion import conversion_of
from research.evaluation.players import load_player, shown_stack
from research.exporting.gdscript.decision import FlatDecision
from research.exporting.gdscript.script import script_of
from research.exporting.gdscript.trial import try_in_godot
from research.exporting.network import Network
from research.exporting.pipeline import Pipeline
from research.exporting.sb3_zip import export_zip
from research.runs.sources import Source


def exported(target: str, source: Source, config: Config) -> tuple[bytes, str]:
    """The file, and a few words on what it takes and how it was checked."""
    stack = shown_stack(source, config)
    known = conversion_of(source, config)
    conversion = known or source.spaces.conversion
    assert conversion is not None
    pipeline = Pipeline(load_player(source, config), stack, conversion, holds_memory=target != "sb3")
    if target == "sb3":
        file, decisions = export_zip(pipeline)
        check = _agreement(decisions)
    else:
        with own_randomness(torch.device("cpu"), 0), unvalidated_distributions():
            if target == "gdscript":
                file, check = _export_script(Network(pipeline), config)
            else:
                file, decisions = _graph_class(target)(Network(pipeline)).export()
                check = _agreement(decisions)
    if pipeline.source:
        takes = f"observations as {pipeline.source} gives them"
    elif known is None:
        takes = "observations as the policy saw them"
    elif config.env_wrappers:
        takes = "observations as env.wrappers give them"
    elif pipeline.observations.encoded and target != "sb3":
        takes = "the game's own observations, a Text or a OneOf as gymnasium.spaces.flatten gives it"
    else:
        takes = "the game's own observations"
    account = f"It takes {takes}, and {check}"
    if not pipeline.has_game_actions:
        account += " Its actions are those that your wrapper takes, not the game's."
    return file, account


def _agreement(decisions: int) -> str:
    return f"agreed with the policy on {decisions} made-up ones."


def _export_script(network: Network, config: Config) -> tuple[bytes, str]:
    decision = FlatDecision(network)
    script = script_of(decision)
    godot = godot_at_hand(config.env.godot if isinstance(config.env, GodotOptions) else None)
    if godot is None:
        return script.encode(), "was not checked, since Godot is neither in GODOT nor in PATH."
    decisions, seconds = try_in_godot(godot, script, decision)
    return (
        script.encode(),
        f"{_agreement(decisions)} That was in Godot, where each took {1000 * seconds:.2f} ms.",
    )


def _graph_class(target: str) -> type:
    # ONNX is an extra, which a zip does not need.
    from research.exporting import godot, plain, schola, unity

    return {
        "onnx": plain.PlainGraph,
        "godot": godot.GodotGraph,
        "unity": unity.UnityGraph,
        "schola_1.1": schola.Schola11Graph,
        "schola_2.0": schola.Schola20Graph,
        "schola_2.1": schola.Schola21Graph,
    }[target]
