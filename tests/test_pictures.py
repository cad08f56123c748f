import tracemalloc
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from research.media.pictures import FRAME_MS, LAST_FRAME_MS, Clip


def painting(side, steps):
    """A clip in which a white dot is added at each step."""
    picture = np.zeros((side, side, 3), np.uint8)
    clip = Clip(lambda: picture)
    for step in range(steps):
        picture[step, 2 * step] = 255
        clip.capture()
    return clip


def test_a_gif_shows_every_frame_and_loops():
    clip = painting(12, 5)
    clip.save(Path("clip.gif"))
    with Image.open("clip.gif") as gif:
        assert gif.info["loop"] == 0
        shown = [(np.asarray(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(gif)]
    assert np.array_equal([pixels for pixels, _ in shown], [frame.pixels() for frame in clip.frames])
    assert [duration for _, duration in shown] == [FRAME_MS] * 4 + [FRAME_MS + LAST_FRAME_MS]


def test_a_clip_takes_the_memory_of_a_few_frames():
    tracemalloc.start()
    try:
        clip = painting(300, 100)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(clip.frames) == 100
    assert peak < 10 * 300 * 300 * 3
