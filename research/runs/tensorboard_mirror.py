"""Mirrors a run's metrics and pictures to TensorBoard."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.tensorboard import SummaryWriter

from research.runs.directory import RunDirectory


class TensorboardMirror:
    def __init__(self, run: RunDirectory, step: int) -> None:
        self._writer = SummaryWriter(run.path / "tensorboard", purge_step=step + 1)

    def write_row(self, row: dict[str, float], step: int) -> None:
        for name, value in row.items():
            self._writer.add_scalar(name, value, step)

    def write_media(self, name: str, path: Path, step: int) -> None:
        """Of a GIF, only the last frame is shown."""
        with Image.open(path) as image:
            image.seek(getattr(image, "n_frames", 1) - 1)
            self._writer.add_image(f"media/{name}", np.array(image.convert("RGB")), step, dataformats="HWC")

    def finish(self, summary: dict[str, Any]) -> None:
        self._writer.close()
