"""python -m research.train +experiment=NAME [overrides]"""

import sys
from pathlib import Path
from typing import Any

from research.config.parse import Config
from research.config.training_command import run_training_command
from research.errors import reported_briefly
from research.learning.preflight import check_config
from research.learning.signals import stop_requests
from research.runs.continuation import config_for, is_finished
from research.runs.directory import RunDirectory

__all__: list[str] = []


def check(values: dict[str, Any], typed: list[str], directory: Path) -> Config:
    config = config_for(values, typed, RunDirectory(directory))
    check_config(config)
    return config


def train(values: dict[str, Any], typed: list[str], directory: Path) -> None:
    config, run = check(values, typed, directory), RunDirectory(directory)
    if is_finished(run, config):
        print(f"{directory} has finished. To train it further, raise train.steps or train.minutes.")
        return
    with stop_requests() as stop:
        from research.learning import training  # Torch takes seconds to load, so bad input is refused first.

        training.train(config, run, stop)
    if stop:
        sys.exit()  # This ends a sweep too.


if __name__ == "__main__":
    with reported_briefly():
        run_training_command(check, train)
