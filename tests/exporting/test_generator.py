"""Exported generators in real Godot, held to Python's episodes and to the plain search."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

from research import load_run
from research.backends.godot.project import godot_at_hand
from research.config.commands import request_for
from research.config.schemas.commands import ExportRequest
from research.core.errors import RunError
from research.exporting.generator.export import script_and_attempts
from research.exporting.generator.trial import Question, levels_from_godot, require_same_episodes
from research.pcgrl.rules import FREE
from tests.harness import DEADLINE_SECONDS, ROOT, TINY_ZELDA, command, refusal, train
from tests.pcgrl.plain_search import Level
from tests.pcgrl.test_style import MY_GAME, rows_of, shipped
from tests.reference import unavailable

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_game_left")]

TUTORIAL = ROOT / "docs/tutorials/endless-platformer.md"
TARGET = "target=gdscript_generator"
UNTRAINED = ("vec.n_envs=2", "algo.n_steps=4", "algo.batch_size=8", "train.steps=8")
ODD_NAME = 'mü"nze\\ $1 @x() %s {{ 1 }} 🪙'
BASICS = {"air": {"sign": "."}, "rock": {"sign": "#", "role": "wall"}}
# Between them and the platformer, they have every role and every key of a game file.
GAMES = {
    "side": {
        "size": [16, 8],
        "view": "side",
        "pits": True,
        "start": "left",
        "exit": "right",
        "jump": [[[0, -1], [0, -2], [1, -2]], [[1, -1], [2, -2], [3, -2], [4, -1]]],
        "tiles": BASICS
        | {
            ODD_NAME: {"sign": "c", "role": "item", "count": [1, 2]},
            "rope": {"sign": "-", "role": "rope"},
            "key": {"sign": "k", "role": "key", "opens": "gate", "consumed": True},
            "gate": {"sign": "G", "role": "lock"},
        },
    },
    "top": {
        "view": "top",
        "examples": "room.txt",
        "tiles": BASICS
        | {role: {"sign": role[0], "role": role} for role in ("ice", "crate", "target", "start")},
    },
}
ROOM = "########\n#s..ii.#\n#.c.ii.#\n#..#..t#\n#......#\n########\n"
PACK_PRESET = """[preset.0]
name="Pack"
platform="Linux"
runnable=true
export_filter="all_resources"
include_filter=""
exclude_filter=""
[preset.0.options]
binary_format/architecture="x86_64"
"""


def run_godot(godot, *arguments, **options):
    command = [godot, "--headless", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS, **options)
    output = result.stdout + result.stderr
    assert result.returncode == 0, output
    assert not re.search("SCRIPT ERROR|leaked", output), output
    return output


def checked_levels(godot, run, *questions):
    """The levels that a run's script makes, whose episodes have all been the same as Python's."""
    policy = load_run(run.path)._policy
    script, attempts = script_and_attempts(policy, request_for(ExportRequest, "export"))
    levels = levels_from_godot(godot, script, questions)
    for question, level in zip(questions, levels, strict=True):
        assert level["episodes"], level["error"]
        require_same_episodes(policy, attempts, question, level)
    return levels


def is_finished(game, level):
    return Level(game, rows_of(game, level["map"])).follows(list(map(tuple, level["route"])))


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """The tutorial's project, imported."""
    godot = godot_at_hand(None)
    if godot is None:
        unavailable("Godot was not found")
    folder = tmp_path_factory.mktemp("tutorial")
    run = train(folder / "run", *MY_GAME)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("research.exporting.generator.export.CHECKED_LEVELS", 2)
        command("export", f"run={run.path}", TARGET, f"out={folder / 'endless/generator.gd'}")
    command("generate", f"run={run.path}", "count=1", "formats=godot", f"out={folder / 'endless/art'}")
    for name, text in re.findall(r"`(endless/\S+)`:\n\n```\w+\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        (folder / name).write_text(text)
    project = folder / "endless"
    shutil.copy(ROOT / "tests/stand_ins/route_follower.gd", project)
    settings = (project / "project.godot").read_text()
    (project / "project.godot").write_text(f'{settings}[autoload]\nFollower="*res://route_follower.gd"\n')
    (project / "export_presets.cfg").write_text(PACK_PRESET)
    run_godot(godot, "--path", project, "--export-pack", "Pack", folder / "game.pck")
    (project / "project.godot").write_text(settings)
    return project


def test_the_tutorials_pack_plays_three_rooms_in_a_row_without_python(godot, endless):
    pack = endless.parent / "game.pck"
    output = run_godot(
        godot, "--fixed-fps", "60", "--main-pack", pack, "--", 1, env={"HOME": str(Path.cwd())}
    )
    rooms = list(map(json.loads, re.findall(r"^room (.*)", output, re.MULTILINE)))
    assert "finished 3" in output
    assert "died" not in output
    assert [np.sum(np.array(room) == 5) for room in rooms[:3]] == [4, 5, 6]


def test_each_way_of_asking_gives_the_same_level_and_the_painter_paints_it(godot, endless):
    shutil.copy(ROOT / "tests/stand_ins/generator_user.gd", endless)
    run_godot(godot, "--path", endless, "--script", "generator_user.gd")
    seen = json.loads((endless / "answers.json").read_text())
    level = seen["at once"]
    assert np.shape(level["map"]) == (9, 14)
    assert seen["in slices"] == seen["on a thread"] == seen["by hand"] == level
    assert seen["other seed"]["map"] != level["map"]
    assert seen["slices"] > 500
    assert "still making" in seen["busy"]

    pinned = np.array(seen["pinned"]["map"])
    assert (pinned[2, 1], pinned[6, 12], np.sum(pinned == 5)) == (6, 7, 2)
    game = shipped("platformer")
    assert Level(game, rows_of(game, pinned)).can_win()
    assert seen["hopeless"]["map"] == []
    assert re.match(r"None of 1 attempts .* jumps was \d, not at least 20", seen["hopeless"]["error"])
    beginnings = [
        "sise is",
        "size",
        "size",
        "attempts",
        "targets: coins is",
        "targets: coin",
        "targets: coin",
    ]
    beginnings += ["pins: (24, 0)", "pins: villain", "pins: a level has only one hero", "pins must"]
    assert [
        error[: len(start)] for error, start in zip(seen["refused"], beginnings, strict=True)
    ] == beginnings

    painted = seen["painted"]
    names = np.array(list(game["tiles"]))[np.pad(level["map"], 1, constant_values=1)]
    is_thing = np.isin(names, ["coin", "hero", "flag"])
    assert painted["names"] == np.where(is_thing, "sky", names).tolist()
    assert sorted(painted["things"]) == sorted(
        [names[y, x], x - 1, y - 1, "CharacterBody2D" if names[y, x] == "hero" else "Marker2D"]
        for y, x in np.argwhere(is_thing).tolist()
    )
    assert painted["different tiles"] > len(game["tiles"])


# Python draws other stand-ins for each size, so the game without examples keeps its own.
@pytest.mark.parametrize(("name", "size"), [("side", (8, 16)), ("top", (7, 9))])
def test_any_game_files_episodes_are_pythons_with_a_size_targets_and_pins(godot, name, size):
    game = GAMES[name]
    Path("room.txt").write_text(ROOM)
    Path("game.yaml").write_text(yaml.safe_dump(game, sort_keys=False))
    run = train(Path("run"), *MY_GAME, *UNTRAINED, "env.problem=game.yaml")
    pins = np.full(size, FREE)
    pins[3, 4] = 1
    options = {"pins": pins.tolist(), "targets": {"path-length": [9, 30]}}
    usual, asked = checked_levels(godot, run, Question(1), Question(-2, options))
    assert is_finished(game, usual)
    assert is_finished(game, asked)
    assert (asked["map"][3][4], 9 <= asked["stats"]["path-length"] <= 30) == (1, True)
    assert usual["game"]["tiles"] == list(game["tiles"])


@pytest.mark.parametrize(
    "overrides",
    [
        ["+experiment=zelda_control", "env.show_pins=true", "wrappers.normalize.observations=true"],
        ["+experiment=zelda_turtle", "policy.activation=tanh", "wrappers.level_features.neighbours=true"],
        ["+experiment=binary_wide"],
        ["+experiment=binary_cellular"],
    ],
    ids=lambda overrides: overrides[0].partition("=")[2],
)
def test_episodes_of_edits_are_pythons_on_small_and_large_maps(godot, overrides):
    run = train(Path("run"), *overrides, *UNTRAINED, "eval.max_steps=25")
    pins = np.full((3, 18), FREE)
    pins[1] = 0
    asked = {"pins": pins.tolist(), "targets": {"path-length": [4, 30]}, "attempts": 2}
    for level in checked_levels(godot, run, Question(1, {"size": [9, 6], "attempts": 2}), Question(2, asked)):
        assert level["map"] or level["error"].startswith("None of 2 attempts met the goals.")


def test_a_zelda_room_comes_with_its_route_and_a_script_that_differs_is_found_out(godot):
    run = train(
        Path("run"), *TINY_ZELDA, *UNTRAINED, "env.change_percentage=1", "+env.parameters.target_path=8"
    )
    pins = [[2, 1, 0, 5, 3], [0, 0, 0, 1, 0], [1, 1, 6, FREE, 4]]
    question = Question(3, {"pins": pins, "targets": {"path-length": [0, 8]}})
    (level,) = checked_levels(godot, run, question)
    assert level["route"] == [[0, 0], [0, 1], [1, 1], [2, 1], [2, 0], [3, 0], [4, 0], [4, 1], [4, 2]]

    policy = load_run(run.path)._policy
    script, attempts = script_and_attempts(policy, request_for(ExportRequest, "export"))
    for old, new, difference in (
        (
            r"_network\(features: PackedFloat64Array\) -> PackedFloat64Array:",
            r"\g<0>\n\tfeatures[0] += 1",
            "features",
        ),
        (r"\treturn (x\d+)\n", r"\t\1[0] += 0.01\n\g<0>", "scores"),
    ):
        (wrong,) = levels_from_godot(godot, re.sub(old, new, script), [question])
        with pytest.raises(RunError, match=difference):
            require_same_episodes(policy, attempts, question, wrong)


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        (["+experiment=zelda_narrow_paper", "policy=mlp"], "cannot hold wrappers.crop"),
        (["+experiment=zelda_narrow", "env.representation=narrowcast"], "not env.representation=narrowcast"),
        (["+experiment=cartpole"], "makes no levels"),
    ],
)
def test_what_a_script_cannot_hold_is_refused(capsys, overrides, named):
    train(Path("run"), *overrides, *UNTRAINED)
    assert named in refusal(capsys, "export", "run=run", TARGET, "out=game/generator.gd")
    assert not list(Path().rglob("*.gd"))


def test_a_users_python_is_refused_by_name(capsys, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("game.yaml").write_text(yaml.safe_dump(GAMES["side"], sort_keys=False))
    Path("mine.py").write_text(
        "from dataclasses import dataclass\nfrom research.pcgrl import GameProblem\n\n"
        "@dataclass(frozen=True)\nclass Mine(GameProblem):\n    game_file = 'game.yaml'\n"
    )
    train(Path("run"), *MY_GAME, *UNTRAINED, "env.problem=mine.Mine")
    assert "your Python: env.problem=mine.Mine" in refusal(capsys, "export", "run=run", TARGET)
    assert not list(Path().rglob("*.gd"))


def test_without_godot_the_script_is_written_and_says_that_it_is_unchecked(zelda_run, capsys, monkeypatch):
    monkeypatch.setattr("research.exporting.generator.export.godot_at_hand", lambda given: None)
    command("export", f"run={zelda_run.path}", TARGET, "out=generator.gd")
    assert "was not checked" in capsys.readouterr().out
    assert sorted(path.name for path in Path().glob("*.gd")) == ["generator.gd", "level_painter.gd"]
