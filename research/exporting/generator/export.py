"""Exports a generator: refuses what a script cannot hold, writes the script, and has Godot check it."""

from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from gymnasium.vector import VectorEnv

from research.backends.godot.project import godot_at_hand
from research.compute.kernels import is_ours
from research.config.schemas.commands import ExportRequest
from research.core.contract import wrappers_of
from research.core.errors import UserError
from research.envs.stack import evaluation_stack
from research.envs.state import label_of
from research.exporting.generator.attempts import Policy
from research.exporting.generator.editing import Editing
from research.exporting.generator.network import Scores, scripted
from research.exporting.generator.repairing import Repairing
from research.exporting.generator.script import Attempts, generator_script
from research.exporting.generator.trial import Question, levels_from_godot, require_same_episodes
from research.exporting.result import Export
from research.exporting.targets import pipeline_of
from research.exporting.translator.functions import Native
from research.generation.attempts import generator_rules
from research.pcgrl.game.problem import GameProblem
from research.pcgrl.problems.binary import Maze
from research.pcgrl.problems.zelda import Room
from research.pcgrl.representations import Cellular, Narrow, Repairs, Turtle, Wide
from research.pcgrl.rules import Rules
from research.playing.saved_policy import SavedPolicy
from research.wrappers.max_step import MaxStep
from research.wrappers.pcgrl import conditional_reward
from research.wrappers.pcgrl.crop import Crop
from research.wrappers.pcgrl.level_features import LevelFeatures
from research.wrappers.pcgrl.one_hot import OneHot
from research.wrappers.pcgrl.random_pins import RandomPins

PAINTER = Path(__file__).with_name("level_painter.gd")
CHECKED_LEVELS = 5
# So many attempts at each keep the check of a poor generator short.
CHECKED_ATTEMPTS = 4
_TARGET = "target=gdscript_generator"


def export_generator(policy: SavedPolicy, request: ExportRequest, out: Path) -> Export:
    script, attempts = script_and_attempts(policy, request)
    rules = attempts.rules
    account = (
        f"Its generate(seed) returns a playable {rules.width}x{rules.height} level that meets the goals."
    )
    usage = (
        f"Put both files anywhere in your Godot project. Attach {PAINTER.name} to a TileMapLayer, and call "
        f'paint(preload("{out.name}").new().generate(1)) on that. See docs/export-generator.md.'
    )
    return Export(script.encode(), f"{account}\n{_checked(policy, attempts, script)}", (PAINTER,), usage)


def script_and_attempts(policy: SavedPolicy, request: ExportRequest) -> tuple[str, Attempts]:
    """The script, which has not been checked, and what it was translated from."""
    config = policy.config
    rules = generator_rules(policy)
    _require_translatable(policy, rules)
    with pipeline_of(policy, replace(request, without_wrappers=True)) as pipeline:
        if pipeline.lacks:
            raise UserError(f"{_TARGET} cannot hold your Python: {pipeline.lacks}. Train without it.")
        stack = evaluation_stack(config, 1, pipeline.player.learned)
        _require_known_wrappers(stack, rules)
        network = scripted(Scores(pipeline))
    deterministic = config.eval.deterministic if request.deterministic is None else request.deterministic
    native: Any = Native("_network", network.n_scores)
    chooser = Policy(native, deterministic or not network.are_logits)
    most_steps = min(wrapper.max_step for wrapper in wrappers_of(stack) if isinstance(wrapper, MaxStep))
    attempts: Attempts
    if isinstance(rules.representation, Repairs):
        attempts = Repairing(rules, chooser, most_steps, takes_masks=pipeline.masked)
    else:
        attempts = Editing(config, stack, chooser, most_steps)
    return generator_script(attempts, network, pipeline.player.steps), attempts


def _require_translatable(policy: SavedPolicy, rules: Rules) -> None:
    env = policy.config.values["env"]
    if env["name"] != "pcgrl":
        raise UserError(f"{_TARGET} is for runs of env=pcgrl, and this is one of env={env['name']}.")
    for key, part in (("problem", rules.problem), ("representation", rules.representation)):
        if not is_ours(type(part)):
            raise UserError(
                f"{_TARGET} cannot hold your Python: env.{key}={env[key]}. It exports game files without a "
                "subclass, zelda and the mazes, with the built-in representations."
            )
    if not isinstance(rules.problem, GameProblem | Room | Maze):
        raise UserError(
            f"{_TARGET} exports game files, zelda and the mazes, and not env.problem={env['problem']}. "
            "Describe that game in a game file: see docs/own-game.md."
        )
    if isinstance(rules.problem, GameProblem) and not isinstance(rules.representation, Repairs):
        raise UserError(f"{_TARGET} needs a game file's run to repair drafts. Train +experiment=my_game.")
    if not isinstance(rules.representation, Repairs | Narrow | Turtle | Wide | Cellular):
        raise UserError(
            f"{_TARGET} takes narrow, turtle, wide and cellular, "
            f"and not env.representation={env['representation']}."
        )
    for label, options in policy.config.wrappers.items():
        if isinstance(options, conditional_reward.Options) and (
            options.inverted_ranges or options.lagging_view
        ):
            raise UserError(f"{_TARGET} cannot hold wrappers.{label}.inverted_ranges or lagging_view.")


def _require_known_wrappers(stack: VectorEnv, rules: Rules) -> None:
    wrappers = list(wrappers_of(stack))
    for wrapper in wrappers:
        if isinstance(wrapper, Crop):
            raise UserError(
                f"{_TARGET} cannot hold wrappers.{label_of(wrapper)}, since a network of whole maps is "
                "too slow in GDScript. Train with level_features, as zelda_narrow and binary_narrow do."
            )
        if isinstance(wrapper, RandomPins):
            raise UserError(f"{_TARGET} draws no pins. Train without wrappers.{label_of(wrapper)}.evaluate.")
    encoders = (LevelFeatures,) if rules.representation.has_cursor else (LevelFeatures, OneHot)
    is_encoded = any(isinstance(wrapper, encoders) for wrapper in wrappers)
    if not is_encoded and not isinstance(rules.representation, Repairs):
        raise UserError(f"{_TARGET} needs a policy that sees wrappers=[level_features], as the presets' do.")


def _checked(policy: SavedPolicy, attempts: Attempts, script: str) -> str:
    """Holds the script to Python in Godot, and says how that went and how long a level takes."""
    godot = godot_at_hand(None)
    if godot is None:
        return "The script was not checked or timed, since Godot is not in GODOT or PATH."
    questions = [Question(seed, {"attempts": CHECKED_ATTEMPTS}) for seed in range(1, CHECKED_LEVELS + 1)]
    print("Making levels in Godot, to check the script.", flush=True)
    levels = levels_from_godot(godot, script, questions)
    for question, level in zip(questions, levels, strict=False):
        require_same_episodes(policy, attempts, question, level)
    n_episodes = sum(len(level["episodes"]) for level in levels)
    n_made = sum(not level["error"] for level in levels)
    check = f"In Godot, {n_episodes} whole episodes were the same as Python's"
    if not n_made:
        return (
            f"{check}, but none met the goals, so generate will mostly return an error. Train it for longer. "
            f"It said: {levels[-1]['error']}"
        )
    seconds = median(level["seconds"] for level in levels)
    return f"{check}, and {n_made} met the goals. A level took {1000 * seconds:,.0f} ms there, as a median."
