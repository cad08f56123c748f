"""Users can write backends and wrappers with public names alone."""

import ast
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import research
from tests.harness import QUIET, ROOT

PAGE = (ROOT / "docs" / "extending.md").read_text("utf-8")
PUBLIC = (
    "research",
    "research.backends",
    "research.backends.levels",
    "research.pcgrl",
    "research.wrappers",
    "research.wrappers.pcgrl",
)
TINY = (*QUIET, "vec.n_envs=4", "algo.n_steps=8", "algo.batch_size=16", "algo.learning_rate=0.01")
BACKENDS = '''
from dataclasses import dataclass

import gymnasium
import numpy as np
from gymnasium import spaces

from research.backends import AgentGroup, Backend, Game, GroupResult, KindOptions, worlds_batch

PAY = {"cat": 1.0, "mouse": 10.0}


class Chase(Game):
    """Each kind is paid its own amount on each of three steps."""

    restarts_itself = False

    def __init__(self, n_worlds):
        self.n_worlds = n_worlds
        self.agent_groups = {kind: AgentGroup(2, spaces.Box(0, 3, (1,)), spaces.Discrete(2)) for kind in PAY}
        self.clocks = [0] * n_worlds

    def restart(self, seeds, options):
        for world in seeds:
            self.clocks[world] = 0
        return [self.results(world) for world in seeds]

    def advance(self, actions):
        for world in actions:
            self.clocks[world] += 1
        return [self.results(world) for world in actions]

    def results(self, world):
        seen = np.full((2, 1), self.clocks[world], np.float32)
        ended = np.full(2, self.clocks[world] == 3)
        return {
            kind: GroupResult(seen, ~ended, np.full(2, pay), ended, np.zeros(2, bool))
            for kind, pay in PAY.items()
        }

    def close(self):
        pass


@dataclass(frozen=True)
class ChaseBackend(KindOptions):
    def make(self, spec):
        return worlds_batch(Chase(spec.n_envs), spec, self)


class Unfinished(Backend):
    pass


class NoBatch(Backend):
    def make(self, spec):
        return gymnasium.make_vec("CartPole-v1")
'''


@pytest.fixture
def load():
    """Loads configs from a folder with the manual's backend and those above."""
    Path("my_conf/env").mkdir(parents=True)
    for name in ("my_conf/my_backend.py", "my_conf/env/corridors.yaml"):
        Path(name).write_text(re.search(rf"`{name}`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL)[1])
    Path("my_conf/more_backends.py").write_text(BACKENDS)
    Path("my_conf/env/chase.yaml").write_text("_target_: more_backends.ChaseBackend\ntrain: all\nothers: {}")
    for name in ("Unfinished", "NoBatch"):
        Path(f"my_conf/env/{name.lower()}.yaml").write_text(f"_target_: more_backends.{name}")
    return lambda *overrides: research.load_config(*TINY, *overrides, config_dir="my_conf")


@pytest.mark.slow
def test_the_manuals_backend_learns_its_game_and_resumes_exactly(load):
    whole = research.run_experiment(load("env=corridors", "env.length=3", "train.steps=640"), "whole")
    assert whole.evaluate(episodes=4, deterministic=True)["return"].mean == -3
    for steps in (320, 640):
        research.run_experiment(load("env=corridors", "env.length=3", f"train.steps={steps}"), "parts")
    with np.load("whole/checkpoints/best.npz") as one, np.load("parts/checkpoints/best.npz") as other:
        weights = [name for name in one if name.startswith("policy")]
        assert weights
        for name in weights:
            np.testing.assert_array_equal(one[name], other[name])


@pytest.mark.slow
def test_a_game_of_shared_worlds_trains_and_scores_each_kind(load):
    run = research.run_experiment(load("env=chase", "vec=batched", "train.steps=128"), "run")
    returns = {kind: learner.evaluate(episodes=4)["return"].mean for kind, learner in run.kinds.items()}
    assert returns == {"cat": 3, "mouse": 30}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env=unfinished"], "lacks the method make"),
        (["env=nobatch", "vec=batched"], "must make a research.backends.Batch"),
        (["env=corridors", "+env.lenght=3"], "Did you mean env.length"),
        (["env=corridors", "+env.wrappers=[gymnasium.wrappers.ClipAction]"], "vec=batched has none"),
        (["env=corridors", "vec=subproc"], "Use vec=batched"),
    ],
)
def test_a_backend_that_does_not_fit_is_refused(load, overrides, message):
    with pytest.raises(research.UserError, match=message):
        research.make_vec_envs(load(*overrides))


def test_the_built_in_wrappers_import_only_public_names_and_their_schemas():
    namespaces = [import_module(name) for name in PUBLIC]
    private = set()
    for file in (ROOT / "research" / "wrappers").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if not isinstance(node, ast.ImportFrom) or not node.module.startswith("research."):
                continue
            # `planes` is public as a whole.
            if node.module.startswith(
                ("research.wrappers", "research.core.options", "research.pcgrl.planes")
            ):
                continue
            for name in {alias.name for alias in node.names} - {"WrapperOptions"}:
                used = getattr(__import__(node.module, fromlist=[name]), name)
                if not any(name in space.__all__ and getattr(space, name) is used for space in namespaces):
                    private.add(f"{node.module}.{name}")
    assert not private


@pytest.mark.parametrize("namespace", ["research.backends", "research.wrappers"])
def test_the_manual_names_all_that_is_public(namespace):
    assert not [name for name in import_module(namespace).__all__ if not re.search(rf"\b{name}\b", PAGE)]
