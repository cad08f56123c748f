import numpy as np
import pytest
import torch

from research.config.folders import Folders
from research.pcgrl import problems, representations
from research.runs.checkpoints import read_archive
from tests.harness import TINY_ZELDA, USER_CONF, model, rows, train

pytestmark = pytest.mark.slow

USER = f"--config-dir={USER_CONF}"


def final(run, name):
    return run.read_summary()["scores"][name]["mean"]


def test_cartpole_learns(tmp_path):
    assert final(train(tmp_path / "run", "+experiment=cartpole", "eval.final_episodes=20"), "return") > 450


def test_pendulum_learns(tmp_path):
    overrides = ("+experiment=pendulum", "eval.final_episodes=20")
    assert final(train(tmp_path / "run", *overrides), "return") > -250


def test_quickstart_makes_playable_levels_in_a_fraction_of_its_steps(tmp_path):
    overrides = ("+experiment=quickstart", "train.steps=3e6", "train.minutes=null", "eval.final_episodes=200")
    assert final(train(tmp_path / "run", *overrides), "playable") >= 0.9


@pytest.mark.parametrize(
    "overrides",
    [
        ("algo=a2c", "algo.learning_rate=3e-3"),
        ("algo=recurrent_ppo", "algo.lstm_size=16", "algo.n_epochs=3"),
        ("algo=dqn", "algo.learning_starts=100", "algo.train_freq=2"),
    ],
)
def test_the_other_algorithms_learn_to_repeat_a_cue(tmp_path, overrides):
    common = ("+experiment=counting", USER, "train.steps=2000", "algo.gamma=0", "eval.deterministic=true")
    assert final(train(tmp_path / "run", *common, *overrides, "eval.final_episodes=10"), "return") == 5


@pytest.mark.parametrize(
    "experiment",
    [
        pytest.param(name, marks=[pytest.mark.external] if "godot" in name else [])
        for name in Folders().choices("experiment")
    ],
)
def test_every_experiment_trains(tmp_path, experiment, request):
    if "godot" in experiment:
        request.getfixturevalue("godot")
    small = ("vec.n_envs=2", "train.steps=8", "eval.final_episodes=2", "eval.max_steps=10")
    has_replay = experiment in ("pendulum", "half_cheetah")
    rollout = ("algo.learning_starts=2", "algo.train_freq=1") if has_replay else ("algo.n_steps=4",)
    # A schedule would have reached 0 by the only update.
    learning = ("algo.learning_rate=1e-3",)
    run = train(tmp_path / "run", f"+experiment={experiment}", *small, *rollout, *learning)
    first, last = (
        read_archive(path, ["policy"])["policy"] for path in reversed(run.checkpoints.newest_first())
    )
    assert any(not np.array_equal(first[name], last[name]) for name in first)
    assert np.isfinite(final(run, "return"))


@pytest.mark.parametrize("representation", representations.BUILT_IN)
@pytest.mark.parametrize("problem", problems.NAMES)
def test_every_pair_of_problem_and_representation_trains(problem, representation):
    pair = (f"env.problem={problem}", f"env.representation={representation}", "env.width=6", "env.height=5")
    wrappers = "[one_hot]" if representation in ("wide", "cellular") else "[crop,one_hot]"
    ppo = model(
        *pair,
        f"wrappers={wrappers}",
        "vec.n_envs=4",
        "algo.n_steps=8",
        "algo.batch_size=32",
        "algo.n_epochs=1",
    )
    before = ppo.policy.parameters_to_vector()
    after = ppo.learn(32).policy.parameters_to_vector()
    assert np.isfinite(after).all()
    assert not np.array_equal(before, after)


@pytest.mark.parametrize("shape", ["[20,24,3]", "[3,20,24]"])
def test_a_policy_learns_from_camera_images(tmp_path, shape):
    overrides = (
        "+experiment=counting",
        USER,
        "env=screen",
        f"env.shape={shape}",
        "policy=cnn",
        "+env.cued=true",
        "policy.filters=[4]",
        "policy.strides=[2]",
        "policy.features=16",
        "algo.gamma=0",
        "algo.learning_rate=1e-3",
        "train.steps=640",
    )
    run = train(tmp_path / "run", *overrides, "eval.final_episodes=20", "eval.deterministic=true")
    # Each step pays 1 for naming the bright half of the picture, so a blind policy earns half as much.
    assert final(run, "return") > 0.9 * final(run, "length")


