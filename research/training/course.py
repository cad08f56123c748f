"""One run, from its config to its end."""

from collections.abc import Collection
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import oslex
from gymnasium.vector import VectorEnv
from rich.console import Console

from research.algorithms.global_state import (
    isolated_randomness,
    optimisers_without_compiler,
    torch_threads,
    unvalidated_distributions,
)
from research.algorithms.hardware import CPU, named_device
from research.backends.shared.opponents import RANDOM, lineup_of
from research.compute.kernels import compiling_announced
from research.config.eval_sets import UNCHANGED
from research.config.parse import Config
from research.core.contract import traits_of
from research.core.errors import about_kind
from research.core.spaces.conversion import Conversion
from research.core.traits import ScriptErrors
from research.envs.stack import monitor_options, training_stacks
from research.playing.assessor import assessor_for, joined_scores, score_episodes
from research.playing.episodes import Episodes
from research.playing.scores import add_how_played, score_table, script_errors_in, title_of
from research.policies.size import picture_account
from research.runs.checkpoints import RESUMING
from research.runs.directory import RunDirectory
from research.runs.game_copy import names_in_reports, reading_copy
from research.runs.metrics import read_rows
from research.runs.paths import path_record, with_absolute_paths, with_relative_paths
from research.runs.spaces import GameSpaces
from research.runs.trust import sign
from research.runs.user_code import (
    add_late_imports,
    keep_user_code,
    with_import_folders,
)
from research.tracking.recorder import Recorder
from research.training.assembly import Assembly
from research.training.budget import Budget
from research.training.evaluation import FinalResult
from research.training.exploration import with_exploration
from research.training.learners import Team
from research.training.loop import Trainer, seed_after
from research.training.sets import curves_of_sets, require_sets_fit, surroundings_of_sets
from research.training.signals import StopRequest, StopTraining


def train(config: Config, run: RunDirectory, stop: StopRequest, arguments: list[str] | None) -> None:
    """Starts the run, or continues it if its directory holds a checkpoint. The caller has locked that."""
    if config.run.device != "auto":
        named_device(config.run.device)  # A device that is missing is refused before a game starts.
    with ExitStack() as cleanup:
        cleanup.enter_context(torch_threads(1))
        cleanup.enter_context(unvalidated_distributions())
        cleanup.enter_context(optimisers_without_compiler())
        cleanup.enter_context(compiling_announced())
        cleanup.enter_context(isolated_randomness(CPU, config.run.seed))
        as_given = config.values
        config = cleanup.enter_context(reading_copy(config, run))

        checkpoint = run.checkpoints.load_latest(RESUMING) if run.checkpoints.newest_first() else None
        steps = checkpoint["steps"] if checkpoint else 0
        kept_bytes = checkpoint["marks"]["metrics_bytes"] if checkpoint else 0
        stop.at_once = not config.env.can_be_probed
        sets = surroundings_of_sets(config, config.eval.sets)
        stacks = training_stacks(with_exploration(config), seed=seed_after(config, steps), logs=run.logs)
        stop.at_once = False
        assembly = Assembly(config, stacks, cleanup)
        spaces = {kind: GameSpaces.of(stack) for kind, stack in stacks.items()}
        run.require_same_spaces(spaces)
        for kind, stack in stacks.items():
            with about_kind(kind):
                require_sets_fit(sets, kind, stack)
        recorder = Recorder(run)
        budget = Budget(config.train)
        team = Team(assembly.learners(budget, stop, is_new=checkpoint is None), recorder, run.path)
        trainer = Trainer(config, run, team, recorder, budget, stop, sets)
        if checkpoint:
            trainer.restore(checkpoint)
            checkpoint = None  # It may hold a copy of the replay buffer.

        # Nothing but an engine's log is written before this point, so a refused config leaves no run behind.
        stack = stacks[team.first.kind]
        stored = _config_to_store(config, run, lineup_of(stack).scripts)
        paths = path_record(run, config.values)
        if not run.exists():
            names = names_in_reports(as_given, config)
            paths["given"] |= {stored["env"][option]: name for option, name in names.items()}
        _settle_kept_policies(run, trainer)
        run.start(stored, spaces, arguments=arguments, paths=paths)
        cleanup.enter_context(closing(recorder))
        cleanup.enter_context(run.failure_recorded())
        cleanup.callback(trainer.record_script_errors)
        keep_user_code(run, config.values, steps)
        sign(run)
        recorder.start(config, steps, kept_bytes)
        stack.on_clip = lambda clip: recorder.add_media("episode", ".gif", team.steps, clip.save)
        _announce(run, steps, trainer, assembly)

        trainer.run()
        add_late_imports(run, config.values)
        sign(run)
        try:
            if stop:
                raise StopTraining
            _finish(config, run, trainer, recorder)
        except StopTraining:
            run.end("interrupted")
            print(f"Saved at step {team.steps:,}. To continue:")
            print(f"  python -m research.train {oslex.quote(f'resume={run.path}')}")


def _settle_kept_policies(run: RunDirectory, trainer: Trainer) -> None:
    """Removes the policies of steps that will be trained again, and keeps the last of a finished run."""
    steps = trainer.team.steps
    run.forget_after(steps)
    summary = run.read_summary()
    if (
        summary.get("status") == "finished"
        and summary["steps"] == steps
        and steps not in run.checkpoints.kept()
    ):
        trainer.keep_policy(steps)


