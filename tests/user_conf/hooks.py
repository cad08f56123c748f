"""A user's Hydra callback, which writes a line for each call."""

import json
from pathlib import Path

from hydra.experimental.callback import Callback


class Log(Callback):
    def __init__(self, file):
        self.file = file

    def on_run_start(self, config, **kwargs):
        self._write("run_start")

    def on_run_end(self, config, job_return, **kwargs):
        self._write("run_end", job_return.status.name)

    def on_multirun_start(self, config, **kwargs):
        self._write("multirun_start")

    def on_multirun_end(self, config, **kwargs):
        self._write("multirun_end")

    def on_job_end(self, config, job_return, **kwargs):
        number = config.hydra.job.get("num")
        self._write("job_end", job_return.status.name, number, config.hydra.runtime.output_dir)

    def _write(self, *entry):
        with Path(self.file).open("a") as file:
            print(json.dumps(entry), file=file)
