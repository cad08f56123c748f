"""The checks of `research.check`, over every built-in backend."""

import pytest

from research.config.folders import Folders
from research.envs.conformance import examine
from tests.harness import config
from tests.stand_ins import executable

# A word with @ is a stand-in and its arguments. One with % is a fixture, which may give overrides.
CASES = [
    ("pcgrl", "+experiment=zelda_narrow vec.n_envs=32 env.change_percentage=0.1"),
    ("pcgrl", "env.representation=wide wrappers=[one_hot] vec=dummy vec.n_envs=4"),
    ("levels", "vec.n_envs=8"),
    ("gymnasium", "vec=subproc vec.n_envs=2"),
    ("envpool", "vec.n_envs=4"),
    ("envpool", "env.id=LunarLander-v3 vec.n_envs=16"),
    ("duel", "+experiment=duel_selfplay vec.n_envs=16"),
    ("duel", "+experiment=duel_alone vec.n_envs=16"),
    ("simulator", "env._target_=sims.Climb vec.n_envs=8"),
    ("vecenv", "env._target_=sims.HandWritten vec.n_envs=4"),
    ("vecenv", "env._target_=sims.gymnasium_batch +env.mode=NextStep +env.truncates=true vec.n_envs=4"),
    ("pettingzoo", "env._target_=sims.Relay +env.masked=true vec.n_envs=2 wrappers=[normalize,frame_stack]"),
    ("gym_pcgrl", "%old_package env.representation=narrow env.change_percentage=0.3"),
    pytest.param(
        "godot",
        "%godot env.project=example:arena env.instances=2 env.arguments.seconds=2 versus.opponents=random",
        marks=pytest.mark.external,
    ),
    (
        "unity",
        "@unity_player,--period=3,--stagger,--respawn,--masks,--sensors=channels_first "
        "env.instances=2 env.window=true",
    ),
    ("unreal", "@unreal_engine,--generation=1,--everything env.window=true"),
    ("unreal", "@unreal_engine,--generation=2,--everything env.window=true"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "words"), CASES)
def test_it_conforms(tmp_path, request, backend, words):
    overrides = []
    for word in words.split():
        if word.startswith("%"):
            given = request.getfixturevalue(word[1:])
            overrides += given[1:] if isinstance(given, tuple) else []
        else:
            overrides.append(
                f"env.executable={executable(tmp_path, *word[1:].split(','))}" if word[0] == "@" else word
            )
    found = examine(config(f"env={backend}", *overrides))
    assert not found.faults
    assert set(found.unchecked) <= {"masks"}
    assert found.steps_per_second > 0


def test_the_stock_godot_client_shows_only_its_own_known_faults(stock_client):
    assert set(examine(config(*stock_client)).faults) == {"dtype", "final", "space", "truncation"}


def test_no_backend_is_left_out():
    assert {getattr(case, "values", case)[0] for case in CASES} | {"godot_rl"} == set(
        Folders().choices("env")
    )
