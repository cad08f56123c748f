"""One learner's slots in the worlds.

A slot is idle while its agent waits for its turn or for its next episode. When that episode is ready, the
slot reports an end without a transition, so that a masked reset can hand it the first observation.

    A slot that is    on                                      becomes
    playing           its episode's end, or a masked reset    waiting
    waiting           its agent's next first observation      ready, unless its world drains and it is spent
    ready             a masked reset                          playing, and spent
    waiting           the end of an episode without a move    waiting, and spent

Such an episode is reported as an end without a transition too, with `info["unplayed"]` and all that it paid.
"""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from research.backends.shared.opponents import decide_outcomes, default_actions, outcome_metrics
from research.backends.shared.worlds.group_state import GroupState
from research.backends.shared.worlds.policy_mapping import LearnerRows
from research.core.contract import ResetResult, StepResult
from research.core.rows import Array, Info, copy_rows, put_rows, take_rows


class Slots:
    """One learner's slots, and whether each is playing, waiting or ready."""

    def __init__(self, agents: LearnerRows, n_worlds: int, *, has_two_sides: bool) -> None:
        self.state = agents.state
        self.rows = agents.rows
        self.count = len(self.rows)
        self.world_of = self.rows // self.state.agent_group.n_agents
        # A slot is spent once it has begun an episode since its world's restart.
        self.playing, self.ready, self.spent = np.zeros((3, self.count), bool)
        # Those that made a transition in the last step, and those whose episode it ended.
        self.active, self._ended = np.zeros((2, self.count), bool)
        # Those whose episode it ended before their first move.
        self.unplayed = np.zeros(self.count, bool)
        self._rivals = agents.rivals
        self._stand_ins = agents.stand_ins
        self._has_two_sides = has_two_sides
        self._n_worlds = n_worlds
        self._slot_of = dict(zip(self.rows.tolist(), range(self.count), strict=True))
        self._all_played = False

    def by_world(self, flags: Array) -> Array:
        """Whether each world has a slot with its flag set."""
        return np.bincount(self.world_of[flags], minlength=self._n_worlds) > 0

    def bar(self, draining: Array) -> None:
        """Keeps the spent slots of draining worlds from beginning an episode until those have restarted."""
        self.ready &= ~(draining[self.world_of] & self.spent)

    def restart(self, worlds: list[int]) -> None:
        restarted = np.isin(self.world_of, worlds)
        self.ready[restarted] = (self.state.deciding[self.rows] & self._for_learner())[restarted]
        self.spent[restarted] = False

    def begin(self, mask: Array, info: Info) -> ResetResult:
        begun = mask & self.ready
        self.playing |= begun
        self.spent |= begun
        self.ready &= ~begun
        state = self.state
        rows = self.rows
        info = {"active": begun, "seated": mask & state.seated[rows] & ~self.spent, **info}
        # The info that came with an end is about the episode before.
        return take_rows(state.observations, rows), self._completed(info, begun & ~state.ended[rows])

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
        state = self.state
        rows = self.rows
        info = self._completed({"active": self.playing.copy(), "metrics": self._metrics()}, self.playing)
        return take_rows(state.observations, rows), state.rewards[rows], ~self.playing, ~self.playing, info

    def follow_step(self, draining: Array) -> None:
        state = self.state
        rows = self.rows
        self.active = self.playing & (state.ended[rows] | state.deciding[rows])
        self._ended = self.active & state.ended[rows]
        self.playing &= ~self._ended
        for_learner = self._for_learner()
        self.unplayed = state.unplayed[rows] & for_learner & ~(draining[self.world_of] & self.spent)
        self.spent |= self.unplayed
        self.ready = state.beginning[rows] & for_learner
        self.bar(draining)

    def result(self, stalled: Array) -> StepResult:
        state = self.state
        rows = self.rows
        terminated = (self._ended & ~state.timed_out[rows]) | self.unplayed
        is_stalled = stalled[self.world_of]
        truncated = (self._ended | self.ready | is_stalled) & ~terminated
        # The cutting off of a world also ends the episodes of those who were still to move in it.
        never_moved = is_stalled & state.seated[rows] & ~self.spent
        self.spent |= never_moved
        observations = take_rows(state.observations, rows)
        for row, last in state.last.items():
            if row in self._slot_of:
                put_rows(observations, self._slot_of[row], last)
        paid = self.active | self.unplayed
        info = {"active": self.active, "unplayed": self.unplayed | never_moved, "metrics": self._metrics()}
        rewards = np.where(paid, state.rewards[rows], 0)
        return observations, rewards, terminated, truncated, self._completed(info, paid)

    def _for_learner(self) -> Array | bool:
        """Whether each agent's latest episode is the learner's, and not that of a stand-in."""
        return True if self._stand_ins is None else ~self._stand_ins.have_their_turn()

    def _completed(self, info: Info, told: Array) -> Info:
        """Adds the action masks, and the game's infos for the slots that are `told` something."""
        if (masks := self.state.masks_of(self.rows)) is not None:
            info["action_mask"] = masks
        if infos := self.state.infos:
            by_slot = zip(told.nonzero()[0].tolist(), self.rows[told].tolist(), strict=True)
            info["slot_infos"] = {slot: infos[row] for slot, row in by_slot if row in infos}
        return info

    def _metrics(self) -> Info:
        metrics = take_rows(self.state.metrics, self.rows)
        if not self._has_two_sides:
            return metrics
        lead = self.state.returns[self.rows]
        if self._rivals:
            lead -= np.hstack([rivals.state.returns[rivals.rows] for rivals in self._rivals]).max(axis=1)
        return metrics | outcome_metrics(decide_outcomes(lead, metrics.get("outcome")))


