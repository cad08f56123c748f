"""What a run's `metrics.jsonl` holds under each name."""

from pathlib import Path

import pytest

from tests.harness import USER_CONF, rows, train

pytestmark = pytest.mark.slow

CALLBACK = """
import gymnasium
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor

def make():
    game = Monitor(gymnasium.make("CartPole-v1", max_episode_steps=3))
    return EvalCallback(game, eval_freq=8, n_eval_episodes=1, verbose=0)
"""


def test_an_eval_callback_stays_out_of_the_runs_own_evaluations():
    Path("short_eval.py").write_text(CALLBACK)
    game = ("env=gymnasium", "env.id=CartPole-v1", "vec.n_envs=2", "algo.n_steps=8", "algo.batch_size=16")
    both = ("+callbacks.short._target_=short_eval.make", "eval.every=16", "eval.episodes=2")
    logged = rows(train(Path("run"), f"--config-dir={USER_CONF}", *game, *both, "train.steps=64"))
    assert {row["short_eval/mean_reward"] for row in logged if "short_eval/mean_reward" in row} == {3}
    assert min(row["eval/mean_reward"] for row in logged if "eval/mean_reward" in row) > 3
