"""The tiles' artwork, as shapes on a square of 100 units."""

from collections.abc import Callable

from PIL import Image, ImageDraw

SCALE = 4  # Shapes are drawn large and scaled down, which smooths their edges.
FLOOR, FLOOR_LINE = "#f4efe3", "#e2dac6"
INK, WHITE = "#23263a", "#ffffff"


class Pen:
    def __init__(self) -> None:
        self.image = Image.new("RGB", (100 * SCALE, 100 * SCALE), FLOOR_LINE)
        self._draw = ImageDraw.Draw(self.image)
        self.box(FLOOR, 2, 2, 98, 98)

    def box(self, colour: str, *corners: float, radius: float = 0) -> None:
        self._draw.rounded_rectangle([c * SCALE for c in corners], radius * SCALE, fill=colour)

    def oval(self, colour: str, x: float, y: float, half_width: float, half_height: float = 0) -> None:
        half_height = half_height or half_width
        corners = (x - half_width, y - half_height, x + half_width, y + half_height)
        self._draw.ellipse([c * SCALE for c in corners], fill=colour)

    def shape(self, colour: str, *points: float) -> None:
        self._draw.polygon([p * SCALE for p in points], fill=colour)

    def line(self, colour: str, width: int, *points: float) -> None:
        self._draw.line([p * SCALE for p in points], fill=colour, width=width * SCALE, joint="curve")
        self.oval(colour, points[0], points[1], width / 2)
        self.oval(colour, points[-2], points[-1], width / 2)

    def eyes(self, y: float, apart: float, size: float) -> None:
        for x in (50 - apart, 50 + apart):
            self.oval(WHITE, x, y, size)
            self.oval(INK, x, y + size / 4, size / 2)


def _mirrored(*points: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return points, tuple(p if index % 2 else 100 - p for index, p in enumerate(points))


def empty(pen: Pen) -> None:
    """Bare floor."""


def solid(pen: Pen) -> None:
    pen.box("#353b52", 0, 0, 100, 100)
    for left, top in ((0, 0), (-50, 50), (50, 50)):
        pen.box("#5d6787", left + 3, top + 3, left + 97, top + 47, radius=5)
        pen.box("#4e5775", left + 3, top + 10, left + 97, top + 47, radius=5)


def player(pen: Pen) -> None:
    for leg in _mirrored(41, 76, 41, 88):
        pen.line(INK, 11, *leg)
    for arm in _mirrored(34, 56, 24, 70):
        pen.line("#1b66c9", 10, *arm)
    pen.box("#1f7ae0", 31, 46, 69, 80, radius=9)
    pen.box("#f2b632", 31, 67, 69, 73)
    pen.oval("#1b66c9", 50, 29, 22)
    pen.oval("#ffd9b0", 50, 34, 16, 14)
    for x in (43, 57):
        pen.oval(INK, x, 34, 3, 4)


def key(pen: Pen) -> None:
    for colour, grow in (("#8a5a00", 6), ("#f7b818", 0)):
        pen.line(colour, 9 + grow, 40, 50, 86, 50)
        pen.line(colour, 7 + grow, 85, 52, 85, 68)
        pen.line(colour, 7 + grow, 69, 52, 69, 64)
        pen.oval(colour, 29, 50, 19 + grow / 2)
    pen.oval("#8a5a00", 29, 50, 10)
    pen.oval(FLOOR, 29, 50, 7)


def door(pen: Pen) -> None:
    for colour, inset in (("#14573a", 13), ("#27a168", 21)):
        pen.oval(colour, 50, 43, 50 - inset)
        pen.box(colour, inset, 43, 100 - inset, 94)
    for x in (36, 64):
        pen.line("#1d8353", 3, x, 22, x, 92)
    pen.oval("#ffe08a", 50, 53, 9)
    pen.shape("#ffe08a", 47, 55, 53, 55, 57, 76, 43, 76)


def bat(pen: Pen) -> None:
    for wing in _mirrored(44, 46, 26, 26, 5, 36, 8, 64, 18, 54, 26, 68, 33, 58, 44, 68):
        pen.shape("#8d54c9", *wing)
    for ear in _mirrored(37, 46, 38, 22, 50, 40):
        pen.shape("#5e2f94", *ear)
    pen.oval("#5e2f94", 50, 55, 16, 21)
    pen.eyes(48, 7, 5.5)


def scorpion(pen: Pen) -> None:
    for y in (56, 65, 74):
        for leg in _mirrored(42, y - 3, 26, y, 20, y + 5):
            pen.line("#a8430e", 4, *leg)
    for arm in _mirrored(42, 44, 26, 40, 22, 28):
        pen.line("#e0661d", 7, *arm)
    for x in (22, 78):
        pen.oval("#e0661d", x, 22, 11, 13)
        pen.shape(FLOOR, x, 24, x - 6, 7, x + 6, 7)
    pen.line("#e0661d", 9, 50, 70, 52, 84, 62, 90, 74, 89)
    pen.shape("#a8430e", 73, 83, 92, 81, 75, 95)
    pen.oval("#e0661d", 50, 54, 15, 23)
    pen.eyes(43, 6, 5)


def spider(pen: Pen) -> None:
    for bends in ((30, 22, 16, 18), (22, 38, 8, 44), (22, 58, 9, 70), (31, 72, 25, 89)):
        for leg in _mirrored(50, 52, *bends):
            pen.line(INK, 5, *leg)
    pen.oval("#c62839", 50, 40, 19, 22)
    pen.oval(INK, 50, 65, 15, 14)
    pen.eyes(66, 6, 5)


SPRITES: dict[str, Callable[[Pen], None]] = {
    sprite.__name__: sprite for sprite in (empty, solid, player, key, door, bat, scorpion, spider)
}


def draw_tile(name: str, pixels: int) -> Image.Image:
    pen = Pen()
    SPRITES[name](pen)
    return pen.image.resize((pixels, pixels), Image.Resampling.BOX)
