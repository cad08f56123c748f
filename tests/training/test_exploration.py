"""exploration=counts and exploration=rnd"""

from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research import load_run
from research.config.schemas.exploration import Counts
from research.core.errors import UserError
from research.training.exploration.counts import COUNT, WATCHED_STEPS, Visits
from research.training.exploration.sight import Seen
from tests.harness import (
    USER_CONF,
    command,
    envs_of,
    refusal,
    rows,
    same_weights,
    train,
    training_arguments,
    untimed_rows,
)

USER = f"--config-dir={USER_CONF}"
LINE = ("env=corridor", "~env.cells", "env._target_=wanderers.Line", "vec.n_envs=1")
ONLY_BONUS = ("exploration.weight=1", "exploration.game_reward_weight=0")
NEW_IN_EPISODE = (
    "exploration=counts",
    "exploration.scope=episode",
    "exploration.first_only=true",
    *ONLY_BONUS,
)
PPO = ("algo.n_steps=8", "algo.batch_size=16", "algo.n_epochs=1")
DQN = ("algo=dqn", "algo.learning_starts=40", "algo.buffer_size=120", "algo.batch_size=8")
# It reaches the cells 0, 1, 2, 1, 2, 3, 2, 1, 0.
WALK = (0, 1, 1, 0, 1, 1, 0, 0, 0)
FIRST_VISITS = [0, 1, 1, 0, 0, 1, 0, 0, 0]


def paid(envs, actions):
    return [float(envs.step(np.full(envs.num_envs, action))[1][0]) for action in actions]


def walked(*overrides, episodes=1):
    """The rewards of the last of some walks."""
    with envs_of(*LINE, f"+env.length={len(WALK)}", *overrides) as envs:
        envs.reset()
        return paid(envs, WALK * episodes)[-len(WALK) :]


def visits(scope="run", max_places=10_000):
    return Visits(Counts(1, 1, scope, [], [], None, max_places, first_only=False), n_slots=3)


def counted(table, places, slot=0):
    seen = Seen(np.full(len(places), slot), [np.array(places).reshape(len(places), -1)], {})
    return table.count(seen, is_step=True).tolist()


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans(), st.integers(-3, 3), st.sampled_from([0, 2**40]))))
def test_visits_are_counted_as_a_dict_would(steps):
    over_run, by_episode = visits(), visits("episode")
    in_run, in_episode = Counter(), [Counter() for _ in range(3)]
    for slot, restarts, *place in steps:
        if restarts:
            over_run.begin_episodes([slot])
            by_episode.begin_episodes([slot])
            in_episode[slot].clear()
        for table, expected in ((over_run, in_run), (by_episode, in_episode[slot])):
            expected[tuple(place)] += 1
            assert counted(table, [place], slot) == [expected[tuple(place)]]


def test_a_full_table_forgets_what_was_not_visited_for_longest():
    table = visits(max_places=800)
    for turn in range(200):
        assert counted(table, [-1, *range(50 * turn, 50 * turn + 50)]) == [turn + 1, *[1] * 50]
    assert len(table.get_state()["entries"]) == 800
    assert counted(table, [9999, 0]) == [2, 1]


def test_the_nth_visit_of_a_run_pays_the_root_of_its_share_beside_the_games_reward():
    weights = ("exploration.weight=0.5", "exploration.game_reward_weight=2", "+env.wage=3")
    # Before the second walk's first step, the cells 0 to 3 have had 4, 3, 3 and 1 visits.
    numbers = np.array([5, 4, 4, 5, 5, 2, 6, 6, 6])
    assert walked("exploration=counts", *weights, episodes=2) == pytest.approx(6 + 0.5 / np.sqrt(numbers))


@pytest.mark.parametrize(
    "overrides",
    [
        ("+env.form=choice",),
        ("+env.form=grid", "wrappers=[frame_stack,normalize]", "wrappers.normalize.rewards=false"),
        ("+env.form=grid", "wrappers=[one_hot_grid]"),
        ("+env.form=dict", "exploration.parts=cell"),
        ("+env.form=vector", "exploration.cell_size=1000"),
        *[("+env.form=dict", f"exploration.info={name}") for name in ("cell", "pair", "room", "player")],
        ("+env.form=dict", "exploration.info=[player.x,metres]", "exploration.cell_size=1"),
    ],
)
def test_each_place_pays_once_in_each_episode(overrides):
    assert walked(*NEW_IN_EPISODE, *overrides, episodes=2) == FIRST_VISITS