def layers(policy):
    return [tuple(tensor.shape) for name, tensor in policy.named_parameters() if name.endswith("weight")]


def test_the_published_networks_have_the_published_layers():
    assert layers(model("+experiment=binary_narrow_paper").policy) == [
        (32, 1, 3, 3), (64, 32, 3, 3), (64, 64, 3, 3), (512, 64 * 4 * 4), (3, 512), (1, 512),
    ]  # fmt: skip
    assert layers(model("+experiment=binary_wide_paper").policy) == [
        (32, 1, 3, 3), (64, 32, 3, 3), *[(64, 64, 3, 3)] * 5, (2, 64, 3, 3),
        (64, 2, 3, 3), (64, 64, 3, 3), (64, 64, 1, 1), (1, 64 * 2 * 2),
    ]  # fmt: skip


def test_a_fully_convolutional_logit_belongs_to_the_cell_that_its_action_edits():
    overrides = ("env.problem=zelda", "policy.filters=[]", "policy.relu_logits=false")
    policy = model("+experiment=binary_wide_paper", *overrides).policy
    layer = policy.features_extractor.convolutions[0]
    with torch.no_grad():
        layer.weight.zero_()
        layer.weight[5, 2, 1, 1] = 1  # Wants tile 5 wherever it sees tile 2.
    level = np.zeros((7, 11), int)
    level[4, 9] = 2
    assert policy.predict(np.eye(8, dtype=np.uint8)[level], deterministic=True)[0] == (4 * 11 + 9) * 8 + 5


def test_binary_wide_learns_and_every_step_of_it_changes_the_map(tmp_path):
    run = train(tmp_path / "run", "+experiment=binary_wide", "train.steps=5e4", "eval.final_episodes=50")
    assert final(run, "success") >= 0.5
    assert final(run, "changes") == final(run, "length")


def test_per_cell_changes_the_map_on_standardised_observations_too(tmp_path):
    tiny = ("train.steps=1", "wrappers.normalize.observations=true", "eval.final_episodes=20")
    run = train(tmp_path / "run", "+experiment=binary_wide", *tiny)
    assert final(run, "changes") == final(run, "length")
    assert rows(run)[0]["train/entropy_loss"] == pytest.approx(-np.log(14 * 14), abs=0.2)


def test_schedules_follow_the_steps_and_stop_at_their_end(tmp_path):
    schedules = [f"algo.{name}={{start:0.4,end:0}}" for name in ("clip_range", "ent_coef")]
    run = train(tmp_path / "run", *TINY_ZELDA, "train.steps=320", *schedules)
    for name in ("train/clip_range", "train/ent_coef"):
        assert [row[name] for row in rows(run)] == pytest.approx([0.24, 0.08, 0])


def test_the_best_checkpoint_is_the_best_evaluated_one_with_its_own_statistics(tmp_path):
    overrides = (
        "wrappers.normalize.observations=true",
        "eval.every=128",
        "eval.episodes=4",
        "eval.metric=length",
    )
    run = train(tmp_path / "run", *TINY_ZELDA, *overrides)
    top = max(
        (row for row in rows(run) if "eval/mean_reward" in row),
        key=lambda row: (row["eval/mean_ep_length"], row["eval/mean_reward"]),
    )
    best, latest = run.checkpoints.load_best(["steps", "wrappers"]), run.checkpoints.load_latest(["wrappers"])
    assert best["steps"] == top["step"] < 1024
    counts = [parts["wrappers"]["normalize"]["moments"][""]["count"] for parts in (best, latest)]
    assert best["steps"] < counts[0] < counts[1]


@pytest.mark.filterwarnings("error:You have specified a mini-batch size")
@pytest.mark.parametrize("algo", ["ppo", "maskable_ppo"])
def test_a_rollout_need_not_divide_into_minibatches(tmp_path, algo):
    run = train(
        tmp_path / "run", "+experiment=zelda_narrow", f"algo={algo}", "vec.n_envs=3", "train.steps=48"
    )
    assert run.read_summary()["steps"] == 48
