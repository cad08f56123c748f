"""Parallel jobs, the cost of logging, and a large report."""

import argparse
import json
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import psutil
import yaml

from experiments.speed.timing import DEADLINE_SECONDS, spread
from research.config.compose import compose_config
from research.learning import trainer
from research.learning.request import Request
from research.runs.recorder import Recorder

ROUNDS = 3
RUNS, ROWS, METRICS = 200, 1000, 30


def seconds_of(name: str, *arguments: str) -> float:
    started = perf_counter()
    command = [sys.executable, "-m", f"research.{name}", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=DEADLINE_SECONDS)
    return perf_counter() - started


def parallel_jobs(arguments: argparse.Namespace) -> None:
    """Whole commands, with their start-up."""
    sweep = (
        "-m",
        "+experiment=quickstart",
        "seed=0,1",
        "train.steps=1.5e6",
        "train.threads=1",
        "vec.threads=1",
    )
    ratios = []
    for _ in range(ROUNDS):
        with TemporaryDirectory() as folder:
            serial, parallel = (
                seconds_of(
                    "train", *sweep, f"hydra/launcher={launcher}", f"hydra.sweep.dir={folder}/{launcher}"
                )
                for launcher in ("basic", "joblib")
            )
        ratios.append(parallel / serial)
        print(f"two jobs: {serial:.1f} s one after the other, {parallel:.1f} s under joblib")
    print(f"ratio: {spread(ratios, '.2f')}")


def logging(arguments: argparse.Namespace) -> None:
    """The time that the trainer spends on rows and media, and all the CPU time of W&B's own process."""
    spent = {"trainer": 0.0, "wandb": 0.0}

    def timed(method: Callable) -> Callable:
        def call(*args: Any, **kwargs: Any) -> Any:
            started = perf_counter()
            result = method(*args, **kwargs)
            spent["trainer"] += perf_counter() - started
            return result

        return call

    def note_wandb(method: Callable) -> Callable:
        def call(*args: Any) -> None:
            method(*args)
            spent["wandb"] = sum(
                sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True)
            )
            spent["until the end of training"] = spent["trainer"]

        return call

    trainer.Trainer.log = timed(trainer.Trainer.log)  # type: ignore[method-assign]
    Recorder.add_media = timed(Recorder.add_media)  # type: ignore[method-assign]
    trainer.Trainer.learn = note_wandb(trainer.Trainer.learn)  # type: ignore[method-assign]
    with TemporaryDirectory() as folder:
        Request(compose_config(["+experiment=quickstart"], None).values, [], [], Path(folder)).train()
        seconds = json.loads(Path(folder, "summary.json").read_text())["seconds"]
    print(
        f"logging: {spent['until the end of training'] / seconds:.2%} of {seconds:.0f} s in the trainer, "
        f"and {spent['wandb'] / seconds:.2%} in W&B"
    )


def report(arguments: argparse.Namespace) -> None:
    """On made-up runs: 20 settings of 10 seeds."""
    values, generator = compose_config(["+experiment=quickstart"], None).values, np.random.default_rng(0)
    names = [
        "rollout/success_rate",
        "time/time_elapsed",
        *(f"train/metric_{index}" for index in range(METRICS - 2)),
    ]
    with TemporaryDirectory() as folder:
        for number in range(RUNS):
            (run := Path(folder, str(number))).mkdir()
            own = values | {"seed": number % 10, "algo": values["algo"] | {"n_epochs": 1 + number // 10}}
            (run / "config.yaml").write_text(yaml.safe_dump(own))
            scores = {"success": {"mean": generator.random()}}
            (run / "summary.json").write_text(
                json.dumps({"format": 1, "status": "finished", "scores": scores})
            )
            table = generator.random((ROWS, METRICS)).cumsum(axis=0).tolist()
            rows = (
                json.dumps({"step": step, **dict(zip(names, row, strict=True))})
                for step, row in enumerate(table)
            )
            (run / "metrics.jsonl").write_text("\n".join(rows))
        seconds = [seconds_of("report", f"runs={folder}") for _ in range(ROUNDS)]
    # The largest of all children so far, which is the report only under --only.
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(
        f"a report on {RUNS} runs of {ROWS:,} rows and {METRICS} metrics: {spread(seconds, '.1f')} s, "
        f"at most {peak:.2f} GB"
    )
