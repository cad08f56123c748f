"""Runs the commands, in this process or in their own, and reads what they leave."""

import json
import runpy
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from research import load_config, make_vec_envs
from research.algorithms.building import build_model
from research.backends.shared.engines.instance import stop_all
from research.config.compose import compose_config
from research.config.environment import plain_values
from research.config.overrides import quoted
from research.config.parse import parse_config
from research.envs.stack import training_stack
from research.runs.directory import RunDirectory
from research.system.processes import DETACHED, is_alive
from tests import forking

ROOT = Path(__file__).parents[1]
USER_CONF = ROOT / "tests" / "user_conf"
QUIET = ("logger=none", "train.threads=1", "eval.final_episodes=0", "eval.every=0")
TINY_ZELDA = (
    "+experiment=zelda_narrow",
    "vec.n_envs=8",
    "algo.n_steps=16",
    "algo.batch_size=64",
    "train.steps=1024",
    "train.log_every=1",
)
DEADLINE_SECONDS = 180


def command(name, *arguments):
    with patch.object(sys, "argv", [name, *map(str, arguments)]):
        runpy.run_module(f"research.{name}", run_name="__main__")


def training_arguments(directory, *overrides):
    return [*QUIET, *overrides, f"hydra.run.dir={quoted(directory)}"]


def train(directory, *overrides):
    command("train", *training_arguments(directory, *overrides))
    return RunDirectory(directory)


def failure(capsys, name, *arguments):
    """The message with which a command ends."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as exit:
        command(name, *arguments)
    assert exit.value.code
    return capsys.readouterr().err


def refusal(capsys, name, *arguments):
    """The same, checked to be brief."""
    message = failure(capsys, name, *arguments)
    assert 1 <= len(message.splitlines()) <= 2, message
    return message


def training_process(directory, *overrides, **options):
    return command_process("train", *training_arguments(directory, *overrides), **options)


@contextmanager
def command_process(name, *words, **options):
    """Runs a command in a separate process, which is a fork. `forking` says what that leaves untested."""
    arguments = [sys.executable, "-m", f"research.{name}", *map(str, words)]
    with forking.popen(
        arguments,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **DETACHED,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process=None, seconds=DEADLINE_SECONDS):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        assert process is None or process.poll() is None, process.stdout.read()
        time.sleep(0.02)


def is_gone(process):
    return not is_alive(process)


def closed_log(envs):
    """What the first instance of a game has printed."""
    log = envs.stack.unwrapped.game.instances[0].link.process.log
    stop_all(envs.stack.unwrapped.game.instances)
    return log.path.read_text()


def config(*overrides):
    return compose_config(overrides, USER_CONF)


def stack(*overrides):
    return training_stack(config(*overrides))


def envs_of(*overrides):
    return closing(make_vec_envs(load_config(*overrides, config_dir=USER_CONF), idle_slots=True))


def model(*overrides, config_dir=USER_CONF):
    loaded = load_config(*overrides, config_dir=config_dir)
    return build_model(parse_config(plain_values(loaded)), make_vec_envs(loaded, idle_slots=True))


def transitions(envs, steps):
    """For each slot: the clock before and after each real transition, and how the episode ended."""
    found, before = [[] for _ in range(envs.num_envs)], envs.reset()
    for _ in range(steps):
        after, _, dones, infos = envs.step(np.zeros((envs.num_envs, *envs.action_space.shape), int))
        for slot, info in enumerate(infos):
            if info.get("active", True):
                end = ("truncated" if info["TimeLimit.truncated"] else "terminated") if dones[slot] else None
                found[slot].append((before[slot, 0], info.get("terminal_observation", after[slot])[0], end))
        before = after
    return found


def episode(length, end):
    return [(step, step + 1, end if step + 1 == length else None) for step in range(length)]


def evaluated(folder, *arguments):
    out = folder / f"scores-{len(list(folder.iterdir()))}.json"
    command("evaluate", *arguments, f"out={out}")
    return json.loads(out.read_text())


def generated(run, out, *arguments):
    command("generate", f"run={run.path}", f"out={out}", *arguments)
    return [json.loads(line) for line in Path(out, "levels.jsonl").read_text().splitlines()]


def steps_of(directory):
    return RunDirectory(directory).read_summary().get("steps", 0)


def rows(run):
    return [json.loads(line) for line in run.metrics.read_text().splitlines()]


def untimed_rows(run):
    return [{name: value for name, value in row.items() if not name.startswith("time/")} for row in rows(run)]


def weights(run):
    return run.checkpoints.load_latest(["policy"])["policy"]


def same_weights(one, other):
    return all(
        np.array_equal(a, b) for a, b in zip(weights(one).values(), weights(other).values(), strict=True)
    )
