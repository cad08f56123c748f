"""Scores are the game's own, and callbacks reach the game, on the backends for users' environments."""

import re
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.atari_wrappers import ClipRewardEnv

from research import UserError
from research.backends import vecenv
from research.backends.gym_pcgrl import OldPcgrl
from research.backends.shared.backend import EnvironmentSpec
from research.backends.vecenv.batch import ForeignBatch
from research.backends.vecenv.gymnasium_game import GymnasiumGame
from research.backends.vecenv.sb3_game import Sb3Game
from research.envs.adapter import Sb3Adapter
from research.playing.episodes import play_episodes
from research.wrappers import max_step, render_monitor
from tests.harness import USER_CONF, config, envs_of, evaluated, stack, train
from tests.stand_ins.old_gym import OldLevel
from tests.user_conf import arcade

OWN = ("--config-dir", USER_CONF)
SINGLE = ("env=counter", "~env.length", "env._target_=arcade.game")
SHORT = ("vec.n_envs=2", "algo.n_steps=32", "algo.batch_size=64", "algo.n_epochs=1", "train.steps=64")
SPEC = EnvironmentSpec("dummy", 2, 1, None, seed=0, opponents=(), team_size=1)
ATARI = ["repeat", "lives", "fire", "clip"]
IN_ORDER = ["monitor", "gives_up", "repeat", "lives", "fire", "clip", "normalize"]


def gymnasium_batch(mode):
    return lambda names, **rules: ForeignBatch(
        GymnasiumGame(arcade.gymnasium_batch(2, mode, names, **rules), SPEC), SPEC
    )


BATCHES = {
    "factory": lambda names, **rules: SPEC.single_envs(lambda: arcade.game(names, **rules)),
    "env.wrappers": lambda names, **rules: replace(
        SPEC, env_wrappers=[arcade.WRAPPERS[name] for name in names]
    ).single_envs(lambda: arcade.Arcade(**rules)),
    "sb3": lambda names, **rules: ForeignBatch(Sb3Game(arcade.sb3_batch(2, names, **rules), SPEC), SPEC),
    **{mode.value: gymnasium_batch(mode) for mode in AutoresetMode},
}


def monitored(batch):
    return render_monitor.Options(gif_seconds=None, window=False).wrap(batch)


def always(action):
    return lambda observations, masks, slots, beginning: np.full(len(slots), action)


def plain_loop(names, action, **rules):
    """The return and the length of the first game, as the game itself has noted them."""
    env = arcade.game(names, **rules)
    env.reset(seed=0)
    while len(env.unwrapped.games) == 1:
        if any(env.step(action)[2:4]):
            env.reset()
    paid = env.unwrapped.games[0]
    return sum(paid), len(paid)


def scores_of(batch, action, count=5):
    episodes = play_episodes(monitored(batch), always(action), count, seed=0)
    return set(zip(episodes.scores["return"], episodes.scores["length"], strict=True))


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
@pytest.mark.parametrize("backend", BATCHES)
@settings(max_examples=25)
@given(
    chosen=st.sets(st.sampled_from(IN_ORDER)),
    lives=st.integers(1, 3),
    life=st.integers(8, 11),
    action=st.integers(0, 2),
)
def test_scores_are_those_of_a_plain_loop(backend, chosen, lives, life, action):
    names = [name for name in IN_ORDER if name in chosen and (name, backend) != ("lives", "NextStep")]
    with closing(BATCHES[backend](names, lives=lives, life=life)) as batch:
        assert scores_of(batch, action) == {plain_loop(names, action, lives=lives, life=life)}


@pytest.mark.slow
def test_scores_under_subproc_are_those_of_a_plain_loop():
    names = ["rounds", "normalize"]

    @settings(max_examples=8)
    @given(lives=st.integers(1, 3), life=st.integers(1, 5), action=st.integers(0, 2))
    def compare(lives, life, action):
        batch.set_slots("n_lives", lives, [0])
        batch.set_slots("life", life, [0])
        assert scores_of(batch, action, 2) == {plain_loop(names, action, lives=lives, life=life)}

    with closing(
        replace(SPEC, n_envs=1, worker_timeout=120).single_envs(partial(arcade.game, names))
    ) as batch:
        compare()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("names", [["monitor", *ATARI], ["monitor", "normalize"], ["monitor"]])
def test_scores_in_a_subproc_vec_env_are_those_of_a_plain_loop(names):
    with closing(ForeignBatch(Sb3Game(arcade.sb3_batch(2, names, in_workers=True), SPEC), SPEC)) as batch:
        assert scores_of(batch, 2) == {plain_loop(names, 2)}


