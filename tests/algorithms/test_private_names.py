"""SB3 may rename what is private. An override of a hook that is gone would then never be called."""

import ast
import inspect

import pytest
import sb3_contrib
import stable_baselines3 as sb3
from cloudpickle import cloudpickle
from gymnasium.spaces import Dict, Discrete
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy

from research.algorithms import sb3_private
from tests.harness import ROOT

# Each may use the private names of one library.
PRIVATE_HOMES = {"sb3_private.py", "hydra_private.py", "numba_private.py", "workers.py"}
# Python's own, which only look private.
PUBLIC = {"_replace", "_asdict", "_fields", "_make", "_exit", "_target_"}


def attributes(source):
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in PUBLIC


@pytest.mark.parametrize("hook", sb3_private.OVERRIDDEN)
def test_sb3_has_the_hooks_that_are_overridden(hook):
    assert any(hasattr(base, hook) for base in (sb3.DQN, ActorCriticPolicy, RolloutBuffer, BaseCallback))


def test_sb3_has_the_names_that_are_read_and_written():
    models = [sb3.DQN("MlpPolicy", "CartPole-v1", buffer_size=1)]
    models.append(sb3_contrib.RecurrentPPO("MlpLstmPolicy", "CartPole-v1"))
    for model in models:
        model.set_logger(None)
    her = sb3.HerReplayBuffer(1, Dict(goal=Discrete(2)), Discrete(2), None)
    holders = [part for model in models for part in (model, model.policy, model.policy.optimizer)]
    holders.append(cloudpickle)
    known = {name for holder in (*holders, her, next(models[0].policy.parameters())) for name in dir(holder)}
    used = {node.attr for node in attributes(inspect.getsource(sb3_private)) if is_private(node.attr)}
    assert used | set(sb3_private._NOT_THE_USERS) <= known


def foreign_private_names(source):
    """The private attributes that a module uses, except those that its classes use on themselves."""
    private = [node for node in attributes(source) if is_private(node.attr)]
    # Some operations of torch's published Core ATen set merely begin with an underscore.
    native = {node.attr for node in private if ast.unparse(node.value) in ("self", "cls", "super()", "aten")}
    return [ast.unparse(node) for node in private if node.attr not in native]


def test_no_other_module_reaches_into_another_modules_private_names():
    assert foreign_private_names("self._a = other._a + other._b") == ["other._b"]
    found = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in ROOT.glob("research/**/*.py")
        if path.name not in PRIVATE_HOMES
        for name in foreign_private_names(path.read_text("utf-8"))
    ]
    assert not found
