"""A game whose agents all move at once."""

from collections.abc import Mapping
from typing import Any

from research.backends.pettingzoo.kinds import Kind
from research.backends.pettingzoo.world import World
from research.backends.vector.results import one_number, unpacked
from research.backends.worlds.game import Actions, GroupResult, GroupResults
from research.backends.worlds.group_state import numbers_in
from research.conversion.leaves import kind_of
from research.errors import UserError
from research.rows import Info

_RESET = ("observations", "infos")
_STEP = ("observations", "rewards", "terminations", "truncations", "infos")
_OLD_INTERFACE = "The old gym interface had no infos from reset, and dones in place of the two kinds of end."


class ParallelWorld(World):
    takes_turns = False

    def _begin(self, seed: int | None, options: Info | None) -> GroupResults:
        result = self._env.reset(seed=seed, options=options)
        observations, infos = self._by_agent(result, _RESET, "reset")
        return self._results(observations, {}, {}, {}, infos)

    def step(self, actions: Actions) -> GroupResults:
        chosen: Info = {}
        for name, kind in self._kinds.items():
            chosen.update(zip(kind.rows, kind.for_game(actions[name]), strict=True))
        result = self._env.step({agent: chosen[agent] for agent in self._env.agents})
        return self._results(*self._by_agent(result, _STEP, "step"))

    def _by_agent(self, result: Any, names: tuple[str, ...], method: str) -> Any:
        if type(result) is tuple and len(result) == len(names) and set(map(type, result)) == {dict}:
            return result
        where = f"{self._name}.{method}"
        for name, values in zip(names, unpacked(result, names, where, _OLD_INTERFACE), strict=True):
            if not isinstance(values, Mapping):
                raise UserError(f"{where} must return {name} as a dict by agent, not {kind_of(values)}.")
        return result

    def _results(self, *by_agent: Info) -> GroupResults:
        return {name: self._result(kind, *by_agent) for name, kind in self._kinds.items()}

    def _result(
        self, kind: Kind, observations: Info, rewards: Info, terminated: Info, truncated: Info, infos: Info
    ) -> GroupResult:
        result, live = kind.blank_result(), set(self._env.agents)
        for agent, row in kind.rows.items():
            over = terminated.get(agent, False) or truncated.get(agent, False)
            result.deciding[row] = agent in live and agent in observations and not over
            result.ended[row] = over or agent not in live
            result.timed_out[row] = over and not terminated.get(agent)
            result.rewards[row] = one_number(rewards.get(agent, 0), self._name, "an agent's reward")
            if agent in observations:
                kind.observe(result, row, observations[agent], infos.get(agent, {}))
        told = ((kind.rows[agent], info) for agent, info in infos.items() if agent in kind.rows)
        result.metrics = numbers_in(told, len(kind.rows))
        return result