@settings(max_examples=10)
@given(action=st.integers(0, 2), clipped=st.booleans())
def test_a_level_generator_of_the_old_interface_scores_as_in_a_plain_loop(action, clipped):
    def level():
        env = OldLevel("narrow")
        env.adjust_param(change_percentage=0.2)
        return env

    plain, paid, done = level(), [], False
    plain.reset()
    while not done:
        _, reward, done, _ = plain.step(action)
        paid.append(reward)
    spec = replace(SPEC, env_wrappers=[arcade.WRAPPERS["normalize"]] * clipped)
    assert scores_of(spec.single_envs(lambda: OldPcgrl(level(), None)), action) == {(sum(paid), len(paid))}


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
@pytest.mark.parametrize("backend", ["factory", "sb3", "SameStep"])
def test_the_learner_sees_each_life_end_and_a_limit_bounds_the_whole_game(backend):
    envs = Sb3Adapter(monitored(BATCHES[backend](["lives", "clip"], life=3)))
    envs.reset()
    steps = [envs.step(np.zeros(2, int)) for _ in range(7)]
    assert [rewards[0] != 0 and dones[0] for _, rewards, dones, _ in steps] == [0, 0, 1, 0, 1, 0, 1]
    ends = [infos[0] for _, _, dones, infos in steps if dones[0]]
    assert ["episode" in info for info in ends] == [False, False, True]
    assert [info["terminal_observation"][0] for info in ends[:2]] == [3, 6]

    limited = monitored(max_step.Options(4).wrap(BATCHES[backend](["lives"], life=3)))
    episodes = play_episodes(limited, always(0), 6, seed=0)
    assert episodes.cut_off.all()
    # The games after a cut begin with the step that the wrapper makes in its reset.
    assert set(zip(episodes.scores["return"], episodes.scores["length"], strict=True)) <= {(15, 5), (36, 8)}


@pytest.mark.parametrize(("wrapper", "score"), [("Doubles", 231), ("Rules", 21)])
def test_a_users_vector_wrapper_changes_the_score_only_if_it_says_so(wrapper, score):
    with closing(stack(*SINGLE, "vec.n_envs=2", f"+wrappers.mine._target_=arcade.{wrapper}")) as wrapped:
        assert play_episodes(wrapped, always(0), 3, seed=0).scores["return"].tolist() == [score] * 3


def test_a_monitor_makes_the_wrappers_inside_it_part_of_the_game():
    assert scores_of(BATCHES["env.wrappers"](["clip", "monitor", "normalize"]), 0) == {(21, 21)}


VALUES = st.recursive(
    st.one_of(
        st.none(),
        st.booleans(),
        st.integers(),
        st.floats(allow_nan=False),
        st.text(max_size=2),
        st.lists(st.integers(0, 3), max_size=2).map(np.array),
    ),
    lambda inner: st.dictionaries(st.sampled_from(["a", "_a", 1]), inner, max_size=2),
    max_leaves=3,
)
NAMES = ["a", "_a", 1, "metrics", "is_success", "raw_reward", "task", "game_goes_on", "active", "episode"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["factory", "sb3"])
@settings(max_examples=40)
@given(infos=st.lists(st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=3), min_size=2, max_size=3))
def test_callbacks_get_any_info_with_its_values(backend, infos):
    envs = Sb3Adapter(monitored(BATCHES[backend]([], lives=1, life=2, infos=infos)))
    envs.seed(0)
    envs.reset()
    for _ in range(4):
        _, _, dones, seen = envs.step(np.zeros(2, int))
        for slot, told in enumerate(envs.get_attr("told")):
            # The trainer states a success itself, from the last step's.
            names = told.keys() - {"active", "episode", "is_success"}
            np.testing.assert_equal(
                {name: seen[slot][name] for name in names}, {name: told[name] for name in names}
            )
            assert seen[slot].get("episode", {}).get("r") == (3 if dones[slot] else None)


def test_a_metric_keeps_its_fraction_and_counts_only_where_it_is_given():
    infos = [{"metrics": {"hits": 0, "rare": 4, "word": "a"}}, {"metrics": {"hits": 0.75, "rare": None}}, {}]
    scores = play_episodes(monitored(BATCHES["factory"]([], life=1, infos=infos)), always(0), 40, 0).scores
    assert {name: set(values[~np.isnan(values)]) for name, values in scores.items()} == {
        "return": {6},
        "length": {3},
        "hits": {0, 0.75},
        "rare": {4},
    }
    assert (np.isnan(scores["rare"]) == (scores["hits"] != 0)).all()


@pytest.mark.parametrize("backend", BATCHES)
def test_callbacks_reach_the_game_and_it_gets_a_small_seed(backend):
    envs = Sb3Adapter(monitored(BATCHES[backend](["clip"], infos=[{"ore": 3}])))
    for seed in range(8):
        envs.seed(seed)
        envs.reset()
        assert all(0 <= given < 2**31 for given in envs.get_attr("seed"))
    envs.set_attr("level", 5, [1])
    assert envs.get_attr("level") == [1, 5]
    assert envs.env_method("lives", indices=[0]) == [3]
    assert [info["ore"] for info in envs.step(np.zeros(2, int))[3]] == [3, 3]
    assert envs.env_is_wrapped(ClipRewardEnv) == [True, True]


