import numpy as np
import pygame
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from research.envs.adapter import Sb3Adapter
from research.envs.stack import evaluation_stack
from research.envs.state import wrapper_states
from research.media.pictures import MAX_FRAMES, Clip
from research.pcgrl.batch import LevelBatch
from research.pcgrl.rules import make_rules
from research.wrappers.pcgrl import crop, one_hot
from tests.harness import config, stack

COUNTER = ("env=counter", "vec.n_envs=2")
ZEROS = np.zeros(2, int)


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 45), st.integers(0, 1000))
def test_crop_and_one_hot_equal_numpy(width, height, size, seed):
    engine = LevelBatch(make_rules("zelda", "narrow", width=width, height=height), 3)
    env = one_hot.Options(split_binary=False, paths=False).wrap(crop.Options(size).wrap(engine))
    env.reset(seed=seed)
    restarted, _ = env.reset(options={"reset_mask": np.array([False, True, False])})
    expected = [
        np.eye(8)[
            np.pad(level, size, constant_values=1)[y:, x:][size - size // 2 :, size - size // 2 :][
                :size, :size
            ]
        ]
        for level, (x, y) in zip(engine.levels, engine.cursors, strict=True)
    ]
    assert np.array_equal(restarted[1], expected[1])
    assert np.array_equal(
        env.reset(options={"map": engine.levels.copy(), "cursor": engine.cursors.copy()})[0], expected
    )


def test_a_two_tile_map_can_have_two_channels():
    observations, info = stack("wrappers=[one_hot]", "wrappers.one_hot.split_binary=true").reset(seed=0)
    assert np.array_equal(observations, np.eye(2)[info["map"]])


@pytest.mark.parametrize(("experiment", "truncates"), [("zelda_narrow", True), ("zelda_narrow_paper", False)])
def test_max_step_truncates_except_in_the_paper_presets(experiment, truncates):
    env = stack(
        f"+experiment={experiment}",
        "vec.n_envs=2",
        "wrappers=[render_monitor,max_step]",
        "wrappers.max_step.steps=3",
    )
    env.reset(seed=0)
    env.step(ZEROS)
    env.reset(options={"reset_mask": np.array([False, True])})
    env.step(ZEROS)
    _, _, terminated, truncated, info = env.step(ZEROS)
    assert truncated.tolist() == [truncates, False]
    assert terminated.tolist() == [not truncates, False]
    assert info["episode"]["l"][0] == 3


def test_a_termination_on_the_last_step_is_no_truncation():
    env = stack(*COUNTER, "env.length=1", "wrappers=[max_step]", "wrappers.max_step.steps=1")
    env.reset(seed=0)
    _, _, terminated, truncated, _ = env.step(ZEROS)
    assert terminated.all()
    assert not truncated.any()


def test_frame_stack_never_mixes_episodes():
    envs = Sb3Adapter(stack(*COUNTER, "wrappers=[frame_stack]", "wrappers.frame_stack.frames=3"))
    envs.set_options([{"length": 3}, {"length": 5}])
    envs.reset()
    for _ in range(3):
        observations, _, _, infos = envs.step(ZEROS)
    assert infos[0]["terminal_observation"][::2].tolist() == [1, 2, 3]
    assert observations[:, ::2].tolist() == [[0, 0, 0], [1, 2, 3]]


def test_normalize_counts_each_real_observation_once_and_reports_raw_returns():
    raw, scaled = Sb3Adapter(stack(*COUNTER)), Sb3Adapter(stack(*COUNTER, "wrappers=[normalize]"))
    for envs in (raw, scaled):
        envs.seed(0)
        envs.set_options([{"length": 3}, {"length": 7}])
    seen = list(raw.reset())
    scaled.reset()
    for _ in range(21):
        observations, _, _, infos = raw.step(ZEROS)
        seen += [*observations, *(info["terminal_observation"] for info in infos if "episode" in info)]
        standardised, _, _, scaled_infos = scaled.step(ZEROS)
        assert [info.get("episode") for info in scaled_infos] == [info.get("episode") for info in infos]
    mean, deviation = np.mean(seen, axis=0), np.std(seen, axis=0)
    assert standardised == pytest.approx((observations - mean) / deviation, abs=1e-3)


def test_normalize_divides_rewards_by_the_deviation_of_the_return():
    env = stack(
        *COUNTER,
        "env.length=99",
        "wrappers=[normalize]",
        "algo.gamma=0.5",
        "wrappers.normalize.reward_scale=3",
    )
    env.reset(seed=0)
    returns = [np.zeros(2)]
    for _ in range(50):
        _, rewards, _, _, info = env.step(ZEROS)
        returns.append(0.5 * returns[-1] + info["raw_reward"])
        if info["raw_reward"][0] and len(returns) > 10:
            assert rewards[0] == pytest.approx(3 / np.std(returns[1:]), rel=1e-3)


def test_a_frozen_normalizer_keeps_the_statistics_it_was_given():
    training = stack("wrappers=[normalize]", "vec.n_envs=2")
    training.reset(seed=0)
    evaluation = evaluation_stack(config("wrappers=[normalize]"), 2, wrapper_states(training))
    evaluation.reset(seed=1)
    evaluation.step(ZEROS)
    given, kept = (vars(env.moments["map"]) for env in (training.env, evaluation.env.env))
    assert given["mean"].any()
    assert np.array_equal(given["mean"], kept["mean"])


def test_the_monitor_films_whole_episodes_of_slot_0(tmp_path):
    monitor = stack(
        "+experiment=zelda_narrow_paper", "vec.n_envs=2", "wrappers.render_monitor.gif_seconds=1e-9"
    )
    clips = []
    monitor.on_clip = clips.append
    monitor.reset(seed=0)
    first = monitor.unwrapped.render_slot(0)
    while not monitor.step(np.array([2, 0]))[2][0]:
        assert not clips
    assert np.array_equal(clips[0].frames[0].pixels(), first)
    assert np.array_equal(clips[0].frames[-1].pixels(), monitor.unwrapped.render_slot(0))
    clips[0].save(tmp_path / "episode.gif")
    assert Image.open(tmp_path / "episode.gif").n_frames == len(clips[0].frames) > 15


def test_a_long_clip_is_thinned_but_keeps_its_ends():
    clip = Clip(lambda: np.full((1, 1, 3), step))
    for step in range(5000):
        clip.capture(last=step == 4999)
    assert MAX_FRAMES / 2 <= len(clip.frames) <= MAX_FRAMES
    assert (clip.frames[0].pixels().max(), clip.frames[-1].pixels().max()) == (0, 4999)


def test_the_window_shows_slot_0_until_it_is_closed():
    env = stack("vec.n_envs=2", "wrappers.render_monitor.window=true")
    env.reset(seed=0)
    env.step(ZEROS)
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert np.array_equal(shown, env.unwrapped.render_slot(0))
    env.close()
    assert pygame.display.get_surface() is None
