import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks

from research import UserError
from tests.harness import USER_CONF, command, envs_of, refusal, rows, same_weights, train

pytestmark = pytest.mark.slow

CLIMB = ("env=simulator", "env._target_=sims.Climb", "algo=maskable_ppo", "vec.n_envs=4")
NIM = ("env=simulator", "env._target_=sims.Nim", "algo=maskable_ppo", "vec.n_envs=2", "versus.opponents=one")
SHORT = ("algo.n_steps=8", "algo.batch_size=16", "algo.n_epochs=1", "train.steps=128", "train.log_every=1")
OWN = ("--config-dir", USER_CONF)


def highest_legal(envs):
    return 2 - get_action_masks(envs)[:, ::-1].argmax(axis=1)


def test_last_observations_and_totals_are_the_games_own():
    with envs_of(*CLIMB) as envs:
        envs.reset()
        heights, lengths, ends = np.zeros(4), np.zeros(4), 0
        for _ in range(20):
            actions = highest_legal(envs)
            heights, lengths = heights + actions + 1, lengths + 1
            observations, _, dones, infos = envs.step(actions)
            assert (dones == (heights >= 12)).all()
            for slot in dones.nonzero()[0]:
                assert infos[slot]["terminal_observation"][:2].tolist() == [heights[slot], lengths[slot]]
                assert infos[slot]["episode"] == {
                    "r": lengths[slot],
                    "l": lengths[slot],
                    "score": heights[slot],
                }
                ends += 1
            heights[dones] = lengths[dones] = 0
            assert (observations[:, 0] == heights).all()
        assert ends > 8


def test_observations_outlast_a_simulator_that_reuses_its_buffer():
    with envs_of(*CLIMB) as envs:
        first = envs.reset()
        envs.step(highest_legal(envs))
        assert not first[:, :2].any()


def test_rewards_are_shaped_from_the_score():
    shaping = (
        "env.reward_weight=0",
        "env.score_weight=2",
        "env.step_cost=0.5",
        "env.winning_score=5",
        "env.win_bonus=10",
    )
    with envs_of(*CLIMB, *shaping) as envs:
        heights = envs.reset()[:, 0]
        for _ in range(6):
            actions = highest_legal(envs)
            won = heights + actions + 1 >= 5
            observations, rewards, dones, infos = envs.step(actions)
            assert (dones == won).all()
            assert rewards == pytest.approx(2 * (actions + 1) - 0.5 + 10 * won)
            assert [info.get("is_success", False) for info in infos] == won.tolist()
            heights = observations[:, 0]


@pytest.mark.parametrize("vec", ["batched", "dummy"])
def test_attributes_and_methods_reach_the_simulator(vec):
    with envs_of(*CLIMB, f"vec={vec}", "+env.top=30") as envs:
        envs.reset()
        envs.set_attr("height", 7, indices=[1])
        assert envs.get_attr("height") == [0, 7, 0, 0]
        envs.set_attr("top", 40)
        assert envs.get_attr("top", [2]) == [40]
        assert len(envs.env_method("get_state")) == 4
        assert not envs.has_attr("absent")


def test_reset_options_reach_the_simulator_as_rows():
    teacher = ("wrappers=[uniform_targets]", "wrappers.uniform_targets.box.head_start=[3,5]")
    with envs_of(*CLIMB, *teacher) as envs:
        assert set(envs.reset()[:, 0]) <= {3, 4, 5}
    with (
        envs_of(*NIM, *teacher) as envs,
        pytest.raises(UserError, match=r"Nim\.reset must take .* head_start"),
    ):
        envs.reset()


def test_every_vec_trains_evaluates_and_records_the_same_run_without_an_illegal_action(tmp_path):
    duel = (
        "+experiment=duel_selfplay",
        "versus.opponents=[current,greedy]",
        "vec.n_envs=2",
        "policy.net_arch=[8]",
    )
    overrides = (*duel, *SHORT, "train.steps=48", "eval.final_episodes=2")
    runs = [train(tmp_path / vec, *overrides, f"vec={vec}") for vec in ("batched", "dummy", "subproc")]
    assert all(same_weights(runs[0], run) for run in runs)
    assert all(list(run.media.glob("episode-*.gif")) for run in runs)


