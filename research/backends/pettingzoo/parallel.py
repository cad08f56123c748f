"""A game whose agents all move at once."""

from collections.abc import Mapping
from typing import Any

from research.backends.pettingzoo.world import World
from research.backends.vector.results import one_number, unpacked
from research.backends.worlds.game import Actions
from research.conversion.leaves import kind_of
from research.errors import UserError
from research.rows import Info

_RESET = ("observations", "infos")
_STEP = ("observations", "rewards", "terminations", "truncations", "infos")
_OLD_INTERFACE = "The old gym interface had no infos from reset, and dones in place of the two kinds of end."


class ParallelWorld(World):
    takes_turns = False

    def _begin(self, seed: int | None, options: Info | None) -> None:
        result = self._env.reset(seed=seed, options=options)
        observations, infos = self._by_agent(result, _RESET, "reset")
        self._deal()
        self._tell(observations, {}, {}, {}, infos)

    def _move(self, actions: Actions) -> None:
        chosen: Info = {}
        for name, kind in self._kinds.items():
            by_row = kind.for_game(actions[name])
            chosen.update({agent: by_row[row] for agent, row in kind.rows.items()})
        result = self._env.step({agent: chosen[agent] for agent in self._env.agents})
        self._tell(*self._by_agent(result, _STEP, "step"))

    def _by_agent(self, result: Any, names: tuple[str, ...], method: str) -> Any:
        if type(result) is tuple and len(result) == len(names) and set(map(type, result)) == {dict}:
            return result
        where = f"{self._name}.{method}"
        for name, values in zip(names, unpacked(result, names, where, _OLD_INTERFACE), strict=True):
            if not isinstance(values, Mapping):
                raise UserError(f"{where} must return {name} as a dict by agent, not {kind_of(values)}.")
        return result

    def _tell(
        self, observations: Info, rewards: Info, terminated: Info, truncated: Info, infos: Info
    ) -> None:
        live = set(self._env.agents)
        for agent, name in self._kind_of.items():
            kind = self._kinds[name]
            is_over = terminated.get(agent) or truncated.get(agent) or agent not in live
            if is_over and agent not in kind.unpaid:  # Its episode has ended earlier, or not begun.
                continue
            kind.pay(agent, one_number(rewards.get(agent, 0), self._name, "an agent's reward"))
            info = infos.get(agent, {})
            if is_over:
                timed_out = bool(truncated.get(agent)) and not terminated.get(agent)
                kind.end(agent, observations.get(agent), info, timed_out=timed_out)
            elif agent in observations:
                kind.give_turn(agent, observations[agent], info)
