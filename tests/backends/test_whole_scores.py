"""Scores hold all that a game paid, over all of its episodes. A plain loop over the game is the reference."""

import importlib
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

from research import UserError, load_config, make_vec_envs
from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.opponents import RandomPlayer, fill_opponents
from research.backends.shared.worlds.batch import SharedWorlds, Worlds
from research.backends.shared.worlds.game import AGENTS, AgentGroup, Game, GroupResult
from research.envs.adapter import Sb3Adapter
from research.envs.stack import evaluation_stack, training_stack, training_stacks
from research.playing.episodes import play_episodes
from research.playing.evaluator import Evaluator
from research.playing.lockstep import Lockstep
from research.wrappers import render_monitor
from tests.harness import USER_CONF, command, config, envs_of, evaluated, refusal, rows, train

IN_TURNS = ("env=pettingzoo", "env._target_=tables.InTurns")
AT_ONCE = ("env=pettingzoo", "env._target_=tables.AtOnce")
SIMULATED = ("env=simulator", "env._target_=tables.Simulated")
BRIEF = (f"--config-dir={USER_CONF}", "algo.n_steps=32", "algo.batch_size=16", "algo.n_epochs=1")
# Whoever opens gives up at once.
FORFEIT = [[(0, (-1, 1), ())]]
quickly = settings(
    max_examples=20,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)


@pytest.fixture
def tables(monkeypatch):
    monkeypatch.syspath_prepend(USER_CONF)
    module = importlib.import_module("tables")
    monkeypatch.setattr(module, "HANDS", FORFEIT)
    return module


@st.composite
def hands(draw, n_seats, may_leave=True):
    staying, moves = list(range(n_seats)), []
    for _ in range(draw(st.integers(1, 5))):
        mover = draw(st.sampled_from(staying))
        pay = draw(st.tuples(*[st.integers(-3, 3)] * n_seats))
        leaving = draw(st.sets(st.sampled_from(staying), max_size=len(staying) - 1 if may_leave else 0))
        staying = [seat for seat in staying if seat not in leaving]
        moves.append((mover, pay, leaving))
    return moves


def decks(n_seats, **options):
    return st.lists(hands(n_seats, **options), min_size=1, max_size=3)


def plain_loop(game, n_hands):
    """By hand and seat, the return and the number of moves."""
    totals = np.zeros((n_hands, len(game.possible_agents), 2))
    for hand in range(n_hands):
        game.reset(seed=None if hand else 0)
        for agent in game.agent_iter():
            _, reward, over, _, _ = game.last()
            totals[hand, game.possible_agents.index(agent)] += reward, not over
            game.step(None if over else 0)
    return totals


def scores_in(checked, count, names=("return", "length")):
    with closing(evaluation_stack(checked, count, None)) as stack:
        episodes = play_episodes(stack, RandomPlayer(stack.single_action_space, 0), count, seed=0)
    return np.column_stack([episodes.scores[name] for name in names])


def episodes_in_training(checked, count):
    """The return and the length of each slot's first `count` episodes. The learner gets all of that pay."""
    with closing(Sb3Adapter(training_stack(checked))) as envs:
        found = [[] for _ in range(envs.num_envs)]
        paid = np.zeros(envs.num_envs)
        envs.seed(0)
        envs.reset()
        while min(map(len, found)) < count:
            _, rewards, _, infos = envs.step(np.zeros(envs.num_envs, int))
            paid += rewards
            for slot, info in enumerate(infos):
                if "episode" in info:
                    earned, length = info["episode"]["r"], info["episode"]["l"]
                    assert paid[slot] == (earned if length else 0)
                    found[slot].append((earned, length))
                    paid[slot] = 0
    return np.array([episodes[:count] for episodes in found])


@pytest.mark.parametrize("interface", [IN_TURNS, AT_ONCE])
def test_every_seats_episodes_are_those_of_a_plain_loop(tables, interface):
    checked = config(*interface, "vec.n_envs=1")

    @quickly
    @given(st.integers(1, 4).flatmap(decks))
    def check(deck):
        tables.HANDS = deck
        expected = plain_loop(tables.InTurns(), 4)
        np.testing.assert_equal(scores_in(checked, expected[..., 0].size), expected.reshape(-1, 2))
        np.testing.assert_equal(episodes_in_training(checked, 4), expected.swapaxes(0, 1))

    check()


