"""A run as a command line asks for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from research.config.parse import Config
from research.learning.preflight import check_config
from research.learning.signals import stop_requests
from research.runs.continuation import config_for, is_finished
from research.runs.directory import RunDirectory


@dataclass(frozen=True)
class Request:
    # The composed config, and the keys and groups that were typed.
    values: dict[str, Any]
    typed: list[str]
    # The arguments of `research.train` that ask for it alone.
    words: list[str]
    directory: Path

    def check(self) -> Config:
        config = config_for(self.values, self.typed, RunDirectory(self.directory))
        check_config(config)
        return config

    def train(self) -> None:
        config, run = self.check(), RunDirectory(self.directory)
        if is_finished(run, config):
            print(f"{self.directory} has finished. To train it further, raise train.steps or train.minutes.")
            return
        earlier = run.read_summary().get("arguments", []) if self.values.get("resume") else []
        words = [word for word in (*earlier, *self.words) if not word.lstrip("+").startswith("resume=")]
        with stop_requests() as stop:
            # Torch takes seconds to load, so bad input is refused first.
            from research.learning import training

            training.train(config, run, stop, words)
