import gc
import os
import sys
from importlib.util import find_spec

import pytest
from hypothesis import settings

from research.backends.godot.project import EXAMPLES, find_godot
from research.backends.shared.engines.link import free_port
from research.config import imports
from research.core import errors
from research.core.errors import UserError, warn_once
from tests import forking, hydra_memory
from tests.harness import ROOT, TINY_ZELDA, train
from tests.reference import unavailable
from tests.stand_ins import old_gym

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["SDL_VIDEODRIVER"] = "dummy"

MARKERS = {
    "slow": "trains, starts a process or compiles for seconds; `make quick` leaves it out",
    "external": "needs an engine, a browser, a cluster or Wine; only `make test-external` runs it",
}
# A test that uses one of these fixtures has its marker.
MARKER_OF_FIXTURE = {"zelda_run": "slow", "godot": "external"}


def pytest_configure(config):
    gc.set_threshold(50_000)  # Collecting would take a third of the time that the imports do.
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_itemcollected(item):
    for fixture in MARKER_OF_FIXTURE.keys() & item.fixturenames:
        item.add_marker(MARKER_OF_FIXTURE[fixture])


def pytest_collection_finish():
    gc.freeze()  # The libraries and the tests stay to the end, so no collection need look at them.


@pytest.fixture(autouse=True, scope="session")
def _forks():
    with pytest.MonkeyPatch.context() as monkeypatch:
        forking.install(monkeypatch)
        yield


@pytest.fixture(autouse=True, scope="session")
def _tests_are_no_users_code():
    """Each run would otherwise look through all the test modules, to see which it has to keep."""
    beginnings = {f"{path.parent / 'test_'}" for path in ROOT.glob("tests/**/test_*.py")}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(imports, "_LIBRARIES", (*imports._LIBRARIES, *beginnings))
        yield


@pytest.fixture(autouse=True, scope="module")
def _hydra_remembers(request):
    with pytest.MonkeyPatch.context() as monkeypatch:
        if request.path.parent.name not in ("config", "sweeps"):
            hydra_memory.install(monkeypatch)
        yield


@pytest.fixture(autouse=True, scope="session")
def _signing_keys(tmp_path_factory):
    """Runs are signed with a key of the tests, and not with the user's."""
    os.environ["GAME_RL_LAB_KEYS"] = str(tmp_path_factory.mktemp("keys"))


@pytest.fixture(autouse=True)
def _separate_working_directory(tmp_path, monkeypatch):
    """The modules that a test writes there are forgotten with it, and those that they hid come back."""
    monkeypatch.chdir(tmp_path)
    known = dict(sys.modules)
    yield
    inside = f"{tmp_path}{os.sep}"
    sys.path[:] = [folder for folder in sys.path if not f"{folder}{os.sep}".startswith(inside)]
    for name, module in list(sys.modules.items()):
        if module is not known.get(name) and str(getattr(module, "__file__", "")).startswith(inside):
            del sys.modules[name]
    sys.modules.update({name: known[name] for name in known.keys() - sys.modules.keys()})


@pytest.fixture(autouse=True)
def _fresh_warnings():
    warn_once.cache_clear()
    errors._secrets.clear()


@pytest.fixture
def godot():
    try:
        return find_godot(None)
    except UserError as error:
        unavailable(str(error))


@pytest.fixture
def old_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym", old_gym)
    return ("env=gym_pcgrl", "env.package=gym", "env.problem=Maze", "vec.n_envs=2", "env.width=5")


@pytest.fixture
def arena_executable(tmp_path, godot):
    """Launches the example game as if it were exported."""
    script = tmp_path / "arena.x86_64"
    script.write_text(f'#!/bin/sh\nexec "{godot}" --path "{EXAMPLES["example:arena"]}" "$@"\n')
    script.chmod(0o755)
    return script


@pytest.fixture
def stock_client(arena_executable):
    if find_spec("godot_rl") is None:
        unavailable("godot-rl is missing; run: pip install --no-deps godot-rl==0.8.2")
    game = (f"env.env_path={arena_executable}", "+env.pitches=2", "+env.seconds=2")
    return ("env=godot_rl", f"env.port={free_port(0)}", *game)


@pytest.fixture
def no_game_left():
    """Fails the test if it leaves a process behind."""
    before = forking.descendants()
    yield
    assert not [child.cmdline() for child in forking.descendants() - before]


@pytest.fixture(scope="session")
def zelda_run(tmp_path_factory):
    """A finished run. Tests that change it copy it first."""
    return train(tmp_path_factory.mktemp("zelda") / "run", *TINY_ZELDA, "eval.final_episodes=8")
