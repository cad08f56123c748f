"""The duel's rules, as kernels. docs/duel.md explains the game.

A card is `suit * RANKS + rank`. A game's state is one row of each array of `Tables`.
"""

from typing import NamedTuple

import numpy as np

from research.compute.kernels import kernel
from research.compute.random_generators import below, restart
from research.core.rows import Array

SUITS = 4
RANKS = 10
CARDS = SUITS * RANKS
HAND = 5
ROW = 3
WINNING_SCORE = 10
MAX_MOVES = 200
NONE = -1

# The cards that share a suit or a rank with each card. A pair or a raid names its target by its place here.
MATES = np.array(
    [
        [
            other
            for other in range(CARDS)
            if (other // RANKS == card // RANKS) != (other % RANKS == card % RANKS)
        ]
        for card in range(CARDS)
    ]
)
N_MATES = MATES.shape[1]
FIRST_PAIR = CARDS
FIRST_RAID = CARDS + CARDS * N_MATES
ACTIONS = FIRST_RAID + CARDS * N_MATES

_cards = np.arange(CARDS)
_same_suit = _cards[:, None] // RANKS == _cards // RANKS
_rank_above = _cards[:, None] % RANKS - _cards % RANKS
# By the card from the hand, and the card on the table.
POINTS = np.where(_same_suit, np.where(abs(_rank_above) == 1, 2, 1), 3 * (_rank_above == 0)) * ~np.eye(
    CARDS, dtype=bool
)
RAIDS = np.where(_same_suit, _rank_above > 0, _rank_above == 0)
MATE_PLACE = np.zeros((CARDS, CARDS), np.int64)
MATE_PLACE[_cards[:, None], MATES] = np.arange(N_MATES)
# By action: most points first, then a raid before laying a card, and then the lower action.
_worth = np.concatenate([[0] * CARDS, 2 * np.take_along_axis(POINTS, MATES, 1).ravel(), [1] * MATES.size])
GREED = (_worth * ACTIONS + np.arange(ACTIONS)[::-1]).astype(np.int16)

# An observation has these planes, each with a value for each card, and then both scores in unary.
IN_HAND, IN_ROW, IN_OTHER_ROW, DISCARDED, LEAVES_NEXT, POINTS_WITH_ROW, POINTS_WITH_HAND, SCORES = range(
    0, 8 * CARDS, CARDS
)
OBSERVATION_SIZE = SCORES + 2 * WINNING_SCORE


class Tables(NamedTuple):
    """The state of many games, with a row for each."""

    hands: Array  # By game and side, the cards held.
    rows: Array  # By game and side, the cards on the table, oldest first, and then NONE.
    deck: Array  # The first `deck_sizes` cards are still to be drawn, in no order.
    deck_sizes: Array
    discarded: Array  # A flag for each card.
    scores: Array
    moves: Array
    last_actions: Array
    generators: Array


def empty_tables(n_games: int) -> Tables:
    shapes = [(2, HAND), (2, ROW), (CARDS,), (), (CARDS,), (2,), (), ()]
    arrays = [np.zeros((n_games, *shape), np.int16) for shape in shapes]
    return Tables._make([*arrays, np.zeros(n_games, np.uint64)])


@kernel
def _draw(deck: Array, sizes: Array, discarded: Array, generators: Array, game: int) -> int:
    if sizes[game] == 0:
        for card in range(CARDS):
            if discarded[game, card]:
                discarded[game, card] = 0
                deck[game, sizes[game]] = card
                sizes[game] += 1
    place = below(generators, game, sizes[game])
    sizes[game] -= 1
    card = deck[game, place]
    deck[game, place] = deck[game, sizes[game]]
    return card


@kernel
def _lay(rows: Array, discarded: Array, game: int, side: int, card: int) -> None:
    if rows[game, side, ROW - 1] != NONE:
        discarded[game, rows[game, side, 0]] = 1
        _take(rows, game, side, rows[game, side, 0])
    place = 0
    while rows[game, side, place] != NONE:
        place += 1
    rows[game, side, place] = card


@kernel
def _take(rows: Array, game: int, side: int, card: int) -> None:
    for place in range(_place_of(rows, game, side, card), ROW - 1):
        rows[game, side, place] = rows[game, side, place + 1]
    rows[game, side, ROW - 1] = NONE


@kernel
def _place_of(cards: Array, game: int, side: int, card: int) -> int:
    for place in range(cards.shape[2]):
        if cards[game, side, place] == card:
            return place
    return NONE


@kernel
def read_action(action: int) -> tuple[int, int]:
    """Returns the card that an action plays from the hand, and the card on the table that it is played on."""
    if action < FIRST_PAIR:
        return action, NONE
    card, place = divmod((action - FIRST_PAIR) % (CARDS * N_MATES), N_MATES)
    return card, MATES[card, place]


@kernel
def deal(tables: Tables, games: Array, seeds: Array) -> None:
    hands, rows, deck, sizes, discarded, scores, moves, last_actions, generators = tables
    for index, game in enumerate(games):
        restart(generators, game, seeds[index], 0)
        for card in range(CARDS):
            deck[game, card] = card
            discarded[game, card] = 0
        sizes[game] = CARDS
        moves[game] = 0
        last_actions[game] = NONE
        for side in range(2):
            scores[game, side] = 0
            for place in range(ROW):
                rows[game, side, place] = NONE
            for place in range(HAND):
                hands[game, side, place] = _draw(deck, sizes, discarded, generators, game)


@kernel
def play(tables: Tables, games: Array, sides: Array, actions: Array) -> int:
    """Makes one move in each game. It stops at an illegal action and returns its index, or else NONE."""
    hands, rows, deck, sizes, discarded, scores, moves, last_actions, generators = tables
    for index, game in enumerate(games):
        side = sides[index]
        action = actions[index]
        if not 0 <= action < ACTIONS:
            return index
        card, target = read_action(action)
        held = _place_of(hands, game, side, card)
        raids = action >= FIRST_RAID
        owner = 1 - side if raids else side
        if held == NONE or (target != NONE and _place_of(rows, game, owner, target) == NONE):
            return index
        if raids and not RAIDS[card, target]:
            return index

        if target == NONE:
            _lay(rows, discarded, game, side, card)
        else:
            _take(rows, game, owner, target)
            discarded[game, card] = 1
            if raids:
                _lay(rows, discarded, game, side, target)
            else:
                discarded[game, target] = 1
                scores[game, side] += POINTS[card, target]
        hands[game, side, held] = _draw(deck, sizes, discarded, generators, game)
        moves[game] += 1
        last_actions[game] = action
    return NONE


@kernel
def mark_legal(tables: Tables, games: Array, sides: Array, out: Array) -> None:
    hands = tables.hands
    rows = tables.rows
    for index, game in enumerate(games):
        side = sides[index]
        for held in range(HAND):
            card = hands[game, side, held]
            out[index, card] = True
            for place in range(ROW):
                friendly = rows[game, side, place]
                other = rows[game, 1 - side, place]
                if friendly != NONE and POINTS[card, friendly]:
                    out[index, FIRST_PAIR + card * N_MATES + MATE_PLACE[card, friendly]] = True
                if other != NONE and RAIDS[card, other]:
                    out[index, FIRST_RAID + card * N_MATES + MATE_PLACE[card, other]] = True


@kernel
def describe(tables: Tables, games: Array, sides: Array, out: Array) -> None:
    """Writes each side's observation, which shows nothing of the other's hand or of the deck."""
    hands = tables.hands
    rows = tables.rows
    discarded = tables.discarded
    scores = tables.scores
    for index, game in enumerate(games):
        side = sides[index]
        for card in range(CARDS):
            out[index, DISCARDED + card] = discarded[game, card]
        for held in range(HAND):
            card = hands[game, side, held]
            with_row = 0
            with_hand = 0
            for place in range(ROW):
                if rows[game, side, place] != NONE:
                    with_row = max(with_row, POINTS[card, rows[game, side, place]])
            for place in range(HAND):
                with_hand = max(with_hand, POINTS[card, hands[game, side, place]])
            out[index, IN_HAND + card] = 1
            out[index, POINTS_WITH_ROW + card] = with_row
            out[index, POINTS_WITH_HAND + card] = with_hand
        for other in range(2):
            owner = side ^ other
            for place in range(ROW):
                if rows[game, owner, place] != NONE:
                    out[index, (IN_OTHER_ROW if other else IN_ROW) + rows[game, owner, place]] = 1
            if rows[game, owner, ROW - 1] != NONE:
                out[index, LEAVES_NEXT + rows[game, owner, 0]] = 1
            for point in range(min(scores[game, owner], WINNING_SCORE)):
                out[index, SCORES + other * WINNING_SCORE + point] = 1


@kernel
def greediest(masks: Array) -> Array:

    actions = np.zeros(len(masks), np.int64)
    for game in range(len(masks)):
        best = np.int16(0)
        for action in range(ACTIONS):
            best = max(best, np.int16(masks[game, action] * GREED[action]))
        actions[game] = ACTIONS - 1 - best % ACTIONS
    return actions