@pytest.mark.parametrize("interface", [IN_TURNS, AT_ONCE])
def test_against_opponents_the_learner_has_each_seat_in_turn_and_must_beat_them_all(tables, interface):
    checked = config(*interface, "vec.n_envs=1", "eval.opponent=random")

    @quickly
    @given(st.sampled_from([2, 3, 5]).flatmap(decks))
    def check(deck):
        tables.HANDS = deck
        expected = []
        for number, hand in enumerate(plain_loop(tables.InTurns(), 7)):
            seat = number % len(hand)
            best_rival = np.delete(hand[:, 0], seat).max()
            expected.append([*hand[seat], hand[seat, 0] > best_rival, hand[seat, 0] < best_rival])
        np.testing.assert_equal(scores_in(checked, 7, ("return", "length", "win", "loss")), expected)

    check()


def test_a_simulators_episodes_are_those_of_a_plain_loop(tables):
    checked = config(*SIMULATED, "vec.n_envs=1", "versus.opponents=random")

    @quickly
    @given(hands(2, may_leave=False))
    def check(hand):
        tables.HANDS = [hand]
        by_side = plain_loop(tables.InTurns(), 1)[0]
        np.testing.assert_equal(scores_in(checked, 4), by_side[[0, 1, 0, 1]])
        np.testing.assert_equal(episodes_in_training(checked, 4)[0], by_side[[0, 1, 0, 1]])

    check()


class Engine(Game):
    """Its agent's episodes follow each other without a restart. Each is an early pay and its rewards."""

    n_worlds = 1

    def __init__(self, episodes, tables):
        self.agent_groups = {AGENTS: AgentGroup(1, tables.SEEN, tables.CHOICES)}
        self._results = self._play(episodes, tables.SEEN)

    def _play(self, episodes, space):
        result = GroupResult.blank(space, 1)
        for number, (early, rewards) in enumerate(episodes * 9):
            if result.ended[0] and (number % 2 or not rewards):  # Some begin a step after the last end.
                yield result
                result = GroupResult.blank(space, 1)
            if not rewards:
                yield result
                result = GroupResult.blank(space, 1)
                result.rewards[0] = early
            result.early_rewards = np.array([early])
            for reward in rewards:
                result.deciding[0] = True
                yield result
                result = GroupResult.blank(space, 1)
                result.rewards[0] = reward
            result.ended[0] = True

    def restart(self, seeds, options):
        return [{AGENTS: next(self._results)}]

    def advance(self, actions):
        return [{AGENTS: next(self._results)}]

    def close(self):
        pass


def engine_stack(episodes, tables):
    spec = EnvironmentSpec("batched", 1, 1, None, seed=0, opponents=(), team_size=1)
    return render_monitor.Options(None, False).wrap(Worlds(SharedWorlds(Engine(episodes, tables), spec)))


def test_an_engines_episodes_count_with_early_pay_and_without_a_decision(tables):
    @quickly
    @given(st.lists(st.tuples(st.integers(-3, 3), st.lists(st.integers(-3, 3), max_size=3)), min_size=1))
    def check(episodes):
        stack = engine_stack(episodes, tables)
        scores = play_episodes(stack, RandomPlayer(tables.CHOICES, 0), len(episodes), seed=0).scores
        assert scores["return"].tolist() == [early + sum(rewards) for early, rewards in episodes]
        assert scores["length"].tolist() == [len(rewards) for _, rewards in episodes]

    check()


def test_the_seat_that_opens_gets_no_more_than_its_share_of_few_episodes(tables):
    tables.HANDS = [[(0, (0, 0), ()), (1, (1, -1), ())]]
    assert scores_in(config(*IN_TURNS, "vec.n_envs=8"), 8)[:, 0].mean() == 0


def test_a_game_that_is_over_as_it_is_dealt_counts(tables):
    tables.HANDS = [[], *FORFEIT]
    assert scores_in(config(*IN_TURNS, "vec.n_envs=1"), 4).tolist() == [[0, 0], [0, 0], [-1, 1], [1, 0]]


