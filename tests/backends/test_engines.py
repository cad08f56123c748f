"""What the three engines have in common."""

import plistlib
import re
from pathlib import Path

import numpy as np
import pytest

from research import UserError
from research.backends.shared.engines.options import find_executable
from tests.harness import closed_log, envs_of, refusal
from tests.stand_ins import executable

STAND_INS = {"godot": "godot_game", "unity": "unity_player", "unreal": "unreal_engine"}
pytestmark = pytest.mark.usefixtures("no_game_left")


def program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    return path.absolute()


@pytest.mark.slow
@pytest.mark.parametrize("given", ["Game", "Game.app", "Game.app/"])
@pytest.mark.parametrize("form", [plistlib.FMT_XML, plistlib.FMT_BINARY])
def test_on_macos_a_bundles_executable_is_the_one_that_it_names(monkeypatch, given, form):
    programs = Path("Game.app/Contents/MacOS")
    for other in (programs / ".DS_Store", programs / "Crash Handler", Path("Game.x86_64"), Path("Game.exe")):
        program(other)
    wanted = program(programs / "My Game")
    Path("Game.app/Contents/Info.plist").write_bytes(
        plistlib.dumps({"CFBundleExecutable": "My Game"}, fmt=form)
    )
    monkeypatch.setattr("sys.platform", "darwin")
    assert find_executable(given) == wanted


@pytest.mark.slow
def test_a_bundle_that_names_no_executable_has_to_hold_only_one():
    program(Path("Game.app/Contents/MacOS/.DS_Store"))
    wanted = program(Path("Game.app/Contents/MacOS/Game"))
    assert find_executable("Game.app") == wanted
    program(Path("Game.app/Contents/MacOS/Another"))
    with pytest.raises(UserError, match="Name the program in it"):
        find_executable("Game.app")


@pytest.mark.parametrize(
    "overrides",
    [
        ("env=godot", "env.arguments.level=3"),
        ("env=unity", "env.arguments=[-fast]"),
        ("env=unreal", "env.map=Cave"),
    ],
)
def test_what_cannot_reach_the_editor_is_refused(capsys, overrides):
    assert "cannot reach the editor" in refusal(capsys, "train", *overrides)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "name"), [("godot", "note"), ("unity", "group_reward"), ("unreal", "mood")]
)
def test_a_game_gets_seeds_that_a_c_int_holds_and_its_infos_reach_callbacks(engine, name):
    game = executable(Path.cwd(), STAND_INS[engine])
    with envs_of(f"env={engine}", f"env.executable={game}", f"seed={2**32 - 1}") as envs:
        envs.reset()
        infos = [info for _ in range(12) for info in envs.step(np.zeros(envs.num_envs, int))[3]]
        seeds = re.findall(r"seed[ =](\d+)", closed_log(envs))
    assert any(name in info for info in infos)
    assert seeds and all(int(seed) < 2**31 for seed in seeds)
