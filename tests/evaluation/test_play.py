"""research.play"""

import re
import shutil
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from research.media.films import Gif, frames_of
from research.media.window import Window
from research.playing import screens
from tests.harness import USER_CONF, command, config, refusal, train

TINY = ("train.minutes=null", "train.steps=16", "vec.n_envs=2", "algo.n_steps=8", "algo.batch_size=16")


@pytest.fixture(scope="module")
def duel(tmp_path_factory):
    return f"run={train(tmp_path_factory.mktemp('duel') / 'run', '+experiment=duel_selfplay', *TINY).path}"


@pytest.fixture
def clock(monkeypatch):
    """Its time passes only in sleep."""
    now = [1000.0]
    monkeypatch.setattr(screens, "monotonic", lambda: now[0])
    monkeypatch.setattr(screens, "sleep", lambda seconds: now.append(now.pop() + seconds))
    return lambda: now[0] - 1000


def steps_in(output):
    return [int(steps) for steps in re.findall(r"after (\d+) steps", output)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["film.GIF", "film.mp4", "film.webm"])
def test_a_film_lasts_as_long_as_its_episodes(capsys, name):
    train(Path("run"), "+experiment=cartpole", *TINY)
    command("play", "run=run", "episodes=1", "eval.max_steps=40", f"out={name}")
    (steps,) = steps_in(capsys.readouterr().out)
    frames = list(frames_of(Path(name)))
    assert frames[0][0].shape == (400, 600, 3)
    assert not np.array_equal(frames[0][0], frames[-1][0])
    if name.endswith("GIF"):
        with Image.open(name) as gif:
            seconds = sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) / 1000
    else:
        seconds = sum(seconds for _, seconds in frames)
    assert seconds == pytest.approx((steps + 1) / 50 + screens.END_SECONDS, abs=0.04)


@given(st.lists(st.lists(st.sampled_from([0, 255]), min_size=18, max_size=18), min_size=1, max_size=5))
def test_a_gif_shows_each_frame_in_its_own_colours(values):
    pictures = np.uint8(values).reshape(-1, 2, 3, 3)
    with Path("film.gif").open("wb") as file:
        film = Gif(file)
        for picture in pictures:
            film.add(picture, 0.2)
        film.finish()
    with Image.open("film.gif") as gif:
        assert np.array_equal(
            [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)], pictures
        )


@pytest.mark.slow
def test_a_window_keeps_the_games_pace_until_it_is_closed(duel, clock, capsys, monkeypatch):
    command("play", duel, "episodes=2")
    steps = steps_in(capsys.readouterr().out)
    assert clock() == pytest.approx(sum(2 * (own + 1) + screens.END_SECONDS for own in steps), abs=4)
    monkeypatch.setattr(Window, "was_closed", lambda window: True)
    command("play", duel)
    assert not steps_in(capsys.readouterr().out)


@pytest.mark.slow
def test_a_game_without_pictures_is_shown_in_the_terminal(clock, capsys):
    train(Path("run"), "--config-dir", USER_CONF, "+experiment=counting", *TINY)
    command("play", "run=run", "episodes=1", "fps=2")
    assert (capsys.readouterr().out.count("Observation: ["), clock()) == (6, 3)
    assert "draws no pictures" in refusal(capsys, "play", "run=run", "out=film.gif")
    assert [path.name for path in Path().iterdir()] == ["run"]


@pytest.mark.slow
@pytest.mark.parametrize("side", [0, 1])
def test_a_person_plays_the_duel_by_choosing_among_the_legal_moves(duel, capsys, monkeypatch, side):
    monkeypatch.setattr("sys.stdin", StringIO("0\nsun\n" + " 1 \r\n" * 100))
    command("play", duel, "human=true", "episodes=1", f"side={side}")
    output = capsys.readouterr().out
    first = output.partition("Your move")[0]
    hand = re.search(r"Your hand: +(.*)", first)[1].split(", ")
    assert sorted(re.findall(r"\d\. lay (.*)", first)) == sorted(hand)
    assert (f"as side {1 - side}" in first, "The cards are dealt" in first) == (True, side == 1)
    assert output.count("is none of the legal moves") == 2
    # The first move always lays a card, which scores nothing.
    assert "Your score:  0 of" in output.rpartition("Their row")[2]
    assert re.search(r"Episode 1: You (lost|drew)", output)


@pytest.mark.slow
def test_the_end_of_input_ends_a_game_that_has_no_words(capsys, monkeypatch):
    nim = ("env=simulator", "env._target_=sims.Nim", "versus.opponents=random", "algo=maskable_ppo")
    train(Path("run"), "--config-dir", USER_CONF, *nim, *TINY)
    monkeypatch.setattr("sys.stdin", StringIO("Action 0\n"))
    command("play", "run=run", "human=true")
    assert capsys.readouterr().out.count("1. action 0") == 2


def test_the_arena_runs_by_the_clock_and_the_keyboard_replaces_the_first_side(godot, capsys, no_game_left):
    arena = ("+experiment=godot_arena", "env.instances=1", "env.arguments.seconds=1")
    assert config(*arena).env.in_native_window(human=True, movie=None).items() >= {
        ("window", True),
        ("speedup", 1),
    }
    train(Path("run"), *arena, *TINY)
    command("play", "run=run", "human=true", "episodes=2", "env.window=false")
    assert len(re.findall(r"You (won|drew|lost) after", capsys.readouterr().out)) == 2


@pytest.mark.slow
def test_a_target_may_be_a_range(capsys):
    train(Path("run"), "+experiment=binary_control", *TINY, "eval.final_episodes=0")
    brief = ("play", "run=run", "episodes=1", "eval.max_steps=3", "out=film.gif")
    assert "Put the lower end first" in refusal(capsys, *brief, "+targets.path-length=[60,40]")
    command(*brief, "+targets.path-length=[40,60]")
    assert len(steps_in(capsys.readouterr().out)) == 1


def test_what_cannot_be_shown_is_refused_and_nothing_is_overwritten(zelda_run, capsys):
    shutil.copytree(zelda_run.path, "run")
    Path("old.gif").write_text("mine")
    for argument, words in (
        ("record=film.gif", "should end in .episodes"),
        ("out=old.gif", "exists"),
        ("out=film.png", ".gif, .mp4 or .webm"),
        ("fps=0", "fps"),
    ):
        assert words in refusal(capsys, "play", "run=run", argument)
    assert Path("old.gif").read_text() == "mine"
