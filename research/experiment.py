"""The public way from a config to a trained run."""

import os
import signal
from datetime import datetime

from omegaconf import DictConfig

from research.config.dict_config import plain_values
from research.openmp import idle_threads_sleep
from research.paths import user_path
from research.run import Run, load_run
from research.streams import output_errors_forgiven
from research.training.request import Request


def run_experiment(cfg: DictConfig, directory: str | os.PathLike[str] | None = None) -> Run:
    """Trains as `research.train` does, and continues the run if the directory holds one.

    Ctrl-C and SIGTERM save first, and then end the caller as they usually would.
    """
    values = plain_values(cfg)
    usual = values.get("resume") or f"runs/custom/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
    path = user_path(directory or usual).resolve()
    # All of the config is meant, as it is when a command names an experiment.
    with output_errors_forgiven(), idle_threads_sleep():
        stop = Request(values, ["experiment"], None, path).train()
    if stop.signal_number == signal.SIGINT:
        raise KeyboardInterrupt
    if stop:
        raise SystemExit(128 + stop.signal_number)
    # It has just been trained, whatever was edited meanwhile.
    return load_run(path, trust_run=True, code=values.get("code") or "run")
