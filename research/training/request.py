"""A run as a command line asks for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from research.config.parse import Config
from research.runs.continuation import config_for, is_finished
from research.runs.directory import RunDirectory
from research.training.preflight import check_config
from research.training.signals import StopRequest, stop_requests


@dataclass(frozen=True)
class Request:
    """What to train, and where. A single run, a sweep's job and `run_experiment` all go through one."""

    # The composed config, and the keys and groups that were typed.
    values: dict[str, Any]
    typed: list[str]
    # The arguments of `research.train` that ask for it alone, or None if Python asked.
    arguments: list[str] | None
    directory: Path

    def check(self) -> Config:
        """Refuses early what `train` would refuse. It writes nothing, and reserves nothing."""
        run = RunDirectory(self.directory)
        run.require_idle()
        return self._checked_config(run)

    def train(self) -> StopRequest:
        """Trains, or continues, the run. Returns the request to stop, which is false if none came."""
        run = RunDirectory(self.directory)
        with run.locked():
            config = self._checked_config(run)
            if is_finished(run, config):
                print(f"{run.path} has finished. To train it further, raise train.steps or train.minutes.")
                return StopRequest()
            with stop_requests() as stop:
                # Torch takes seconds to load, so bad input is refused first.
                from research.training import course

                course.train(config, run, stop, self._all_arguments(run))
        return stop

    def _checked_config(self, run: RunDirectory) -> Config:
        config = config_for(self.values, self.typed, run)
        check_config(config)
        return config

    def _all_arguments(self, run: RunDirectory) -> list[str] | None:
        """The arguments that would make the run from nothing, where they are known."""
        earlier = run.read_summary().get("arguments") if self.values.get("resume") else []
        if earlier is None or self.arguments is None:
            return None
        return [line for line in (*earlier, *self.arguments) if not line.lstrip("+").startswith("resume=")]
