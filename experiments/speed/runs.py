"""Whole training runs: their speed, memory and start-up."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from time import perf_counter, sleep
from unittest.mock import patch

import psutil

from experiments.speed.timing import DEADLINE_SECONDS, ROUNDS, spread
from research import load_config
from research.config.overrides import quoted

TRAIN = ("-m", "research.train")
BRIEFLY = ("train.steps=null", "train.minutes=0.5", "eval.every=0", "eval.final_episodes=0")


def train_watched(
    *overrides: str, python: str = sys.executable, checkout: Path | None = None
) -> tuple[dict, float]:
    """Trains. Returns the summary, and the peak memory in GB of the trainer and its children together.

    With a `checkout`, it is that one's code that trains.
    """
    with tempfile.TemporaryDirectory() as run:
        command = [python, *TRAIN, *overrides, f"hydra.run.dir='{run}'"]
        environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
        peak = 0
        deadline = perf_counter() + DEADLINE_SECONDS
        with psutil.Popen(command, stdout=subprocess.DEVNULL, cwd=checkout, env=environment) as trainer:
            while trainer.poll() is None and perf_counter() < deadline:
                with suppress(psutil.NoSuchProcess):
                    family = [trainer, *trainer.children(recursive=True)]
                    peak = max(peak, sum(process.memory_info().rss for process in family))
                sleep(0.25)
            with suppress(psutil.NoSuchProcess):
                trainer.kill()
        return json.loads(Path(run, "summary.json").read_text()), peak / 1e9


def quickstart(arguments: argparse.Namespace) -> None:
    """Times `quickstart` as shipped, and with a tenth of the steps to show whether memory grows with them."""
    steps = load_config("+experiment=quickstart").train.steps
    for budget in (steps, steps // 10):
        summary, peak = train_watched("+experiment=quickstart", f"train.steps={budget}")
        rates = ", ".join(f"{name} {summary['scores'][name]['mean']:.1%}" for name in ("playable", "success"))
        print(
            f"quickstart, {summary['steps']:,} steps: {summary['seconds']:.0f} s, peak {peak:.2f} GB, {rates}"
        )


def training(arguments: argparse.Namespace) -> None:
    """Times half a minute of each recipe for zelda narrow."""
    published = "+experiment=zelda_narrow_paper"
    cases: dict[str, tuple[str, ...]] = {
        "the published recipe": (published,),
        "zelda_narrow": ("+experiment=zelda_narrow",),
    }
    if arguments.gym_pcgrl:
        checkout = f"import_paths=[{quoted(arguments.gym_pcgrl)}]"
        cases["the published recipe on gym-pcgrl"] = (published, "env=gym_pcgrl", "wrappers=[]", checkout)
    for name, overrides in cases.items():
        python = arguments.python if "env=gym_pcgrl" in overrides else sys.executable
        summary, peak = train_watched(*overrides, *BRIEFLY, python=python)
        print(f"{name}: {summary['steps'] / summary['seconds']:,.0f} steps/s, peak {peak:.2f} GB")


def seconds_until(marker: str, *overrides: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = perf_counter()
        with subprocess.Popen(
            [sys.executable, *TRAIN, *overrides],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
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
            "train.steps=7e4",
            "train.log_every=1",
            "eval.final_episodes=0",
        ),
    }
    for name, case in cases.items():
        print(f"{name}: {spread([seconds_until(*case) for _ in range(ROUNDS)], '.2f')} s")
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        print(
            f"the same with nothing compiled: {seconds_until(*cases['the first rollout and update']):.1f} s"
        )
