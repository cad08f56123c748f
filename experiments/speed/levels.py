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


def our_speed(problem: str) -> float:
    with closing(
        make_vec_envs(load_config(f"+experiment={problem}_narrow_paper", f"vec.n_envs={N_ENVS}"))
    ) as envs:
        envs.reset()
        random, n_actions = np.random.default_rng(), envs.action_space.n  # type: ignore[attr-defined]
        return rate(lambda: envs.step(random.integers(n_actions, size=N_ENVS)), N_ENVS)


def ask_peer(arguments: argparse.Namespace, *question: object, given: str = "") -> float:
    script = Path(__file__).with_name("time_gym_pcgrl.py")
    command = [arguments.python, script, arguments.gym_pcgrl, *map(str, question)]
    peer = subprocess.run(
        command, input=given, capture_output=True, text=True, check=True, timeout=DEADLINE_SECONDS
    )
    return float(peer.stdout)


def stepping(arguments: argparse.Namespace) -> None:
    for problem in CROP_SIZES:
        ours, theirs = [], []
        with one_core():
            # The two take turns, so that both meet the same load on the machine.
            for _ in range(ROUNDS):
                ours.append(our_speed(problem))
                if arguments.gym_pcgrl:
                    theirs.append(
                        ask_peer(arguments, "stepping", problem, CROP_SIZES[problem], ROUND_SECONDS)
                    )
        print(f"{problem} narrow: {spread(ours)} steps/s")
        if theirs:
            ratio = median(ours) / median(theirs)
            print(f"  gym-pcgrl: {spread(theirs)} steps/s; ratio of the medians {ratio:.0f}")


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
