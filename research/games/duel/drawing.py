"""Shows a duel: as text for one side, and as a picture in which both hands lie open."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from research.core.rows import Array
from research.games.duel import rules

SUIT_NAMES = ("sun", "tree", "block", "gem")
WIDTH = 440
SIDE_HEIGHT = 184
FOOT = 32
CARD_WIDTH = 50
CARD_HEIGHT = 70
GAP = 10
FELT = "#1f4d3f"
INK = "#f3efe2"
FAINT = "#2f6553"
GOLD = "#f2c14e"
SUIT_COLOURS = ("#d9532c", "#2e8b3d", "#2769c4", "#7b44ad")


def table_text(tables: rules.Tables, game: int, side: int, sides: int) -> str:
    """Describes the table as one side may know it."""
    lines = [last_move(tables, game, sides)]
    if sides == 2:
        lines.append(f"Their score: {tables.scores[game, 1 - side]} of {rules.WINNING_SCORE}")
        lines.append(f"Their row:   {_cards(tables.rows[game, 1 - side])}")
    lines.append(f"Your score:  {tables.scores[game, side]} of {rules.WINNING_SCORE}, as side {side}")
    lines.append(f"Your row:    {_cards(tables.rows[game, side])}")
    lines.append(f"Your hand:   {_cards(tables.hands[game, side])}")
    return "\n".join(lines)


def move_text(action: int, verb_ending: str = "") -> str:
    card, target = rules.read_action(action)
    if target == rules.NONE:
        return f"lay{verb_ending} {_name(card)}"
    if action >= rules.FIRST_RAID:
        return f"raid{verb_ending} {_name(target)} with {_name(card)}"
    return f"pair{verb_ending} {_name(card)} with {_name(target)}, +{rules.POINTS[card, target]}"


def last_move(tables: rules.Tables, game: int, sides: int) -> str:
    action = int(tables.last_actions[game])
    moves = int(tables.moves[game])
    if action == rules.NONE:
        return "The cards are dealt"
    return f"Move {moves}: side {(moves - 1) % sides} {move_text(action, 's')}"


def _cards(cards: Array) -> str:
    return ", ".join(_name(card) for card in cards.tolist() if card != rules.NONE) or "empty"


def _name(card: int) -> str:
    suit, rank = divmod(card, rules.RANKS)
    return f"{SUIT_NAMES[suit]} {rank + 1}"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size=size)


@cache
def _face(card: int) -> Image.Image:
    suit, rank = divmod(card, rules.RANKS)
    face = Image.new("RGB", (CARD_WIDTH, CARD_HEIGHT), FELT)
    colour = SUIT_COLOURS[suit]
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
