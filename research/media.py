"""Pictures in time and in rows: GIF clips and contact sheets."""

from collections.abc import Callable, Sequence
from math import ceil, sqrt
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from research.rows import Array

MAX_FRAMES = 160
FRAME_MS = 80
LAST_FRAME_MS = 1500


class Clip:
    """The frames of one episode. Repeats are dropped, and a long episode is thinned evenly."""

    def __init__(self, draw: Callable[[], Array | None], fps: float | None = None) -> None:
        """`fps` is the game's own rate, which counts if it is slower than the usual one."""
        self._frame_ms = max(FRAME_MS, round(1000 / fps) if fps else 0)
        self.frames: list[Array] = []
        self._draw = draw
        self._stride = 1
        self._steps = 0

    def capture(self, *, last: bool = False) -> None:
        due = last or self._steps % self._stride == 0
        self._steps += 1
        frame = self._draw() if due else None
        if frame is None or (self.frames and np.array_equal(frame, self.frames[-1])):
            return
        if len(self.frames) == MAX_FRAMES:
            self.frames, self._stride = self.frames[::2], 2 * self._stride
        self.frames.append(frame.copy())

    def save(self, path: Path) -> None:
        # One palette for all frames is several times faster than one for each, and does not flicker.
        samples = self.frames[:: max(1, len(self.frames) // 4)] + self.frames[-1:]
        palette = Image.fromarray(np.concatenate(samples)).quantize(method=Image.Quantize.FASTOCTREE)
        first, *rest = (
            Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
            for frame in self.frames
        )
        durations = [self._frame_ms] * len(rest) + [self._frame_ms + LAST_FRAME_MS]
        first.save(path, save_all=True, append_images=rest, duration=durations, loop=0, optimize=False)


def save_sheet(pictures: Sequence[Array], captions: Sequence[str], path: Path) -> None:
    """Lays out equally sized pictures in a grid, each above its caption."""
    font, gap, caption_height = ImageFont.load_default(size=16), 16, 26
    height, width = pictures[0].shape[:2]
    cell_width = max(width, *(ceil(font.getlength(caption)) for caption in captions)) + gap
    cell_height = height + caption_height + gap
    columns = ceil(sqrt(len(pictures))) if width < 3 * height else 1
    rows = ceil(len(pictures) / columns)
    sheet = Image.new("RGB", (columns * cell_width + gap, rows * cell_height + gap), "white")
    pen = ImageDraw.Draw(sheet)
    for index, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
        left, top = gap + index % columns * cell_width, gap + index // columns * cell_height
        sheet.paste(Image.fromarray(picture), (left, top))
        pen.text((left, top + height + 5), caption, fill="#30343f", font=font)
    sheet.save(path)