@pytest.mark.parametrize(
    ("style", "vec"), [("info", "dummy"), ("method", "subproc"), ("observation", "dummy")]
)
def test_a_gymnasium_environments_masks_reach_training_and_evaluation(tmp_path, style, vec):
    strict = ("env=counter", "env._target_=sims.Strict", f"+env.style={style}", f"vec={vec}", "vec.n_envs=2")
    run = train(tmp_path / "run", *OWN, *strict, "algo=maskable_ppo", *SHORT)
    command("evaluate", f"run={run.path}", "episodes=4", "vec=dummy")
    assert {row["rollout/ep_rew_mean"] for row in rows(run)} == {0}


def test_the_stock_maskable_ppo_runs_on_make_vec_envs():
    with envs_of(*CLIMB) as envs:
        assert MaskablePPO("MlpPolicy", envs, n_steps=8, batch_size=32, n_epochs=1).learn(64).ep_info_buffer


def test_an_algorithm_that_ignores_masks_needs_permission(tmp_path, capsys):
    taxi = ("env=gymnasium", "env.id=Taxi-v4", "algo=ppo", *SHORT)
    message = refusal(capsys, "train", *taxi, f"hydra.run.dir={tmp_path / 'run'}")
    assert "algo=maskable_ppo" in message
    assert not (tmp_path / "run").exists()
    assert train(tmp_path / "run", *taxi, "train.ignore_masks=true").read_summary()["status"] == "finished"


def test_the_other_side_moves_inside_step_and_its_moves_count():
    with envs_of(*NIM) as envs:
        # Slot 0 begins. In slot 1, the opponent has already taken a stone.
        assert envs.reset().tolist() == [[7, 0], [6, 1]]
        observations, rewards, _, _ = envs.step(np.array([1, 1]))
        assert observations[:, 0].tolist() == [4, 3]
        assert rewards == pytest.approx([0.2, 0.2])
        observations, rewards, dones, infos = envs.step(np.array([1, 1]))
        assert dones.tolist() == [False, True]
        assert rewards == pytest.approx([0.2, -0.8])
        assert infos[1]["terminal_observation"].tolist() == [0, 1]
        assert (infos[1]["episode"]["win"], infos[1]["episode"]["loss"]) == (False, True)
        assert observations[1].tolist() == [7, 0]  # It has changed sides.


def test_simultaneous_sides_race_to_the_winning_score():
    higher = ("env=simulator", "env._target_=sims.Higher", "vec.n_envs=3", "versus.opponents=sims.middle")
    with envs_of(*higher, "env.winning_score=2", "env.score_weight=1", "env.win_bonus=5") as envs:
        envs.reset()
        assert envs.step(np.array([0, 1, 2]))[1].tolist() == [-1, 0, 1]
        _, rewards, dones, _ = envs.step(np.array([0, 1, 2]))
        assert (rewards.tolist(), dones.tolist()) == ([-6, 0, 6], [True, False, True])


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("+env.fault=all_rows", ["Climb.observe", "(2, 3)", "(3, 3)"]),
        ("+env.fault=float64", ["Climb.observe", "float32", "float64"]),
        ("+env.fault=list", ["Climb.observe", "a list"]),
        ("+env.fault=two_results", ["Climb.step", "(rewards, terminated, truncated)"]),
        ("+env.fault=wide_rewards", ["Climb.step", "rewards", "(2,)", "(2, 2)"]),
        ("+env.fault=float_ends", ["Climb.step", "terminated", "bool"]),
        ("+env.fault=int_masks", ["Climb.legal_actions", "bool"]),
        ("env._target_=sims.Blind", ["lacks the method observe(self, slots)"]),
        ("env._target_=sims.StepsAll", ["step(self, slots, actions)"]),
        ("env._target_=absent.Game", ["No module named 'absent'", str(USER_CONF)]),
        ("+env.tpo=3", ["Did you mean env.top?"]),
        ("+env.step_costs=3", ["Did you mean env.step_cost?"]),
        ("env.win_bonus=1", ["env.winning_score"]),
        ("versus.opponents=random", ["only one side"]),
        ("env._target_=sims.Nim", ["versus.opponents", "one"]),
        ("env._target_=sims.Nim versus.opponents=on", ["Did you mean one?"]),
        ("env._target_=sims.Nim versus.opponents=one eval.opponent=runs/gone", ["no run"]),
        ("env._target_=sims.Nim versus.opponents=one env.score_weight=1", ["Nim.score(self, slots)"]),
    ],
)
def test_a_faulty_simulator_is_refused_at_the_start(tmp_path, capsys, overrides, words):
    message = refusal(capsys, "train", *OWN, *CLIMB, *overrides.split())
    assert all(word in message for word in words), message
    assert not list(tmp_path.iterdir())
