"""env=levels and level_replay, held to a person's `Play` and to levels whose answers are known."""

import json
import random
import shutil
from collections import Counter
from io import StringIO
from pathlib import Path

import numpy as np
import pygame
import pytest
from PIL import Image

import research
from research.backends.levels import pool as pools
from research.backends.levels.sight import LONGEST_TRAIL
from research.backends.levels.variations import add_variation
from research.core.errors import UserError, collected_warnings
from research.envs.conformance import examine
from research.envs.stack import evaluation_stack
from research.envs.stepper import Stepper
from research.media.window import Window
from research.pcgrl.game.moves import DOWN, LEFT, RIGHT, UP
from research.pcgrl.game.play import Play
from research.pcgrl.game.problem import verdict_of
from research.playing import screens
from tests.harness import command, config, refusal, rows, same_weights, stack, train
from tests.pcgrl.test_game_rules import game_of, level_of, random_game, random_rows

pytestmark = pytest.mark.slow

TINY = ("vec.n_envs=8", "algo.n_steps=16", "algo.batch_size=64", "algo.n_epochs=1", "train.log_every=1")
ZELDA = ("env=levels", "env.problem=zelda", "env.levels=rooms.jsonl")
# All differ, also when they are mirrored.
CORRIDORS = {f"corridor {length}": [f"@k{'.' * length}d"] for length in range(10)}


def write_levels(levels, path="rooms.jsonl"):
    Path(path).write_text(
        "".join(json.dumps({"name": name, "rows": rows}) + "\n" for name, rows in levels.items())
    )


def started(levels, *overrides, problem="zelda"):
    """One game of the given levels, with its first observation and info."""
    write_levels(levels)
    env = stack(*ZELDA, f"env.problem={problem}", "vec.n_envs=1", *overrides)
    return env, *env.reset(seed=0)


def planes(env, observations):
    """Each plane that shows anything, as rows of digits."""
    by_name = zip(env.unwrapped.planes, np.moveaxis(observations[0], -1, 0), strict=True)
    return {name: ["".join(map(str, row)) for row in plane] for name, plane in by_name if plane.any()}


def stepped(env, *moves):
    return [env.step(np.array([move])) for move in moves][-1]


def names_of(*overrides):
    return set(evaluation_stack(config(*overrides), 1, None).unwrapped.pool.names)


def test_an_agent_meets_what_a_person_does_in_random_games_of_mixed_sizes(tmp_path):
    rng, seen = random.Random(2), Counter()
    for _ in range(12):
        document = random_game(rng)
        game = game_of(document, tmp_path)
        drawn = (random_rows(rng, document) for _ in range(40))
        write_levels(
            dict(enumerate(rows for rows in drawn if verdict_of(game, level_of(game, rows)).playable))
        )
        window = rng.choice(("null", "[3,5]", "8"))
        stepper = Stepper(stack(*ZELDA, "env.problem=game.yaml", "vec.n_envs=1", f"env.window={window}"))
        pool = stepper.stack.unwrapped.pool
        stepper.reset(0)
        for _ in range(8):
            play, is_over = Play(pool.problem, pool.map_of(pool.playing[0])), False
            while not is_over:
                move, is_open = rng.randrange(play.n_moves), not (play.is_won or play.is_dead)
                is_legal = stepper.masks[0, move]
                play.press(move)
                observations, _, terminated, truncated, info = stepper.step(np.array([move]))
                is_over = terminated[0] or truncated[0]
                assert stepper.stack.single_observation_space.contains(observations[0])
                assert bool(play.trail) == is_legal or not is_open or info["metrics"]["lost"][0]
                assert (tuple(info["position"][0]), info["metrics"]["moves"][0]) == (play.player, play.moves)
                assert info["metrics"]["success"][0] == play.is_won
                assert info["metrics"]["lost"][0] or not play.is_dead
            seen["won" if play.is_won else "died" if play.is_dead else "neither"] += 1
            stepper.restart(np.ones(1, bool))
    assert min(seen[end] for end in ("won", "died", "neither")) >= 3


