import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

from research.media.pictures import FRAME_MS, LAST_FRAME_MS, Clip
from research.media.plots import save_figure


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


def titled(title):
    figure = Figure((2, 1), layout="constrained")
    figure.add_subplot().set_yticks([0], [title])
    return figure


@pytest.mark.parametrize("suffix", ["png", "pdf"])
def test_labels_in_any_script_give_no_warning(suffix, caplog):
    with warnings.catch_warnings(action="error"):
        save_figure(titled("実験 प्रयोग 🎮"), Path(f"figure.{suffix}"))
    assert not caplog.records


def test_a_character_comes_from_another_font_where_one_has_it():
    """Matplotlib's own STIX font has the circled letters, which its usual one lacks."""
    figure = titled("Ⓐ")
    save_figure(figure, Path("figure.png"))
    with warnings.catch_warnings(action="error"):
        figure.savefig("again.png")
