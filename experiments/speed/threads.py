"""What further threads gain, and what a callback costs."""

import argparse
from collections.abc import Callable
from contextlib import redirect_stdout
from io import StringIO
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
from greenlet import getcurrent, greenlet
from stable_baselines3.common.callbacks import BaseCallback

from experiments.speed.learner import GYMNASIUM, choosing
from experiments.speed.shares import train_here
from research.compute.thread_pool import Job
from research.training.loop import Trainer

STEPS = {"zelda_narrow": 5e6, GYMNASIUM: 1e5}
CORES = (2, 8, 16)


class Reader(BaseCallback):
    """Looks through every slot's info for the returns of episodes, as the manual's callback does."""

    total = 0.0

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "episode" in info:
                self.total += info["episode"]["r"]
        return True


def training(case: str, threads: int) -> tuple[str, ...]:
    engine = () if case == GYMNASIUM else (f"vec.threads={threads}",)
    return choosing(case), f"train.steps={STEPS[case]}", f"train.threads={threads}", *engine, "logger=none"


def in_turns(*trainings: tuple[str, ...]) -> np.ndarray:
    """Lets trainings take turns at each update, so that all meet the same drift. Returns each's seconds."""
    after_update = Trainer._after_update
    seconds: dict[Any, list[float]] = {
        greenlet(lambda given=given: train_here(*given)): [] for given in trainings
    }
    started: dict[Any, float] = {}
    scheduler = getcurrent()

    def hand_over(trainer: Trainer) -> None:
        after_update(trainer)
        turn = getcurrent()
        if turn in started:
            seconds[turn].append(perf_counter() - started[turn])
        generator = np.random.get_state()
        scheduler.switch()
        np.random.set_state(generator)
        started[turn] = perf_counter()

    # Each training redirects the output, and they do not end in the reverse order of their starts.
    with patch.object(Trainer, "_after_update", hand_over), redirect_stdout(StringIO()):
        while not all(turn.dead for turn in seconds):
            for turn in seconds:
                turn.switch()
    return np.array(list(seconds.values()))[:, 1:]


def _ratios(slower: np.ndarray, quicker: np.ndarray) -> str:
    low, middle, high = np.percentile(slower / quicker, [25, 50, 75])
    return f"{slower.sum() / quicker.sum():.3f}; by update {middle:.3f} (quartiles {low:.3f} to {high:.3f})"


def threads(arguments: argparse.Namespace) -> None:
    one, two = in_turns(training("zelda_narrow", 1), training("zelda_narrow", 2))
    print(f"zelda_narrow, one thread's time over two threads': {_ratios(one, two)}")


def serial_share(arguments: argparse.Namespace) -> None:
    """Cuts the work for more cores, but lets one thread do it all, and times what could have been shared."""
    train_here("+experiment=zelda_narrow", "train.steps=1", "logger=none")  # Loads the kernels.
    for cores in CORES:
        jobs: list[tuple[float, int]] = []
        with patch.object(Job, "start", _noting_threads), patch.object(Job, "finish", _timed(jobs)):
            total = train_here(*training("zelda_narrow", cores))["seconds"]
        serial = total - sum(seconds for seconds, _ in jobs)
        at_best = serial + sum(seconds / sharers for seconds, sharers in jobs)
        print(
            f"Cut for {cores} cores: {serial / total:.1%} is serial, which allows {total / at_best:.2f} times"
        )


def _noting_threads(job: Any, sharers: int) -> None:
    job.sharers = sharers


def _timed(jobs: list[tuple[float, int]]) -> Callable[[Any], None]:
    finish = Job.finish

    def timed_finish(job: Any) -> None:
        started = perf_counter()
        finish(job)
        if job.sharers > 1:
            jobs.append((perf_counter() - started, job.sharers))

    return timed_finish


def callbacks(arguments: argparse.Namespace) -> None:
    for case, cores in ((GYMNASIUM, 1), ("zelda_narrow", 2)):
        plain = training(case, cores)
        alone, watched = in_turns(plain, (*plain, f"+callbacks.reader._target_={__name__}.Reader"))
        print(f"{case}, the time with a callback over that without: {_ratios(watched, alone)}")
