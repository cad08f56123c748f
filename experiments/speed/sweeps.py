"""Parallel jobs, the cost of logging, and a large report."""

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import yaml

from experiments.speed.timing import DEADLINE_SECONDS, spread
from research.config.compose import compose_config

ROUNDS = 3
RUNS = 200
ROWS = 1000
METRICS = 30


def seconds_of(name: str, *arguments: str) -> float:
    started = perf_counter()
    command = [sys.executable, "-m", f"research.{name}", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=DEADLINE_SECONDS)
    return perf_counter() - started


def parallel_jobs(arguments: argparse.Namespace) -> None:
    """Times a sweep's jobs in parallel and one after the other, as whole commands."""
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


def report(arguments: argparse.Namespace) -> None:
    """Times a report on made-up runs: 20 settings of 10 seeds."""
    values = compose_config(["+experiment=quickstart"], None).values
    generator = np.random.default_rng(0)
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
