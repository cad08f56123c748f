"""PettingZoo's turn-based games."""

from io import StringIO
from pathlib import Path

import numpy as np
import pytest

from tests.harness import USER_CONF, command, envs_of, evaluated, train

TICTACTOE = ("env=pettingzoo", "env._target_=pettingzoo.classic.tictactoe.tictactoe.env")


@pytest.mark.parametrize("target", [TICTACTOE[1], "env._target_=riddles.converted_tictactoe"])
def test_each_side_sees_its_own_turns_and_the_result_of_its_last_move(target):
    """Both take the lowest free cell, so the first side wins with its fourth move."""
    seen = [[], []]
    with envs_of(TICTACTOE[0], target, "vec.n_envs=1") as envs:
        envs.reset()
        for _ in range(14):
            observations, rewards, dones, infos = envs.step(envs.action_masks().argmax(axis=1))
            for slot, info in enumerate(infos):
                if info.get("active", True):
                    marks = info.get("terminal_observation", observations[slot]).sum()
                    seen[slot].append((marks, rewards[slot], dones[slot]))
    assert seen[0] == [(2, 0, False), (4, 0, False), (6, 0, False), (7, 1, True)] * 2
    assert seen[1] == [(3, 0, False), (5, 0, False), (7, -1, True)] * 2


def test_the_learner_has_either_side_against_an_opponent():
    results = [set(), set()]
    with envs_of(*TICTACTOE, "vec.n_envs=2", "versus.opponents=default") as envs:
        envs.reset()
        for _ in range(30):
            for slot, info in enumerate(envs.step(np.argmax(envs.action_masks(), axis=1))[3]):
                if "episode" in info:
                    results[slot].add(tuple(info["episode"][name] for name in ("l", "r", "win", "loss")))
    assert results == [{(4, 1, True, False), (3, -1, False, True)}] * 2


@pytest.mark.slow
def test_self_play_beats_random_in_a_tournament_and_meets_a_person(tmp_path, capsys, monkeypatch):
    learn = ("algo=maskable_ppo", "algo.n_steps=64", "algo.learning_rate=0.003", "train.steps=8000")
    train(Path("run"), f"--config-dir={USER_CONF}", *TICTACTOE, *learn)
    (match,) = evaluated(tmp_path, "run=run", "opponents=[random]", "episodes=200", "deterministic=true")[
        "matches"
    ]
    assert match["games"] == 200
    assert match["win"]["mean"] > 0.65
    monkeypatch.setattr("sys.stdin", StringIO("1\n" * 9))
    command("play", "run=run", "human=true", "episodes=1", "side=0")
    assert "Episode 1: You" in capsys.readouterr().out
