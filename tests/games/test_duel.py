import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from research.core.errors import RunError
from research.games.duel import Duel, greedy, rules

pytestmark = pytest.mark.slow

ONE = np.zeros(1, np.int64)


def moves_by_the_book(hand, own_row, other_row):
    """The rules as docs/duel.md words them: (kind, card, target) with its points."""
    moves = {("lay", card, -1): 0 for card in hand}
    for card in hand:
        suit, rank = divmod(card, 10)
        for target in own_row:
            if target % 10 == rank:
                moves["pair", card, target] = 3
            elif target // 10 == suit:
                moves["pair", card, target] = 2 if abs(target - card) == 1 else 1
        for target in other_row:
            if target % 10 == rank or (target // 10 == suit and target < card):
                moves["raid", card, target] = 0
    return moves


def named(action):
    return ("lay" if action < 40 else "pair" if action < 520 else "raid", *rules.read_action(action))


def cards(rows):
    return [card for card in rows.ravel().tolist() if card >= 0]


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1))
def test_a_random_game_follows_the_written_rules_and_loses_no_card(seed):
    game, generator, over = Duel(1), np.random.default_rng(seed), False
    game.reset(ONE, np.array([seed], np.uint32))
    tables = game.tables
    while not over:
        side = game.to_move(ONE)[0]
        own, other = cards(tables.rows[0, side]), cards(tables.rows[0, 1 - side])
        book, masks = moves_by_the_book(cards(tables.hands[0, side]), own, other), game.legal_actions(ONE)
        legal = masks[0].nonzero()[0]
        assert {named(action) for action in legal} == set(book)
        assert book[named(greedy(None, masks)[0])] == max(book.values())

        kind, card, target = move = named(action := generator.choice(legal))
        expected = tables.scores[0, side] + book[move]
        _, terminated, truncated = game.step(ONE, np.array([action]))
        rows = {
            "lay": [*own, card][-3:],
            "raid": [*own, target][-3:],
            "pair": [c for c in own if c != target],
        }
        assert cards(tables.rows[0, side]) == rows[kind]
        assert cards(tables.rows[0, 1 - side]) == [c for c in other if c != target]
        assert (tables.scores[0, side], terminated[0]) == (expected, expected >= 10)
        unseen = tables.deck[0, : tables.deck_sizes[0]].tolist() + tables.discarded[0].nonzero()[0].tolist()
        assert sorted(cards(tables.hands) + cards(tables.rows) + unseen) == list(range(40))
        over = terminated[0] or truncated[0]


def test_a_side_sees_nothing_of_the_other_hand():
    game = Duel(1)
    game.reset(ONE, np.ones(1, np.uint32))
    before = [game.observe(ONE, ONE + side) for side in (0, 1)]
    game.tables.hands[0, 1] = game.tables.deck[0, :5]
    assert (game.observe(ONE, ONE) == before[0]).all()
    assert (game.observe(ONE, ONE + 1) != before[1]).any()


def test_every_action_that_the_mask_forbids_raises_and_changes_nothing():
    game = Duel(1)
    game.reset(ONE, np.full(1, 5, np.uint32))
    for _ in range(6):
        game.step(ONE, game.legal_actions(ONE).argmax(axis=1))
    before = game.get_state()
    for action in [-1, 1000, *(~game.legal_actions(ONE)[0]).nonzero()[0]]:
        with pytest.raises(RunError, match="illegal"):
            game.step(ONE, np.array([action]))
    assert all((rows == before[name]).all() for name, rows in game.get_state().items())
