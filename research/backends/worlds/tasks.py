"""Reset options in worlds, where several agents have to share one value."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from research.backends.worlds.group_state import GroupState
from research.backends.worlds.slots import Slots
from research.rows import Array, Info, copy_rows, take_rows


class SharedTasks:
    """The agents of an option group all take the task of the first slot among them.

    Its tables have a row for each slot, learner after learner.
    """

    def __init__(self, slots: Mapping[str, Slots]) -> None:
        ends = accumulate(own.count for own in slots.values())
        self._places = {
            kind: slice(end - own.count, end) for (kind, own), end in zip(slots.items(), ends, strict=True)
        }
        self._world_of = np.concatenate([own.world_of for own in slots.values()])
        self._groups_in_a_world = 1 + max(
            max(own.state.agent_group.option_groups or (0,)) for own in slots.values()
        )
        of_slots = np.concatenate([self._option_groups(own.state)[own.rows] for own in slots.values()])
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
        """The options for each of those worlds, from what each kind has `offered` for its slots."""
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
        """A number for each row, which counts on through the worlds."""
        agent_group = state.agent_group
        worlds, agents = np.divmod(np.arange(state.size), agent_group.n_agents)
        in_world = np.array(agent_group.option_groups)[agents] if agent_group.option_groups else 0
        return worlds * self._groups_in_a_world + in_world
