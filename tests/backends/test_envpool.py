from contextlib import closing
from itertools import chain

import envpool
import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from research import UserError
from research.core.contract import game_seed, slot_seeds
from research.core.rows import parts_of, take_rows
from research.envs.stack import evaluation_stack, training_stack
from research.envs.stepper import Stepper
from research.playing.episodes import play_episodes
from tests.harness import config, evaluated, refusal, stack, train

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")
SHORT = ("vec.n_envs=4", "algo.n_steps=16", "algo.batch_size=32", "train.steps=128")
CLONING = ("imitation=bc", "imitation.demos=played.episodes", "imitation.epochs=1")
WITH_LIVES = {"episodic_life": True, "reward_clip": True}


def game(name, n_envs=3, **kwargs):
    options = [f"+env.kwargs.{key}={value}" for key, value in kwargs.items()]
    return config("env=envpool", f"env.id={name}", f"vec.n_envs={n_envs}", *options)


def values(observation):
    return np.concatenate([np.ravel(part) for _, part in sorted(parts_of(observation).items())]).tolist()


def our_steps(envs, seed, actions):
    """For each slot, all its first observations and transitions. Also the scores of its episodes."""
    stepper = Stepper(envs)
    observations, _ = stepper.reset(seed)
    seen = [[values(take_rows(observations, slot))] for slot in range(envs.num_envs)]
    scores = [[] for _ in seen]
    for chosen in actions:
        observations, rewards, terminated, truncated, info = stepper.step(chosen)
        for slot, steps in enumerate(seen):
            last = values(take_rows(observations, slot))
            steps.append((last, rewards[slot], terminated[slot], truncated[slot]))
            if "episode" in info and info["_episode"][slot]:
                scores[slot].append(info["episode"]["r"][slot])
        if (finished := terminated | truncated).any():
            stepper.restart(finished)
            for slot in np.flatnonzero(finished):
                seen[slot].append(values(take_rows(stepper.observations, slot)))
    return seen, scores


def plain_steps(name, seed, actions, **kwargs):
    """The same for one game, by the loop in EnvPool's manual, which spends a step on each reset."""
    pool = envpool.make_gymnasium(name, seed=game_seed(seed), **kwargs)
    seen = [values(take_rows(pool.reset()[0], 0))]
    scores = [0.0]
    for action in actions:
        observations, rewards, terminated, truncated, info = pool.step(action[None])
        seen.append((values(take_rows(observations, 0)), rewards[0], terminated[0], truncated[0]))
        scores[-1] += float(info.get("reward", rewards)[0])
        if terminated[0] or truncated[0]:
            if truncated[0] or info.get("terminated", [True])[0]:
                scores.append(0.0)
            seen.append(values(take_rows(pool.step(action[None])[0], 0)))
    return seen, scores[:-1]


def assert_as_plain_loop(name, seed, n_envs, n_steps, **kwargs):
    with closing(training_stack(game(name, n_envs, **kwargs))) as envs:
        envs.single_action_space.seed(0)
        actions = np.array(
            [[envs.single_action_space.sample() for _ in range(n_envs)] for _ in range(n_steps)]
        )
        seen, scores = our_steps(envs, seed, actions)
    for slot, slot_seed in enumerate(slot_seeds(seed, n_envs)):
        assert (seen[slot], scores[slot]) == plain_steps(name, slot_seed, actions[:, slot], **kwargs)
    return [step for steps in seen for step in steps if isinstance(step, tuple)], list(chain(*scores))


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "Hopper-v5", "FrozenLake-v1", "MiniGrid-DoorKey-5x5-v0", "WalkerWalk-v1"]
)
def test_the_games_are_those_of_a_plain_loop(name):
    steps, scores = assert_as_plain_loop(name, 5, 3, 45, max_episode_steps=14)
    assert len(scores) >= 3 and any(truncated for *_, truncated in steps)


@settings(max_examples=8)
@given(seed=st.integers(0, 2**80), n_envs=st.integers(1, 5))
def test_that_holds_for_any_seed_and_size(seed, n_envs):
    assert_as_plain_loop("CartPole-v1", seed, n_envs, 40, max_episode_steps=20)


@pytest.mark.slow
def test_atari_is_scored_by_whole_games_and_unclipped_points():
    small = {"img_height": 8, "img_width": 8, "stack_num": 1}
    steps, scores = assert_as_plain_loop("Qbert-v5", 0, 2, 450, **WITH_LIVES, **small)
    lives = sum(terminated for _, _, terminated, _ in steps)
    assert {reward for _, reward, _, _ in steps} == {0, 1}
    assert scores and lives >= 4 * len(scores) and max(scores) >= 25


def test_a_seed_repeats_its_games_whatever_the_threads():
    def first(envs, seed):
        return envs.reset(seed=seed)[0].tolist()

    with closing(stack("env=envpool", "vec.threads=1")) as one, closing(stack("env=envpool")) as other:
        starts = first(one, 0)
        assert first(one, None) != starts == first(one, 0) == first(other, 0)
        # Another run's, an evaluation's and a resumed run's.
        for seed in (1, 2**32, 1 << 64):
            assert not set(map(tuple, starts)) & set(map(tuple, first(one, seed)))