def _config_to_store(config: Config, run: RunDirectory, scripts: Collection[str]) -> dict[str, Any]:
    values = with_absolute_paths(with_import_folders(config.values), scripts)
    # These two are for one command: the modules may change again, and a later opponent be someone else's.
    return with_relative_paths(values, run.path) | {"code": None, "trust_run": False}


def _announce(run: RunDirectory, steps: int, trainer: Trainer, assembly: Assembly) -> None:
    doing = f"Continuing from step {steps:,}" if steps else "Training"
    print(f"{doing} in {run.path}", flush=True)
    for learner in trainer.team.learners:
        if learner.kind:
            print(f"{learner.kind}: {learner.envs.num_envs} slots, {learner.config.choice('algo')}.", end=" ")
        print(assembly.hardware_accounts[learner.kind])
        _print_input_account(learner.config, learner.envs.stack)
    if not trainer.evaluation.possible:
        print("There is no second game to evaluate in, so the best checkpoint goes by training's episodes.")


def _finish(config: Config, run: RunDirectory, trainer: Trainer, recorder: Recorder) -> None:
    """Ends a run with its final evaluation, pictures and checkpoint."""
    envs = trainer.team.first.envs
    results: dict[str, Any] = {"scores": None, "evaluation": None}
    if not trainer.evaluation.possible:
        trainer.rank_by_training()
        envs.close()
    if config.eval.final_episodes != 0 and config.env.can_be_reopened():
        results = _evaluate(config, trainer, recorder)
    trainer.draw_wrappers_pictures()
    trainer.evaluation.keep_if_unrivalled()
    trainer.log()
    if config.eval.sets and (curves := curves_of_sets(config, read_rows(run.metrics)[0])):
        print(f"Sets:    {recorder.add_media('sets', '.png', trainer.team.steps, curves.save)}")
    trainer.save()
    stopped_by = "train.until" if trainer.has_reached_goal else trainer.team.stopped_by
    run.end(
        "finished", stopped_by=stopped_by, skipped_evaluations=trainer.evaluation_time.n_skipped, **results
    )
    if (errors := envs.traits.find(ScriptErrors)) and errors.count:
        print(f"Errors:  Training's game had {errors.account()}")
    print(f"Run:     {run.path}")


def _evaluate(config: Config, trainer: Trainer, recorder: Recorder) -> dict[str, Any]:
    """Shows the final evaluation, and returns its entries for the summary."""
    seconds = trainer.evaluation_time.for_final(trainer.budget.seconds)
    film = monitor_options(config).gif_seconds is not None
    results = trainer.evaluation.evaluate_finally(seconds, film=film)
    how_played = {}
    for name, result in results.items():
        _show_scores(name, result, trainer)
        how_played[name] = {
            "episodes": sum(episodes.count for episodes in result.episodes.values()),
            "cut_off": sum(int(episodes.cut_off.sum()) for episodes in result.episodes.values()),
            "deterministic": trainer.evaluation.by_set[name].options.deterministic,
        }
    for kind, episodes in results[UNCHANGED].episodes.items():
        _draw_pictures(kind, episodes, trainer, recorder)
    entries: dict[str, Any] = {
        "scores": joined_scores({name: result.scores for name, result in results.items()}),
        "random_scores": joined_scores({name: result.random_scores for name, result in results.items()}),
        "evaluation": how_played.pop(UNCHANGED) | ({"sets": how_played} if how_played else {}),
    }
    if trainer.team.first.envs.traits.find(ScriptErrors):
        played = (episodes for result in results.values() for episodes in result.episodes.values())
        entries["evaluation_script_errors"] = script_errors_in(played)
    return entries


def _show_scores(set_name: str, result: FinalResult, trainer: Trainer) -> None:
    for kind, config in trainer.evaluation.by_set[set_name].configs.items():
        played = {"policy": result.episodes[kind], RANDOM: result.random_episodes[kind]}
        scores = {"policy": result.scores, RANDOM: result.random_scores}
        if kind:
            scores = {player: score_episodes(episodes) for player, episodes in played.items()}
        table = score_table(
            title_of(config, played["policy"].count, trainer.team.steps, kind, set_name), scores
        )
        add_how_played(table, played, config, config.eval.deterministic, "eval.final_episodes")
        Console().print(table)


def _draw_pictures(kind: str, episodes: Episodes, trainer: Trainer, recorder: Recorder) -> None:
    evaluator = trainer.evaluation.by_set[UNCHANGED]
    steps = trainer.team.steps
    assessor = assessor_for(episodes.traits)
    for name, draw in assessor.pictures(
        episodes, evaluator.configs[kind], partial(evaluator.play, kind)
    ).items():
        print(f"{name.capitalize() + ':':<8} {recorder.add_media(name, '.png', steps, draw)}")
    if episodes.clip is not None and episodes.clip.frames:
        print(f"Episode: {recorder.add_media('episode', '.gif', steps, episodes.clip.save)}")


def _print_input_account(config: Config, stack: VectorEnv) -> None:
    """Tells the user how the run reads its game's observations and actions."""
    traits = traits_of(stack)
    space = stack.single_observation_space
    conversion = traits.find(Conversion)
    lines = conversion.account() if conversion else []
    # A picture that a wrapper has drawn, and described, leaves no doubt.
    is_described = traits.tile_channels is not None and traits.tile_channels.shape == space.shape
    if not is_described:
        lines = lines + picture_account(space, config.policy)
    for line in lines:
        print(line)
