"""The artwork of the built-in problems' tiles."""

from collections.abc import Callable

from PIL import Image, ImageDraw, ImageFont

SCALE = 4  # Shapes are drawn large and scaled down, which smooths their edges.
DRAWN_PIXELS = 100 * SCALE
FLOOR = "#f4efe3"
FLOOR_LINE = "#e2dac6"
INK = "#23263a"
WHITE = "#ffffff"
GOLDEN_ANGLE = 137.5


class Pen:
    """Draws shapes on a tile of 100 by 100 units. It begins as a floor tile, or as a plain `background`."""

    def __init__(self, background: str | None = None) -> None:
        self.background = background or FLOOR
        self.image = Image.new("RGB", (DRAWN_PIXELS, DRAWN_PIXELS), background or FLOOR_LINE)
        self._draw = ImageDraw.Draw(self.image)
        self.box(self.background, 2, 2, 98, 98)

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

    def letters(self, text: str) -> None:
        font = ImageFont.load_default(40 * SCALE)
        self._draw.text((50 * SCALE, 50 * SCALE), text, WHITE, font, anchor="mm", stroke_width=SCALE)


def mirrored(*points: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """A list of x and y in turn, and its mirror image."""
    return points, tuple(p if index % 2 else 100 - p for index, p in enumerate(points))


def empty(pen: Pen) -> None:
    """Leaves the background bare."""


def solid(pen: Pen) -> None:
    pen.box("#353b52", 0, 0, 100, 100)
    for left, top in ((0, 0), (-50, 50), (50, 50)):
        pen.box("#5d6787", left + 3, top + 3, left + 97, top + 47, radius=5)
        pen.box("#4e5775", left + 3, top + 10, left + 97, top + 47, radius=5)


def player(pen: Pen) -> None:
    for leg in mirrored(41, 76, 41, 88):
        pen.line(INK, 11, *leg)
    for arm in mirrored(34, 56, 24, 70):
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
    for wing in mirrored(44, 46, 26, 26, 5, 36, 8, 64, 18, 54, 26, 68, 33, 58, 44, 68):
        pen.shape("#8d54c9", *wing)
    for ear in mirrored(37, 46, 38, 22, 50, 40):
        pen.shape("#5e2f94", *ear)
    pen.oval("#5e2f94", 50, 55, 16, 21)
    pen.eyes(48, 7, 5.5)


def scorpion(pen: Pen) -> None:
    for y in (56, 65, 74):
        for leg in mirrored(42, y - 3, 26, y, 20, y + 5):
            pen.line("#a8430e", 4, *leg)
    for arm in mirrored(42, 44, 26, 40, 22, 28):
        pen.line("#e0661d", 7, *arm)
    for x in (22, 78):
        pen.oval("#e0661d", x, 22, 11, 13)
        pen.shape(pen.background, x, 24, x - 6, 7, x + 6, 7)
    pen.line("#e0661d", 9, 50, 70, 52, 84, 62, 90, 74, 89)
    pen.shape("#a8430e", 73, 83, 92, 81, 75, 95)
    pen.oval("#e0661d", 50, 54, 15, 23)
    pen.eyes(43, 6, 5)


def spider(pen: Pen) -> None:
    for bends in ((30, 22, 16, 18), (22, 38, 8, 44), (22, 58, 9, 70), (31, 72, 25, 89)):
        for leg in mirrored(50, 52, *bends):
            pen.line(INK, 5, *leg)
    pen.oval("#c62839", 50, 40, 19, 22)
    pen.oval(INK, 50, 65, 15, 14)
    pen.eyes(66, 6, 5)


def crate(pen: Pen) -> None:
    pen.box("#7a4a1d", 12, 12, 88, 88, radius=6)
    pen.box("#d59a52", 21, 21, 79, 79)
    for brace in mirrored(21, 21, 79, 79):
        pen.line("#7a4a1d", 8, *brace)


def target(pen: Pen) -> None:
    for colour, radius in (("#14977a", 32), (pen.background, 22), ("#14977a", 12)):
        pen.oval(colour, 50, 50, radius)


def crate_on_target(pen: Pen) -> None:
    pen.box("#14977a", 4, 4, 96, 96, radius=12)
    crate(pen)
    pen.oval("#14977a", 50, 50, 15)


def player_on_target(pen: Pen) -> None:
    for colour, radius in (("#14977a", 47), (pen.background, 38)):
        pen.oval(colour, 50, 50, radius)
    player(pen)


def potion(pen: Pen) -> None:
    pen.box("#8a5a00", 41, 10, 59, 24, radius=3)
    pen.box("#7fa9c4", 39, 22, 61, 44, radius=3)
    pen.oval("#7fa9c4", 50, 63, 29)
    pen.oval("#e23a6e", 50, 63, 23)
    pen.oval(WHITE, 41, 54, 5)


def treasure(pen: Pen) -> None:
    pen.box("#6d3f14", 12, 24, 88, 82, radius=14)
    pen.box("#a8682a", 18, 30, 82, 77, radius=9)
    for band in ((12, 47, 88, 55), (26, 24, 34, 82), (66, 24, 74, 82), (42, 43, 58, 65)):
        pen.box("#f7b818", *band)
    pen.oval(INK, 50, 55, 4)


def goblin(pen: Pen) -> None:
    for ear in mirrored(30, 44, 5, 30, 28, 66):
        pen.shape("#4f9a2c", *ear)
    pen.oval("#68b93c", 50, 55, 27)
    pen.eyes(49, 11, 8)
    pen.line(INK, 4, 40, 68, 50, 71, 60, 68)


def ogre(pen: Pen) -> None:
    for horn in mirrored(20, 32, 14, 6, 38, 20):
        pen.shape("#b8a888", *horn)
    pen.box("#a83a32", 14, 18, 86, 90, radius=24)
    pen.eyes(44, 15, 9)
    pen.line(INK, 6, 32, 73, 68, 73)
    for tusk in mirrored(31, 76, 35, 57, 42, 76):
        pen.shape(WHITE, *tusk)


def diamond(pen: Pen) -> None:
    pen.shape("#1aa5c9", 12, 42, 30, 20, 70, 20, 88, 42, 50, 86)
    pen.shape("#7fdcf2", 34, 42, 50, 20, 66, 42, 50, 86)
    pen.line(WHITE, 2, 15, 42, 85, 42)


def spike(pen: Pen) -> None:
    for left in (5, 35, 65):
        pen.shape("#c62839", left, 97, left + 15, 38, left + 30, 97)
        pen.shape("#8e1626", left + 15, 97, left + 15, 38, left + 30, 97)


def enemy(pen: Pen) -> None:
    for foot in (32, 68):
        pen.oval(INK, foot, 87, 13, 8)
    for quill in (*mirrored(18, 54, 16, 24, 40, 36), (38, 36, 50, 10, 62, 36)):
        pen.shape("#5e2f94", *quill)
    pen.oval("#8d54c9", 50, 58, 35, 28)
    pen.eyes(56, 13, 10)


def brick(pen: Pen) -> None:
    pen.box("#7d3418", 0, 0, 100, 100)
    for row in range(3):
        for left in range(-25 * (row % 2), 100, 50):
            pen.box("#c9602f", left + 3, 33 * row + 3, left + 47, 33 * row + 31, radius=2)


def question(pen: Pen) -> None:
    pen.box("#1d6f8c", 2, 2, 98, 98, radius=10)
    pen.box("#35a7cc", 9, 9, 91, 91, radius=6)
    pen.line(WHITE, 10, 34, 36, 41, 24, 59, 24, 66, 37, 50, 51, 50, 58)
    pen.oval(WHITE, 50, 76, 7)


def coin(pen: Pen) -> None:
    pen.oval("#8a5a00", 50, 50, 28, 34)
    pen.oval("#f7b818", 50, 50, 23, 29)
    pen.line("#fff0b8", 6, 50, 36, 50, 64)


def tube(pen: Pen) -> None:
    for colour, left, right in (("#14573a", 0, 100), ("#27a168", 8, 92), ("#7ad6a4", 20, 32)):
        pen.box(colour, left, 0, right, 100)


SPRITES: dict[str, Callable[[Pen], None]] = {"exit": door} | {
    sprite.__name__.replace("_", "-"): sprite
    for game in (
        (empty, solid, player, key, door, bat, scorpion, spider),
        (crate, target, crate_on_target, player_on_target),
        (potion, treasure, goblin, ogre),
        (diamond, spike),
        (enemy, brick, question, coin, tube),
    )
    for sprite in game
}


def draw_tile(name: str, tile: int, pixels: int) -> Image.Image:
    """Draws a tile by its name. One without artwork gets a badge, in a colour that follows its id."""
    pen = Pen()
    if name in SPRITES:
        SPRITES[name](pen)
    else:
        pen.box(f"hsl({int(tile * GOLDEN_ANGLE) % 360}, 55%, 42%)", 8, 8, 92, 92, radius=18)
        # The font lacks most other letters.
        pen.letters(name[:2].title() if name[:2].isascii() else str(tile))
    return pen.image.resize((pixels, pixels), Image.Resampling.BOX)
