"""The engines' clients: Godot on the example game, and Unity and Unreal on the tests' stand-ins."""

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Any

from gymnasium.vector.utils import batch_space

from experiments.speed.timing import DEADLINE_SECONDS, ROUND_SECONDS, ROUNDS, rate, spread
from research import load_config, make_vec_envs, run_experiment
from research.backends.godot.project import EXAMPLES, find_godot
from research.backends.shared.engines.link import free_port
from research.config.overrides import quoted
from research.core.rows import Array
from tests.stand_ins import executable

DRAWN_STEPS = 97
TURNS = 30
STEPS_IN_A_TURN = 50
AGENTS = 64
# With the stand-ins' own 4, that makes 32 values.
PADDING = "--padding=28"


def random_actions(envs: Any) -> Iterator[Array]:
    """Draws actions beforehand, since that is no part of either client."""
    space = batch_space(envs.action_space, envs.num_envs)
    return cycle([space.sample() for _ in range(DRAWN_STEPS)])


def our_speed(*overrides: str) -> float:
    """Measures our client's agent-steps for each second of this process's CPU time."""
    with closing(make_vec_envs(load_config(*overrides), idle_slots=True)) as envs:
        envs.reset()
        actions = random_actions(envs)
        return rate(lambda: envs.step(next(actions)), envs.num_envs, process_time)


def speeds_in_turns(clients: list[Any]) -> list[float]:
    """Times the clients in short turns, so that all meet the same load on the machine."""
    actions = [random_actions(envs) for envs in clients]
    seconds = [0.0] * len(clients)
    for _ in range(TURNS):
        for index, envs in enumerate(clients):
            started = perf_counter()
            for _ in range(STEPS_IN_A_TURN):
                envs.step(next(actions[index]))
            seconds[index] += perf_counter() - started
    return [TURNS * STEPS_IN_A_TURN * envs.num_envs / own for envs, own in zip(clients, seconds, strict=True)]


def godot(arguments: argparse.Namespace) -> None:
    from godot_rl.wrappers.stable_baselines_wrapper import StableBaselinesGodotEnv

    rounds = []
    paced = []
    with TemporaryDirectory() as folder, redirect_stdout(None):
        # The stock client can only launch an executable.
        game = Path(folder, "arena.x86_64")
        command = shlex.join([find_godot(None), "--no-header", "--path", str(EXAMPLES["example:arena"])])
        game.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        game.chmod(0o755)
        for _ in range(ROUNDS):
            with (
                closing(make_vec_envs(load_config("env=godot", f"env.executable={game}"))) as ours,
                closing(
                    StableBaselinesGodotEnv(str(game), port=free_port(0), framerate=60, speedup=1)
                ) as stock,
            ):
                ours.reset()
                stock.reset()
                rounds.append(speeds_in_turns([ours, stock]))
            with closing(StableBaselinesGodotEnv(str(game), port=free_port(0), speedup=8)) as stock:
                stock.reset()
                actions = random_actions(stock)
                paced.append(
                    rate(partial(lambda envs, own: envs.step(next(own)), stock, actions), stock.num_envs)
                )
    own = [speed for speed, _ in rounds]
    print(f"godot, our defaults: {spread(own)} agent-steps/s")
    ratios = spread([speed / theirs for speed, theirs in rounds], ".2f")
    print(f"  godot-rl with the same flags: {spread([theirs for _, theirs in rounds])}; ratio {ratios}")
    print(
        f"  godot-rl at --speedup=8: {spread(paced)}; ratio of the medians {median(own) / median(paced):.1f}"
    )


def gdscript(arguments: argparse.Namespace) -> None:
    """Prints the median time of the decisions on which a GDScript export checks itself."""
    with TemporaryDirectory() as run:
        briefly = ("train.steps=1", "eval.final_episodes=0", "logger=none")
        with redirect_stdout(None):
            run_experiment(load_config("+experiment=godot_arena", *briefly), run)
        command = [sys.executable, "-m", "research.export", f"run={quoted(run)}", "target=gdscript"]
        accounts = [
            subprocess.check_output([*command, "overwrite=true"], text=True, timeout=DEADLINE_SECONDS)
            for _ in range(3)
        ]
    times = [float(time) for time in re.findall(r"([\d.]+) ms", "".join(accounts))]
    print(f"A decision of the arena's policy in GDScript: {spread(times, '.2f')} ms")


def unity(arguments: argparse.Namespace) -> None:
    ours = []
    theirs = []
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
            ours.append(our_speed("env=unity", f"env.executable={game}"))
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
            speeds = [our_speed(*overrides) for _ in range(ROUNDS)]
        print(
            f"unreal, generation {generation}: {spread(speeds)} agent-steps for each second of our CPU time"
        )
