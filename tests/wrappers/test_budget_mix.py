import numpy as np
import pytest

from research import UserError
from research.envs.stack import evaluation_stack
from tests.harness import config, envs_of, stack

MIXED = (
    *("env.width=5", "env.height=2", "env.change_percentage=0.4", "vec.n_envs=3"),
    *("wrappers=[budget_mix]", "wrappers.budget_mix.change_percentages=[0.2,1,null]"),
)


@pytest.mark.parametrize("vec", ["batched", "dummy"])
@pytest.mark.parametrize(
    ("edits", "score", "expected"), [(True, "changes", [2, 10, 4]), (False, "l", [20, 100, 40])]
)
def test_slots_keep_their_own_budgets_of_changes_and_steps(vec, edits, score, expected):
    found, generator = [set(), set(), set()], np.random.default_rng(0)
    with envs_of(*MIXED, f"vec={vec}") as envs:
        envs.reset()
        for _ in range(200):
            for slot, info in enumerate(envs.step(generator.integers(3, size=3) * edits)[3]):
                found[slot] |= {info["episode"][score]} if "episode" in info else set()
    assert list(map(max, found)) == expected


def test_evaluation_keeps_to_the_configured_budget():
    observations, _ = evaluation_stack(config(*MIXED), 3, {}).reset(seed=0)
    assert observations["changes_left"].ravel().tolist() == [4, 4, 4]


@pytest.mark.parametrize("budgets", [[1, 0, 1], [1.5, 1, 1], [1]])
def test_a_budget_is_a_count_for_each_slot(budgets):
    with pytest.raises(UserError, match="max_changes"):
        stack(*MIXED).reset(options={"max_changes": budgets})


def test_one_budget_needs_no_brackets():
    observations, _ = stack(*MIXED[:-1], "wrappers.budget_mix.change_percentages=0.5").reset(seed=0)
    assert observations["changes_left"].ravel().tolist() == [5, 5, 5]