def test_zelda_is_seen_whole_and_pays_for_its_key_and_its_door():
    env, observations, info = started({"room": ["k@d", "b#."]}, "env.window=null")
    assert planes(env, observations) == {
        "wall": ["001", "010"],
        "wanted": ["100", "000"],
        "player": ["010", "000"],
        "exit": ["001", "000"],
        "key": ["100", "000"],
    }
    assert (info["task"]["level"][0], info["action_mask"].tolist()) == ("room", [[True, False, False, False]])
    assert stepped(env, LEFT)[1] == 0.25
    assert planes(env, stepped(env, RIGHT)[0]) == {
        "wall": ["000", "010"],
        "wanted": ["001", "000"],
        "trail": ["100", "000"],
        "player": ["010", "000"],
        "exit": ["001", "000"],
    }
    _, rewards, terminated, _, info = stepped(env, RIGHT)
    assert (rewards[0], terminated[0], info["episode"]["r"][0]) == (1, True, 1.25)


def test_a_window_shows_far_things_on_its_rim_and_what_a_fall_ends_in():
    room = [".......", "@......", "#......", "#....Fo", "#^#####"]
    env, observations, _ = started({"pit": room}, "env.window=3", problem="example:platformer")
    assert planes(env, observations) == {
        "wall": ["100", "100", "110"],
        "wanted": ["000", "000", "001"],
        "hazard": ["001", "001", "001"],
    }
    assert planes(env, stepped(env, *[LEFT] * 9)[0])["trail"] == ["000", f"0{LONGEST_TRAIL}0", "000"]
    _, rewards, terminated, _, info = stepped(env, RIGHT)
    assert (rewards[0], terminated[0], info["metrics"]["lost"][0]) == (-0.25, True, True)


def test_a_jump_shows_where_it_can_end():
    room = ["......", "......", "......", "@...oF"]
    env, _, _ = started({"flat": room}, "env.window=null", problem="example:platformer")
    assert planes(env, stepped(env, UP, UP, RIGHT)[0])["jump"] == ["000000", "000010", "000000", "000000"]


def test_sokoban_takes_crates_and_the_player_on_goals_and_takes_back_its_pay():
    puzzle = ["#######", "#+* $ #", "#     #", "#     #", "#######"]
    env, observations, _ = started({"on goals": puzzle}, "env.window=null", problem="sokoban")
    shown = {name: rows[1][1:-1] for name, rows in planes(env, observations).items()}
    assert shown == {
        "wall": "00000",
        "wanted": "10000",
        "player": "10000",
        "target": "11000",
        "crate": "01010",
    }
    assert stepped(env, RIGHT)[1] == -0.25
    assert env.traits.find(screens.Narration).view(0).splitlines()[2] == "#t+$$.#"
    assert stepped(env, DOWN, RIGHT, UP)[1] == 0


def test_a_maze_is_walked_from_end_to_end_until_its_time_is_up():
    env, _, info = started({"bend": ["...", "##."]}, problem="binary")
    way = (RIGHT, RIGHT, DOWN) if info["position"][0, 1] == 0 else (UP, LEFT, LEFT)
    assert stepped(env, *way)[2]
    assert env.unwrapped.render_slot(0).shape == (4 * 32, 5 * 32, 3)
    env.reset()
    assert [stepped(env, way[-1])[3][0] for _ in range(12)] == [False] * 11 + [True]


def test_the_contract_holds_with_level_replay_and_without_masks():
    write_levels(CORRIDORS)
    for more in (["wrappers=[level_replay]", "wrappers.level_replay.steps_per_variation=500"], ["algo=dqn"]):
        assert examine(config(*ZELDA, *more)).faults == {}
    assert "action_mask" not in stack(*ZELDA, "algo=dqn").reset(seed=0)[1]


