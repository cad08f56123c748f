"""Chooses how a policy is exported, and says what the export takes and how it was checked."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from research.algorithms.global_state import isolated_randomness, unvalidated_distributions
from research.backends.godot import Options as GodotOptions
from research.backends.godot.project import godot_at_hand
from research.config.schemas.commands import ExportRequest
from research.core.errors import UserError
from research.evaluation.skills import find_skills
from research.exporting.checking import DECISIONS
from research.exporting.csharp import script as csharp
from research.exporting.csharp.trial import mono_at_hand, try_in_mono
from research.exporting.flat import FlatDecision, Script, ScriptedLevel
from research.exporting.gdscript import script as gdscript
from research.exporting.gdscript.trial import try_in_godot
from research.exporting.network import Network
from research.exporting.pipeline import Pipeline
from research.exporting.result import Export
from research.exporting.sb3_zip import export_zip
from research.exporting.trial import Trial
from research.playing.players import load_player, shown_stack
from research.playing.prediction import conversion_of
from research.playing.saved_policy import SavedPolicy
from research.playing.wrapper_effects import effects_in_play


def exported(policy: SavedPolicy, request: ExportRequest, out: Path) -> Export:
    """Makes and checks the export of a policy, for the file `out`."""
    target = request.target
    as_scored = policy.config.eval.deterministic
    deterministic = as_scored if request.deterministic is None else request.deterministic
    report: Collection[str] = ()
    with pipeline_of(policy, request) as pipeline:
        if target in ("gdscript", "csharp"):
            script = _script(policy, pipeline, request, deterministic=deterministic)
            content, where = _in_gdscript(script, policy) if target == "gdscript" else _in_csharp(script, out)
            report = script.report
        elif target == "sb3":
            content, where = export_zip(pipeline), ""
        else:
            content, where = _graph_class(target)(Network(pipeline)).export(deterministic=deterministic), ""

    if pipeline.source:
        takes = f"observations as {pipeline.source} gives them"
    elif not pipeline.knows_the_game:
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
    choosing = _choosing(target, pipeline, deterministic=deterministic, as_scored=as_scored)
    account = "\n".join([f"It takes {takes}, and {check}", choosing, *report])
    if target != "gdscript" or not isinstance(policy.config.env, GodotOptions):
        return Export(content, account)
    return Export(content, account, (gdscript.DRIVER,), _driver_usage(out, policy.source.kind))


@contextmanager
def pipeline_of(policy: SavedPolicy, request: ExportRequest) -> Iterator[Pipeline]:
    """Loads a policy with the wrappers that its export holds. Inside the context, it can be traced."""
    source = policy.source
    config = policy.config
    conversion = conversion_of(source, config, may_lack=request.without_wrappers)
    with isolated_randomness(torch.device("cpu"), 0), unvalidated_distributions():
        pipeline = Pipeline(
            load_player(source, config),
            shown_stack(source, config),
            conversion,
            effects_in_play(policy),
            holds_memory=request.target != "sb3",
        )
        if pipeline.lacks and not request.without_wrappers:
            raise UserError(
                f"An export holds less than the run was scored with, since {pipeline.lacks}. "
                "If your game will do that itself, add without_wrappers=true. See docs/export.md."
            )
        yield pipeline


def _script(
    policy: SavedPolicy, pipeline: Pipeline, request: ExportRequest, *, deterministic: bool
) -> Script:
    engines = gdscript.ENGINES if request.target == "gdscript" else csharp.ENGINES
    decision = FlatDecision(Network(pipeline), engines)
    if not request.skills:
        return Script([decision], deterministic)
    _ = decision.traced  # What no script can hold is refused before the playing.
    skills = find_skills(
        policy,
        request.gap,
        request.episodes,
        deterministic=deterministic,
        takes_masks=bool(decision.mask_sizes),
    )
    policies = list(dict.fromkeys(level.policy for level in skills.levels))
    decisions = []
    for earlier in policies[:-1]:
        with pipeline_of(earlier, request) as its_pipeline:
            decisions.append(FlatDecision(Network(its_pipeline), engines))
    levels = [ScriptedLevel(policies.index(level.policy), level.handicap) for level in skills.levels]
    return Script([*decisions, decision], deterministic, levels, skills.report)


def _in_gdscript(script: Script, policy: SavedPolicy) -> tuple[bytes, str]:
    """Returns the checked file, and a sentence on where it was checked."""
    text = gdscript.gdscript_of(script)
    env = policy.config.env
    godot = godot_at_hand(env.godot if isinstance(env, GodotOptions) else None)
    if godot is None:
        return text.encode(), _untried(script, "Godot is not in GODOT or PATH")
    seconds = try_in_godot(godot, text, script)
    return text.encode(), f" That was in Godot, where each took {1000 * seconds:.2f} ms."


def _in_csharp(script: Script, out: Path) -> tuple[bytes, str]:
    """Returns the checked file, and a sentence on where it was checked."""
    name = csharp.class_name(out)
    text = csharp.csharp_of(script, name)
    naming = f" Its class is {name}."
    mono = mono_at_hand()
    if mono is None:
        return text.encode(), _untried(script, "Mono's mcs and mono are not in PATH") + naming
    seconds = try_in_mono(mono, text, name, script)
    return text.encode(), f" That was under Mono, where each took {1e6 * seconds:.1f} microseconds.{naming}"


def _untried(script: Script, reason: str) -> str:
    Trial(script).try_in_torch()
    return f" That was before it became a script. The script was not checked, since {reason}."


def _driver_usage(script: Path, kind: str) -> str:
    naming = f" Each kind has its own Node: set this one's Policy Name to {kind}." if kind else ""
    return (
        f"Put both files anywhere in your Godot project. Add a Node to the scene, attach "
        f"{gdscript.DRIVER.name} to it, and drag {script.name} onto its Policy.{naming}"
    )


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
