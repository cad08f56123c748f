"""The engine against the reference programs' recorded outputs."""

import numpy as np
import pytest
from gymnasium.vector import VectorWrapper

from research.pcgrl import level_stats, problems, representations
from research.pcgrl.engine import Engine
from research.pcgrl.rules import make_rules
from research.wrappers import crop, one_hot
from tests.reference import records


@pytest.mark.parametrize("problem", problems.NAMES)
def test_statistics(problem):
    levels = records(f"stats_{problem}")
    assert len(levels) > 100
    for record in levels:
        assert level_stats(problem, record["map"]) == record["stats"]
        height, width = np.shape(record["map"])
        engine = Engine(make_rules(problem, "narrow", width=width, height=height), 1)
        engine.reset(options={"map": [record["map"]]})
        metrics = engine.step(np.array([0]))[4]["metrics"]
        assert metrics["playable"][0] == record["playable"]
        if "success" in record:
            assert metrics["success"][0] == record["success"]


class RecordedCursor(VectorWrapper):
    """The reference drew its cursors from another generator."""

    cursor = None

    def step(self, actions):
        observations, *rest = self.env.step(actions)
        if self.cursor is not None:
            observations["cursor"][0] = self.env.cursors[0] = self.cursor
        return observations, *rest


@pytest.mark.parametrize("representation", representations.NAMES)
@pytest.mark.parametrize("problem", problems.NAMES)
def test_episodes(problem, representation):
    episodes = [r for r in records(f"episodes_{problem}") if r["representation"] == representation]
    assert len(episodes) == 3
    for record in episodes:
        replay(record)


def replay(record):
    rules = make_rules(record["problem"], record["representation"], **record["config"])
    assert (rules.max_changes, rules.max_iterations) == (record["max_changes"], record["max_iterations"])
    engine = Engine(rules, 1)
    env = forced = RecordedCursor(engine)
    options = {"map": [record["start_map"]]}
    if record["crop_size"]:
        env = crop.Options(record["crop_size"]).wrap(env)
        options["cursor"] = [record["start_cursor"]]
    env = one_hot.Options(split_binary=False).wrap(env)

    observations, info = env.reset(options=options)
    stats = record["start_stats"]
    assert {name: info["metrics"][name][0] for name in stats} == stats
    if "start_obs" in record:
        assert observations[0].tolist() == record["start_obs"]
    for step in record["steps"]:
        forced.cursor = step["cursor"] if record["config"].get("random_tile") else None
        observations, rewards, terminated, truncated, info = env.step(np.array([step["action"]]))
        stats = step.get("stats", stats)
        assert {name: info["metrics"][name][0] for name in stats} == stats
        assert rewards[0] == pytest.approx(step["reward"], abs=1e-6)
        assert (terminated[0] or truncated[0]) == step["done"]
        assert info["metrics"]["changes"][0] == step["changes"]
        if record["crop_size"]:
            assert engine.cursors[0].tolist() == step["cursor"]
        if "obs" in step:
            assert observations[0].tolist() == step["obs"]
    assert info["map"][0].tolist() == record["final_map"]
    assert info["metrics"]["success"][0] == (record["end"] == "success")
    assert terminated[0] == (record["end"] in ("success", "changes"))
    assert truncated[0] == (record["end"] == "iterations")
