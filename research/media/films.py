"""GIFs and videos of any length, written as their frames come."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from research.core.errors import UserError, require_extra
from research.core.rows import Array
from research.media.pictures import GifWriter

_CODECS = {".mp4": "libx264", ".webm": "libvpx-vp9"}


class Film(ABC):
    """A film with a fixed frame rate.

    A picture that is shown for longer is repeated, and a briefer one may drop.
    """

    fps: int

    def __init__(self) -> None:
        self.seconds = 0.0
        self._n_frames = 0
        self._shape: tuple[int, ...] | None = None

    def add(self, pixels: Array, seconds: float) -> None:
        self._shape = self._shape or pixels.shape
        if pixels.shape != self._shape:
            raise UserError(f"The game's pictures change their shape from {self._shape} to {pixels.shape}.")
        self.seconds += seconds
        if repeats := round(self.seconds * self.fps) - self._n_frames:
            self._write(pixels.copy(), repeats)
            self._n_frames += repeats

    @abstractmethod
    def _write(self, pixels: Array, repeats: int) -> None: ...

    @abstractmethod
    def finish(self) -> None: ...


class Gif(Film):
    """A film as a GIF."""

    fps = 25  # Its delays are hundredths of a second.

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._writer = GifWriter(file)

    def _write(self, pixels: Array, repeats: int) -> None:
        self._writer.write(pixels, 1000 * repeats // self.fps)

    def finish(self) -> None:
        self._writer.finish()


class Video(Film):
    """A film as an MP4 or a WebM."""

    fps = 30

    def __init__(self, file: BinaryIO, suffix: str) -> None:
        import av

        super().__init__()
        self._container = av.open(file, "w", format=suffix[1:])
        self._stream: Any = self._container.add_stream(_CODECS[suffix], rate=self.fps)

    def _write(self, pixels: Array, repeats: int) -> None:
        import av

        # The usual codecs take only even sizes.
        even = np.pad(pixels, [(0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)], mode="edge")
        if not self._n_frames:
            self._stream.height, self._stream.width = even.shape[:2]
        for _ in range(repeats):
            self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))

    def finish(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()


def require_film_format(out: Path, key: str = "out") -> None:
    if out.suffix.lower() not in (".gif", *_CODECS):
        raise UserError(f"{key}={out} must end in .gif, {' or '.join(_CODECS)}.")
    if out.suffix.lower() in _CODECS:
        require_extra("av", "video", f"{key}={out}")


def film_for(out: Path, file: BinaryIO) -> Film:
    return Gif(file) if out.suffix.lower() == ".gif" else Video(file, out.suffix.lower())


def frames_of(video: Path) -> Iterator[tuple[Array, float]]:
    """Yields a video's frames, each with its seconds."""
    import av

    with av.open(video) as container:
        seconds = 1 / float(container.streams.video[0].average_rate or Video.fps)
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24"), seconds
