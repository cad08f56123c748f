"""Nim's `step` asserts that its moves are legal, so any that gets through fails these tests."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from research import UserError
from research.backends.shared.opponents import legal_moves
from tests.harness import USER_CONF, envs_of, failure, train

NIM = ("env=simulator", "env._target_=sims.Nim", "algo=maskable_ppo", "vec.n_envs=2")
SHORT = ("--config-dir", USER_CONF, "algo.n_steps=8", "algo.batch_size=16", "train.steps=16")


@pytest.fixture
def script(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    header = "import numpy as np\n\ndef play(observations, masks):\n    n = len(observations)\n"
    return lambda body: Path("cheat.py").write_text(f"{header}    {body}\n")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return np.ones(n, int)", "1, which the game's action mask forbids"),
        ("masks[:] = True; return np.ones(n, int)", "1, which the game's action mask forbids"),
        ("return np.full(n, 2)", r"2, which is not in Discrete\(2\)"),
        ("return np.full(n, -1)", "-1, which is not in"),
        ("return np.full(n, 0.5)", "0.5, which is not in"),
        ("return np.full(n, np.nan)", "nan, which is not in"),
        ("return [None] * n", "as numbers"),
    ],
)
def test_a_scripts_illegal_move_is_stopped(script, body, expected):
    script(body)
    with (
        envs_of(*NIM, "+env.stones=1", "versus.opponents=cheat.play") as envs,
        pytest.raises(UserError, match=rf"The player cheat\.play .*{expected}"),
    ):
        envs.reset()


@pytest.mark.slow
def test_it_is_stopped_in_either_seat_of_a_tournament(script, tmp_path, capsys):
    script("return np.full(n, 1 if observations[0, 0] == 1 else 0)")
    run = train(tmp_path / "run", *SHORT, *NIM, "versus.opponents=one")
    for opponents in ("[cheat.play]", "[cheat.play,one]"):
        message = failure(capsys, "evaluate", f"run={run.path}", f"opponents={opponents}", "episodes=20")
        assert "The player cheat.play made the illegal move 1" in message


@pytest.mark.slow
def test_a_run_that_ignored_masks_is_stopped_where_they_count(tmp_path, capsys):
    endless = ("+env.stones=1000", "algo=ppo", "train.ignore_masks=true", "versus.opponents=one")
    careless = train(tmp_path / "careless", *SHORT, *(word for word in NIM if "algo" not in word), *endless)
    run = train(tmp_path / "run", *SHORT, *NIM, "versus.opponents=one")
    message = failure(
        capsys, "evaluate", f"run={run.path}", f"opponents={careless.path}", "deterministic=false"
    )
    assert f"{careless.path} made the illegal move 1" in message


@pytest.mark.parametrize(
    ("space", "mask", "legal", "illegal"),
    [
        (spaces.Discrete(3), None, 2.0, 3),
        (spaces.MultiDiscrete([2, 3]), [1, 1, 0, 1, 1], [0, 2], [1, 0]),
        (spaces.MultiDiscrete([2, 3]), None, [1, 2], [2, 1]),
        (spaces.MultiBinary(2), [1, 0, 1, 1], [False, True], [True, True]),
        (spaces.Box(-0.7, 0.7, (2,)), None, [0.7, -0.7], [0, 0.8]),
        (spaces.Box(0, 5, (1,), np.uint8), None, [5], [256]),
    ],
)
def test_every_kind_of_action_is_checked(space, mask, legal, illegal):
    masks = mask and np.array([mask, mask], bool)
    assert all(space.contains(move) for move in legal_moves("bot", [legal, legal], space, masks, 2))
    with pytest.raises(UserError, match="bot made the illegal move"):
        legal_moves("bot", [legal, illegal], space, masks, 2)
