"""SB3's callbacks, replay buffers and zips meet `normalize` as they would a `VecNormalize`."""

import pickle
import shutil
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecFrameStack,
    VecNormalize,
    sync_envs_normalization,
    unwrap_vec_normalize,
)

from research import UserError, load_run
from research.algorithms.replay import ActiveReplay
from research.algorithms.replay_state import ReplayState
from research.algorithms.weights import get_weights
from research.backends.shared.vector.single_envs import SingleEnvs
from research.envs.adapter import Sb3Adapter
from research.envs.vec_normalize import with_vec_normalize
from research.playing.players import WrappedActor, load_opponent
from research.policies.convolutional import PartFeatures
from research.runs.checkpoints import parts_in, read_archive, write_archive
from research.runs.spaces import GameSpaces
from research.wrappers import frame_stack, normalize
from tests.algorithms.test_rollouts import Slow
from tests.harness import (
    USER_CONF,
    command,
    config,
    envs_of,
    failure,
    model,
    refusal,
    same_weights,
    stack,
    train,
    training_arguments,
    weights,
)
from tests.user_conf.gauges import Clock, Gauge

pytestmark = pytest.mark.slow

USER = f"--config-dir={USER_CONF}"
SB3 = "stable_baselines3.common.callbacks"
QUICK_PPO = ("algo.n_steps=32", "algo.batch_size=32", "algo.n_epochs=4", "algo.learning_rate=0.01")
SMALL_DQN = ("algo=dqn", "algo.buffer_size=200", "algo.batch_size=8", "policy.net_arch=[4]")
STACKED = ("wrappers=[normalize,frame_stack]", "wrappers.frame_stack.frames=2")


def game(name):
    return ("env=corridor", "~env.cells", f"env._target_=gauges.{name}", "vec.n_envs=2")


def custom_algorithm(name, **arguments):
    Path("conf/algo").mkdir(parents=True, exist_ok=True)
    lines = {"_target_": name, "learning_starts": 32, "buffer_size": 60, "batch_size": 8} | arguments
    Path("conf/algo/custom.yaml").write_text("".join(f"{key}: {value}\n" for key, value in lines.items()))
    for group in ("env", "wrappers"):
        shutil.copytree(USER_CONF / group, Path("conf", group))
    return ("--config-dir=conf", f"import_paths=[{USER_CONF}]", "algo=custom", "policy.net_arch=[4]")


def hindsight(**arguments):
    buffer = "stable_baselines3.HerReplayBuffer"
    return custom_algorithm("stable_baselines3.SAC", replay_buffer_class=buffer, **arguments)


def score(path, *wrappers):
    Path("conf/env").mkdir(parents=True, exist_ok=True)
    Path("conf/env/gauge.yaml").write_text("_target_: tests.user_conf.gauges.Gauge\n")
    changes = {"env": "gauge", "wrappers": list(wrappers)}
    if "frame_stack" in wrappers:
        changes["wrappers.frame_stack.frames"] = 2
    run = load_run(path, config_dir="conf", trust_zip=True, changes=changes)
    return run.evaluate(episodes=10, deterministic=True)["return"].mean


@pytest.fixture(scope="module", params=[("wrappers=[normalize]",), STACKED], ids=["alone", "stacked"])
def watched(request, tmp_path_factory):
    """A run under SB3's callbacks, and the wrappers that its zips need."""
    folder = tmp_path_factory.mktemp("watched")
    scoring = (
        f"_target_:{SB3}.EvalCallback,eval_env:{{_target_:gauges.Gauge}},eval_freq:256,verbose:0,warn:false"
    )
    scoring += f",log_path:'{folder}',best_model_save_path:'{folder}/best'"
    saving = f"_target_:{SB3}.CheckpointCallback,save_freq:128,save_path:'{folder}',save_vecnormalize:true"
    callbacks = (f"+callbacks.scoring={{{scoring}}}", f"+callbacks.saving={{{saving}}}")
    train(folder / "run", USER, *game("Gauge"), *request.param, *QUICK_PPO, *callbacks, "train.steps=512")
    return folder, ["frame_stack"] * (request.param == STACKED)


def test_sb3s_evaluation_and_the_model_that_it_saves_score_as_the_run_does(watched):
    folder, wrappers = watched
    assert load_run(folder / "run").evaluate(10, deterministic=True)["return"].mean > 7
    assert np.load(folder / "evaluations.npz")["results"].mean() > 7
    assert score(folder / "best" / "best_model.zip", *wrappers) > 7
    assert score(folder / "rl_model_512_steps.zip", "normalize", *wrappers) > 7


