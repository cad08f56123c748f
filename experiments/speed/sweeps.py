"""Parallel jobs, the cost of logging, and a large report."""

import argparse
import json
import resource
import subprocess
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from experiments.speed.timing import DEADLINE_SECONDS, spread
from research.config.compose import compose_config
from research.runs.directory import config_text
from research.runs.migration import FORMAT

ROUNDS = 3
TASKS = 20
METHODS = 10
SEEDS = 5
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
    """Times a report on made-up runs of many methods on many tasks."""
    values = compose_config(["+experiment=quickstart"], None).values
    generator = np.random.default_rng(0)
    names = [
        "rollout/success_rate",
        "eval/success_rate",
        "time/time_elapsed",
        *(f"train/metric_{index}" for index in range(METRICS - 3)),
    ]
    # Writing the rows takes longer than the report, so the runs of a seed have the same ones.
    texts = []
    for _ in range(SEEDS):
        table = (generator.random((ROWS, METRICS)).cumsum(axis=0) / ROWS).tolist()
        rows = ({"step": step, **dict(zip(names, row, strict=True))} for step, row in enumerate(table))
        texts.append("\n".join(map(json.dumps, rows)))
    with TemporaryDirectory() as folder:
        for task, method, seed in product(range(TASKS), range(METHODS), range(SEEDS)):
            (run := Path(folder, f"{task}-{method}-{seed}")).mkdir()
            env = values["env"] | {"width": 8 + task}
            algo = values["algo"] | {"n_epochs": 1 + method}
            (run / "config.yaml").write_text(config_text(values | {"seed": seed, "env": env, "algo": algo}))
            scores = {"success": {"mean": generator.random()}}
            summary = {"status": "finished", "scores": scores, "random_scores": {"success": {"mean": 0}}}
            (run / "summary.json").write_text(json.dumps({"format": FORMAT, **summary}))
            (run / "metrics.jsonl").write_text(texts[seed])
        seconds = [seconds_of("report", f"runs={folder}") for _ in range(ROUNDS)]
    # The largest of all children so far, which is the report only under --only.
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(
        f"a report on {TASKS * METHODS * SEEDS:,} runs of {ROWS:,} rows and {METRICS} metrics: "
        f"{spread(seconds, '.1f')} s, at most {peak:.2f} GB"
    )