class SharedTasks:
    """The reset options in force in each world.

    The agents of an option group all take the task of the first slot among them. Its tables have a row for
    each slot, learner after learner.
    """

    def __init__(self, slots: Mapping[str, Slots]) -> None:
        ends = accumulate(learner.count for learner in slots.values())
        self._places = {
            kind: slice(end - learner.count, end)
            for (kind, learner), end in zip(slots.items(), ends, strict=True)
        }
        self._world_of = np.concatenate([learner.world_of for learner in slots.values()])
        self._groups_in_a_world = 1 + max(
            max(learner.state.agent_group.option_groups or (0,)) for learner in slots.values()
        )
        of_slots = np.concatenate(
            [self._option_groups(learner.state)[learner.rows] for learner in slots.values()]
        )
        groups, first_slots = np.unique(of_slots, return_index=True)
        self._slot_followed = first_slots[np.searchsorted(groups, of_slots)]

        # A game takes its options by the agents of the first learner's kind.
        self._state = next(iter(slots.values())).state
        of_agents = self._option_groups(self._state)
        # A group that only others play follows the one before it in its world, or else the next.
        nearest = np.maximum(np.searchsorted(groups, of_agents, "right") - 1, 0)
        nearest += groups[nearest] // self._groups_in_a_world < of_agents // self._groups_in_a_world
        self._slot_of_agent = first_slots[nearest]
        # What each slot's world last restarted with.
        self._in_force: Info = {}

    def has_names_of(self, tasks: Info) -> bool:
        return tasks.keys() == self._in_force.keys()

    def in_force(self, kind: str) -> Info:
        return copy_rows(take_rows(self._in_force, self._places[kind]))

    def restart(self, worlds: list[int], offered: Mapping[str, Info]) -> dict[int, Info]:
        """Returns each restarting world's options, from what each kind has `offered` for its slots."""
        table: Info = {}
        for kind, tasks in offered.items():
            for name, rows in tasks.items():
                if name not in table:
                    table[name] = np.zeros((len(self._world_of), *rows.shape[1:]), rows.dtype)
                table[name][self._places[kind]] = rows
        going_on = ~np.isin(self._world_of, worlds)
        shared = take_rows(table, self._slot_followed)
        for name in shared.keys() & self._in_force.keys():
            shared[name] = shared[name].astype(np.result_type(shared[name], self._in_force[name]))
            shared[name][going_on] = self._in_force[name][going_on]
        self._in_force = shared
        return {world: take_rows(table, self._slot_of_agent[self._state.rows(world)]) for world in worlds}

    def _option_groups(self, state: GroupState) -> Array:
        """Numbers each row's option group, counting on through the worlds."""
        agent_group = state.agent_group
        worlds, agents = np.divmod(np.arange(state.size), agent_group.n_agents)
        in_world = np.array(agent_group.option_groups)[agents] if agent_group.option_groups else 0
        return worlds * self._groups_in_a_world + in_world