def test_sb3_alone_plays_a_checkpoint_with_the_statistics_beside_it(watched):
    folder, wrappers = watched
    file = folder / "rl_model_vecnormalize_512_steps.pkl"
    assert b"research" not in file.read_bytes()
    envs = VecNormalize.load(file, DummyVecEnv([Gauge]))
    envs.training = envs.norm_reward = False
    envs.save("again.pkl")
    envs = VecFrameStack(envs, 2) if wrappers else envs
    loaded = PPO.load(folder / "rl_model_512_steps.zip", envs)
    assert evaluate_policy(loaded, envs, warn=False)[0] > 7


def test_statistics_are_shared_between_environments_and_can_be_held_still():
    overrides = (*game("Gauge"), *STACKED)
    with envs_of(*overrides) as training, envs_of(*overrides, "seed=1") as other:
        training.reset()
        sync_envs_normalization(training, other)
        theirs, ours = unwrap_vec_normalize(training), unwrap_vec_normalize(other)
        ours.training = ours.norm_reward = False
        other.reset()
        seen, rewards, _, _ = other.step(np.ones(2, int))
    assert (ours.obs_rms.mean, ours.obs_rms.count) == (theirs.obs_rms.mean, theirs.obs_rms.count)
    np.testing.assert_array_equal(seen, ours.normalize_obs(ours.get_original_obs()))
    assert set(rewards) <= {0, 1}


def filled(built, steps):
    built.learning_starts = 2 * steps
    buffer = built.learn(steps).replay_buffer
    return [
        np.concatenate(getattr(buffer, name)[: buffer.pos])
        for name in ("observations", "next_observations", "rewards")
    ]


class ActiveDqn(DQN, ActiveReplay): ...


def replayed(batch, algorithm=ActiveDqn, stacks=False, **normalizing):
    """What a replay buffer holds after a few steps. Without `normalizing` options there is no `normalize`."""
    if normalizing:
        usual = {"pictures": True, "rewards": True, "gamma": 0.9, "raw_replay": True}
        batch = normalize.Options(**usual, **normalizing, reward_scale=2, clip=1).wrap(batch)
    if stacks:
        batch = frame_stack.Options(3, "last").wrap(batch)
    envs = with_vec_normalize(Sb3Adapter(batch))
    return filled(algorithm("MlpPolicy", envs, buffer_size=99, policy_kwargs={"net_arch": []}, seed=0), 24)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 5), st.booleans(), st.booleans(), st.booleans(), st.sampled_from([DQN, ActiveDqn]))
def test_a_replay_buffer_holds_what_it_would_without_normalize(
    length, picture, stacks, standardises, algorithm
):
    scaled, plain = (
        replayed(SingleEnvs(partial(Clock, length, picture), 2), algorithm, stacks, **options)
        for options in ({"observations": standardises}, {})
    )
    if picture and standardises:  # SB3 moves the channels of pictures only while they are bytes.
        scaled[:2] = [np.moveaxis(column, -1, 1) for column in scaled[:2]]
    np.testing.assert_equal(scaled, plain)


@pytest.mark.parametrize("stacks", [False, True])
def test_it_does_so_where_slots_idle(stacks):
    np.testing.assert_equal(
        replayed(Slow(), stacks=stacks, observations=True), replayed(Slow(), stacks=stacks)
    )


def test_it_does_so_for_a_picture_that_passes_beside_standardised_numbers():
    def camera():
        clock = Clock(picture=True)
        space = spaces.Dict(picture=clock.observation_space, number=spaces.Box(0, 255, (1,)))
        return TransformObservation(
            clock, lambda seen: {"picture": seen, "number": np.float32(seen[0, 0])}, space
        )

    options = config("wrappers=[normalize]", "wrappers.normalize.pictures=false").wrappers["normalize"]
    envs = with_vec_normalize(Sb3Adapter(options.wrap(SingleEnvs(camera, 1))))
    flat = {"features_extractor_class": PartFeatures}
    stored = (
        DQN("MultiInputPolicy", envs, buffer_size=6, policy_kwargs=flat)
        .learn(6)
        .replay_buffer.next_observations
    )
    assert stored["number"].ravel().tolist() == stored["picture"][:, 0, 0, 0, 0].tolist() == [1, 2, 200] * 2


def test_samples_are_scaled_by_the_present_statistics_and_frames_before_an_episode_stay_zero():
    built = model(*game("Clock"), *SMALL_DQN, *STACKED, "wrappers.normalize.reward_scale=2")
    filled(built, 24)
    normalizer = built.get_vec_normalize_env()
    samples = built.replay_buffer.sample(100, normalizer)
    zero, one, two = (np.arange(3) - normalizer.obs_rms.mean) / np.sqrt(normalizer.obs_rms.var)
    expected = np.array([[zero, one], [one, two], [0, zero]])
    np.testing.assert_allclose(np.unique(samples.observations, axis=0), expected, rtol=1e-5)
    rewards = 2 * np.array([100, 200, 300]) / np.sqrt(normalizer.ret_rms.var)
    np.testing.assert_allclose(np.unique(samples.rewards), rewards, rtol=1e-5)


