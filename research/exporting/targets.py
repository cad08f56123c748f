"""Chooses how a policy is exported."""

from research.config.parse import Config
from research.envs.relay import Relay
from research.envs.stack import probe
from research.exporting.network import Network
from research.exporting.pipeline import Pipeline
from research.exporting.sb3_zip import export_zip
from research.learning.players import load_player
from research.runs.sources import Source
from research.wrappers.frame_stack import FrameStack
from research.wrappers.normalize import Normalize


def exported(target: str, source: Source, config: Config) -> tuple[bytes, str]:
    """The file, and a few words on what it takes and how it was checked."""
    assert source.run is not None
    # PCGRL's wrappers need its rules. No other game has to be at hand.
    game = source.run.read_spaces()
    probed = probe(config) if hasattr(config.env, "rules") else None
    stack = probed or Relay(config, game.observation, game.action, 1).stack
    player = load_player(source, config, probed)
    pipeline = Pipeline(player, stack, (Normalize,) if target == "sb3" else (Normalize, FrameStack))
    file, decisions = (
        export_zip(pipeline) if target == "sb3" else _graph_class(target)(Network(pipeline)).export()
    )
    takes = (
        f"observations as {pipeline.source} gives them" if pipeline.source else "the game's own observations"
    )
    return file, f"It takes {takes}, and agreed with the policy on {decisions} made-up ones."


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