def test_evaluation_plays_each_slots_first_episode_and_then_rests_it():
    def push_left(observations, masks, slots, beginning):
        return np.zeros(len(slots), int)

    with closing(evaluation_stack(game("CartPole-v1"), 12, None)) as envs:
        returns = play_episodes(envs, push_left, 12, 7, quiet=True).scores["return"]
        _, rewards, *_ = envs.step(np.zeros(12, int))
    expected = [plain_steps("CartPole-v1", seed, np.zeros(15, int))[1][0] for seed in slot_seeds(7, 12)]
    assert returns.tolist() == expected and len(set(expected)) > 1 and not rewards.any()


@pytest.mark.parametrize("name", ["Hopper-v5", "HalfCheetah-v5", "Walker2d-v5"])
def test_mujocos_games_are_gymnasiums(name):
    original = gymnasium.make(name, reset_noise_scale=0.0)
    original.reset()
    original.action_space.seed(0)
    with closing(training_stack(game(name, 1, reset_noise_scale=0.0))) as envs:
        assert envs.single_observation_space == original.observation_space
        assert envs.single_action_space == original.action_space
        envs.reset(seed=0)
        for _ in range(10):
            action = original.action_space.sample()
            for ours, theirs in zip(envs.step(action[None])[:4], original.step(action), strict=False):
                assert np.allclose(ours[0], theirs, atol=1e-5)


def test_observations_lie_in_their_space():
    with closing(training_stack(game("LunarLander-v3"))) as envs:
        observations, _ = envs.reset(seed=0)
        assert observations.min() < 0 and all(row in envs.single_observation_space for row in observations)


@pytest.mark.parametrize("name", ["Play2048-v1", "Snake-v1"])
def test_a_games_legal_actions_are_its_mask(name):
    with closing(training_stack(game(name, 32))) as envs:
        masks = envs.reset(seed=0)[1]["action_mask"]
    seeds = [game_seed(seed) for seed in slot_seeds(0, 32)]
    observations, info = envpool.make_gymnasium(name, num_envs=32, seed=seeds).reset()
    assert np.array_equal(masks, info.get("legal_action_mask", parts_of(observations).get("action_mask")))
    assert not masks.all()


@pytest.mark.slow
def test_a_slot_is_drawn_or_the_reason_is_given(capsys):
    with closing(training_stack(game("CartPole-v1"))) as envs:
        envs.reset(seed=0)
        one, other = (envs.unwrapped.render_slot(slot) for slot in (0, 1))
    assert one.shape == (400, 600, 3) and not np.array_equal(one, other)
    with closing(training_stack(game("FrozenLake-v1"))) as envs:
        envs.reset(seed=0)
        assert envs.unwrapped.render_slot(0) is None
    assert "render not implemented" in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_resumes_is_recorded_and_plays_gymnasiums_version(tmp_path):
    run = train(tmp_path / "run", "env=envpool", "env.id=Hopper-v5", "wrappers=[normalize]", *SHORT)
    train(run.path, f"resume={run.path}", "train.steps=256")
    assert run.read_summary()["steps"] == 256
    scoring = (f"run={run.path}", "episodes=3", "baseline=false", "+env.kwargs.reset_noise_scale=0.0")
    ours = evaluated(tmp_path, *scoring, f"record={tmp_path / 'played.episodes'}")["policy"]
    theirs = evaluated(tmp_path, *scoring, "env=gymnasium")["policy"]
    assert ours["return"]["mean"] == pytest.approx(theirs["return"]["mean"], rel=1e-3)
    train(tmp_path / "clone", "env=envpool", "env.id=Hopper-v5", *SHORT, *CLONING)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["env.id=Hoper-v5"], "Did you mean Hopper-v5?"),
        (["env.id=ale_py:ALE/Pong-v5"], "Did you mean Pong-v5?"),
        (["env.wrappers=[gymnasium.wrappers.ClipReward]"], "env.wrappers"),
        (["env.id=LunarLander-v3", "+env.kwargs.enable_wind=true"], "no env.kwargs.enable_wind"),
        (["+env.kwargs.max_episode_steps=long"], "wrong type"),
        (["env.id=Hopper-v5", "+env.kwargs.xml_file=mine.xml"], "mine.xml"),
        (["env.id=MiniGrid-MultiRoom-N4-S5-v0"], "env.id=minigrid:MiniGrid-MultiRoom-N4-S5-v0"),
        (["vec=subproc"], "vec=batched"),
    ],
)
def test_what_envpool_cannot_do_is_refused_with_the_way_to_gymnasium(capsys, tmp_path, overrides, cause):
    message = refusal(capsys, "train", "env=envpool", *overrides, "hydra.run.dir=run")
    assert cause in message and "env=gymnasium env.id=" in message
    assert not (tmp_path / "run").exists()


def test_what_the_run_decides_is_refused():
    with pytest.raises(UserError, match=r"Use vec\.n_envs instead"):
        training_stack(game("CartPole-v1", num_envs=4))
    with pytest.raises(UserError, match="several players"):
        training_stack(game("TicTacToe-v1"))
    with closing(training_stack(game("CartPole-v1"))) as envs, pytest.raises(UserError, match="option low"):
        envs.reset(options={"low": np.zeros(3)})
