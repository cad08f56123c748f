"""A duel in words."""

from research.games.duel import rules
from research.rows import Array

SUIT_NAMES = ("sun", "tree", "block", "gem")


def table_text(tables: rules.Tables, game: int, side: int, sides: int) -> str:
    """What one side may know."""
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
    action, moves = int(tables.last_actions[game]), int(tables.moves[game])
    if action == rules.NONE:
        return "The cards are dealt"
    return f"Move {moves}: side {(moves - 1) % sides} {move_text(action, 's')}"


def _cards(cards: Array) -> str:
    return ", ".join(_name(card) for card in cards.tolist() if card != rules.NONE) or "empty"


def _name(card: int) -> str:
    suit, rank = divmod(card, rules.RANKS)
    return f"{SUIT_NAMES[suit]} {rank + 1}"
