"""A spectator's picture of a duel, in which both hands lie open."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from research.games.duel import rules
from research.games.duel.words import last_move
from research.rows import Array

WIDTH, SIDE_HEIGHT, FOOT = 440, 184, 32
CARD_WIDTH, CARD_HEIGHT, GAP = 50, 70, 10
FELT, INK, FAINT, GOLD = "#1f4d3f", "#f3efe2", "#2f6553", "#f2c14e"
SUIT_COLOURS = ("#d9532c", "#2e8b3d", "#2769c4", "#7b44ad")


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size=size)


@cache
def _face(card: int) -> Image.Image:
    suit, rank = divmod(card, rules.RANKS)
    face, colour = Image.new("RGB", (CARD_WIDTH, CARD_HEIGHT), FELT), SUIT_COLOURS[suit]
    pen = ImageDraw.Draw(face)
    pen.rounded_rectangle((0, 0, CARD_WIDTH - 1, CARD_HEIGHT - 1), 6, fill=INK)
    pen.text((CARD_WIDTH / 2, 19), str(rank + 1), colour, _font(24), anchor="mm")
    # Each suit has a shape of its own, for those who cannot tell the colours apart.
    corners, turn = ((24, 0), (3, 0), (4, 0), (4, 45))[suit]
    pen.regular_polygon((CARD_WIDTH / 2, 49, 13), corners, turn, fill=colour)
    return face


def draw_table(tables: rules.Tables, game: int, sides: int) -> Array:
    picture = Image.new("RGB", (WIDTH, sides * SIDE_HEIGHT + FOOT), FELT)
    pen = ImageDraw.Draw(picture)
    for side in range(sides):
        top = (sides - 1 - side) * SIDE_HEIGHT + GAP
        # The two rows face each other.
        lower = top + CARD_HEIGHT + 2 * GAP
        row_top, hand_top = (lower, top) if side else (top, lower)
        for cards, y in ((tables.rows[game, side], row_top), (tables.hands[game, side], hand_top)):
            for place, card in enumerate(cards.tolist()):
                x = 130 + (2 * place + rules.HAND - len(cards)) * (CARD_WIDTH + GAP) // 2
                pen.rounded_rectangle(
                    (x, y, x + CARD_WIDTH - 1, y + CARD_HEIGHT - 1), 6, outline=FAINT, width=2
                )
                if card != rules.NONE:
                    picture.paste(_face(card), (x, y))
        score = int(tables.scores[game, side])
        pen.text((16, hand_top + 4), f"Side {side}", INK, _font(18))
        colour = GOLD if score >= rules.WINNING_SCORE else INK
        pen.text((16, hand_top + 30), f"{score} / {rules.WINNING_SCORE}", colour, _font(28))
    pen.text((16, sides * SIDE_HEIGHT + 4), last_move(tables, game, sides), INK, _font(15))
    return np.asarray(picture)
