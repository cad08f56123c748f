"""The learner: beside an earlier release, beside other work, on a GPU, and beside the CPU's limit."""

import argparse
import shutil
import subprocess
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numba import njit

from experiments.speed.runs import train_watched
from experiments.speed.timing import ROUNDS, one_core, spread
from research.algorithms.fast.architecture import aligned_zeros
from research.algorithms.fast.products import multiply_add
from research.core.rows import Array

TURNS = 3
TEN_SECONDS = ("train.steps=null", "train.minutes=0.1667", "eval.every=0", "eval.final_episodes=0")
GYMNASIUM = "env=gymnasium"
COMPARED = ("zelda_narrow", "duel_selfplay", "binary_wide", GYMNASIUM)
CONVOLUTIONAL = ("zelda_narrow_paper", "binary_wide_paper")


def speed_and_memory(*overrides: str, checkout: Path | None = None) -> tuple[float, float]:
    summary, peak = train_watched(*overrides, *TEN_SECONDS, checkout=checkout)
    return summary["steps"] / summary["seconds"], peak


def choosing(case: str, group: str = "experiment") -> str:
    return case if case == GYMNASIUM else f"+{group}={case}"


def release(arguments: argparse.Namespace) -> None:
    """Times training beside an earlier release. Both take that release's preset files, in turns."""
    if not arguments.release:
        return
    with TemporaryDirectory() as configs:
        shutil.copytree(arguments.release / "conf" / "experiment", Path(configs, "released"))
        for case in arguments.presets or COMPARED:
            ours = []
            theirs = []
            for _ in range(TURNS):
                ours.append(speed_and_memory(f"--config-dir={configs}", choosing(case, "released")))
                theirs.append(speed_and_memory(choosing(case), checkout=arguments.release))
            for name, turns in (("now", ours), ("the release", theirs)):
                speeds, peaks = zip(*turns, strict=True)
                print(f"{case}, {name}: {spread(list(speeds))} steps/s in {median(peaks):.2f} GB")
            ratios = [now / then for (now, _), (then, _) in zip(ours, theirs, strict=True)]
            print(f"{case}: {spread(ratios, '.2f')} times")


def contention(arguments: argparse.Namespace) -> None:
    """Measures the share of its speed that a run keeps beside other work."""
    for case in arguments.presets or ("zelda_narrow", GYMNASIUM):
        beside_twin = []
        beside_busy = []
        for _ in range(TURNS):
            alone, _ = speed_and_memory(choosing(case))
            with ThreadPoolExecutor(2) as pool:
                twins = pool.map(speed_and_memory, [choosing(case)] * 2)
                beside_twin.append(min(speed for speed, _ in twins) / alone)
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
                try:
                    speed, _ = speed_and_memory(choosing(case))
                finally:
                    busy.kill()
            beside_busy.append(speed / alone)
        print(f"{case}, the slower of two runs: {spread(beside_twin, '.0%')}")
        print(f"{case}, beside a busy process: {spread(beside_busy, '.0%')}")


def memory(arguments: argparse.Namespace) -> None:
    """Times `policy.memory` and `recurrent_ppo`, with 64 units and the same epochs and minibatches."""
    shared = ("+experiment=zelda_narrow", "vec.n_envs=256", "algo.n_steps=32", "algo.batch_size=2048")
    grus = []
    lstms = []
    for _ in range(TURNS):
        grus.append(speed_and_memory(*shared, "policy.memory=64")[0])
        lstms.append(speed_and_memory(*shared, "algo=recurrent_ppo", "algo.lstm_size=64")[0])
    ratios = [gru / lstm for gru, lstm in zip(grus, lstms, strict=True)]
    print(f"policy.memory: {spread(grus)} steps/s; recurrent_ppo: {spread(lstms)}")
    print(f"policy.memory: {spread(ratios, '.1f')} times")


def gpu(arguments: argparse.Namespace) -> None:
    """Times the published convolutional networks on the GPU and on all cores, in turns."""
    if not torch.cuda.is_available():
        return
    for preset in arguments.presets or CONVOLUTIONAL:
        speeds: dict[str, list[float]] = {"cuda": [], "cpu": []}
        for _ in range(TURNS):
            for device, turns in speeds.items():
                turns.append(speed_and_memory(choosing(preset), f"device={device}", "logger=none")[0])
        for device, turns in speeds.items():
            print(f"{preset} on {device}: {spread(turns)} steps/s")


@njit
def _with_tiles(left: Array, right: Array, out: Array, times: int) -> None:
    start = np.zeros((1, out.shape[1]), np.float32)
    for _ in range(times):
        multiply_add(left, right, start, out)


@njit
def _with_blas(left: Array, right: Array, out: Array, times: int) -> None:
    for _ in range(times):
        np.dot(left, right, out)


def gflops(multiply: Callable[..., None]) -> float:
    """Measures GFLOPS for a chunk of rows through one 64x64 layer, all in the first cache."""
    size = 64
    times = 10_000
    left, right, out = (aligned_zeros(size * size).reshape(size, size) for _ in range(3))
    multiply(left, right, out, 1)
    seconds = timeit.repeat(lambda: multiply(left, right, out, times), number=1, repeat=ROUNDS)
    return 2 * size**3 * times / median(seconds) / 1e9


def products(arguments: argparse.Namespace) -> None:
    with one_core():
        print(f"A product in our tiles: {gflops(_with_tiles):.0f} GFLOPS; BLAS: {gflops(_with_blas):.0f}")
