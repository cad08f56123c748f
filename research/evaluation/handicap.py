"""What makes a policy play worse: slower reactions, and random actions."""

from typing import Any, NamedTuple, Self

import numpy as np

from research.backends.shared.opponents import RandomPlayer
from research.core.contract import Actor
from research.core.rows import Array, Observations

# A player then takes four decisions to react, on average. A slower one would look stuck.
MOST_HESITATION = 0.75
DIGITS = 3


class Handicap(NamedTuple):
    """The chances with which a decision is overruled."""

    # That of a random legal action.
    randomness: float
    # Failing that, that of repeating the last action.
    hesitation: float

    @classmethod
    def of(cls, weakness: float, *, may_hesitate: bool) -> Self:
        """The handicap at a place on the way from none, at 0, to random play, at 1.

        Slow reactions look more natural than random ones, so they come first.
        """
        if not may_hesitate:
            return cls(round(weakness, DIGITS), 0.0)
        randomness = max(2 * weakness - 1, 0.0)
        hesitation = MOST_HESITATION * min(2 * weakness, 1.0)
        return cls(round(randomness, DIGITS), round(hesitation, DIGITS))


NO_HANDICAP = Handicap(0.0, 0.0)


class Handicapped:
    """An actor under a handicap. It still sees every observation, so its memory is as without one."""

    def __init__(
        self,
        actor: Actor,
        handicap: Handicap,
        space: Any,
        n_slots: int,
        seed: int,
        *,
        takes_masks: bool = True,
    ) -> None:
        """Unless it `takes_masks`, its random actions ignore them."""
        self._actor = actor
        self._handicap = handicap
        self._takes_masks = takes_masks
        self._random_player = RandomPlayer(space, seed)
        self._last_actions = np.zeros((n_slots, *space.shape), space.dtype)

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        actions = np.array(self._actor(observations, masks, slots, beginning))
        draws = self._random_player.generator.random((2, len(slots)))
        hesitates = (draws[0] < self._handicap.hesitation) & ~beginning
        actions[hesitates] = self._last_actions[slots[hesitates]]
        if (errs := draws[1] < self._handicap.randomness).any():
            known_masks = masks if self._takes_masks else None
            actions[errs] = self._random_player(observations, known_masks, slots, beginning)[errs]
        self._last_actions[slots] = actions
        return actions
