import os

import pytest
from hypothesis import settings

from tests.harness import TINY_ZELDA, train

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["SDL_VIDEODRIVER"] = "dummy"


@pytest.fixture(autouse=True)
def _own_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def zelda_run(tmp_path_factory):
    """A finished run. Tests that change it copy it first."""
    return train(tmp_path_factory.mktemp("zelda") / "run", *TINY_ZELDA, "eval.final_episodes=8")
