from dataclasses import replace

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN

from research.envs.stack import evaluation_stack
from research.evaluation.tournament import Standings
from research.playing.players import WrappedActor, load_opponent
from research.runs.spaces import GameSpaces
from tests.harness import (
    USER_CONF,
    config,
    envs_of,
    evaluated,
    refusal,
    rows,
    same_weights,
    train,
    untimed_rows,
    weights,
)

pytestmark = pytest.mark.slow

DUEL = (
    "+experiment=duel_selfplay",
    "vec.n_envs=6",
    "algo.n_steps=8",
    "algo.batch_size=24",
    "policy.net_arch=[16]",
    "train.minutes=null",
    "train.steps=480",
    "train.log_every=1",
    "versus.pool_every=96",
    "versus.pool_size=3",
)
NIM = (
    "--config-dir",
    USER_CONF,
    "env=simulator",
    "env._target_=sims.Nim",
    "algo=maskable_ppo",
    "vec.n_envs=32",
)


@pytest.fixture(scope="module")
def duel_run(tmp_path_factory):
    periodic = ("eval.every=96", "eval.episodes=20", "eval.opponent=random")
    return train(
        tmp_path_factory.mktemp("duel") / "run", *DUEL, *periodic, "wrappers=[normalize,frame_stack]"
    )


def test_self_play_finds_the_winning_strategy(tmp_path):
    learning = (
        "algo.n_steps=16",
        "algo.learning_rate=0.01",
        "algo.n_epochs=4",
        # Without it, one seed in ten settles early on a losing move.
        "algo.ent_coef=0.05",
        "train.steps=15000",
        "wrappers=[normalize]",
    )
    run = train(
        tmp_path / "run", *NIM, *learning, "versus.opponents=[current,pool,one]", "versus.pool_every=2000"
    )
    # From either side, a player who always takes one stone loses to the right strategy.
    result = evaluated(tmp_path, f"run={run.path}", "deterministic=true", "opponents=[one]", "episodes=20")
    assert result["matches"][0]["win"]["mean"] == 1


def test_the_pool_is_bounded_and_holds_the_latest_admitted(duel_run):
    pool = duel_run.checkpoints.load_latest(["opponents"])["opponents"]["pool"]
    assert [member["steps"] for member in pool] == [192, 288, 384]
    assert not np.array_equal(*(member["policy"]["action_net.bias"] for member in pool[:2]))


def test_the_best_checkpoint_wins_most_against_the_fixed_opponent(duel_run):
    best = duel_run.read_summary()["best"]
    assert (best["metric"], best["opponent"]) == ("win", "random")
    assert best["mean"] == max(row.get("eval/win", 0) for row in rows(duel_run))


def test_a_resumed_run_keeps_its_pool_and_ends_the_same(tmp_path, duel_run, monkeypatch):
    opponents = (
        f"versus.opponents=[current,pool,random,{duel_run.path}]",
        "wrappers=[interrupt,normalize,frame_stack]",
    )
    overrides = ("--config-dir", USER_CONF, *DUEL, *opponents)
    whole = train(tmp_path / "whole", *overrides)
    monkeypatch.setenv("INTERRUPT_AT", "45")
    assert train(tmp_path / "parts", *overrides).read_summary()["status"] == "interrupted"
    monkeypatch.delenv("INTERRUPT_AT")
    parts = train(tmp_path / "parts", *overrides)
    assert same_weights(whole, parts)
    assert untimed_rows(whole) == untimed_rows(parts)


def test_an_opposing_run_sees_what_its_own_stack_would_show(duel_run):
    player = load_opponent(str(duel_run.path), config(*DUEL))
    own, bare = (
        evaluation_stack(replace(player.config, wrappers=wrappers), 4, player.learned, opponents=("greedy",))
        for wrappers in (player.config.wrappers, {})
    )
    preprocessor, slots = (
        WrappedActor(player, GameSpaces.of(bare), 4, deterministic=True).preprocessor,
        np.arange(4),
    )
    (shown, info), (raw, _) = own.reset(seed=0), bare.reset(seed=0)
    assert (preprocessor(raw, slots, slots >= 0) == shown).all()
    for _ in range(3):
        actions = info["action_mask"].argmax(axis=1)
        (shown, *_, info), (raw, *_) = own.step(actions), bare.step(actions)
        # An opponent's slots need not all move at once.
        for some in (slots[:1], slots[1:]):
            assert (preprocessor(raw[some], some, some < 0) == shown[some]).all()


def test_a_tournament_swaps_sides_on_the_same_seeds(tmp_path, duel_run):
    twin = duel_run.checkpoints.newest_first()[0]
    result = evaluated(tmp_path, f"run={duel_run.path}", f"opponents=[{twin},Greedy,random]", "episodes=200")
    wins = {(match["player"], match["against"]): match for match in result["matches"]}
    assert len(wins) == 6
    mirror = wins[str(duel_run.path), str(twin)]
    assert mirror["win"]["mean"] == mirror["loss"]["mean"] > 0
    assert wins["greedy", "random"]["win"]["low"] > 0.75
    assert max(result["ratings"], key=lambda name: result["ratings"][name]["mean"]) == "greedy"
    assert list(duel_run.media.glob("ratings-*.png"))