def test_levels_that_do_not_fit_are_listed_and_the_others_are_played():
    bad = {"<b>shut</b>": ["@k#d"], "unknown": ["@k?d"], "no key": ["@.d"], "long": ["@k" + "." * 20 + "d"]}
    write_levels(CORRIDORS | bad)
    with collected_warnings() as warnings:
        assert names_of(*ZELDA, "env.size=12x1") == set(CORRIDORS)
    (warning,) = warnings
    assert [line.split(":")[0].strip() for line in warning.splitlines()[1:]] == list(bad)
    assert "The door cannot be reached" in warning
    assert "It is 23x1, and the map is 12x1" in warning


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env.levels=null"], "Zelda has no examples"),
        (["env.levels=nowhere"], "env.levels: There is no file or folder nowhere"),
        (["env.problem=smb"], "cannot be played here"),
        (["env.problem=example:dungeon"], "no level of rooms.jsonl can be played as dungeon"),
        (["env.held_out=20"], "20% is 0.2"),
        (["env.held_out=rooms.jsonl"], "Every level of env.levels is also held out"),
        (["env.held_out=0.2", "env.part=held_out"], "would train on the held-out levels"),
        (["wrappers=[uniform_targets]"], "level_replay"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_run(capsys, overrides, message):
    write_levels(CORRIDORS)
    with pytest.raises(SystemExit):
        train(Path("run"), *ZELDA, *overrides)
    assert message in capsys.readouterr().err
    assert not Path("run/config.yaml").exists()


def test_twins_stay_on_one_side_of_the_split_whatever_their_order():
    twins = {}
    for name, (row,) in CORRIDORS.items():
        twins |= {name: [row], f"{name} mirrored": [row[::-1]], f"{name} upright": list(row)}
        twins[f"{name} with a bat"] = [row.replace(".", "b", 1)]
    write_levels(twins)
    held_out = names_of(*ZELDA, "env.held_out=0.3", "env.part=held_out")
    assert list(Counter(name[:10] for name in held_out).values()) == [4, 4, 4]
    write_levels(dict(reversed(twins.items())))
    assert names_of(*ZELDA, "env.held_out=0.3") == twins.keys() - held_out

    write_levels({"turned": list("d..k@")}, "others.jsonl")
    with collected_warnings():
        assert names_of(*ZELDA, "env.held_out=others.jsonl") == {name for name in twins if "2" not in name}


def test_added_levels_are_never_held_out_and_replace_only_the_oldest_that_nobody_plays(monkeypatch):
    monkeypatch.setattr(pools, "MOST_ADDED", 2)
    write_levels({"held": ["@.k..d"]}, "others.jsonl")
    pool = started({"first": ["@k...d"]}, "env.held_out=others.jsonl")[0].unwrapped.pool
    offered = np.array([[4, 0, 0, 3, 0, 2], [2, 3, 1, 0, 0, 4], [2, 0, 0, 3, 0, 4], [2, 0, 0, 0, 3, 4]])
    assert [pool.add(row[None], "new") for row in offered] == [False, False, True, True]
    pool.playing[0] = 1
    assert pool.add(offered[2:3], "new")
    assert pool.names.tolist() == ["first", "new-1", "new-3"]


def test_variations_differ_from_their_level_and_keep_its_things():
    pool = stack("env=levels", "vec.n_envs=1").unwrapped.pool
    rng = np.random.default_rng(0)
    for _ in range(20):
        add_variation(pool, 0, rng)
    original, things = pool.map_of(0), [pool.problem.palette.index(name) for name in ("coin", "hero", "flag")]
    assert len(pool) == 25
    for level in map(pool.map_of, range(5, 25)):
        assert 0 < (level != original).sum() <= 8
        assert [(level == tile).sum() for tile in things] == [(original == tile).sum() for tile in things]
        assert verdict_of(pool.game, level).playable


def test_level_replay_prefers_what_is_sometimes_won():
    write_levels({"always": ["@kd"], "sometimes": ["@kd", "..."], "never": ["@k.d"]})
    stepper = Stepper(
        stack(*ZELDA, "wrappers=[level_replay]", "env.max_steps=2", "wrappers.level_replay.memory=50")
    )
    rng, everyone = np.random.default_rng(0), np.ones(64, bool)
    names = stepper.reset(0)[1]["task"]["level"]
    played = Counter()
    for _ in range(60):
        stepper.step(np.full(64, RIGHT))
        stepper.step(np.where((names == "sometimes") & (rng.random(64) < 0.5), LEFT, RIGHT))
        names = stepper.restart(everyone)[1]["task"]["level"]
        played.update(names)
    # Each of the others gets its third of the uniform fifth, and little more.
    assert 0.82 < played["sometimes"] / played.total() < 0.88
    assert stepper.stack.env.logged() == pytest.approx(
        dict.fromkeys(["always_won", "never_won", "learnable"], 1 / 3)
    )
    with pytest.raises(UserError, match="levels of env=levels"):
        stack("env=duel", "wrappers=[level_replay]")


@pytest.fixture(scope="module")
def corridor_run(tmp_path_factory):
    """A run with held-out levels, whose originals are gone."""
    folder = tmp_path_factory.mktemp("corridors")
    write_levels(CORRIDORS, folder / "rooms.jsonl")
    levels = (f"env.levels={folder / 'rooms.jsonl'}", "env.held_out=0.2", "wrappers=[level_replay]")
    evaluation = ("eval.every=1024", "eval.episodes=8", "eval.final_episodes=16")
    run = train(
        folder / "run", *ZELDA, *levels, *TINY, "train.steps=4096", "algo.learning_rate=0.01", *evaluation
    )
    (folder / "rooms.jsonl").unlink()
    return run


def test_a_player_learns_and_one_option_scores_and_plots_its_held_out_levels(corridor_run):
    scores = corridor_run.read_summary()["scores"]
    assert scores["success"]["mean"] == scores["held_out/success"]["mean"] == 1
    assert corridor_run.read_summary()["random_scores"]["success"]["mean"] < 0.8
    assert sum("eval/held_out/success" in row for row in rows(corridor_run)) >= 3
    assert len(list(corridor_run.path.glob("media/sets*.png"))) == 1

    played = research.load_run(corridor_run.path).episodes(16)
    training, held_out = (Counter(row["task/level"] for row in half) for half in (played[:16], played[16:]))
    assert (set(training.values()), set(held_out.values())) == ({2}, {8})
    assert training.keys() | held_out.keys() == CORRIDORS.keys()
    with pytest.raises(UserError, match="was trained on 4 of these"):
        research.load_run(corridor_run.path, changes={"env.held_out": 0.5}).evaluate(1)


def test_the_policy_is_filmed_predicts_and_is_exported(corridor_run):
    command("play", f"run={corridor_run.path}", "env.part=held_out", "episodes=2", "out=film.gif")
    with Image.open("film.gif") as film:
        assert film.n_frames > 5
    run = research.load_run(corridor_run.path)
    _, observations, info = started({"new": ["@k..d"]})
    assert run.predict(observations[0], deterministic=True, action_masks=info["action_mask"][0])[0] == RIGHT
    assert run.export("player.onnx").exists()


def test_a_person_plays_in_the_terminal_or_with_the_arrow_keys(corridor_run, capsys, monkeypatch):
    write_levels({"mine": ["#k@", "#d#"]})
    arguments = (f"run={corridor_run.path}", "env.levels=rooms.jsonl", "human=true", "episodes=2")
    monkeypatch.setattr("sys.stdin", StringIO("left\nup\nDown\nq\n"))
    command("play", *arguments)
    output = capsys.readouterr().out
    assert "mine, after 1 moves\n#@.\n#d#" in output
    assert "Episode 1: You ended after 2 steps, with a return of 1.25. Success: yes." in output

    keys = [pygame.K_ESCAPE, pygame.K_DOWN, pygame.K_LEFT, pygame.K_x, pygame.K_UP]
    monkeypatch.setattr(Window, "can_be_seen", lambda window: True)
    monkeypatch.setattr(screens, "END_SECONDS", 0)
    monkeypatch.setattr(pygame.event, "wait", lambda _: pygame.event.Event(pygame.KEYDOWN, key=keys.pop()))
    command("play", *arguments)
    assert "Episode 1: You ended after 2 steps" in capsys.readouterr().out
    assert not keys


def test_a_generator_adds_levels_and_resuming_stays_exact(capsys):
    maze = ("env.problem=binary", "env.width=4", "env.height=4", "env.change_percentage=0.1")
    train(
        Path("generator"), "+experiment=binary_narrow", *maze, *TINY, "train.steps=128", "train.minutes=null"
    )
    player = (
        *(
            "env=levels",
            "env.problem=binary",
            "env.levels=generator",
            "env.first_levels=20",
            "env.held_out=0.5",
        ),
        *(
            "env.steps_per_level=16",
            "wrappers=[level_replay]",
            "wrappers.level_replay.steps_per_variation=100",
        ),
        *TINY,
    )
    whole = train(Path("whole"), *player, "train.steps=1024")
    train(Path("parts"), *player, "train.steps=384")
    train(Path("parts"), *player, "train.steps=640")
    command("train", "resume=parts", "train.steps=1024")
    assert same_weights(whole, type(whole)(Path("parts")))

    names = whole.checkpoints.load_latest(["backend"])["backend"]["pool"]["names"]
    origins = Counter(name.partition("-")[0] for name in names)
    assert origins["level"] < 20 < origins["new"] <= 64
    assert 0 < origins["variation"] <= 10
    assert rows(whole)[-1]["game/levels"] == len(names)

    changed = (*player, "env.held_out=0.3", "train.steps=2048", "hydra.run.dir=whole")
    assert "other levels" in refusal(capsys, "train", "logger=none", "train.threads=1", *changed)
    assert "Set env.problem to the generator's" in refusal(
        capsys, "train", *player, "env.problem=example:dungeon"
    )
    shutil.rmtree("generator")
    assert "held_out/success" in research.load_run("whole").evaluate(4)
