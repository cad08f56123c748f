"""research.playtest run=RUN"""

import csv
import html
import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import yards
from PIL import Image, ImageSequence

from tests.harness import USER_CONF, command, failure, refusal, train

pytestmark = pytest.mark.slow

OWN = f"--config-dir={USER_CONF}"
UNTRAINED = ("vec.n_envs=4", "algo.n_steps=4", "algo.batch_size=16", "train.steps=16")
BRIEFLY = ("episodes=6", "explorer_steps=0")


def playtest(run, out, *arguments):
    command("playtest", f"run={run}", f"out={out}", *arguments)
    return Path(out)


def findings_in(out):
    return json.loads((out / "findings.json").read_text())


def rows_in(out):
    return list(csv.DictReader((out / "episodes.csv").read_text().splitlines()))


def replays_in(out):
    """The points of each path that the page replays, by episode."""
    replays = re.findall(r"data-episode=\"(\d+)\" .*?data-points='(.*?)'", (out / "index.html").read_text())
    return {int(number): json.loads(points) for number, points in replays}


def commands_in(out):
    lines = re.findall(
        r'class="command">python -m research.playtest (.*?)<', (out / "index.html").read_text()
    )
    return [shlex.split(html.unescape(line)) for line in lines]


@pytest.fixture(scope="module")
def cellar(tmp_path_factory):
    """A run that knows nothing of playtests, and its playtest."""
    folder = tmp_path_factory.mktemp("cellar")
    run = train(folder / "my run", OWN, "env=simulator", "env._target_=yards.Cellar", *UNTRAINED).path
    return run, playtest(run, folder / "my playtest", "episodes=100", "explorer_steps=60000")


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    return train(tmp_path_factory.mktemp("field") / "run", OWN, "env=field", *UNTRAINED).path


def test_the_three_faults_come_first_and_the_mended_game_has_none(cellar):
    run, out = cellar
    first = {finding["fault"]: finding["position"] for finding in findings_in(out)[:3]}
    for fault, place in {"farm": yards.FARM, "hole": yards.HOLE, "sticky": yards.STICKY}.items():
        assert np.linalg.norm(first[fault] - place) <= 2
    mended = playtest(run, "mended", "+env.faults=false", "episodes=100", "explorer_steps=60000")
    assert {finding["fault"] for finding in findings_in(mended)} <= {"outlier"}


def test_the_explorer_reaches_what_the_policy_does_not(cellar):
    table = (cellar[1] / "index.html").read_text().partition("<h2>Players")[2]
    policy, _, explorer = map(int, re.findall(r">(\d+)</td></tr>", table))
    assert explorer > max(policy, 0.9 * np.isin(yards.SIGNS, list(".@c$o")).sum())


def test_the_pages_command_films_the_very_episode_that_the_page_replays(cellar):
    out = cellar[1]
    *arguments, _ = commands_in(out)[0]
    number, points = max(replays_in(out).items())
    assert rows_in(out)[number]["player"] == "explorer"
    command("playtest", *arguments, f"watch={number}", "film=episode.gif", "fps=25")
    filmed = []
    for frame in ImageSequence.Iterator(Image.open("episode.gif")):
        red, green, _ = np.array(frame.convert("RGB"), int).T
        filmed.append(np.argwhere(red - green > 100)[0])
    # A GIF keeps one frame for steps on the spot, and the page's pixels are a multiple of the tiles.
    filmed, shown = (np.diff(np.array(rows)[:, :2].astype(float), axis=0) for rows in (filmed, points[1:]))
    assert np.array_equal(*(np.sign(moves[moves.any(axis=1)]) for moves in (filmed, shown)))
    assert len(filmed) > 10


def test_watching_refuses_a_changed_game_and_bad_input_and_keeps_the_playtest(cellar, capsys):
    run, out = cellar
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    given = (f"run={run}", f"out={out}")
    assert "does not play as it did" in refusal(
        capsys, "playtest", *given, "+env.faults=false", "watch=349", "film=other.gif"
    )
    assert not Path("other.gif").exists()
    assert "go from 0 to 349" in refusal(capsys, "playtest", *given, "watch=350")
    assert "watch=NUMBER" in refusal(capsys, "playtest", *given, "film=other.gif")
    assert "film=other.txt must end in" in refusal(capsys, "playtest", *given, "watch=1", "film=other.txt")
    assert "has no replays.npz" in refusal(capsys, "playtest", f"run={run}", "out=nowhere", "watch=1")
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before


def test_each_outlier_has_its_seed_a_replay_and_a_command_if_the_game_repeats(field, capsys):
    out = playtest(field, "out", "explorer_steps=0", "episodes=50")
    rows = rows_in(out)
    lucky = [row for row in rows if float(row["return"]) > 100]
    (finding,) = findings_in(out)
    assert finding["fault"] == "outlier"
    assert finding["episodes"] == [int(row["episode"]) for row in lucky]
    for number, points in replays_in(out).items():
        assert points[-1][2:] == [6, "105"]
        game = yards.Field()
        game.reset(seed=int(rows[number]["seed"]))
        for _ in range(int(rows[number]["round"])):
            game.reset()
        assert game.is_lucky
    capsys.readouterr()
    command("playtest", *commands_in(out)[-1], "fps=1000")
    assert "after 6 steps, with a return of 105.00" in capsys.readouterr().out

    unseeded = playtest(field, "out", "explorer_steps=0", "episodes=50", "+env.unseeded=true")
    assert replays_in(unseeded)
    assert not commands_in(unseeded)
    assert "did not repeat" in (unseeded / "index.html").read_text()


