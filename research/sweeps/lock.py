"""The lock on the folder of a sweep or a search. Each job also takes its own run's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from research.errors import UserError
from research.runs.directory import RunDirectory
from research.runs.locks import locked


@contextmanager
def sweep_locked(directory: Path) -> Iterator[None]:
    run = RunDirectory(directory)
    if directory.is_file() or run.exists() or run.is_live():
        raise UserError(f"hydra.sweep.dir={directory} is a file or a single run. Name another folder.")
    refusal = (
        f"{directory} is in use by a live sweep or search. Stop that, or choose another hydra.sweep.dir."
    )
    with locked(directory / ".sweep.lock", refusal):
        yield
