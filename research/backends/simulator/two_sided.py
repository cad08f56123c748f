"""A two-sided simulator as a batch. Each slot plays one side, and the other side moves inside `step`.

A game that ends before the slot's first move takes one idle step, which reports it as `info["unplayed"]`.
"""

from typing import Any, ClassVar

import numpy as np

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.opponents import (
    Lineup,
    OpponentMapping,
    alternate_sides,
    decide_outcomes,
    outcome_metrics,
)
from research.backends.simulator.checked import Checked, Shaping
from research.backends.simulator.solo import Solo
from research.core.contract import ResetResult, State, StepResult
from research.core.errors import RunError
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info, Observations
from research.core.traits import Traits

MAX_MOVES_IN_A_ROW = 10_000
EPISODES_IN_A_TURN = 2  # One from each side.


class TwoSided(Solo):
    """The batch of a two-sided simulator, whose opponents move inside `step`."""

    slot_arrays = (*Solo.slot_arrays, "sides", "returns", "unpaid", "opponent_begins")
    stored_names: ClassVar = {"opponent_begins": "rival_begins"}

    def __init__(self, game: Any, description: Checked, shaping: Shaping, spec: EnvironmentSpec) -> None:
        super().__init__(game, description, shaping, spec.n_envs)
        self._opponents = OpponentMapping(
            spec.opponents,
            self._all_slots,
            description.observation_space,
            description.action_space,
            description.scripts,
            conversion=description.conversion,
            episodes_in_a_turn=EPISODES_IN_A_TURN if spec.n_envs < len(spec.opponents) else None,
        )
        lineup = Lineup(self._opponents.opponents, description.scripts, has_two_sides=True)
        narration = description.narration(self._side_of) if game is description else None
        self.traits = Traits(details=(lineup, description.conversion, narration))
        self._alternates = spec.side is None
        self._sides_before_first = (
            1 - alternate_sides(self._all_slots, len(spec.opponents))
            if spec.side is None
            else np.full(self.num_envs, spec.side)
        )
        self.sides = self._sides_before_first.copy()
        # What the game has paid each side in this episode, and what of that the slot has not yet been given.
        self.returns = np.zeros((self.num_envs, 2))
        self.unpaid = np.zeros(self.num_envs)
        self.opponent_begins = np.ones(self.num_envs, bool)
        self._terminated, self._truncated = np.zeros((2, self.num_envs), bool)
        self._unplayed = np.zeros(self.num_envs, bool)
        self._episode_numbers = np.full(self.num_envs, -1)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        observations, info = super().reset(seed=seed, options=options)
        if self._unplayed.any():
            dealt = np.zeros(self.num_envs, bool)
            dealt[reset_slots(options, self.num_envs)] = True
            info |= {"active": dealt & ~self._unplayed, "seated": dealt & self._unplayed}
            if "action_mask" in info:  # The action goes nowhere, but a policy has to have one.
                info["action_mask"][self._unplayed] = True
        return observations, info

    def step(self, actions: Array) -> StepResult:
        slots = self._all_slots
        actions = np.asarray(actions)
        has_unplayed = self._unplayed.any()
        if "to_move" in self._methods:
            moving = slots[~self._unplayed] if has_unplayed else slots
            if len(moving):
                self._move(moving, actions[moving] if has_unplayed else actions)
                self._let_opponent_move(moving)
        else:
            joint = np.empty((self.num_envs, 2, *actions.shape[1:]), actions.dtype)
            joint[slots, self.sides] = actions
            joint[slots, 1 - self.sides] = self._opponent_actions(slots)
            self._move(slots, joint)

        terminated = self._terminated.copy()
        truncated = self._truncated & ~self._terminated
        scored = "score" in self._methods
        scores = self._game.score(slots) if scored else self.returns
        leads = self._lead(slots, scores)
        outcomes = decide_outcomes(leads)
        rewards = self._shaping.rewards(self.unpaid, leads - self.leads, np.where(terminated, outcomes, 0))
        self.leads[:] = leads
        self.unpaid[:] = 0
        observations, info = self._look(slots)
        info["metrics"] = outcome_metrics(outcomes)
        if scored:
            info["metrics"]["score"] = scores[slots, self.sides]
        if has_unplayed:
            info |= {"active": ~self._unplayed, "unplayed": self._unplayed.copy()}
            self._unplayed[:] = False
        return observations, rewards, terminated, truncated, info

    def get_state(self) -> State | None:
        state = super().get_state()
        if state is None:
            return None
        state["rivals"] = self._opponents.get_state()
        if self._unplayed.any():
            state["unplayed"] = np.array([self._terminated, self._truncated]) & self._unplayed
        if self._opponents.in_turns:
            state["episode_numbers"] = self._episode_numbers.copy()
        return state

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._opponents.set_state(state["rivals"])
        self._terminated[:], self._truncated[:] = state.get("unplayed", (False, False))
        self._unplayed = self._terminated | self._truncated
        if self._opponents.in_turns:
            self._episode_numbers[:] = state.get("episode_numbers", 0)
            self._opponents.take_turns(self._episode_numbers)

    def _side_of(self, slot: int) -> int:
        return int(self.sides[slot])

    def _seed(self, slots: Array, seed: int) -> None:
        super()._seed(slots, seed)
        self.sides[slots] = self._sides_before_first[slots]
        self._episode_numbers[slots] = -1
        self._opponents.seed(seed)

    def _begin(self, slots: Array, options: Info) -> None:
        if self._alternates:
            self.sides[slots] = 1 - self.sides[slots]
        if self._opponents.in_turns:
            self._episode_numbers[slots] += 1
            self._opponents.take_turns(self._episode_numbers)
        self._deal(slots, options)
        self.returns[slots] = self.unpaid[slots] = 0
        self._terminated[slots] = self._truncated[slots] = False
        self.opponent_begins[slots] = True
        self.leads[slots] = self._lead(slots, self._game.score(slots)) if "score" in self._methods else 0
        if "to_move" in self._methods:
            self._let_opponent_move(slots)
            self._unplayed[slots] = self._terminated[slots] | self._truncated[slots]

    def _look(self, slots: Array, *sides: Array) -> tuple[Observations, Info]:
        """Observes from each slot's side, unless `sides` are given."""
        return super()._look(slots, sides[0] if sides else self.sides[slots])

    def _lead(self, slots: Array, scores: Array) -> Array:
        return (scores[:, 0] - scores[:, 1]) * (1 - 2 * self.sides[slots])

    def _move(self, slots: Array, actions: Array) -> None:
        rewards, terminated, self._truncated[slots] = self._game.step(slots, actions)
        if self._shaping.winning_score is not None:
            terminated |= np.maximum(*self._game.score(slots).T) >= self._shaping.winning_score
        self._terminated[slots] = terminated
        if np.count_nonzero(rewards):
            self.returns[slots] += rewards
            self.unpaid[slots] += np.where(self.sides[slots], rewards[:, 1], rewards[:, 0])

    def _let_opponent_move(self, slots: Array) -> None:
        for _ in range(MAX_MOVES_IN_A_ROW):
            slots = slots[~(self._terminated[slots] | self._truncated[slots])]
            if len(slots):
                slots = slots[self._game.to_move(slots) != self.sides[slots]]
            if not len(slots):
                return
            self._move(slots, self._opponent_actions(slots))
        raise RunError(f"One side moved {MAX_MOVES_IN_A_ROW:,} times in a row. Does to_move ever change?")

    def _opponent_actions(self, slots: Array) -> Array:
        observations, info = self._look(slots, 1 - self.sides[slots])
        beginning = self.opponent_begins[slots]
        self.opponent_begins[slots] = False
        return self._opponents(observations, info.get("action_mask"), slots, beginning)
