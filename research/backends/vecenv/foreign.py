"""What the two kinds of vector environment share: each is one world."""

from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium import spaces

from research.backends.vector.inspection import Inspector
from research.backends.vector.results import ObservationReader, misfit_error
from research.backends.worlds.game import AGENTS, AgentGroup, Game, GroupResult, GroupResults
from research.conversion import Conversion, mask_rows
from research.conversion.leaves import MisfitError
from research.errors import UserError
from research.masks import branch_sizes
from research.rows import Array, Observations, parts_of


class ForeignGame(Game):
    n_worlds = 1

    def __init__(
        self,
        envs: Any,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        inspector: Inspector | None,
    ) -> None:
        self.envs, self.size, self.inspector = envs, envs.num_envs, inspector
        self.name = type(envs).__name__
        with ExitStack() as on_error:
            on_error.callback(envs.close)
            self.conversion = conversion = Conversion(observation_space, action_space)
            on_error.pop_all()
        self.agent_group = AgentGroup(
            self.size,
            conversion.observations.space,
            conversion.actions.space,
            option_groups=tuple(range(self.size)),
            conversion=conversion,
        )
        self.shown_one = ObservationReader(conversion.observations, self.name).shown
        self.agent_groups = {AGENTS: self.agent_group}

    def close(self) -> None:
        self.envs.close()

    def opening(self, observations: Observations, masks: Array | None) -> list[GroupResults]:
        nothing = np.zeros(self.size, bool)
        return [
            {AGENTS: GroupResult(observations, ~nothing, np.zeros(self.size), nothing, nothing, masks=masks)}
        ]

    def shown(self, observations: Any) -> Observations:
        """The game's batch as the policy sees it."""
        conversion = self.conversion.observations
        if self.inspector is not None:
            self.inspector.see(self, observations, conversion.game_space, batched=True)
        observations = self.converted(observations)
        given = {key: np.shape(rows) for key, rows in parts_of(observations).items()}
        wanted = {key: (self.size, *part.shape) for key, part in parts_of(conversion.space).items()}
        if given != wanted:
            raise UserError(
                f"{self.name} must give observations of the shape {wanted.get('', wanted)}, "
                f"not {given.get('', given)}."
            )
        return observations

    def converted(self, observations: Any) -> Observations:
        conversion = self.conversion.observations
        try:
            return observations if conversion.is_plain else conversion.of_batch(observations)
        except MisfitError as misfit:
            raise misfit_error(self.name, misfit) from None

    def per_slot(self, what: str, values: Any, dtype: type) -> Array:
        """A slot's value may be an array of one element."""
        values = np.array(values, dtype)
        if values.shape[:1] != (self.size,) or values.size != self.size:
            raise UserError(
                f"{self.name}.step must give {what} of the shape ({self.size},), not {values.shape}."
            )
        return values if values.ndim == 1 else values.ravel()

    def as_masks(self, rows: Any) -> Array:
        actions = self.conversion.actions
        is_flags = isinstance(rows, np.ndarray) and rows.dtype != object
        if is_flags and rows.shape == (self.size, sum(branch_sizes(actions.space))):
            return rows != 0
        rows = mask_rows(rows)
        if len(rows) != self.size:
            raise UserError(f"{self.name} gave {len(rows)} action masks for {self.size} slots.")
        return np.array([actions.mask(row) for row in rows])
