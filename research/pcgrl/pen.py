"""Draws shapes on a tile of 100 by 100 units."""

from PIL import Image, ImageDraw, ImageFont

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

    def letters(self, text: str) -> None:
        font = ImageFont.load_default(40 * SCALE)
        self._draw.text((50 * SCALE, 50 * SCALE), text, WHITE, font, anchor="mm", stroke_width=SCALE)
