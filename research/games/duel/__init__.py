"""A card game for two or for one, written as a user's simulator would be."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces

from research.core.contract import State
from research.core.errors import RunError
from research.core.rows import Array
from research.games.duel import rules
from research.games.duel.drawing import draw_table, move_text, table_text


def greedy(observations: Array, masks: Array) -> Array:
    """Takes the most points on offer. With none, it raids if it can, or else lays its first card."""
    return rules.greediest(np.ascontiguousarray(masks).view(np.uint8))


class _Game:
    observation_space = spaces.Box(0, 3, (rules.OBSERVATION_SIZE,), np.uint8)
    action_space = spaces.Discrete(rules.ACTIONS)
    sides = 1
    render_fps = 0.5

    def __init__(self, n_slots: int) -> None:
        self.tables = rules.empty_tables(n_slots)

    def reset(self, slots: Array, seeds: Array) -> None:
        rules.deal(self.tables, slots, seeds.astype(np.uint64))

    def step(self, slots: Array, actions: Array) -> tuple[None, Array, Array]:
        illegal = rules.play(self.tables, slots, self._movers(slots), actions.astype(np.int64))
        if illegal != rules.NONE:
            raise RunError(f"The duel got the illegal action {actions[illegal]}. Use algo=maskable_ppo.")
        won = self.tables.scores.take(slots, axis=0) >= rules.WINNING_SCORE
        return None, won[:, 0] | won[:, 1], self.tables.moves[slots] >= rules.MAX_MOVES

    def observe(self, slots: Array, sides: Array | None = None) -> Array:
        out = np.zeros((len(slots), rules.OBSERVATION_SIZE), np.uint8)
        rules.describe(self.tables, slots, self._movers(slots) if sides is None else sides, out)
        return out

    def legal_actions(self, slots: Array, sides: Array | None = None) -> Array:
        out = np.zeros((len(slots), rules.ACTIONS), bool)
        rules.mark_legal(self.tables, slots, self._movers(slots) if sides is None else sides, out)
        return out

    def render(self, slot: int) -> Array:
        return draw_table(self.tables, slot, self.sides)

    def text_view(self, slot: int, side: int = 0) -> str:
        return table_text(self.tables, slot, side, self.sides)

    def action_text(self, action: int) -> str:
        return move_text(int(action))

    def get_state(self) -> State:
        return {name: rows.copy() for name, rows in self.tables._asdict().items()}

    def set_state(self, state: State) -> None:
        self.tables = rules.Tables(**{name: rows.copy() for name, rows in state.items()})

    def _movers(self, slots: Array) -> Array:
        return self.tables.moves[slots].astype(np.int64) & (self.sides - 1)


class Solitaire(_Game):
    """The game for one, whose aim is to reach the winning score in few turns."""

    def score(self, slots: Array) -> Array:
        return self.tables.scores[slots, 0]


class Duel(_Game):
    """The game for two, who move in turns."""

    sides = 2
    players: ClassVar = {"greedy": greedy}

    def to_move(self, slots: Array) -> Array:
        return self._movers(slots)

    def score(self, slots: Array) -> Array:
        return self.tables.scores.take(slots, axis=0)
