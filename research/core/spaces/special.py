"""Two subclasses of `Box` that say more about their values. To other code, each is a plain `Box`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces


class EntityList(spaces.Box):
    """An observation of up to `max_entities` things, in any order. A row of zeros is padding."""

    def __init__(self, max_entities: int, n_values: int) -> None:
        super().__init__(-np.inf, np.inf, (max_entities, n_values), np.float32)


class MixedBox(spaces.Box):
    """Numbers and choices in one action. A choice has a score for each option, and the highest is taken."""

    def __init__(self, low: Any, high: Any, choices: Sequence[Sequence[int]]) -> None:
        """Each of the `choices` is the first column of its scores, and their number."""
        super().__init__(low, high, dtype=np.float32)
        self.choices = [(int(start), int(size)) for start, size in choices]
        # The column of each flag of a mask.
        self.option_columns = np.concatenate([start + np.arange(size) for start, size in self.choices])
        self.is_number = ~np.isin(np.arange(len(self.low)), self.option_columns)

    def chosen(self, actions: Any) -> Any:
        """Returns the option that is taken, with a column for each choice."""
        return np.column_stack(
            [actions[:, start : start + size].argmax(axis=1) for start, size in self.choices]
        )

    def within_masks(self, actions: Any, masks: Any) -> Any:
        """Copies the actions, with the lowest score for each forbidden option."""
        columns = self.option_columns
        allowed = actions.copy()
        allowed[:, columns] = np.where(masks, actions[:, columns], self.low[columns])
        return allowed


def mixed_box(low: Any, high: Any, parts: Sequence[int | Sequence[int]]) -> spaces.Box:
    """Makes the space of an action with numbers and choices.

    Each of the `parts` is a count of numbers, or the sizes of some choices. Numbers alone stay a `Box`.
    """
    choices = []
    start = 0
    for part in parts:
        if isinstance(part, int):
            start += part
            continue
        for size in part:
            choices.append((start, size))
            start += size
    return MixedBox(low, high, choices) if choices else spaces.Box(low, high)
