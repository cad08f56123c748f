"""One learner's slots in the worlds.

A slot is idle while its agent waits for its turn or for its next episode. When that episode is ready, the
slot reports an end without a transition, so that a masked reset can hand it the first observation.

    A slot that is    on                                      becomes
    playing           its episode's end, or a masked reset    waiting
    waiting           its agent's next first observation      ready, unless its world drains and it is spent
    ready             a masked reset                          playing, and spent
"""

import numpy as np

from research.backends.opponents.outcomes import decide_outcomes, outcome_metrics
from research.backends.opponents.scripted import default_actions
from research.backends.worlds.policy_mapping import LearnerRows
from research.contract import ResetResult, StepResult
from research.rows import Array, Info, put_rows, take_rows


class Slots:
    def __init__(self, agents: LearnerRows, n_worlds: int, *, has_two_sides: bool) -> None:
        self.state, self.rows = agents.state, agents.rows
        self.count = len(self.rows)
        self.world_of = self.rows // self.state.agent_group.n_agents
        # A slot is spent once it has begun an episode since its world's restart.
        self.playing, self.ready, self.spent = np.zeros((3, self.count), bool)
        # Those that made a transition in the last step, and those whose episode it ended.
        self.active, self._ended = np.zeros((2, self.count), bool)
        self._opposite, self._has_two_sides, self._n_worlds = agents.opposite, has_two_sides, n_worlds
        self._slot_of = dict(zip(self.rows.tolist(), range(self.count), strict=True))
        self._all_played = False

    def by_world(self, flags: Array) -> Array:
        """Whether each world has a slot with its flag set."""
        return np.bincount(self.world_of[flags], minlength=self._n_worlds) > 0

    def bar(self, draining: Array) -> None:
        """A spent slot may begin no episode until its draining world has restarted."""
        self.ready &= ~(draining[self.world_of] & self.spent)

    def restart(self, worlds: list[int]) -> None:
        restarted = np.isin(self.world_of, worlds)
        self.ready[restarted] = self.state.deciding[self.rows][restarted]
        self.spent[restarted] = False

    def begin(self, mask: Array, info: Info) -> ResetResult:
        begun = mask & self.ready
        self.playing |= begun
        self.spent |= begun
        self.ready &= ~begun
        return take_rows(self.state.observations, self.rows), self._with_masks({"active": begun, **info})

    def choose(self, actions: Array) -> None:
        state = self.state
        state.actions[self.rows] = actions
        self._all_played = np.count_nonzero(self.playing) == self.count
        # The game still asks about an agent whose slot is idle, and the slot's action may not be legal.
        if not self._all_played and len(unplayed := self.rows[state.deciding[self.rows] & ~self.playing]):
            space = state.agent_group.action_space
            state.actions[unplayed] = default_actions(space, state.masks_of(unplayed), len(unplayed))

    @property
    def went_on(self) -> bool:
        """Whether each slot simply went on with its episode in the last step, as in most."""
        return self._all_played and self.state.all_steady

    def steady_result(self) -> StepResult:
        state, rows = self.state, self.rows
        info = self._with_masks({"active": self.playing.copy(), "metrics": self._metrics()})
        return take_rows(state.observations, rows), state.rewards[rows], ~self.playing, ~self.playing, info

    def follow_step(self, draining: Array) -> None:
        state, rows = self.state, self.rows
        self.active = self.playing & (state.ended[rows] | state.deciding[rows])
        self._ended = self.active & state.ended[rows]
        self.playing &= ~self._ended
        self.ready = state.beginning[rows]
        self.bar(draining)

    def result(self, stalled: Array) -> StepResult:
        state, rows = self.state, self.rows
        terminated = self._ended & ~state.timed_out[rows]
        truncated = (self._ended | self.ready | stalled[self.world_of]) & ~terminated
        observations = take_rows(state.observations, rows)
        for row, last in state.last.items():
            if row in self._slot_of:
                put_rows(observations, self._slot_of[row], last)
        info = self._with_masks({"active": self.active, "metrics": self._metrics()})
        return observations, np.where(self.active, state.rewards[rows], 0), terminated, truncated, info

    def _with_masks(self, info: Info) -> Info:
        masks = self.state.masks_of(self.rows)
        return info if masks is None else {**info, "action_mask": masks}

    def _metrics(self) -> Info:
        metrics = take_rows(self.state.metrics, self.rows)
        if not self._has_two_sides:
            return metrics
        lead = self.state.returns[self.rows]
        if self._opposite is not None:
            lead -= self._opposite.state.returns[self._opposite.rows]
        return metrics | outcome_metrics(decide_outcomes(lead, metrics.get("outcome")))
