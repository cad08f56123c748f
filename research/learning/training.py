"""One run, from its config to its final report."""

import shlex
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice

import torch
from gymnasium.vector import VectorEnv
from rich.console import Console
from stable_baselines3.common.base_class import BaseAlgorithm

from research.analysis.levels import levels_of, save_level_sheet
from research.analysis.scores import as_json, score_episodes, score_table, title_of
from research.config.parse import Config
from research.envs.adapter import Sb3Adapter
from research.envs.stack import monitor_options, training_stack
from research.envs.state import adopt_learned
from research.errors import UserError
from research.learning.algorithms import build_model
from research.learning.players import load_player
from research.learning.preflight import check_seats, check_stack, mask_refusal
from research.learning.signals import StopRequest
from research.learning.snapshot import set_weights, to_arrays
from research.learning.trainer import RESUMING, StopTraining, Trainer, seed_after
from research.runs.directory import RunDirectory
from research.runs.recorder import Recorder
from research.runs.sources import find_policy
from research.runs.spaces import GameSpaces

SHEET_LEVELS = 16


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
            _start_from(config, config.run.init_from, model, envs)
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
            _finish(config, run, trainer, recorder, stack)
        except StopTraining:
            run.end("interrupted")
            print(f"Saved at step {model.num_timesteps:,}. To continue:")
            print(f"  python -m research.train {shlex.quote(f'resume={run.path}')}")


def _start_from(config: Config, path: str, model: BaseAlgorithm, envs: Sb3Adapter) -> None:
    source = find_policy(path, "init_from", trust_zip=config.run.trust_zip)
    if source.run is not None:
        checkpoint = source.load()
        set_weights(model, checkpoint["policy"], source.label)
        adopt_learned(envs.stack, checkpoint["wrappers"], frozen=False)
        return
    policy = load_player(source, config).policy
    set_weights(model, to_arrays(policy.state_dict()), source.label)
    # The weights show neither of these.
    if getattr(policy, "standardises", False):
        raise UserError(
            f"{source.label} standardises its observations. Start from the run that it was exported from."
        )
    if (theirs := getattr(policy, "activation_fn", None)) not in (
        None,
        getattr(model.policy, "activation_fn", None),
    ):
        raise UserError(
            f"{source.label} has the activation {theirs.__name__}. Set policy.activation to match."
        )


def _finish(
    config: Config, run: RunDirectory, trainer: Trainer, recorder: Recorder, stack: VectorEnv
) -> None:
    count, steps, scores = config.eval.final_episodes, trainer.model.num_timesteps, None
    if not trainer.evaluator.possible:
        trainer.rank(count)
        stack.close()
    if count and config.env.can_be_reopened():
        rules = stack.metadata.get("pcgrl")
        film = monitor_options(config).gif_seconds is not None
        episodes, policy_scores = trainer.evaluator.evaluate(count, film=film)
        by_player = {"policy": policy_scores, "random": score_episodes(trainer.evaluator.baseline(count))}
        scores = as_json(policy_scores)
        Console().print(score_table(title_of(config, count, steps), by_player))
        if rules is not None:
            levels = list(islice(levels_of(rules, episodes), SHEET_LEVELS))
            sheet = recorder.add_media("levels", ".png", steps, partial(save_level_sheet, rules, levels))
            print(f"Levels:  {sheet}")
            _draw_control(trainer, recorder, stack.metadata)
        if episodes.clip is not None and episodes.clip.frames:
            print(f"Episode: {recorder.add_media('episode', '.gif', steps, episodes.clip.save)}")
    trainer.plot_curriculum()
    trainer.evaluator.keep_if_unrivalled()
    trainer.log()
    trainer.save()
    run.end("finished", scores=scores)
    print(f"Run:     {run.path}")


def _draw_control(trainer: Trainer, recorder: Recorder, metadata: dict) -> None:
    """The heat maps of a controllable run's first grid."""
    if metadata.get("task_box"):
        from research.analysis.plots import save_heat_maps  # Most runs never need Matplotlib.

        draw = partial(save_heat_maps, trainer.evaluator.control_grid(metadata))
        print(f"Control: {recorder.add_media('control', '.png', trainer.model.num_timesteps, draw)}")
