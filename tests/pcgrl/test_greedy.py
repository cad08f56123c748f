from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from research.pcgrl import greedy
from research.pcgrl.batch import LevelBatch
from research.pcgrl.rules import make_rules
from tests.harness import evaluated, refusal

ONE, BEGINNING = np.arange(1), np.ones(1, bool)


@given(st.sampled_from(["binary", "zelda"]), st.sampled_from(["narrow", "wide"]), st.integers(0, 1000))
def test_it_takes_the_edit_for_which_the_engine_pays_most(problem, representation, seed):
    rules = make_rules(problem, representation, width=4, height=3)
    seen, _ = LevelBatch(rules, 1).reset(seed=seed)
    with patch.object(greedy, "BATCH_CELLS", 50):
        (action,) = greedy.HillClimber(rules, 1, seed)(seen, None, ONE, BEGINNING)

    n_actions = rules.representation.action_space().n
    trials = LevelBatch(rules, n_actions)
    trials.reset(
        options={key: seen[key].repeat(n_actions, axis=0) for key in {"map", "cursor"} & seen.keys()}
    )
    rewards, edits = trials.step(np.arange(n_actions))[1], trials.changes > 0
    best = rewards[edits].max()
    if representation == "wide" or best > 0:
        assert (edits[action], rewards[action]) == (True, best)
    else:
        assert action == 0


def test_on_a_plateau_narrow_waits_a_step_for_each_cell():
    rules = make_rules("binary", "narrow", width=3, height=3)
    seen, _ = LevelBatch(rules, 1).reset(options={"map": np.zeros((1, 3, 3)), "cursor": [(1, 1)]})
    climber = greedy.HillClimber(rules, 1, 0)
    actions = [climber(seen, None, ONE, np.array([step in (0, 15)]))[0] for step in range(25)]
    assert np.flatnonzero(actions).tolist() == [9, 24]


def test_evaluate_shows_it_as_a_baseline(zelda_run, tmp_path, capsys):
    run = (f"run={zelda_run.path}", "episodes=20")
    scores = evaluated(tmp_path, *run)
    assert scores["greedy"]["return"]["low"] > max(scores["random"]["return"]["high"], 0)
    assert "greedy is a hill-climber" in capsys.readouterr().out
    for left_out in ("baseline=false", "greedy=false", "env.width=17"):
        assert "greedy" not in evaluated(tmp_path, *run, left_out)
    assert "narrow or wide" in refusal(capsys, "evaluate", *run, "greedy=true", "env.representation=turtle")
