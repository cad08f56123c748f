"""What the two kinds of vector environment share: each is one world."""

from abc import abstractmethod
from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium import spaces

from research.backends.backend import EnvironmentSpec
from research.backends.vecenv.scores import BatchScores
from research.backends.vector.results import ObservationReader, misfit_error
from research.backends.vector.scorekeeper import Tally
from research.backends.worlds.game import AGENTS, AgentGroup, Game, GroupResult, GroupResults
from research.contract import game_seed
from research.conversion import Conversion, mask_rows
from research.conversion.leaves import MisfitError
from research.errors import UserError
from research.masks import branch_sizes
from research.rows import Array, Observations, parts_of, take_rows


class ForeignGame(Game):
    n_worlds = 1

    def __init__(
        self,
        envs: Any,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        spec: EnvironmentSpec,
    ) -> None:
        self.envs = envs
        self.size = envs.num_envs
        self.inspector = spec.inspector
        self.name = type(envs).__name__
        with ExitStack() as on_error:
            on_error.callback(envs.close)
            self.conversion = conversion = Conversion(observation_space, action_space)
            self._scores = self.scores_below_wrappers(must_be_exact=not spec.for_evaluation)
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
        # What the games did in the last step, or None where no wrapper lies around them.
        self.tally: Tally | None = None
        # By row, for the lives that it ended: the last observation, and whether that was a timeout.
        self.lost_lives: dict[int, tuple[Observations, bool]] = {}

    @abstractmethod
    def scores_below_wrappers(self, *, must_be_exact: bool) -> BatchScores | None:
        """None where it has no wrappers. `must_be_exact` refuses those that hide the scores."""

    @abstractmethod
    def refuse_observation_statistics(self) -> None:
        """Refuses a wrapper that learns to standardise observations, since no checkpoint would hold that."""

    @abstractmethod
    def get_rows(self, name: str, rows: list[int]) -> list[Any]: ...

    @abstractmethod
    def set_rows(self, name: str, value: Any, rows: list[int]) -> None: ...

    @abstractmethod
    def call_rows(self, name: str, rows: list[int], args: tuple, kwargs: dict[str, Any]) -> list[Any]: ...

    def rows_wrapped(self, wrapper_class: type, rows: list[int]) -> list[bool]:
        return [False] * len(rows)

    def first_seed(self, seed: int) -> int:
        """Its games count up from it, and the last one's seed has to be in range too."""
        return game_seed(seed) - self.size if game_seed(seed + self.size) < self.size else game_seed(seed)

    def with_games_own_ends(self, result: GroupResult) -> list[GroupResults | None]:
        """Takes the step's tally, and moves the ends of lives out of `result` into `lost_lives`."""
        if self._scores is not None:
            paid, steps, goes_on = self._scores.take()
            self.tally = Tally(paid, steps, goes_on & result.ended)
            self.lost_lives = {}
            for row in self.tally.goes_on.nonzero()[0].tolist():
                last = result.last.pop(row, take_rows(result.observations, row))
                self.lost_lives[row] = last, result.timed_out[row]
                result.ended[row] = result.timed_out[row] = False
        return [{AGENTS: result}]

    def close(self) -> None:
        self.envs.close()

    def opening(self, observations: Observations, masks: Array | None) -> list[GroupResults]:
        if self._scores is not None:
            self._scores.take()  # A wrapper may have stepped in its reset.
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