def test_a_seat_that_is_still_to_move_when_the_game_is_cut_off_counts(tables):
    tables.HANDS = [[(0, (1, 0), ())] * 9]
    checked = config(*IN_TURNS, "vec.n_envs=1", "eval.max_steps=3")
    assert scores_in(checked, 4).tolist() == [[3, 3], [0, 0]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("game", [IN_TURNS, SIMULATED])
def test_training_tournaments_and_play_count_hands_won_without_a_move(tables, tmp_path, capsys, game):
    options = ("versus.opponents=random", "vec.n_envs=2", "train.steps=64", "eval.final_episodes=10")
    run = train(Path("run"), *BRIEF, *game, *options)
    assert run.read_summary()["scores"]["win"]["mean"] == 0.5
    assert rows(run)[-1]["rollout/ep_rew_mean"] == pytest.approx(0, abs=0.03)
    (match,) = evaluated(tmp_path, "run=run", "opponents=[random]", "episodes=10")["matches"]
    assert match["win"]["mean"] == match["loss"]["mean"] == 0.5
    command("play", "run=run", "side=1", "episodes=2", "fps=1000")
    assert capsys.readouterr().out.count("won after 0 steps, with a return of 1.00") == 2


@pytest.mark.slow
def test_a_tournament_of_three_seats_is_refused(tables, capsys):
    tables.HANDS = [[(0, (2, -1, -1), ())]]
    options = ("eval.opponent=random", "vec.n_envs=1", "train.steps=16", "eval.final_episodes=6")
    assert train(Path("run"), *BRIEF, *IN_TURNS, *options).read_summary()["scores"]["win"]["mean"] == 1 / 3
    assert "eval.opponent" in refusal(capsys, "evaluate", "run=run", "opponents=[random]")


@pytest.mark.parametrize("game", [IN_TURNS, SIMULATED])
def test_games_get_seeds_that_a_c_int_holds(tables, game):
    with envs_of(*game, "vec.n_envs=32", "versus.opponents=random") as envs:
        envs.reset()
        seeds = np.concatenate(envs.get_attr("seeds"))
    assert len(set(seeds)) >= 32
    assert seeds.max() < 2**31


@pytest.mark.parametrize("target", ["InTurns", "AtOnce", "wrapped"])
def test_callbacks_reach_a_pettingzoo_game_and_see_its_infos(tables, target):
    with envs_of("env=pettingzoo", f"env._target_=tables.{target}", "vec.n_envs=2") as envs:
        envs.set_attr("stake", 5, indices=[2, 3])
        assert envs.env_method("raise_stake", by=1) == [2, 2, 6, 6]
        assert envs.get_attr("stake", [3, 0]) == [6, 2]
        assert not envs.has_attr("missing")
        envs.reset()
        assert (envs.reset_infos[0]["to"], envs.reset_infos[0]["left"].shape) == ("seat_0", (1,))
        infos = envs.step(np.zeros(4, int))[3]
    assert [info["episode"]["r"] for info in infos] == [-2, 2, -6, 6]
    assert [(info["to"], info[7]) for info in infos] == [("seat_0", None), ("seat_1", None)] * 2


def test_a_game_in_another_program_refuses_attributes(tables):
    envs = Sb3Adapter(engine_stack([(0, [1])], tables))
    assert not envs.has_attr("pay")
    for ask in (
        lambda: envs.set_attr("pay", 1),
        lambda: envs.get_attr("pay"),
        lambda: envs.env_method("pay"),
    ):
        with pytest.raises(UserError, match="'pay' is out of reach"):
            ask()


@pytest.mark.parametrize("game", [IN_TURNS, SIMULATED])
@pytest.mark.parametrize("n_games", [1, 2])
def test_too_few_games_go_round_the_opponents_who_each_meet_both_sides(tables, game, n_games):
    tables.HANDS = [[(0, (0, 0), ()), (1, (0, 0), ())]]
    checked = config(*game, f"vec.n_envs={n_games}", "versus.opponents=[current,pool,pool]")
    met = []

    def actor_for(opponent):
        def act(observations, masks, slots, beginning):
            assert beginning.all() and slots.max() < opponent.n_slots
            met.extend((opponent.player, int(side)) for side in observations[:, 0])
            return np.zeros(len(slots), int)

        return act

    with closing(Sb3Adapter(training_stack(checked))) as envs:
        fill_opponents(envs.stack, actor_for)
        envs.reset()
        while len(met) < 120:
            envs.step(np.zeros(n_games, int))
    assert Counter(met[:120]) == {("current", 0): 20, ("current", 1): 20, ("pool", 0): 40, ("pool", 1): 40}


@pytest.mark.slow
def test_several_learners_take_turns_with_their_pools_in_one_game(tables):
    tables.HANDS = [[(0, (0, 0), ()), (1, (1, 2), ())]]
    kinds = ("+env.kinds=[cat,dog]", "env.train=all", "vec.n_envs=1", "versus.opponents=[current,pool]")
    run = train(Path("run"), *BRIEF, *IN_TURNS, *kinds, "train.steps=120")
    saved = run.checkpoints.load_latest(["opponents"])
    assert all(opponents["pool"] for opponents in saved["opponents"].values())
    assert (rows(run)[-1]["rollout/cat/return"], rows(run)[-1]["rollout/dog/return"]) == (1, 2)

    stacks = training_stacks(config(*IN_TURNS, *kinds))
    moves = Counter()

    def counting(player):
        return lambda observations, *_: moves.update([player]) or np.zeros(len(observations), int)

    def play(kind):
        fill_opponents(stacks[kind], lambda opponent: counting((opponent.player, kind)))
        play_episodes(stacks[kind], counting(("learner", kind)), 12, seed=0, quiet=True)

    Lockstep(stacks.values()).run({kind: partial(play, kind) for kind in stacks}, lambda: None)
    # Two games each of: both learn, the cat learns, both learn, the dog learns. It ends with the 14th.
    assert (moves["learner", "cat"], moves["pool", "cat"]) == (12, 2)
    assert (moves["learner", "dog"], moves["pool", "dog"]) == (10, 4)


@pytest.mark.slow
def test_all_kinds_are_scored_in_the_same_games(tables, tmp_path, monkeypatch):
    tables.HANDS = [[(seat, (1, 2, 3), ()) for seat in range(2)]]
    kinds = ("+env.kinds=[cat,dog,owl]", "env.train=all", "vec.n_envs=2", "train.steps=8")
    opened, open_stacks = [], Evaluator._opened
    monkeypatch.setattr(Evaluator, "_opened", lambda *given: opened.append(1) or open_stacks(*given))
    scores = train(Path("run"), *BRIEF, *IN_TURNS, *kinds, "eval.final_episodes=5").read_summary()["scores"]
    assert [scores[f"{kind}/return"]["mean"] for kind in ("cat", "dog", "owl")] == [2, 4, 6]
    by_kind = evaluated(tmp_path, "run=run", "episodes=5")["kinds"]
    assert [scored["policy"]["return"]["mean"] for scored in by_kind.values()] == [2, 4, 6]
    assert len(opened) == 4  # For the policies and for the baseline, in either command.


def made(*overrides, **options):
    return closing(make_vec_envs(load_config(*overrides, config_dir=USER_CONF), **options))


def test_idle_slots_are_refused_unless_the_caller_takes_them_on(tables):
    with pytest.raises(UserError, match="idle_slots=True"):
        made(*IN_TURNS)
    for game in (AT_ONCE, (*SIMULATED, "versus.opponents=random")):
        with made(*game) as envs, pytest.raises(UserError, match="idle_slots=True"):
            PPO("MlpPolicy", envs).learn(1)
    with made(*SIMULATED, "versus.opponents=random", "vec.n_envs=1", idle_slots=True) as envs:
        assert evaluate_policy(PPO("MlpPolicy", envs), envs, 10) == (0, 1)


def test_self_play_needs_the_callers_own_players():
    nim = ("env=simulator", "env._target_=sims.Nim", "vec.n_envs=2", "versus.opponents=current")
    with pytest.raises(UserError, match="players="):
        made(*nim)
    with made(*nim, players={"current": lambda observations, masks: np.ones(len(observations), int)}) as envs:
        assert envs.reset()[:, 0].tolist() == [7, 5]


def test_long_playing_shows_progress(tables, monkeypatch, capsys):
    scores_in(config(*IN_TURNS), 4)
    assert not capsys.readouterr().err
    monkeypatch.setattr("research.system.progress.QUIET_SECONDS", 0)
    scores_in(config(*IN_TURNS, "vec.n_envs=1"), 4)
    assert "Playing: 2 of 4 episodes" in capsys.readouterr().err
