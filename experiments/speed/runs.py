"""Whole training runs: their speed, memory and start-up."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter, sleep

import psutil
import torch
from omegaconf import OmegaConf

from experiments.speed.timing import DEADLINE_SECONDS, ROUNDS, spread
from research import load_config, make_vec_envs
from research.config.parse import parse_config
from research.contract import wrappers_of
from research.learning.algorithms import build_model
from research.wrappers.alp_gmm import AlpGmm

TEACHER_STEPS = 4_000_000
TRAIN = [sys.executable, "-m", "research.train"]


def teacher(arguments: argparse.Namespace) -> None:
    """Trains on episodes of 20 steps, and times the teacher's wrapper less what lies inside it."""
    cfg = load_config("+experiment=binary_control_alp_gmm", "wrappers.max_step.steps=20")
    config = parse_config(OmegaConf.to_container(cfg))  # type: ignore[arg-type]
    envs, seconds = make_vec_envs(cfg), [0.0, 0.0]
    taught = next(wrapper for wrapper in wrappers_of(envs.stack) if isinstance(wrapper, AlpGmm))

    def timed(method: Callable, depth: int, *args: object, **kwargs: object) -> object:
        started = perf_counter()
        result = method(*args, **kwargs)
        seconds[depth] += perf_counter() - started
        return result

    for depth, layer in enumerate((taught, taught.env)):
        for name in ("step", "reset"):
            setattr(layer, name, partial(timed, getattr(layer, name), depth))
    torch.distributions.Distribution.set_default_validate_args(False)
    model, started = build_model(config, envs), perf_counter()
    model.learn(TEACHER_STEPS)
    elapsed = perf_counter() - started
    share = (seconds[0] - seconds[1]) / elapsed
    episodes = TEACHER_STEPS / 20 / elapsed
    print(f"teacher: {share:.1%} of {elapsed:.0f} s of training, at {episodes:,.0f} episodes/s or more")


def train_watched(*overrides: str) -> tuple[dict, float]:
    """A run's summary, and the peak memory in GB of the trainer and its children together."""
    with tempfile.TemporaryDirectory() as run:
        command = [*TRAIN, "+experiment=quickstart", *overrides, f"hydra.run.dir='{run}'"]
        peak, deadline = 0, perf_counter() + DEADLINE_SECONDS
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as trainer:
            while trainer.poll() is None and perf_counter() < deadline:
                with suppress(psutil.NoSuchProcess):
                    family = [trainer, *trainer.children(recursive=True)]
                    peak = max(peak, sum(process.memory_info().rss for process in family))
                sleep(0.25)
            with suppress(psutil.NoSuchProcess):
                trainer.kill()
        return json.loads(Path(run, "summary.json").read_text()), peak / 1e9


def training(arguments: argparse.Namespace) -> None:
    steps = load_config("+experiment=quickstart").train.steps
    for overrides in ([], [f"train.steps={10 * steps}", "train.minutes=null"]):
        summary, peak = train_watched(*overrides)
        rates = ", ".join(f"{name} {summary['scores'][name]['mean']:.1%}" for name in ("playable", "success"))
        print(
            f"quickstart, {summary['steps']:,} steps: {summary['seconds']:.0f} s, "
            f"{summary['steps'] / summary['seconds']:,.0f} steps/s, peak {peak:.2f} GB, {rates}"
        )


def seconds_until(marker: str, *overrides: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = perf_counter()
        with subprocess.Popen(
            [*TRAIN, *overrides], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            assert process.stdout is not None
            if not any(marker in line for line in process.stdout):
                raise RuntimeError(f"{overrides} never printed {marker!r}")
            seconds = perf_counter() - started
            process.communicate(timeout=DEADLINE_SECONDS)
    return seconds


def start_up(arguments: argparse.Namespace) -> None:
    cases = {
        "--help": ("experiments", "--help"),
        "a misspelt key": ("Did you mean", "+experiment=quickstart", "wrappers.normalize.clp=1"),
        "an algorithm that does not fit": ("needs Box", "+experiment=quickstart", "algo=sac"),
        "the first rollout and update": (
            "steps/s",
            "+experiment=quickstart",
            "train.steps=4e4",
            "eval.final_episodes=0",
        ),
    }
    for name, case in cases.items():
        print(f"{name}: {spread([seconds_until(*case) for _ in range(ROUNDS)], '.2f')} s")