@pytest.mark.parametrize("form", ["vector", "flags", "picture"])
def test_fractions_and_pictures_are_cut_into_places_once_they_have_been_watched(form):
    assert not any(walked(*NEW_IN_EPISODE, f"+env.form={form}"))
    assert (
        walked(*NEW_IN_EPISODE, f"+env.form={form}", episodes=WATCHED_STEPS // len(WALK) + 2) == FIRST_VISITS
    )


def test_a_step_without_the_entry_pays_nothing():
    assert walked(*NEW_IN_EPISODE, "exploration.info=odd") == [0, 1, 0, 0, 0, 1, 0, 0, 0]


def test_an_entry_is_found_in_a_users_batch_and_in_a_native_one():
    game = ("env=vecenv", "env._target_=wanderers.lines", "vec.n_envs=2", "exploration.info=pair")
    with envs_of(*game, *NEW_IN_EPISODE) as envs:
        envs.reset()
        assert paid(envs, WALK[1:]) == [1, 1, 0, 0, 1, 0, 0, 1]  # Its reset tells nothing about the start.
    game = ("env.representation=wide", "wrappers=[one_hot]", "vec.n_envs=1", "exploration.info=map")
    with envs_of(*game, *NEW_IN_EPISODE) as envs:
        envs.reset()
        assert sorted(paid(envs, [0, 1, 0, 1])) == [0, 0, 0, 1]  # One cell has two tiles.


def test_the_predictors_error_falls_where_the_agent_has_been():
    learning = ("exploration=rnd", "exploration.batch_size=8", "exploration.learning_rate=0.003", *ONLY_BONUS)
    with envs_of(*LINE, "+env.form=grid", "+env.length=1000", *learning) as envs:
        envs.reset()
        at_home = paid(envs, (1, 0) * 200)
        known, *new = paid(envs, [1] * 5)
    assert at_home[0] == pytest.approx(1)
    assert max(known, *at_home[-10:]) < 0.1 < 0.5 < min(new) <= 1


def test_within_an_episode_the_error_pays_only_for_first_visits():
    rewards = walked("exploration=rnd", "exploration.scope=episode", *ONLY_BONUS, episodes=2)
    assert [reward > 0 for reward in rewards] == FIRST_VISITS


def test_idle_slots_are_neither_paid_nor_counted():
    def n_visits():
        return envs.stack.env.get_state()["visits"]["entries"][:, COUNT].sum()

    game = ("env=pettingzoo", "env._target_=riddles.Recall", "vec.n_envs=1", "algo=maskable_ppo")
    with envs_of(*game, "exploration=counts", "exploration.cell_size=1", *ONLY_BONUS) as envs:
        envs.reset()
        n_idle = 0
        for _ in range(40):
            before = n_visits()
            _, rewards, dones, infos = envs.step(envs.action_masks().argmax(axis=1))
            active = [info.get("active", True) for info in infos]
            assert (rewards > 0).tolist() == active
            assert dones.any() or n_visits() - before == sum(active)
            n_idle += active.count(False)
        assert n_idle


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("cel", r"has not reported 'cel'. Its info has: cell, .*player\.x"),
        ("metres", "holds fractions.*exploration.cell_size"),
        ("trail", "has 2 values, where it had 1"),
        ("game", "holds a Line"),
    ],
)
def test_an_entry_that_makes_no_place_is_refused(entry, message):
    with pytest.raises(UserError, match=message):
        walked(*NEW_IN_EPISODE, f"exploration.info={entry}", episodes=12)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("exploration.weight=1",), "exploration=counts or exploration=rnd"),
        (("exploration=counts", "exploration.parts=cell"), "needs a dict observation"),
        (("exploration=counts", "exploration.parts=cel", "+env.form=dict"), "Did you mean cell?"),
        (("exploration=counts", "exploration.max_places=1e15"), "GB"),
        (
            (
                "exploration=counts",
                "+env.form=flags",
                "wrappers=[normalize]",
                "+wrappers.late._target_=wanderers.Scorer",
            ),
            "wrappers.late defines the score",
        ),
    ],
)
def test_options_that_cannot_work_are_refused_before_a_run_is_made(capsys, overrides, message):
    assert message in refusal(capsys, "train", *training_arguments("run", USER, *LINE, *overrides))
    assert not Path("run", "config.yaml").exists()


