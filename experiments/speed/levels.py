"""The PCGRL engine, beside gym-pcgrl."""

import argparse
import gzip
import json
import subprocess
import timeit
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from experiments.speed.timing import DEADLINE_SECONDS, N_ENVS, ROUND_SECONDS, ROUNDS, one_core, rate, spread
from research import load_config, make_vec_envs
from research.pcgrl import level_stats

CROP_SIZES = {"binary": 28, "zelda": 22}
# A step of fewer environments is too short to be shared among cores.
SHARED_ENVS = 8192


def our_speed(problem: str, n_envs: int, *overrides: str) -> float:
    config = load_config(
        f"+experiment={problem}_narrow_paper", f"vec.n_envs={n_envs}", "algo.n_steps=2", *overrides
    )
    with closing(make_vec_envs(config)) as envs:
        envs.reset()
        random = np.random.default_rng()
        n_actions = envs.action_space.n  # type: ignore[attr-defined]
        return rate(lambda: envs.step(random.integers(n_actions, size=n_envs)), n_envs)


def ask_peer(arguments: argparse.Namespace, *question: object, given: str = "") -> float:
    script = Path(__file__).with_name("time_gym_pcgrl.py")
    command = [arguments.python, script, arguments.gym_pcgrl, *map(str, question)]
    peer = subprocess.run(
        command, input=given, capture_output=True, text=True, check=True, timeout=DEADLINE_SECONDS
    )
    return float(peer.stdout)


def stepping(arguments: argparse.Namespace) -> None:
    for problem, crop_size in CROP_SIZES.items():
        on_one = []
        on_all = []
        theirs = []
        # They take turns, so that all meet the same load on the machine.
        for _ in range(ROUNDS):
            on_all.append(our_speed(problem, SHARED_ENVS))
            with one_core():
                on_one.append(our_speed(problem, N_ENVS))
                if arguments.gym_pcgrl:
                    theirs.append(ask_peer(arguments, "stepping", problem, crop_size, ROUND_SECONDS))
        if theirs:
            print(f"{problem} narrow, gym-pcgrl: {spread(theirs)} steps/s")
        for cores, ours in (("one core", on_one), ("all cores", on_all)):
            ratio = f"; ratio of the medians {median(ours) / median(theirs):.0f}" if theirs else ""
            print(f"{problem} narrow, {cores}: {spread(ours)} steps/s{ratio}")


def solvers(arguments: argparse.Namespace) -> None:
    for problem in ("sokoban", "mdungeon", "ddave", "smb"):
        with gzip.open(Path(arguments.reference_data, "pcgrl", f"stats_{problem}.jsonl.gz"), "rt") as lines:
            levels = [record["map"] for record in map(json.loads, lines) if record["playable"]]
        with one_core():
            level_stats(problem, levels[0])
            rounds = timeit.repeat(partial(measure_all, problem, levels), number=1, repeat=ROUNDS)
            print(f"{problem}, {len(levels)} playable levels: {spread([1000 * s for s in rounds], '.1f')} ms")
            if arguments.gym_pcgrl:
                theirs = ask_peer(arguments, "statistics", problem, given=json.dumps(levels))
                print(f"  gym-pcgrl: {1000 * theirs:,.0f} ms; ratio {theirs / median(rounds):.0f}")


def measure_all(problem: str, levels: list) -> None:
    for level in levels:
        level_stats(problem, level)