def test_policies_with_other_spaces_are_compared_alone_and_the_table_says_so(tmp_path, duel_run, capsys):
    nim = train(tmp_path / "nim", *NIM, "versus.opponents=one", "algo.n_steps=2", "train.steps=64")
    capsys.readouterr()
    result = evaluated(tmp_path, f"run={duel_run.path}", f"opponents=[{nim.path}]", "episodes=10")
    assert list(result["alone"]) == [f"{duel_run.path}, against random", f"{nim.path}, against random"]
    assert "matches" not in result
    assert "cannot meet" in " ".join(capsys.readouterr().out.split())
    assert "was trained on a game with observations" in refusal(
        capsys, "train", *DUEL, f"versus.opponents={nim.path}"
    )


def test_ratings_recover_known_strengths():
    generator, strengths = np.random.default_rng(0), np.array([200.0, 0.0, -200.0])
    chances = 1 / (1 + 10 ** ((strengths - strengths[:, None]) / 400))
    results = {
        pair: np.where(generator.random((2000, 2)) < chances[pair], 1, -1)
        for pair in [(0, 1), (0, 2), (1, 2)]
    }
    for rating, strength in zip(Standings(list("abc"), results).ratings, strengths, strict=True):
        assert rating.low < strength < rating.high < rating.low + 30
    unbeaten = Standings(list("ab"), {(0, 1): np.ones((50, 2), int)}).ratings[0].mean
    assert unbeaten == pytest.approx(200 * np.log10(100.5 / 0.5))


@pytest.fixture
def foreign_zip(tmp_path):
    with envs_of("env=duel", "versus.opponents=greedy", "vec.n_envs=2") as envs:
        model = MaskablePPO("MlpPolicy", envs, policy_kwargs={"net_arch": [16]}, seed=0)
        model.save(path := tmp_path / "model.zip")
    return path, model


def test_a_zip_is_loaded_only_on_request(foreign_zip, duel_run, capsys):
    path = foreign_zip[0]
    for name, *arguments in (
        ("evaluate", f"run={path}", "+experiment=duel_selfplay"),
        ("evaluate", f"run={duel_run.path}", f"opponents=[{path}]"),
        ("train", *DUEL, f"init_from={path}"),
        ("train", *DUEL, f"versus.opponents={path}"),
    ):
        assert "trust_zip=true" in refusal(capsys, name, *arguments)


def test_a_trusted_zip_is_evaluated_met_and_trained_from(tmp_path, foreign_zip, capsys):
    path, model = foreign_zip
    start = (*DUEL, f"init_from={path}", f"versus.opponents={path}", "trust_zip=true", "algo.learning_rate=0")
    assert "policy.activation" in refusal(capsys, "train", *start)
    run = train(tmp_path / "run", *start, "policy.activation=tanh", "train.steps=48")
    assert (weights(run)["action_net.weight"] == model.policy.action_net.weight.detach().numpy()).all()
    scores = evaluated(tmp_path, f"run={path}", "+experiment=duel_selfplay", "trust_zip=true", "episodes=20")
    assert scores["policy"] == evaluated(tmp_path, f"run={run.path}", "episodes=20")["policy"]
    match = evaluated(tmp_path, f"run={run.path}", f"opponents=[{path}]", "trust_zip=true")["matches"][0]
    assert match["win"] == match["loss"]


def test_a_zip_that_would_ignore_the_masks_is_refused(tmp_path, duel_run, capsys):
    with envs_of("env=duel") as envs:
        DQN("MlpPolicy", envs, buffer_size=1).save(path := tmp_path / "dqn.zip")
    for arguments in ((f"run={path}", "env=duel"), (f"run={duel_run.path}", f"opponents=[{path}]")):
        assert "ignores action masks" in refusal(capsys, "evaluate", *arguments, "trust_zip=true")


def test_a_zip_of_another_algorithm_plays_its_own_game_only(tmp_path, capsys):
    DQN("MlpPolicy", "CartPole-v1", buffer_size=1).save(path := tmp_path / "dqn.zip")
    assert (
        evaluated(tmp_path, f"run={path}", "env=gymnasium", "trust_zip=true", "episodes=4")["policy"][
            "length"
        ]["mean"]
        > 5
    )
    trusted = ("evaluate", f"run={path}", "trust_zip=true")
    assert "observations in" in refusal(capsys, *trusted, "env=gymnasium", "env.id=Acrobot-v1")
    assert "+experiment" in refusal(capsys, *trusted)
    path.write_bytes(b"not a zip")
    assert "cannot be loaded" in refusal(capsys, *trusted, "env=gymnasium")
