"""The engine against the reference programs' recorded outputs."""

import numpy as np
import pytest
from gymnasium.vector import VectorWrapper

from research.pcgrl import level_stats, problems
from research.pcgrl.batch import LevelBatch
from research.pcgrl.rules import make_rules
from research.wrappers import max_step
from research.wrappers.pcgrl import conditional_reward, crop, one_hot
from tests.reference import records

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("problem", problems.NAMES)
def test_statistics(problem):
    levels = records(f"stats_{problem}")
    assert len(levels) > 100
    for record in levels:
        assert level_stats(problem, record["map"]) == record["stats"]
        height, width = np.shape(record["map"])
        engine = LevelBatch(make_rules(problem, "narrow", width=width, height=height), 1)
        engine.reset(options={"map": [record["map"]]})
        metrics = engine.step(np.array([0]))[4]["metrics"]
        assert metrics["playable"][0] == record["playable"]
        if "success" in record:
            assert metrics["success"][0] == record["success"]


@pytest.mark.parametrize(
    ("problem", "letters"),
    [("sokoban", "LRUD"), ("sokoban_ctrl", "LRUD"), ("mdungeon", "LRUD"), ("ddave", ".LRU"), ("smb", ".RUJ")],
)
def test_solvers_make_the_same_pops_and_moves(problem, letters):
    for record in records(f"stats_{problem}"):
        trace = make_rules(problem, "wide").problem.trace(np.array(record["map"], np.uint8))
        expected = record["solver"] or {"stages": [], "moves": ""}
        assert trace.pops == [stage["pops"] for stage in expected["stages"]]
        assert "".join(letters[action] for action in trace.actions) == expected["moves"]


class RecordedCursor(VectorWrapper):
    """The reference drew its cursors from another generator."""

    cursor = None

    def step(self, actions):
        observations, *rest = self.env.step(actions)
        if self.cursor is not None:
            observations["cursor"][0] = self.env.cursors[0] = self.cursor
        return observations, *rest


@pytest.mark.parametrize("problem", problems.NAMES)
def test_episodes(problem):
    episodes = records(f"episodes_{problem}")
    assert len(episodes) == (20 if problem.endswith("_ctrl") else 18)
    for record in episodes:
        replay(record)


def as_recorded(record):
    """The stack that the reference had, with its quirks switched on."""
    config = dict(record["config"])
    limit, two_planes = config.pop("max_step", None), config.pop("ca_action", False)
    rules = make_rules(record["problem"], record["representation"], inverted_settling=True, **config)
    assert (rules.max_changes, rules.max_iterations) == (record["max_changes"], record["max_iterations"])
    env = forced = RecordedCursor(LevelBatch(rules, 1))
    if record["crop_size"]:
        env = crop.Options(record["crop_size"]).wrap(env)
    env = one_hot.Options(split_binary=record["representation"] == "cellular", paths=False).wrap(env)
    if limit:
        env = max_step.Options(limit).wrap(env)
    if "controls" in record:
        show = "values" if two_planes else "sign"
        quirks = {"controls": record["controls"], "show": show, "inverted_ranges": True, "lagging_view": True}
        env = conditional_reward.Options(
            tolerance={}, targets={}, unplayable_loss=0, success="targets", **quirks
        ).wrap(env)
        assert list(env.single_observation_space.shape) == record["obs_shape"]
    return env, forced


def assert_shows(observation, planes, image):
    expected = np.tile(planes, (*observation.shape[:2], 1))
    np.testing.assert_allclose(observation[..., : len(planes)], expected, rtol=0, atol=1e-6)
    if image is not None:
        assert observation[..., len(planes) :].tolist() == image


def replay(record):
    env, forced = as_recorded(record)
    options = {"map": record["start_map"], **record.get("targets", {})}
    if record["crop_size"]:
        options["cursor"] = record["start_cursor"]
    observations, info = env.reset(options={name: [value] for name, value in options.items()})
    stats = record["start_stats"]
    assert {name: info["metrics"][name][0] for name in stats} == stats
    assert_shows(observations[0], record.get("start_control", []), record.get("start_obs"))
    if "start_loss" in record:
        assert info["metrics"]["loss"][0] == pytest.approx(record["start_loss"], abs=1e-6)

    for step in record["steps"]:
        forced.cursor = step["cursor"] if record["config"].get("random_tile") else None
        observations, rewards, terminated, truncated, info = env.step(np.array([step["action"]]))
        stats = step.get("stats", stats)
        assert {name: info["metrics"][name][0] for name in stats} == stats
        assert rewards[0] == pytest.approx(step["reward"], abs=1e-6)
        assert (terminated[0] or truncated[0]) == step["done"]
        if "changes" in step:
            assert info["metrics"]["changes"][0] == step["changes"]
        if record["crop_size"]:
            assert env.unwrapped.cursors[0].tolist() == step["cursor"]
        assert_shows(observations[0], step.get("control", []), step.get("obs"))

    assert info["map"][0].tolist() == record["final_map"]
    assert terminated[0] == (record["end"] in ("success", "changes", "targets"))
    assert truncated[0] == (record["end"] in ("iterations", "max_step", "ticks"))
    if "controls" not in record:
        assert info["metrics"]["success"][0] == (record["end"] == "success")
