"""The surveys behind `level_features.routes`, against the reference's statistics and solvers."""

import numpy as np
import pytest

from research.pcgrl.routes import MOVES_UNIT, jumping, pushing, walking
from research.pcgrl.rules import make_rules
from tests.harness import stack
from tests.reference import records

pytestmark = pytest.mark.slow


def surveyed(problem):
    """Each recorded playable level's record, its cells, and their entries."""
    for record in records(f"stats_{problem}"):
        if record["playable"]:
            level = np.array(record["map"], np.uint8)
            height, width = level.shape
            rules = make_rules(problem, "narrow", width=width, height=height)
            stats = np.zeros(len(rules.goals), np.int32)
            work = rules.problem.workspace(width, height)
            rules.problem.measure(level, stats, work)
            out = np.zeros((level.size, rules.problem.survey_entries(width, height)), np.float32)
            rules.problem.survey(level, stats, rules.landmarks, rules.passable, out, work)
            yield record, level.ravel(), out


def test_zeldas_legs_add_up_to_its_path():
    legs = 3 * walking.PER_LANDMARK + np.array([0, walking.PER_LEG])
    for record, cells, out in surveyed("zelda"):
        assert MOVES_UNIT * out[0, legs + walking.LENGTH].sum() == record["stats"]["path-length"]
        assert out[cells == 3][0, legs + walking.NARROWNESS].tolist() == [1, 1]


def test_dave_arrives_no_later_than_the_solver():
    arrived = []
    for record, cells, out in surveyed("ddave"):
        onward = out[cells == 3][0, jumping.PER_LEG :]
        assert out[0, jumping.ARRIVES] == 1
        if onward[jumping.REACHED]:
            arrived.append(MOVES_UNIT * onward[jumping.MOVES] <= record["stats"]["sol-length"])
    assert len(arrived) > 140
    assert (
        np.mean(arrived) > 0.95
    )  # He goes on from where he first meets the key, which may be a worse state.


def test_a_lone_crate_takes_as_many_moves_as_the_solver_needs():
    lone = 0
    for record, cells, out in surveyed("sokoban"):
        assert out[0, pushing.STUCK_CRATES] == out[0, pushing.UNSERVED_TARGETS] == 0
        assert out[cells == 4, pushing.PUSHED].all()
        if record["stats"]["crate"] == 1:
            lone += 1
            assert MOVES_UNIT * out[cells == 4, pushing.QUICKEST] == record["stats"]["sol-length"]
    assert lone > 10


@pytest.mark.parametrize("problem", ["zelda", "sokoban", "ddave", "mdungeon", "binary"])
def test_the_entries_follow_each_edit(problem):
    features = ("wrappers=[level_features]", "wrappers.level_features.routes=true", f"env.problem={problem}")
    every = (*features, "wrappers.level_features.neighbours=true", "env.representation=wide", "vec.n_envs=8")
    edited, fresh = stack(*every), stack(*every)
    edited.reset(seed=0)
    edited.action_space.seed(0)
    actions = np.random.default_rng(0).integers(edited.single_action_space.n, size=(4, 8))
    observations, *_, info = [edited.step(row) for row in actions][-1]
    assert np.array_equal(observations, fresh.reset(options={"map": info["map"]})[0])


def test_without_positions_a_mirror_image_looks_the_same():
    env = stack(
        "+experiment=zelda_varied",
        "wrappers=[level_features]",
        "wrappers.level_features.paths=false",
        "vec.n_envs=2",
    )
    level = np.array(
        next(
            record["map"]
            for record in records("stats_zelda")
            if record["playable"] and len(record["map"]) == 7
        )
    )
    for y, x in np.ndindex(7, 11):
        views = env.reset(options={"map": [level, level[::-1, ::-1]], "cursor": [(x, y), (10 - x, 6 - y)]})[0]
        assert np.array_equal(*views)
