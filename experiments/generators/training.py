"""Trains a preset for a number of steps on one thread, and notes the CPU time that this took."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from experiments.trials import call
from research.config.overrides import quoted

QUIET = ("logger=none", "train.threads=1", "vec.threads=1", "eval.every=0", "eval.final_episodes=0")


@dataclass
class CpuTime:
    seconds: float = 0


@contextmanager
def cpu_time() -> Iterator[CpuTime]:
    """Measures the CPU time of this process and its children, which leaves out the machine's other work."""
    taken, before = CpuTime(), sum(os.times()[:4])
    yield taken
    taken.seconds = sum(os.times()[:4]) - before


def train_once(folder: Path, seed: int, steps: float, arguments: Sequence[str]) -> float:
    """Trains a run, and returns the CPU seconds of the whole command. A finished run is kept."""
    note = folder / "cpu-seconds.json"
    if not note.exists():
        budget = (f"train.steps={steps:.0f}", "train.minutes=null")
        with cpu_time() as taken:
            call("train", *arguments, *QUIET, *budget, f"seed={seed}", f"hydra.run.dir={quoted(folder)}")
        note.write_text(json.dumps(taken.seconds))
    return json.loads(note.read_text())
