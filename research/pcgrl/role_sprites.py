"""The artwork of a game file's tiles. It goes by their roles, and by a few words in their names."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from research.pcgrl import sprites
from research.pcgrl.problem import Palette
from research.pcgrl.sprites import GOLDEN_ANGLE, INK, WHITE, Pen, mirrored

SKY = "#cfe9f7"
# A key and its locks share one of these, as a dark and a light shade. Their names may choose it.
KEY_COLOURS = {
    "gold": ("#8a5a00", "#f7b818"),
    "blue": ("#14467f", "#3f9bf5"),
    "red": ("#7d1522", "#ee4a5c"),
    "green": ("#14573a", "#35c07e"),
    "purple": ("#4b2178", "#a66be6"),
    "silver": ("#4d5566", "#c3cad8"),
    "yellow": ("#80700a", "#f7e13b"),
    "orange": ("#8a3d08", "#f58a2f"),
}
Sprite = Callable[[Pen], None]


def earth(pen: Pen) -> None:
    pen.box("#6b4630", 0, 0, 100, 100)
    pen.box("#86593b", 2, 2, 98, 98, radius=12)
    pen.box("#986a47", 2, 2, 98, 24, radius=11)
    for x, y, size in ((27, 48, 9), (70, 42, 6), (62, 76, 10), (22, 80, 5)):
        pen.oval("#724b32", x, y, size, 0.7 * size)


def plank(pen: Pen) -> None:
    for brace in mirrored(22, 26, 36, 26, 22, 48):
        pen.shape("#7a4a1d", *brace)
    pen.box("#7a4a1d", 0, 0, 100, 30)
    pen.box("#dba35c", 2, 3, 98, 25, radius=4)
    for x in (14, 86):
        pen.oval("#7a4a1d", x, 14, 3)


def ladder(pen: Pen) -> None:
    for y in (17, 50, 83):
        pen.box("#dba35c", 22, y - 5, 78, y + 5)
    for left in (16, 73):
        pen.box("#9a6128", left, 0, left + 11, 100)


def rope(pen: Pen) -> None:
    pen.box("#b98a4a", 0, 16, 100, 28)
    for x in range(4, 100, 20):
        pen.line("#7a5422", 3, x, 27, x + 10, 17)


def spikes(pen: Pen) -> None:
    for left in (0, 33, 66):
        pen.shape("#e2495b", left, 100, left + 17, 24, left + 34, 100)
        pen.shape("#a51f31", left + 17, 100, left + 17, 24, left + 34, 100)


def _liquid(pen: Pen, deep: str, light: str) -> None:
    pen.box(deep, 0, 0, 100, 100)
    for x, y in ((10, 28), (48, 70)):
        pen.line(light, 5, x, y, x + 10, y - 7, x + 21, y, x + 31, y - 7, x + 42, y)


def water(pen: Pen) -> None:
    _liquid(pen, "#3d8fd1", "#8fcaf2")


def lava(pen: Pen) -> None:
    _liquid(pen, "#dd4a1c", "#ffc04a")


def hole(pen: Pen) -> None:
    pen.box("#4a4458", 4, 4, 96, 96, radius=22)
    pen.box("#14121c", 9, 20, 91, 92, radius=20)


def ice(pen: Pen) -> None:
    pen.box("#7fc3e0", 0, 0, 100, 100)
    pen.box("#b5e6f7", 3, 3, 97, 97, radius=8)
    pen.line(WHITE, 6, 20, 48, 48, 20)
    pen.line(WHITE, 4, 48, 80, 80, 48)


def tree(pen: Pen) -> None:
    pen.box("#7a4a1d", 42, 60, 58, 98)
    for colour, x, y, size in (("#1d7a45", 28, 52, 24), ("#1d7a45", 72, 52, 24), ("#2c9c5b", 50, 34, 30)):
        pen.oval(colour, x, y, size)


def grass(pen: Pen) -> None:
    for x in (24, 52, 78):
        pen.shape("#58b368", x - 12, 96, x - 14, 68, x - 4, 84, x, 58, x + 5, 84, x + 14, 70, x + 11, 96)


def torch(pen: Pen) -> None:
    pen.shape("#7a4a1d", 40, 50, 60, 50, 54, 92, 46, 92)
    pen.shape("#f0701d", 33, 38, 50, 4, 67, 38)
    pen.oval("#f0701d", 50, 40, 17, 15)
    pen.oval("#ffd75e", 50, 42, 8, 10)


def flag(pen: Pen) -> None:
    pen.shape("#17a06a", 30, 10, 92, 32, 30, 56)
    pen.box(INK, 22, 8, 31, 100)
    pen.oval("#f7b818", 26.5, 8, 8)
    pen.box(INK, 12, 90, 41, 100, radius=3)


def stairs(pen: Pen) -> None:
    pen.box("#14573a", 2, 2, 98, 98, radius=8)
    for number, colour in enumerate(("#9be8bf", "#5fcf96", "#31a86d", "#1f7f50")):
        pen.box(colour, 10 + 20 * number, 10 + 18 * number, 28 + 20 * number, 90)


def _key(pen: Pen, dark: str, light: str) -> None:
    for colour, grow in ((dark, 7), (light, 0)):
        pen.line(colour, 12 + grow, 40, 46, 88, 46)
        pen.line(colour, 9 + grow, 87, 50, 87, 70)
        pen.line(colour, 9 + grow, 68, 50, 68, 66)
        pen.oval(colour, 28, 46, 22 + grow / 2)
    pen.oval(dark, 28, 46, 10)


def _lock(pen: Pen, dark: str, light: str) -> None:
    pen.box(dark, 0, 0, 100, 100)
    pen.box(light, 8, 8, 92, 92, radius=10)
    pen.oval(dark, 50, 41, 14)
    pen.shape(dark, 44, 46, 56, 46, 62, 76, 38, 76)


_CREATURES: dict[str, Sprite] = {
    "enemy": sprites.enemy,
    "monster": sprites.enemy,
    "guard": sprites.ogre,
    **{
        sprite.__name__: sprite
        for sprite in (sprites.bat, sprites.scorpion, sprites.spider, sprites.goblin, sprites.ogre)
    },
}
_THINGS: dict[str, Sprite] = {
    "chest": sprites.treasure,
    "gem": sprites.diamond,
    "gold": sprites.coin,
    **{
        sprite.__name__: sprite
        for sprite in (sprites.coin, sprites.treasure, sprites.diamond, sprites.potion)
    },
}
# By role: the sprite from the top, the one from the side, and those that a word in the name asks for.
_LOOKS: dict[str, tuple[Sprite | None, Sprite | None, dict[str, Sprite]]] = {
    "none": (
        None,
        None,
        {**_CREATURES, **_THINGS, "grass": grass, "torch": torch, "tree": tree, "water": water},
    ),
    "wall": (
        sprites.solid,
        earth,
        {
            "brick": sprites.brick,
            "stone": sprites.solid,
            "question": sprites.question,
            "pipe": sprites.tube,
            "tree": tree,
            "water": water,
        },
    ),
    "platform": (plank, plank, {}),
    "hazard": (
        spikes,
        spikes,
        {**_CREATURES, "water": water, "lava": lava, "fire": lava, "pit": hole, "hole": hole},
    ),
    "ladder": (ladder, ladder, {}),
    "rope": (rope, rope, {}),
    "ice": (ice, ice, {}),
    "crate": (sprites.crate, sprites.crate, {}),
    "target": (sprites.target, sprites.target, {}),
    "item": (sprites.coin, sprites.coin, _THINGS),
    "start": (sprites.player, sprites.player, {}),
    "exit": (stairs, flag, {"door": sprites.door, "flag": flag, "stair": stairs}),
}


@dataclass(frozen=True)
class Look:
    """How one tile is drawn."""

    # None is a badge with the label.
    sprite: Callable[..., None] | None
    colours: tuple[str, ...]
    label: str
    # How many earlier tiles look the same. The hue is turned for each.
    repeats: int
    side_view: bool

    def draw(self, pixels: int) -> Image.Image:
        pen = Pen(SKY if self.side_view else None)
        background = np.array(pen.image)
        if self.sprite is None:
            pen.box("#b0574f", 18, 18, 82, 82, radius=18)
            pen.letters(self.label)
        else:
            self.sprite(pen, *self.colours)
        picture = np.array(pen.image)
        if self.repeats:
            hsv = np.array(pen.image.convert("HSV"))
            hsv[..., 0] += np.uint8(self.repeats * GOLDEN_ANGLE % 360 * 255 / 360)
            turned = np.array(Image.frombytes("HSV", pen.image.size, hsv.tobytes()).convert("RGB"))
            picture = np.where((picture != background).any(axis=2, keepdims=True), turned, picture)
        return Image.fromarray(picture).resize((pixels, pixels), Image.Resampling.BOX)


def looks_of(palette: Palette) -> tuple[Look, ...]:
    """A different look for each tile of a game."""
    key_colours = _key_colours(palette)
    looks: list[Look] = []
    for tile, role in enumerate(palette.roles):
        sprite: Callable[..., None] | None
        colours: tuple[str, ...] = ()
        if tile == palette.floor:
            sprite = sprites.empty
        elif role in ("key", "lock"):
            sprite = _key if role == "key" else _lock
            colours = key_colours[palette.keys.get(tile, tile)]
        else:
            from_top, from_side, by_word = _LOOKS[role]
            named = (by_word[word] for word in _words(palette[tile]) if word in by_word)
            sprite = next(named, from_side if palette.side_view else from_top)
        # The font lacks most other letters.
        label = palette.signs[tile] if palette.signs[tile].isascii() else str(tile)
        repeats = sum((look.sprite, look.colours) == (sprite, colours) for look in looks)
        looks.append(Look(sprite, colours, label, repeats, palette.side_view))
    return tuple(looks)


def _words(name: str) -> list[str]:
    return [
        word.removesuffix("s") if word != "grass" else word for word in re.findall("[a-z]+", name.lower())
    ]


def _key_colours(palette: Palette) -> dict[int, tuple[str, str]]:
    keys = [tile for tile, role in enumerate(palette.roles) if role == "key"]
    named = {key: word for key in keys for word in _words(palette[key]) if word in KEY_COLOURS}
    spare = [name for name in KEY_COLOURS if name not in named.values()] or list(KEY_COLOURS)
    unnamed = [key for key in keys if key not in named]
    named |= {key: spare[number % len(spare)] for number, key in enumerate(unnamed)}
    return {key: KEY_COLOURS[name] for key, name in named.items()}
