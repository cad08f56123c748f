"""One run, from its config to its end."""

from collections.abc import Collection
from contextlib import ExitStack, closing
from typing import Any

import oslex

from research.algorithms.global_state import own_randomness, torch_threads, unvalidated_distributions
from research.algorithms.hardware import CPU, named_device
from research.backends.opponents.mapping import lineup_of
from research.config.parse import Config
from research.envs.stack import training_stacks
from research.runs.checkpoints import RESUMING
from research.runs.directory import RunDirectory
from research.runs.paths import path_record, with_absolute_paths, with_relative_paths
from research.runs.recorder import Recorder
from research.runs.spaces import GameSpaces
from research.runs.trust import sign
from research.runs.user_code import (
    add_late_imports,
    keep_user_code,
    with_import_folders,
)
from research.training.assembly import Assembly
from research.training.budget import Budget
from research.training.ending import finish
from research.training.input_account import print_input_account
from research.training.signals import StopRequest, StopTraining
from research.training.team import Team
from research.training.trainer import Trainer, seed_after


def train(config: Config, run: RunDirectory, stop: StopRequest, arguments: list[str] | None) -> None:
    """Starts the run, or continues it if its directory holds a checkpoint. The caller has locked that."""
    if config.run.device != "auto":
        named_device(config.run.device)  # A device that is missing is refused before a game starts.
    with ExitStack() as cleanup:
        cleanup.enter_context(torch_threads(1))
        cleanup.enter_context(unvalidated_distributions())
        cleanup.enter_context(own_randomness(CPU, config.run.seed))

        checkpoint = run.checkpoints.load_latest(RESUMING) if run.checkpoints.newest_first() else None
        steps = checkpoint["steps"] if checkpoint else 0
        kept_bytes = checkpoint["marks"]["metrics_bytes"] if checkpoint else 0
        stop.at_once = not config.env.can_be_probed
        stacks = training_stacks(config, seed=seed_after(config, steps), logs=run.logs)
        stop.at_once = False
        assembly = Assembly(config, stacks, cleanup)
        spaces = {kind: GameSpaces.of(stack) for kind, stack in stacks.items()}
        run.require_same_spaces(spaces)
        recorder, budget = Recorder(run), Budget(config.train)
        team = Team(assembly.learners(budget, stop, is_new=checkpoint is None), recorder, run.path)
        trainer = Trainer(config, run, team, recorder, budget, stop)
        if checkpoint:
            trainer.restore(checkpoint)
            checkpoint = None  # It may hold a copy of the replay buffer.

        # Nothing but an engine's log is written before this point, so a refused config leaves no run behind.
        stack = stacks[team.first.kind]
        stored = _config_to_store(config, run, lineup_of(stack).scripts)
        run.start(stored, spaces, arguments=arguments, paths=path_record(run, config.values))
        cleanup.enter_context(closing(recorder))
        cleanup.enter_context(run.failure_recorded())
        cleanup.callback(trainer.record_script_errors)
        keep_user_code(run, config.values, steps)
        sign(run)
        recorder.start(config, steps, kept_bytes)
        stack.on_clip = lambda clip: recorder.add_media("episode", ".gif", team.steps, clip.save)
        _announce(run, steps, trainer, assembly)

        trainer.learn()
        add_late_imports(run, config.values)
        sign(run)
        try:
            if stop:
                raise StopTraining
            finish(config, run, trainer, recorder)
        except StopTraining:
            run.end("interrupted")
            print(f"Saved at step {team.steps:,}. To continue:")
            print(f"  python -m research.train {oslex.quote(f'resume={run.path}')}")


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
        print_input_account(learner.config, learner.envs.stack)
    if not trainer.evaluation.possible:
        print("There is no second game to evaluate in, so the best checkpoint goes by training's episodes.")
