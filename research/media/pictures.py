"""Pictures in time and in rows: GIF clips and contact sheets."""

import io
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from math import ceil, sqrt
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image, ImageChops, ImageDraw, ImageFont

from research.core.rows import Array

MAX_FRAMES = 160
FRAME_MS = 80
LAST_FRAME_MS = 1500
_GIF_END = b";"


@dataclass(frozen=True)
class Frame:
    """A picture, compressed. A large map's frames would take half a gigabyte as they are."""

    shape: tuple[int, ...]
    dtype: np.dtype
    packed: bytes

    @classmethod
    def of(cls, pixels: Array) -> "Frame":
        return cls(pixels.shape, pixels.dtype, zlib.compress(pixels.tobytes(), level=1))

    def pixels(self) -> Array:
        return np.frombuffer(zlib.decompress(self.packed), self.dtype).reshape(self.shape)


class Clip:
    """The frames of one episode. Repeats are dropped, and a long episode is thinned evenly."""

    def __init__(self, draw: Callable[[], Array | None], fps: float | None = None) -> None:
        """`fps` is the game's own rate, which counts if it is slower than the usual one."""
        self._frame_ms = max(FRAME_MS, round(1000 / fps) if fps else 0)
        self.frames: list[Frame] = []
        self._latest: Array | None = None
        self._draw = draw
        self._stride = 1
        self._steps = 0

    def capture(self, *, last: bool = False) -> None:
        due = last or self._steps % self._stride == 0
        self._steps += 1
        frame = self._draw() if due else None
        if frame is None or (self._latest is not None and np.array_equal(frame, self._latest)):
            return
        if len(self.frames) == MAX_FRAMES:
            self.frames = self.frames[::2]
            self._stride = 2 * self._stride
        self._latest = frame.copy()
        self.frames.append(Frame.of(frame))

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            gif = GifWriter(file, self._palette())
            for number, frame in enumerate(self.frames, start=1):
                gif.write(
                    frame.pixels(), self._frame_ms + (LAST_FRAME_MS if number == len(self.frames) else 0)
                )
            gif.finish()

    def _palette(self) -> Image.Image:
        """Makes one palette for all frames. One for each is several times slower, and flickers."""
        samples = self.frames[:: max(1, len(self.frames) // 4)] + self.frames[-1:]
        pixels = np.concatenate([frame.pixels() for frame in samples])
        return Image.fromarray(pixels).quantize(method=Image.Quantize.FASTOCTREE)


class GifWriter:
    """Writes a GIF frame by frame, since Pillow's `save_all` holds them all in memory."""

    def __init__(self, file: BinaryIO, palette: Image.Image | None = None) -> None:
        """Without a `palette`, each frame has its own."""
        self._file = file
        self._palette = palette
        self._shown: Array | None = None

    def write(self, pixels: Array, milliseconds: int) -> None:
        box = _changed_box(self._shown, pixels)
        image = Image.fromarray(pixels).crop(box)
        image = image.quantize(
            method=Image.Quantize.FASTOCTREE, palette=self._palette, dither=Image.Dither.NONE
        )
        if self._shown is None:
            self._file.writelines(GifImagePlugin.getheader(image, info={"loop": 0, "optimize": False})[0])
        options = {"duration": milliseconds, "include_color_table": self._palette is None}
        self._file.writelines(GifImagePlugin.getdata(image, box[:2], **options))
        self._shown = pixels

    def finish(self) -> None:
        self._file.write(_GIF_END)


def _changed_box(before: Array | None, after: Array) -> tuple[int, int, int, int]:
    """Finds the left, top, right and bottom of what has changed. A GIF's frame holds at least one pixel."""
    if before is None or before.shape != after.shape:
        return 0, 0, after.shape[1], after.shape[0]
    changes = ImageChops.difference(Image.fromarray(before), Image.fromarray(after))
    return changes.getbbox(alpha_only=False) or (0, 0, 1, 1)


def png_bytes(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "png")
    return file.getvalue()


def sheet_of(pictures: Iterable[Array], captions: Sequence[str]) -> Image.Image:
    """Lays out equally sized pictures in a grid, each above its caption."""
    font = ImageFont.load_default(size=16)
    gap = 16
    caption_height = 26
    later = iter(pictures)
    first = next(later)
    height, width = first.shape[:2]
    cell_width = max(width, *(ceil(font.getlength(caption)) for caption in captions)) + gap
    cell_height = height + caption_height + gap
    columns = ceil(sqrt(len(captions))) if width < 3 * height else 1
    rows = ceil(len(captions) / columns)
    sheet = Image.new("RGB", (columns * cell_width + gap, rows * cell_height + gap), "white")
    pen = ImageDraw.Draw(sheet)
    for index, (picture, caption) in enumerate(zip(chain([first], later), captions, strict=True)):
        left, top = gap + index % columns * cell_width, gap + index // columns * cell_height
        sheet.paste(Image.fromarray(picture), (left, top))
        pen.text((left, top + height + 5), caption, fill="#30343f", font=font)
    return sheet
