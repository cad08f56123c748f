"""Every algorithm and policy on a GPU, where there is one."""

from pathlib import Path

import numpy as np
import pytest
import torch

from research import load_run
from tests.harness import USER_CONF, command, rows, train, weights
from tests.runs.record_stored import COMMON, PPO, REPLAY, RUNS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]

CONTINUOUS = ("env=counter", "+env.continuous=true")
# These need files or an engine. Imitation and several learners have tests of their own below.
LEFT_OUT = ("imitating", "lessons", "mixture", "game_file", "arena", "several_learners")
CASES = {name: overrides for name, overrides in RUNS.items() if name not in LEFT_OUT} | {
    "gsde": (*CONTINUOUS, *PPO, "algo.use_sde=true"),
    "td3": (*CONTINUOUS, *REPLAY, "algo=td3"),
    "tqc": (*CONTINUOUS, *REPLAY, "algo=tqc"),
    "crossq": (*CONTINUOUS, *REPLAY, "algo=crossq"),
    "rnd": ("env=counter", *PPO, "exploration=rnd", "exploration.scope=episode", "exploration.batch_size=16"),
    "qrdqn": ("env=counter", *REPLAY, "algo=qrdqn"),
    "memory": ("env=pettingzoo", "env._target_=riddles.Recall", *PPO, "algo=maskable_ppo", "policy.memory=8"),
    "mixed": ("env=corridor", "~env.cells", "env._target_=riddles.Archer", *PPO, "algo=maskable_ppo"),
    "entities": ("env=corridor", "~env.cells", "env._target_=riddles.Crowd", *PPO),
    "own_parts": ("env=counter", "policy=wide", "algo=predicting", "callbacks=[tally]", *PPO),
}


@pytest.mark.parametrize("case", CASES)
def test_it_trains_resumes_and_then_plays_on_either_device(case):
    run = train(Path("run"), f"--config-dir={USER_CONF}", *COMMON, *CASES[case], "device=cuda")
    before = weights(run)
    torch.cuda.reset_peak_memory_stats()
    at_rest = torch.cuda.memory_allocated()
    command("train", "resume=run", "train.steps=256")
    assert torch.cuda.max_memory_allocated() > at_rest
    assert rows(run)[-1]["step"] >= 256
    assert any(not np.array_equal(before[name], layer) for name, layer in weights(run).items())

    lengths = [load_run("run", device=device).evaluate(4)["length"].mean for device in ("cuda", "cpu")]
    assert lengths[0] == pytest.approx(lengths[1], rel=0.5)
    assert load_run("run", device="cuda").export("policy.onnx").is_file()


@pytest.mark.parametrize("case", ["memory", "mixed", "entities", "gsde"])
def test_it_imitates_and_resumes(case):
    overrides = (f"--config-dir={USER_CONF}", *COMMON, *CASES[case], "device=cuda")
    train(Path("first"), *overrides)
    command("evaluate", "run=first", "device=cuda", "episodes=9", "record=own.episodes")
    both = ("imitation=gail", "imitation.epochs=2", "imitation.cloning_weight=1", "imitation.fade=1")
    run = train(Path("run"), *overrides, *both, "imitation.demos=own.episodes")
    command("train", "resume=run", "train.steps=256")
    assert {"imitation/cloning_loss", "imitation/discriminator_loss"} <= rows(run)[-1].keys()


def test_several_learners_train_and_resume():
    game = (
        "env=pettingzoo",
        "env._target_=riddles.Penalty",
        "env.train=all",
        "versus.opponents=[current,pool]",
    )
    run = train(Path("run"), f"--config-dir={USER_CONF}", *COMMON, *game, *PPO, "vec.n_envs=4", "device=cuda")
    command("train", "resume=run", "train.steps=256")
    assert {"train/striker/loss", "train/keeper/loss"} <= rows(run)[-1].keys()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_training_evaluating_and_exporting_leave_the_callers_cuda_generators_alone(device):
    def settings():
        states = [state.tolist() for state in torch.cuda.get_rng_state_all()]
        return states, torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark

    torch.cuda.manual_seed_all(1234)
    torch.rand(3, device="cuda")
    before = settings()
    train(Path("run"), f"--config-dir={USER_CONF}", *COMMON, *CASES["gsde"], f"device={device}")
    assert settings() == before
    run = load_run("run", device=device)
    first = run.evaluate(4, deterministic=False)["return"].mean
    assert settings() == before
    run.export("policy.onnx")
    run.export("model.zip", target="sb3")
    assert settings() == before

    torch.cuda.manual_seed_all(5678)
    assert run.evaluate(4, deterministic=False)["return"].mean == first
