"""One run, from its config to its final report."""

import shlex
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice

import torch
from rich.console import Console
from stable_baselines3.common.base_class import BaseAlgorithm

from research.analysis.levels import levels_of, save_level_sheet
from research.analysis.scores import as_json, score_episodes, score_table
from research.config.parse import Config
from research.envs.adapter import Sb3Adapter
from research.envs.stack import monitor_options, training_stack
from research.envs.state import adopt_learned
from research.learning.algorithms import build_model
from research.learning.signals import StopRequest
from research.learning.snapshot import set_weights
from research.learning.trainer import RESUMING, StopTraining, Trainer
from research.runs.checkpoints import PLAYING
from research.runs.directory import RunDirectory
from research.runs.recorder import Recorder

SHEET_LEVELS = 16


def train(config: Config, run: RunDirectory, stop: StopRequest) -> None:
    """Starts the run, or continues it if its directory holds a checkpoint."""
    assert config.train.threads is not None
    torch.set_num_threads(config.train.threads)
    # Validation takes a tenth of a small network's time. The trainer looks for NaNs after each update.
    torch.distributions.Distribution.set_default_validate_args(False)

    with ExitStack() as cleanup:
        stack = training_stack(config)
        envs = cleanup.enter_context(closing(Sb3Adapter(stack)))
        model = build_model(config, envs)
        checkpoint = run.checkpoints.load_latest(RESUMING) if run.checkpoints.newest_first() else None
        if checkpoint is None and config.run.init_from:
            _start_from(config.run.init_from, model, envs)

        # Nothing is written before this point, so a refused config leaves no run behind.
        cleanup.enter_context(run.claimed(config.values))
        recorder = cleanup.enter_context(closing(Recorder(run)))
        cleanup.enter_context(run.failure_recorded())
        steps, kept_bytes = (
            (checkpoint["steps"], checkpoint["marks"]["metrics_bytes"]) if checkpoint else (0, 0)
        )
        recorder.start(config, steps, kept_bytes)
        trainer = Trainer(config, run, model, envs, recorder, stop)
        if checkpoint:
            trainer.restore(checkpoint)
            checkpoint = None  # It may hold a copy of the replay buffer.
        stack.on_clip = lambda clip: recorder.add_media("episode", ".gif", model.num_timesteps, clip.save)
        print(f"{f'Continuing from step {steps:,}' if steps else 'Training'} in {run.path}", flush=True)

        trainer.learn()
        try:
            if stop:
                raise StopTraining
            _finish(config, run, trainer, recorder, stack.metadata)
        except StopTraining:
            run.end("interrupted")
            print(f"Saved at step {model.num_timesteps:,}. To continue:")
            print(f"  python -m research.train {shlex.quote(f'resume={run.path}')}")


def _start_from(path: str, model: BaseAlgorithm, envs: Sb3Adapter) -> None:
    checkpoint = RunDirectory.open(path, "init_from").checkpoints.load_latest(PLAYING)
    set_weights(model, checkpoint["policy"], f"init_from={path}")
    adopt_learned(envs.stack, checkpoint["wrappers"], frozen=False)


def _finish(config: Config, run: RunDirectory, trainer: Trainer, recorder: Recorder, metadata: dict) -> None:
    count, steps, scores = config.eval.final_episodes, trainer.model.num_timesteps, None
    if count:
        rules = metadata.get("pcgrl")
        film = monitor_options(config).gif_seconds is not None
        episodes, policy_scores = trainer.evaluator.evaluate(count, film=film)
        by_player = {"policy": policy_scores, "random": score_episodes(trainer.evaluator.baseline(count))}
        scores = as_json(policy_scores)
        Console().print(score_table(f"{count} episodes after {steps:,} steps", by_player))
        if rules is not None:
            levels = list(islice(levels_of(rules, episodes), SHEET_LEVELS))
            sheet = recorder.add_media("levels", ".png", steps, partial(save_level_sheet, rules, levels))
            print(f"Levels:  {sheet}")
        if episodes.clip is not None and episodes.clip.frames:
            print(f"Episode: {recorder.add_media('episode', '.gif', steps, episodes.clip.save)}")
    trainer.plot_curriculum()
    trainer.evaluator.keep_if_unrivalled()
    trainer.log()
    trainer.save()
    run.end("finished", scores=scores)
    print(f"Run:     {run.path}")