@pytest.mark.parametrize("changed", ["observations", "rewards"])
def test_a_wrapper_that_changes_scaled_values_is_refused_under_replay_unless_accepted(capsys, changed):
    above = ("wrappers=[normalize]", f"+wrappers.shift={{_target_:gauges.Shifted,{changed}:0.5}}")
    overrides = (USER, *game("Clock"), *SMALL_DQN, *above, "algo.learning_starts=8", "train.steps=16")
    assert "raw_replay=false" in failure(capsys, "train", *training_arguments("refused", *overrides))
    run = train(Path("run"), *overrides, "wrappers.normalize.raw_replay=false")
    stored = run.checkpoints.load_latest(["learner"])["learner"]["replay"]["arrays"]
    assert max(stored["next_observations"].max(), stored["rewards"].max()) < 11


def as_format_2(run):
    """Leaves out what that format did not store."""
    path = run.checkpoints.newest_first()[0]
    parts = read_archive(path, parts_in(path))
    learner = parts["learner"]
    learner.pop("raw_observations", None)
    del learner["attributes"]["_last_original_obs"]
    learner["replay"] = {name: learner["replay"][name] for name in ("pos", "full", "arrays")}
    write_archive(path, parts)
    return learner["replay"]["arrays"]


def test_a_buffer_of_scaled_values_is_unscaled_on_resuming_and_samples_as_it_did():
    overrides = (USER, *game("Clock"), *SMALL_DQN, *STACKED)
    run = train(Path("run"), *overrides, "wrappers.normalize.raw_replay=false", "train.steps=24")
    scaled = as_format_2(run)
    moments = run.checkpoints.load_latest(["wrappers"])["wrappers"]["normalize"]["moments"][""]
    command("train", "resume=run", "wrappers.normalize.raw_replay=true", "train.steps=32")
    stored = run.checkpoints.load_latest(["learner"])["learner"]["replay"]["arrays"]
    raw = {name: rows[:12] for name, rows in stored.items()}
    is_padding = scaled["observations"] == 0
    again = np.where(
        is_padding, raw["observations"], (raw["observations"] - moments["mean"]) / moments["var"] ** 0.5
    )
    np.testing.assert_allclose(again, scaled["observations"], atol=1e-5)
    assert raw["rewards"].max() > 100


@pytest.mark.parametrize("case", ["hindsight", "hindsight with infos", "custom buffer"])
def test_a_run_with_another_replay_buffer_resumes_exactly(monkeypatch, case):
    if case == "custom buffer":
        overrides = custom_algorithm("stable_baselines3.SAC", replay_buffer_class="gauges.Counting")
        overrides += ("env=counter", "+env.continuous=true", "vec.n_envs=2")
    else:
        has_infos = "infos" in case
        overrides = hindsight(replay_buffer_kwargs={"copy_info_dict": has_infos})
        overrides += (*game("SavedWalk"), f"+env.reads_info={has_infos}")
    overrides += ("wrappers=[normalize,interrupt]", "train.steps=80")
    whole = train(Path("whole"), *overrides)
    with monkeypatch.context() as patched:
        patched.setenv("INTERRUPT_AT", "33")
        pieces = train(Path("pieces"), *overrides)
    assert not same_weights(whole, pieces)
    command("train", "resume=pieces")
    assert same_weights(whole, pieces)


@pytest.mark.parametrize("is_old", [False, True])
def test_hindsight_takes_no_goal_from_another_episode_when_the_game_starts_afresh(is_old):
    run = train(Path("run"), *hindsight(), *game("Walk"), "train.steps=40")
    if is_old:
        as_format_2(run)
    command("train", "resume=run", "train.steps=56")
    table = run.checkpoints.load_latest(["learner"])["learner"]["replay"]["further"]["attributes"]
    assert table["ep_length"][1][:28, 0].tolist() == [7] * 14 + [6] * 6 + [7] * 7 + [0]


