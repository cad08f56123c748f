"""One run, from its config to its end."""

import shlex
from contextlib import ExitStack, closing

import torch

from research.config.parse import Config
from research.envs.adapter import Sb3Adapter
from research.envs.stack import training_stack
from research.learning.algorithms import build_model
from research.learning.ending import finish
from research.learning.preflight import check_seats, check_stack, mask_refusal
from research.learning.signals import StopRequest
from research.learning.trainer import RESUMING, StopTraining, Trainer, seed_after
from research.learning.warm_start import start_from
from research.runs.directory import RunDirectory
from research.runs.recorder import Recorder
from research.runs.spaces import GameSpaces


def train(config: Config, run: RunDirectory, stop: StopRequest, arguments: list[str]) -> None:
    """Starts the run, or continues it if its directory holds a checkpoint."""
    assert config.train.threads is not None
    torch.set_num_threads(config.train.threads)
    # Validation takes a tenth of a small network's time. The trainer looks for NaNs after each update.
    torch.distributions.Distribution.set_default_validate_args(False)

    with ExitStack() as cleanup:
        checkpoint = run.checkpoints.load_latest(RESUMING) if run.checkpoints.newest_first() else None
        steps, kept_bytes = (
            (checkpoint["steps"], checkpoint["marks"]["metrics_bytes"]) if checkpoint else (0, 0)
        )
        stop.at_once = not config.env.can_be_probed
        stack = training_stack(config, seed=seed_after(config, steps), logs=run.logs)
        stop.at_once = False
        envs = cleanup.enter_context(closing(Sb3Adapter(stack, mask_refusal(config))))
        check_stack(config, stack, stack.num_envs)
        check_seats(stack)
        run.require_same_spaces(spaces := GameSpaces.of(stack))
        model = build_model(config, envs)
        if checkpoint is None and config.run.init_from:
            start_from(config, config.run.init_from, model, envs)
        trainer = Trainer(config, run, model, envs, recorder := Recorder(run), stop)

        # Nothing but an engine's log is written before this point, so a refused config leaves no run behind.
        cleanup.enter_context(run.claimed(config.values, spaces, arguments))
        cleanup.enter_context(closing(recorder))
        cleanup.enter_context(run.failure_recorded())
        recorder.start(config, steps, kept_bytes)
        if checkpoint:
            trainer.restore(checkpoint)
            checkpoint = None  # It may hold a copy of the replay buffer.
        stack.on_clip = lambda clip: recorder.add_media("episode", ".gif", model.num_timesteps, clip.save)
        print(f"{f'Continuing from step {steps:,}' if steps else 'Training'} in {run.path}", flush=True)
        if not trainer.evaluator.possible:
            print(
                "There is no second game to evaluate in, so the best checkpoint goes by training's episodes."
            )

        trainer.learn()
        try:
            if stop:
                raise StopTraining
            finish(config, run, trainer, recorder, stack)
        except StopTraining:
            run.end("interrupted")
            print(f"Saved at step {model.num_timesteps:,}. To continue:")
            print(f"  python -m research.train {shlex.quote(f'resume={run.path}')}")