def test_every_form_of_a_position_gives_the_same_maps(field):
    def maps(*arguments):
        page = (playtest(field, "out", *BRIEFLY, *arguments) / "index.html").read_text()
        return re.findall(r'href="(data:.*?)"', page)

    expected = maps()
    assert len(expected) == 4
    for form in ("array", "dict", "godot", "unreal"):
        assert maps(f"+env.form={form}") == expected, form
    assert maps("+env.form=apart", "position=[player.x,player.y]") == expected
    assert maps("+env.form=none", "position=observation") == expected
    assert maps("position=[observation.1,observation.0]") != expected
    assert maps("position=observation.1") != expected


def test_a_game_without_a_position_gets_its_line_and_other_bad_input_its_cause(field, capsys):
    def message(*arguments):
        return failure(capsys, "playtest", f"run={field}", "out=out", *BRIEFLY, *arguments)

    missing = message("+env.form=none")
    assert 'info["position"] = (x, y)' in missing
    assert "Its info has: lives, room." in missing
    assert "holds 'left', which is no position" in message("+env.form=word")
    assert "position has 4 numbers" in message("+env.form=long")
    assert "go from 0 to 1" in message("position=observation.2")
    assert "reports no 'stage'" in message("level=stage")
    assert not Path("out").exists()


def test_the_line_for_a_simulator_makes_a_stored_run_playable(capsys):
    source = Path(yards.__file__).read_text().replace("agent_position", "unused")
    source = source.replace("class Cellar:", "class Cellar:\n    x = property(lambda self: self.cells[:, 0])")
    source = source.replace("class Cellar:", "class Cellar:\n    y = property(lambda self: self.cells[:, 1])")
    Path("my_game.py").write_text(source)
    train("run", "--config-dir=.", "env=simulator", "env._target_=my_game.Cellar", *UNTRAINED)
    advice = failure(capsys, "playtest", "run=run", "out=out", *BRIEFLY)
    method = "".join(re.findall(r"^    .*\n", advice, re.MULTILINE))
    Path("my_game.py").write_text(source.replace("class Cellar:\n", f"class Cellar:\n{method}"))
    del sys.modules["my_game"]
    assert len(rows_in(playtest("run", "out", *BRIEFLY, "code=current"))) == 9


def test_a_levels_name_stays_text(field):
    name = "=1+1 <script>alert(1)</script> ü"
    out = playtest(field, "out", "explorer_steps=0", "episodes=50", "level=room", f"+env.room='{name}'")
    page = (out / "index.html").read_text("utf-8")
    assert html.escape(name) in page
    assert page.count("<script") == 1
    assert findings_in(out)[0]["level"] == name
    assert "'=1+1" in (out / "episodes.csv").read_text("utf-8")


def test_a_generators_run_is_sent_to_the_playtest_of_levels(zelda_run, capsys):
    assert "levels=" in refusal(capsys, "playtest", f"run={zelda_run.path}", "out=out")


def test_one_of_several_kinds_is_followed_while_the_others_play_and_the_game_repeats(capsys):
    kinds = ("env=pettingzoo", "env._target_=riddles.Signal", "env.train=all")
    train("run", OWN, *kinds, *UNTRAINED)
    assert 'infos[agent]["position"]' in failure(capsys, "playtest", "run=run", "out=out", *BRIEFLY)
    given = ("kind=listener", "position=observation.0")
    out = playtest("run", "out", *given, "episodes=20", "explorer_steps=1")
    last = rows_in(out)[-1]
    capsys.readouterr()
    command("playtest", "run=run", "out=out", *given, f"watch={last['episode']}", "fps=1000")
    assert f"return of {float(last['return']):.2f}" in capsys.readouterr().out


@pytest.mark.usefixtures("godot", "no_game_left")
def test_godot_games_are_played_and_replayed_and_one_without_a_position_gets_its_line(capsys):
    from tests.designing.browser import expect, launched

    train("run", "+experiment=godot_courtyard", "train.steps=2048")
    out = playtest("run", "out", "episodes=64", "explorer_steps=2048")
    (hole,) = (finding for finding in findings_in(out) if finding["fault"] == "hole")
    assert np.linalg.norm(np.subtract(hole["position"], (480, 216))) < 24
    assert commands_in(out)

    with launched("chromium") as browser:
        page = browser.new_page()
        page.goto((out / "index.html").resolve().as_uri())
        replay = page.locator(".replay").first
        points = json.loads(replay.get_attribute("data-points"))
        replay.get_by_role("slider").fill("5")
        expect(replay.locator(".agent")).to_have_attribute("cx", f"{points[5][0]:g}")
        replay.get_by_role("button", name="Play").click()
        expect(replay.locator("output")).not_to_contain_text(f"Step {points[5][2]} ")

    train("arena", "+experiment=godot_arena", "env.instances=1", "algo.n_steps=4", "train.steps=128")
    message = failure(capsys, "playtest", "run=arena", "out=arena-out")
    assert 'return {"position": global_position}' in message
