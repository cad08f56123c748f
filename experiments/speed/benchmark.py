"""Measures speed, memory and start-up. docs/performance.md has the command and the results."""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import numpy as np
import psutil
import torch
from omegaconf import OmegaConf

from research import load_config, make_vec_envs
from research.config.parse import parse_config
from research.contract import wrappers_of
from research.learning.algorithms import build_model
from research.pcgrl import level_stats
from research.wrappers.alp_gmm import AlpGmm

ROUNDS = 7
ROUND_SECONDS = 3
N_ENVS = 1024
TEACHER_STEPS = 4_000_000
DEADLINE_SECONDS = 1800
TRAIN = [sys.executable, "-m", "research.train"]
CROP_SIZES = {"binary": 28, "zelda": 22}


@contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def our_speed(problem: str) -> float:
    with closing(
        make_vec_envs(load_config(f"+experiment={problem}_narrow_paper", f"vec.n_envs={N_ENVS}"))
    ) as envs:
        envs.reset()
        random, n_actions = np.random.default_rng(), envs.action_space.n  # type: ignore[attr-defined]
        # The first steps load the kernels, and see no episode end.
        for actions in random.integers(n_actions, size=(200, N_ENVS)):
            envs.step(actions)
        steps, started = 0, perf_counter()
        while (elapsed := perf_counter() - started) < ROUND_SECONDS:
            envs.step(random.integers(n_actions, size=N_ENVS))
            steps += N_ENVS
    return steps / elapsed


def ask_peer(arguments: argparse.Namespace, *question: object, given: str = "") -> float:
    script = Path(__file__).with_name("time_gym_pcgrl.py")
    command = [arguments.python, script, arguments.gym_pcgrl, *map(str, question)]
    peer = subprocess.run(
        command, input=given, capture_output=True, text=True, check=True, timeout=DEADLINE_SECONDS
    )
    return float(peer.stdout)


def spread(values: list[float], style: str = ",.0f") -> str:
    return f"{median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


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


def main() -> None:
    parts = {part.__name__: part for part in (stepping, solvers, teacher, training, start_up)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--gym-pcgrl", metavar="DIR", help="a checkout of gym-pcgrl to time side by side")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that can run that checkout")
    parser.add_argument(
        "--reference-data", default=os.environ.get("REFERENCE_DATA", "../shared"), metavar="DIR"
    )
    arguments = parser.parse_args()
    for name, part in parts.items():
        if arguments.only in (None, name):
            part(arguments)


if __name__ == "__main__":
    main()
