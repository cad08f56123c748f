import os

import psutil
import pytest
from hypothesis import settings

from research.backends.godot.launching import find_godot
from research.errors import UserError, warn_once
from tests.harness import TINY_ZELDA, train
from tests.reference import unavailable

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["SDL_VIDEODRIVER"] = "dummy"


@pytest.fixture(autouse=True)
def _own_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _fresh_warnings():
    warn_once.cache_clear()


@pytest.fixture
def godot():
    try:
        return find_godot(None)
    except UserError as error:
        unavailable(str(error))


@pytest.fixture
def no_game_left():
    """Fails the test if it leaves a process behind."""
    before = set(psutil.Process().children(recursive=True))
    yield
    assert not [child.cmdline() for child in psutil.Process().children(recursive=True) if child not in before]


@pytest.fixture(scope="session")
def zelda_run(tmp_path_factory):
    """A finished run. Tests that change it copy it first."""
    return train(tmp_path_factory.mktemp("zelda") / "run", *TINY_ZELDA, "eval.final_episodes=8")