def test_reading_a_large_buffer_from_its_checkpoint_takes_no_second_copy(monkeypatch):
    monkeypatch.setattr("research.runs.checkpoints._BLOCK_BYTES", 50_000)
    overrides = (*game("Clock"), "+env.picture=true", *SMALL_DQN, "algo.buffer_size=100000")
    saved, restored = (model(*overrides).replay_buffer for _ in range(2))
    saved.pos, saved.next_observations[:49_999] = (
        49_999,
        np.random.default_rng(0).integers(256, size=(49_999, 2, 1, 6, 6)),
    )
    write_archive(Path("buffer.npz"), {"learner": {"replay": ReplayState(saved, None).get()}})
    tracemalloc.start()
    ReplayState(restored, None).set(read_archive(Path("buffer.npz"), ["learner"])["learner"]["replay"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(restored.next_observations, saved.next_observations)
    assert peak < saved.observations.nbytes / 4


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """A model and its statistics, from SB3 alone."""
    folder = tmp_path_factory.mktemp("foreign")
    envs = VecNormalize(DummyVecEnv([Gauge] * 2))
    settings = {"n_steps": 32, "batch_size": 32, "n_epochs": 4, "learning_rate": 0.01, "seed": 0}
    PPO("MlpPolicy", envs, policy_kwargs={"net_arch": [8]}, **settings).learn(512).save(folder / "model.zip")
    envs.save(folder / "statistics")
    return folder


def laid_out(foreign, zip_name, right=(), wrong=()):
    """Copies the zip, its statistics under the `right` names, and those of no training under the `wrong`."""
    shutil.copy(foreign / "model.zip", zip_name)
    for name in right:
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(foreign / "statistics", name)
    for name in wrong:
        VecNormalize(DummyVecEnv([Gauge])).save(name)
    return zip_name


@pytest.mark.parametrize(
    ("zip_name", "right", "wrong"),
    [
        ("ppo.zip", "vec_normalize.pkl", []),
        ("ppo.zip", "anything.PKL", []),
        ("best_model.zip", "Gauge-v0/vecnormalize.pkl", []),
        (
            "m_20_steps.zip",
            "m_vecnormalize_20_steps.pkl",
            ["m_vecnormalize_200_steps.pkl", "vecnormalize.pkl"],
        ),
    ],
)
def test_a_zip_plays_with_the_statistics_beside_it(foreign, zip_name, right, wrong):
    Path("buffer.pkl").write_bytes(pickle.dumps([1, 2]))
    assert score(laid_out(foreign, zip_name, [right], wrong)) > 7


@pytest.mark.parametrize(
    ("wrong", "message"), [([], "are not beside it"), (["a.pkl", "b.pkl"], "several VecNormalize files")]
)
def test_a_zip_whose_statistics_are_missing_or_in_doubt_is_refused(foreign, wrong, message):
    with pytest.raises(UserError, match=message):
        score(laid_out(foreign, "ppo.zip", wrong=wrong))


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


@pytest.mark.parametrize("content", [b"", b"\x80\x04cut off", pickle.dumps(Trap())])
def test_a_file_that_holds_no_statistics_is_refused_and_runs_no_code(foreign, content):
    Path("vecnormalize.pkl").write_bytes(content)
    with pytest.raises(UserError, match=r"vecnormalize\.pkl"):
        score(laid_out(foreign, "ppo.zip"))
    assert not Path("sprung").exists()


def test_a_zip_takes_its_statistics_along_as_an_opponent(foreign):
    player = load_opponent(
        laid_out(foreign, "ppo.zip", ["ppo.pkl"]), config(*game("Gauge"), "trust_zip=true")
    )
    actor = WrappedActor(player, GameSpaces.of(stack(*game("Gauge"))), 2, deterministic=True)
    assert actor(np.float32([[95], [105]]), None, np.arange(2), np.ones(2, bool)).tolist() == [0, 1]


def test_init_from_takes_a_zips_statistics_and_those_of_its_export(foreign, capsys):
    still = (
        USER,
        *game("Gauge"),
        *QUICK_PPO,
        "policy.net_arch=[8]",
        "policy.activation=tanh",
        "train.steps=1",
    )
    still += ("algo.learning_rate=0", "trust_zip=true")
    first = f"init_from={laid_out(foreign, 'ppo.zip', ['vecnormalize.pkl'])}"
    assert "Add normalize" in refusal(capsys, "train", *training_arguments("raw", *still, first))
    train(Path("first"), *still, first, "wrappers=[normalize]")
    load_run("first").export("export.zip", target="sb3")
    assert score("export.zip") > 7
    run = train(Path("second"), *still, "init_from=export.zip", "wrappers=[normalize]")
    np.testing.assert_equal(weights(run), get_weights(PPO.load("ppo.zip").policy))
    assert run.checkpoints.load_latest(["wrappers"])["wrappers"]["normalize"]["moments"][""]["count"] > 640


@pytest.mark.parametrize(("before", "after"), [("[normalize]", "[]"), ("[]", "[normalize]")])
def test_init_from_refuses_to_change_what_the_weights_see(capsys, before, after):
    overrides = (USER, *game("Gauge"), *QUICK_PPO, "train.steps=1")
    train(Path("first"), *overrides, f"wrappers={before}")
    second = training_arguments("second", *overrides, f"wrappers={after}", "init_from=first")
    assert "wrappers.normalize.observations=" in refusal(capsys, "train", *second)