def test_callbacks_reach_a_level_generator_of_the_old_interface(old_package):
    with envs_of(*old_package) as envs:
        envs.reset()
        envs.set_attr("max_changes", 7, [1])
        assert envs.get_attr("max_changes") == [2, 7]
        assert [info["max_changes"] for info in envs.step(np.zeros(2, int))[3]] == [2, 7]


def test_a_factory_that_hands_on_size_and_seed_gets_both():
    assert config("env=vecenv", "env._target_=arcade.pool").vec.n_envs == vecenv.DEFAULT_N_ENVS
    firsts = []
    for seed in range(2):
        with envs_of("env=vecenv", "env._target_=arcade.pool", "vec.n_envs=3", f"seed={seed}") as envs:
            firsts.append(envs.reset())
            envs.set_attr("speed", 2, [1])
            _, rewards, _, infos = envs.step(np.zeros(3, int))
            assert (rewards.tolist(), [info["env_id"] for info in infos]) == ([1, 2, 1], [0, 1, 2])
    assert not np.array_equal(*firsts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("env._target_=arcade.Pool vec.n_envs=8", "made 1 without being told"),
        ("env._target_=arcade.Pool", "whatever the seed is"),
        ("env._target_=arcade.Pool +env.num_envs=8 vec.n_envs=8", "whatever the seed is"),
        ("env._target_=arcade.sb3_batch +env.norm_obs=true vec.n_envs=1", "wrappers=[normalize]"),
        ("env._target_=arcade.sb3_batch +env.names=[observations] vec.n_envs=1", "wrappers=[normalize]"),
        ("env._target_=arcade.sb3_batch +env.names=[clip] +env.in_workers=true vec.n_envs=1", "Monitor"),
        (
            "env._target_=arcade.gymnasium_batch +env.mode=NextStep +env.names=[lives] vec.n_envs=1",
            "SAME_STEP",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_batch_that_would_give_a_wrong_result_is_refused(overrides, words):
    with pytest.raises(UserError) as error, closing(stack("env=vecenv", *overrides.split())) as batch:
        play_episodes(batch, always(0), 1, seed=0)
    assert words in str(error.value)


def test_statistics_of_observations_inside_a_users_game_are_refused():
    with pytest.raises(UserError, match="NormalizeObservation"):
        stack(*SINGLE, "+env.names=[observations]")


@pytest.mark.slow
def test_only_the_last_lesson_ranks_where_there_is_no_second_game():
    alone = ("env=vecenv", "env._target_=arcade.sb3_batch", "env.second_instance=false", "+env.life=1")
    stages = "[{parameters:{level:100},score:steps,reach:640},{parameters:{level:1}}]"
    lessons = ("wrappers=[lessons]", f"wrappers.lessons.stages={stages}")
    goal = ("eval.every=64", "train.steps=1280", "train.until.return=100")
    summary = train(Path("run"), *OWN, *alone, *SHORT, *lessons, *goal).read_summary()
    assert summary["stopped_by"] is None
    assert 6 <= summary["best"]["mean"] <= 66


@pytest.mark.slow
def test_a_table_says_how_many_episodes_were_cut_off_and_how_actions_were_chosen(tmp_path, capsys):
    played = ("eval.max_steps=5", "eval.final_episodes=3", "eval.deterministic=false")
    run = train(Path("run"), *OWN, *SINGLE, *SHORT, *played)
    assert run.read_summary()["evaluation"] == {"episodes": 3, "cut_off": 3, "deterministic": False}
    printed = capsys.readouterr().out
    assert re.search(r"cut off +. +3 .*Actions were sampled.*eval.max_steps=5", printed, re.DOTALL)

    result = evaluated(tmp_path, "run=run", "episodes=4", "deterministic=true", "eval.max_steps=21")
    assert (result["deterministic"], result["cut_off"]) == (True, {"policy": 0, "random": 0})
    printed = capsys.readouterr().out
    assert "best actions" in printed
    assert "cut off" not in printed


@pytest.mark.slow
def test_evaluating_keeps_the_pictures_of_the_run(tmp_path):
    mazes = ("env.problem=binary", "env.width=3", "env.height=3", "wrappers=[one_hot]")
    run = train(Path("run"), *mazes, *SHORT, "eval.final_episodes=16")
    before = {path: path.read_bytes() for path in run.media.iterdir()}
    evaluated(tmp_path, "run=run", "episodes=24", "baseline=false")
    assert {path: path.read_bytes() for path in before} == before
    assert len(list(run.media.iterdir())) > len(before)
