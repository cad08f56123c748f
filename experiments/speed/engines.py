"""The engines' clients: Godot on the example game, and Unity and Unreal on the tests' stand-ins."""

import argparse
import shlex
import subprocess
from contextlib import closing, redirect_stdout
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np

from experiments.speed.timing import DEADLINE_SECONDS, ROUND_SECONDS, ROUNDS, rate, spread
from research import load_config, make_vec_envs
from research.backends.engines.link import free_port
from research.backends.godot.launching import EXAMPLES, find_godot
from tests.stand_ins import executable

AGENTS = 64
# With the stand-ins' own 4, that makes 32 values.
PADDING = "--padding=28"


def our_speed(*overrides: str, own_time: bool = False) -> float:
    """With `own_time`, for each second of this process's CPU time."""
    with closing(make_vec_envs(load_config(*overrides))) as envs:
        envs.reset()
        actions = np.array([envs.action_space.sample() for _ in range(envs.num_envs)])
        return rate(lambda: envs.step(actions), envs.num_envs, process_time if own_time else perf_counter)


def stock_godot_speed(game: Path, **flags: int) -> float:
    from godot_rl.wrappers.stable_baselines_wrapper import StableBaselinesGodotEnv

    with (
        redirect_stdout(None),
        closing(StableBaselinesGodotEnv(str(game), port=free_port(0), **flags)) as envs,
    ):
        envs.reset()
        actions = np.array([envs.action_space.sample() for _ in range(envs.num_envs)])
        return rate(lambda: envs.step(actions), envs.num_envs)


def godot(arguments: argparse.Namespace) -> None:
    with TemporaryDirectory() as folder:
        # The stock client can only launch an executable.
        game = Path(folder, "arena.x86_64")
        command = shlex.join([find_godot(None), "--no-header", "--path", str(EXAMPLES["example:arena"])])
        game.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        game.chmod(0o755)
        clients = {
            "our defaults": lambda: our_speed("env=godot", f"env.executable={game}"),
            "stock, --fixed-fps 60": lambda: stock_godot_speed(game, framerate=60),
            "stock, --speedup=8": lambda: stock_godot_speed(game, speedup=8),
        }
        # They take turns, so that all meet the same load on the machine.
        rounds = [[client() for client in clients.values()] for _ in range(ROUNDS)]
    speeds = [list(column) for column in zip(*rounds, strict=True)]
    for name, own in zip(clients, speeds, strict=True):
        print(
            f"godot, {name}: {spread(own)} agent-steps/s; "
            f"ours is {median(speeds[0]) / median(own):.2f} times that"
        )


def unity(arguments: argparse.Namespace) -> None:
    ours, theirs = [], []
    with TemporaryDirectory() as folder:
        game = executable(
            folder, "unity_player", f"--agents={AGENTS}", "--actions=continuous", "--long", PADDING
        )
        script = [
            arguments.mlagents_python,
            Path(__file__).with_name("time_mlagents.py"),
            game,
            str(ROUND_SECONDS),
        ]
        for _ in range(ROUNDS):
            ours.append(our_speed("env=unity", f"env.executable={game}", own_time=True))
            if arguments.mlagents_python:
                peer = subprocess.run(
                    script, capture_output=True, text=True, check=True, timeout=DEADLINE_SECONDS
                )
                theirs.append(float(peer.stdout.split()[-1]))
    print(f"unity: {spread(ours)} agent-steps for each second of our CPU time")
    if theirs:
        print(f"  mlagents-envs: {spread(theirs)}; ratio of the medians {median(ours) / median(theirs):.2f}")


def unreal(arguments: argparse.Namespace) -> None:
    for generation in (1, 2):
        with TemporaryDirectory() as folder:
            settings = (f"--generation={generation}", f"--environments={AGENTS}", "--agents=1", PADDING)
            overrides = (
                "env=unreal",
                f"env.executable={executable(folder, 'unreal_engine', *settings)}",
                "env.reset_options.length=100",
            )
            speeds = [our_speed(*overrides, own_time=True) for _ in range(ROUNDS)]
        print(
            f"unreal, generation {generation}: {spread(speeds)} agent-steps for each second of our CPU time"
        )
