"""Writes metrics and media into the run directory, and passes them on to its mirrors."""

import json
import os
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image
from stable_baselines3.common.logger import KVWriter
from torch import Tensor

from research.config.parse import Config
from research.config.schemas.logger import Wandb
from research.core.errors import RunError, warn, warn_once
from research.runs.directory import RunDirectory
from research.system.files import replacing_path, without_nans


class Mirror(Protocol):
    """A service that gets a copy of a run's metrics and media."""

    def write_row(self, row: dict[str, float], step: int) -> None: ...
    def write_media(self, name: str, path: Path, step: int) -> None: ...
    def finish(self, summary: dict[str, Any]) -> None: ...


class Recorder(KVWriter):
    """Writes a run's metrics and media.

    A mirror that fails is dropped with a warning, since the directory is the record.
    """

    def __init__(self, run: RunDirectory) -> None:
        self._run = run
        self._mirrors: dict[str, Mirror] = {}

    def start(self, config: Config, step: int, kept_bytes: int) -> None:
        """Rows beyond `kept_bytes` came after the checkpoint at `step`, and will be written again."""
        with self._run.metrics.open("a+b") as file:
            file.seek(0)
            file.truncate(file.read(kept_bytes).rfind(b"\n") + 1)
        for label, options in config.logger.items():
            try:
                self._mirrors[label] = _open_mirror(options, self._run, config, step)
            except RunError:
                raise  # The user has asked for W&B's server, and cannot have it.
            except Exception as error:
                warn(f"logger.{label} could not start, so training goes on without it: {error}")

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0) -> None:
        row = numbers_among(key_values)
        with self._run.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **without_nans(row)}) + "\n")
        self._to_mirrors(lambda mirror: mirror.write_row(row, step))

    def add_media(self, name: str, suffix: str, step: int, save: Callable[[Path], object]) -> Path:
        path = self._run.media_path(name, step, suffix)
        with replacing_path(path) as partial:
            save(partial)
        self._to_mirrors(lambda mirror: mirror.write_media(name, path, step))
        return path

    def sync(self) -> int:
        """Forces the rows onto the disk, and returns their size in bytes."""
        with self._run.metrics.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()

    def close(self) -> None:
        summary = self._run.read_summary()
        self._to_mirrors(lambda mirror: mirror.finish(summary))

    def _to_mirrors(self, send: Callable[[Mirror], None]) -> None:
        for label, mirror in list(self._mirrors.items()):
            try:
                send(mirror)
            except Exception as error:
                del self._mirrors[label]
                warn(f"logger.{label} failed, so training goes on without it: {error}")


def numbers_among(logged: Mapping[str, Any]) -> dict[str, float]:
    """Picks the plain numbers out of SB3's logger. A user's part may have put anything there."""
    numbers: dict[str, float] = {}
    for name, value in logged.items():
        if isinstance(value, np.generic | np.ndarray | Tensor) and prod(value.shape) == 1:
            value = value.item()
        if isinstance(value, int | float) and name != "step":
            numbers[name] = value
        else:
            warn_once(
                f"The metric {name!r} is left out. A metric is one number, under another name than 'step'."
            )
    return numbers


def _open_mirror(options: Any, run: RunDirectory, config: Config, step: int) -> Mirror:
    # Each library is imported only when asked for: one is slow to load and the other is an extra.
    if isinstance(options, Wandb):
        from research.tracking.wandb_mirror import WandbMirror

        return WandbMirror(options, run, config.values)

    return TensorboardMirror(run, step)


class TensorboardMirror:
    """Mirrors a run's metrics and pictures to TensorBoard."""

    def __init__(self, run: RunDirectory, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter  # It needs an extra.

        self._writer = SummaryWriter(run.path / "tensorboard", purge_step=step + 1)

    def write_row(self, row: dict[str, float], step: int) -> None:
        for name, value in row.items():
            self._writer.add_scalar(name, value, step)

    def write_media(self, name: str, path: Path, step: int) -> None:
        """Adds a picture. Of a GIF, only the last frame is shown."""
        with Image.open(path) as image:
            image.seek(getattr(image, "n_frames", 1) - 1)
            self._writer.add_image(f"media/{name}", np.array(image.convert("RGB")), step, dataformats="HWC")

    def finish(self, summary: dict[str, Any]) -> None:
        self._writer.close()
