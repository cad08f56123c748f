"""Where the time of training goes."""

import argparse
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil

from experiments.speed.timing import Stopwatch
from research.algorithms.buffers import Buffer
from research.algorithms.fast.learning import Learning
from research.algorithms.fast.network import FastNetwork
from research.algorithms.rollouts import Ppo
from research.config.compose import compose_config
from research.envs.adapter import Sb3Adapter
from research.pcgrl.batch import LevelBatch
from research.runs.directory import RunDirectory
from research.tracking.recorder import Recorder
from research.tracking.wandb_mirror import WandbMirror
from research.training.loop import Trainer
from research.training.request import Request
from research.wrappers.curriculum.alp_gmm import AlpGmm
from research.wrappers.pcgrl.conditional_reward import ConditionalReward
from research.wrappers.pcgrl.level_features import LevelFeatures
from research.wrappers.render_monitor import RenderMonitor


def train_here(*overrides: str) -> dict:
    """Trains in this process, and returns the run's summary."""
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        values = compose_config([*overrides, "eval.every=0", "eval.final_episodes=0"], None).values
        Request(values, [], [], Path(folder)).train()
        return RunDirectory(Path(folder)).read_summary()


def profile(arguments: argparse.Namespace) -> None:
    children_seconds: list[float] = []
    finish = WandbMirror.finish

    def note_children(mirror: WandbMirror, summary: dict) -> None:
        children_seconds.extend(sum(child.cpu_times()[:2]) for child in psutil.Process().children(True))
        finish(mirror, summary)

    train_here("+experiment=zelda_narrow", "train.steps=1", "logger=none")  # Loads the kernels.
    with Stopwatch() as watch:
        watch.enter_context(patch.object(WandbMirror, "finish", note_children))
        watch.watch("engine", LevelBatch, "step", "reset", "_advance")
        watch.watch("features", LevelFeatures, "encode")
        watch.watch("other wrappers", RenderMonitor, "step", "reset")
        watch.watch("adapter", Sb3Adapter, "step_batch")
        watch.watch("forward pass and sampling", FastNetwork, "act", "values")
        watch.watch(
            "rollout buffer", Buffer, "keep_observations", "keep_results", "compute_returns_and_advantage"
        )
        watch.watch("gradients and Adam", Learning, "learn")
        watch.watch("the rest of the update", Ppo, "train")
        watch.watch("logging", Trainer, "log")
        watch.watch("logging", Recorder, "add_media")
        watch.watch("checkpoints and the rest", Trainer, "run")
        summary = train_here(
            "+experiment=zelda_narrow", "train.steps=5e6", "train.threads=1", "vec.threads=1"
        )
    total = sum(watch.seconds.values())
    for label, seconds in watch.seconds.items():
        print(f"{label}: {1e6 * seconds / summary['steps']:.2f} microseconds a step, {seconds / total:.1%}")
    print(f"W&B's own process: {sum(children_seconds) / total:.2%} of a core")


def teacher(arguments: argparse.Namespace) -> None:
    episode_steps = 20
    with Stopwatch() as watch:
        watch.watch("teacher", AlpGmm, "step", "reset")
        watch.watch("inside it", ConditionalReward, "step", "reset")
        summary = train_here(
            "+experiment=binary_control_alp_gmm",
            f"wrappers.max_step.steps={episode_steps}",
            "train.steps=4e6",
        )
    seconds = summary["seconds"]
    print(
        f"teacher: {watch.seconds['teacher'] / seconds:.1%} of {seconds:.0f} s of training, "
        f"at {summary['steps'] / episode_steps / seconds:,.0f} episodes/s or more"
    )
