"""One run, from its config to its end."""

from contextlib import ExitStack, closing

import oslex
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from research.algorithms.building import build_model, leaves_out_idle_slots, take_fast_path
from research.algorithms.global_state import own_randomness, torch_threads, unvalidated_distributions
from research.algorithms.hardware import CPU, choose_device, named_device, useful_threads
from research.backends.opponents.mapping import lineup_of
from research.config.parse import Config
from research.envs.adapter import Sb3Adapter
from research.envs.stack import training_stack
from research.errors import UserError, warn
from research.runs.checkpoints import RESUMING
from research.runs.directory import RunDirectory
from research.runs.paths import path_record, with_absolute_paths
from research.runs.recorder import Recorder
from research.runs.spaces import GameSpaces
from research.runs.user_code import (
    add_late_imports,
    keep_user_code,
    warn_of_changed_code,
    with_import_folders,
)
from research.training.ending import finish
from research.training.input_account import print_input_account
from research.training.preflight import check_opponents, check_stack, mask_refusal
from research.training.signals import StopRequest
from research.training.trainer import StopTraining, Trainer, seed_after
from research.training.warm_start import start_from
from research.traits import Traits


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
        stack = training_stack(config, seed=seed_after(config, steps), logs=run.logs)
        stop.at_once = False
        envs = cleanup.enter_context(closing(Sb3Adapter(stack, mask_refusal(config))))
        check_stack(config, stack, stack.num_envs)
        check_opponents(stack)
        spaces = GameSpaces.of(stack)
        run.require_same_spaces(spaces)
        if (device := choose_device(config, stack)) != CPU:
            cleanup.enter_context(own_randomness(device, config.run.seed))
        model = build_model(config, envs)
        is_fast = take_fast_path(model, config)
        threads = 1 if is_fast else useful_threads(config, model.policy, _minibatch_rows(model))
        cleanup.enter_context(torch_threads(threads))
        _check_idle_slots(config, model, envs.traits)
        if checkpoint is None and config.run.init_from:
            start_from(config, config.run.init_from, model, envs)
        recorder = Recorder(run)
        trainer = Trainer(config, run, model, envs, recorder, stop)
        if checkpoint:
            warn_of_changed_code(run, config.values)
            trainer.restore(checkpoint)
            checkpoint = None  # It may hold a copy of the replay buffer.

        # Nothing but an engine's log is written before this point, so a refused config leaves no run behind.
        stored = with_import_folders(with_absolute_paths(config.values, lineup_of(stack).scripts))
        run.start(stored, spaces, arguments=arguments, paths=path_record(run, config.values))
        cleanup.enter_context(closing(recorder))
        cleanup.enter_context(run.failure_recorded())
        cleanup.callback(trainer.record_script_errors)
        keep_user_code(run, config.values, steps)
        recorder.start(config, steps, kept_bytes)
        stack.on_clip = lambda clip: recorder.add_media("episode", ".gif", model.num_timesteps, clip.save)
        print(f"{f'Continuing from step {steps:,}' if steps else 'Training'} in {run.path}", flush=True)
        print(_hardware_account(config, device, threads, is_fast=is_fast))
        print_input_account(config, stack)
        if not trainer.evaluation.possible:
            print(
                "There is no second game to evaluate in, so the best checkpoint goes by training's episodes."
            )

        trainer.learn()
        add_late_imports(run, config.values)
        try:
            if stop:
                raise StopTraining
            finish(config, run, trainer, recorder, stack)
        except StopTraining:
            run.end("interrupted")
            print(f"Saved at step {model.num_timesteps:,}. To continue:")
            print(f"  python -m research.train {oslex.quote(f'resume={run.path}')}")


def _minibatch_rows(model: BaseAlgorithm) -> int:
    """A2C and its like learn from a whole rollout at once."""
    return getattr(model, "batch_size", None) or getattr(model, "n_steps", 1) * model.n_envs


def _hardware_account(config: Config, device: torch.device, threads: int, *, is_fast: bool) -> str:
    if device != CPU:
        return f"Device: {device}."
    how = f"the fast path, up to {config.train.threads}" if is_fast else f"torch, {threads}"
    account = f"Device: cpu ({how} thread(s))."
    if config.run.device == "auto" and torch.cuda.is_available():
        account += " The network is too small to gain from the GPU, which device=cuda would use."
    return account


def _check_idle_slots(config: Config, model: BaseAlgorithm, traits: Traits) -> None:
    if not traits.may_idle or config.own_algo is None:
        return
    if not leaves_out_idle_slots(model):
        raise UserError(
            f"{config.choice('algo')} cannot leave out idle slots, and {traits.idle_reason}. "
            "Subclass one of the built-in algorithms, and keep its buffer."
        )
    if "collect_rollouts" in vars(config.own_algo.target.named):
        warn(
            f"{config.choice('algo')} has its own collect_rollouts, and {traits.idle_reason}. Unless that "
            "calls super() or leaves out steps with info['active'] false, it learns from idle slots."
        )