def test_gail_may_not_scale_the_bonus_away():
    with pytest.raises(UserError, match=r"set exploration\.game_reward_weight"):
        envs_of(*LINE, "exploration=counts", "imitation=gail", "imitation.game_reward_weight=0")


def test_minigrid_reports_success_only_at_the_goal():
    game = ("env.id=minigrid:MiniGrid-Empty-5x5-v0", "+env.kwargs.max_steps=6", "vec.n_envs=2")
    with envs_of("+experiment=multi_room", *game) as envs:
        envs.reset()
        # The second agent only turns.
        infos = [envs.step(np.array([action, 0]))[3] for action in (2, 2, 1, 2, 2, 0)]
    assert (infos[4][0]["episode"]["success"], infos[5][1]["episode"]["success"]) == (True, False)
    assert infos[5][1]["episode"]["r"] == 0


@pytest.mark.slow
def test_the_bonus_finds_a_reward_that_chance_does_not_and_stays_out_of_all_scores():
    game = (*LINE, "+env.falls_home=true", "+env.length=11", "vec.n_envs=8", "eval.final_episodes=20")
    game += ("+env.form=grid", "wrappers=[one_hot_grid]", "wrappers.one_hot_grid.largest=1")
    learning = ("algo.n_steps=16", "algo.learning_rate=0.003", "algo.gamma=0.8", "train.steps=3000")
    plain = train(Path("plain"), USER, *game, *learning)
    run = train(Path("run"), USER, *game, *learning, *NEW_IN_EPISODE[:3], "exploration.weight=0.1")
    assert plain.read_summary()["scores"]["return"]["mean"] < 0.1
    assert 0.9 < run.read_summary()["scores"]["return"]["mean"] <= 1
    last = rows(run)[-1]
    assert 0.5 < last["rollout/ep_rew_mean"] <= 1
    assert 0.5 < last["exploration/new_share"] == pytest.approx(10 * last["exploration/bonus"])
    assert "exploration" not in run.checkpoints.load_best(["wrappers"])["wrappers"]
    assert load_run("run").evaluate(5)["return"].mean <= 1
    graph = onnxruntime.InferenceSession(load_run("run").export("policy.onnx"))
    assert [given.shape[1:] for given in graph.get_inputs()] == [[3, 4, 1]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("at", "overrides"),
    [
        (37, (*PPO, "exploration=counts", "exploration.scope=episode", "policy.memory=4")),
        (
            110,
            (
                *PPO,
                "exploration=counts",
                "exploration.max_places=8",
                "algo=recurrent_ppo",
                "algo.lstm_size=4",
            ),
        ),
        (37, (*DQN, "exploration=rnd", "exploration.batch_size=7", "exploration.info=metres")),
    ],
)
def test_an_interrupted_run_ends_with_the_same_weights_and_rows(monkeypatch, at, overrides):
    game = (*LINE, "+env.form=vector", "vec.n_envs=2", "wrappers=[normalize,interrupt]")
    overrides = (USER, *game, *overrides, "exploration.weight=1", "train.steps=288", "train.log_every=50")
    whole = train(Path("whole"), *overrides)
    with monkeypatch.context() as patched:
        patched.setenv("INTERRUPT_AT", str(at))
        parts = train(Path("parts"), *overrides)
    assert parts.read_summary()["status"] == "interrupted"
    command("train", "resume=parts")
    assert same_weights(whole, parts)
    assert untimed_rows(parts) == untimed_rows(whole)
    assert rows(whole)[-1]["exploration/bonus"] > 0


@pytest.mark.slow
def test_each_learner_has_places_of_its_own():
    game = ("env=pettingzoo", "env._target_=riddles.Signal", "env.train=all", "vec.n_envs=8")
    run = train(Path("run"), USER, *game, *PPO, "exploration=counts", "train.steps=400", "train.log_every=1")
    command("train", "resume=run", "train.steps=800")
    last = rows(run)[-1]
    assert (last["exploration/speaker/places"], last["exploration/listener/places"]) == (2, 4)
