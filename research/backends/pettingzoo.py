"""PettingZoo's parallel environments. Each agent is a slot, and all share one policy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from research.backends.backend import Backend, EnvironmentSpec
from research.backends.vector.inspection import Inspector
from research.backends.vector.results import ObservationReader, one_number, unpacked
from research.backends.vector.worker_pool import WorkerPool
from research.backends.worlds.batch import Worlds
from research.backends.worlds.game import AGENTS, Actions, AgentGroup, Game, GroupResult, GroupResults
from research.backends.worlds.group_state import numbers_in
from research.contract import Batch
from research.conversion import BESIDE_MASK, Conversion
from research.conversion.leaves import kind_of
from research.errors import UserError
from research.masks import branch_sizes, find_mask
from research.options import option
from research.reset_options import options_of_slot
from research.rows import Array, Info, copy_rows, put_rows, take_rows

_RESET = ("observations", "infos")
_STEP = ("observations", "rewards", "terminations", "truncations", "infos")
_OLD_INTERFACE = "The old gym interface had no infos from reset, and dones in place of the two kinds of end."


@dataclass(frozen=True)
class Options(Backend):
    _target_: Any = option("What makes one ParallelEnv. It gets env's other keys as arguments")

    vecs = ("dummy", "subproc")

    def make(self, spec: EnvironmentSpec) -> Batch:
        return Worlds(ParallelGames(self._target_, spec), spec)


class ParallelGames(Game):
    restarts_itself = False
    may_idle = True
    idle_reason = "a PettingZoo agent may finish before the others"

    def __init__(self, make_env: Callable[[], Any], spec: EnvironmentSpec) -> None:
        self._pool = WorkerPool(partial(_World, make_env, spec.inspector), spec)
        self.n_worlds = spec.n_envs
        self.agent_groups = {AGENTS: self._pool.call("describe", {0: ()})[0]}

    def restart(self, seeds: Mapping[int, int | None], options: Mapping[int, Info]) -> list[GroupResults]:
        return self._pool.call(
            "reset", {world: (seed, options_of_slot(options[world], 0)) for world, seed in seeds.items()}
        )

    def advance(self, actions: Mapping[int, Actions]) -> list[GroupResults | None]:
        return self._pool.call("step", {world: (own[AGENTS],) for world, own in actions.items()})

    def render(self) -> Array | None:
        return self._pool.call("render", {0: ()})[0]

    def close(self) -> None:
        self._pool.close()


class _World:
    def __init__(self, make_env: Callable[[], Any], inspector: Inspector | None) -> None:
        self._env = env = make_env()
        self._inspector = inspector
        if not hasattr(env, "possible_agents") or hasattr(env, "agent_iter"):
            raise UserError(
                f"env._target_ must make a PettingZoo ParallelEnv, but it made a {type(env).__name__}. "
                "Name the game's parallel_env, or write a turn-based game for env=simulator."
            )
        self._rows = {agent: row for row, agent in enumerate(env.possible_agents)}
        first, *rest = self._rows
        self._given_space, action_space = env.observation_space(first), env.action_space(first)
        for agent in rest:
            own = env.observation_space(agent), env.action_space(agent)
            if own != (self._given_space, action_space):
                raise UserError(
                    f"The agents {first} and {agent} have different spaces, so they cannot share a policy. "
                    "Pad them to the same, as SuperSuit's pad_observations_v0 and pad_action_space_v0 do."
                )
        # The mask reaches the algorithm, and is no input for the network.
        space = self._given_space
        self._unpacks = isinstance(space, spaces.Dict) and space.keys() == BESIDE_MASK
        self._conversion = Conversion(space["observation"] if self._unpacks else space, action_space)
        self._observations, self._actions = self._conversion.observations, self._conversion.actions
        self._name = type(getattr(env, "unwrapped", env)).__name__
        self._reader = ObservationReader(self._observations, self._name)

    def describe(self) -> AgentGroup:
        return AgentGroup(
            len(self._rows), self._observations.space, self._actions.space, conversion=self._conversion
        )

    def reset(self, seed: int | None, options: Info) -> GroupResults:
        result = self._env.reset(seed=seed, options=options or None)
        observations, infos = self._by_agent(result, _RESET, "reset")
        return self._result(observations, {}, {}, {}, infos)

    def step(self, actions: Array) -> GroupResults:
        chosen = actions.copy() if self._actions.is_plain else self._actions.of_each(actions)
        result = self._env.step({agent: chosen[self._rows[agent]] for agent in self._env.agents})
        return self._result(*self._by_agent(result, _STEP, "step"))

    def render(self) -> Array | None:
        return self._env.render() if getattr(self._env, "render_mode", None) == "rgb_array" else None

    def close(self) -> None:
        self._env.close()

    def _by_agent(self, result: Any, names: tuple[str, ...], method: str) -> Any:
        if type(result) is tuple and len(result) == len(names) and set(map(type, result)) == {dict}:
            return result
        where = f"{self._name}.{method}"
        for name, values in zip(names, unpacked(result, names, where, _OLD_INTERFACE), strict=True):
            if not isinstance(values, Mapping):
                raise UserError(f"{where} must return {name} as a dict by agent, not {kind_of(values)}.")
        return result

    def _result(
        self, observations: Info, rewards: Info, terminated: Info, truncated: Info, infos: Info
    ) -> GroupResults:
        size, live = len(self._rows), set(self._env.agents)
        result = GroupResult.blank(self._observations.space, size)
        for agent, row in self._rows.items():
            over = terminated.get(agent, False) or truncated.get(agent, False)
            result.deciding[row] = agent in live and agent in observations and not over
            result.ended[row] = over or agent not in live
            result.timed_out[row] = over and not terminated.get(agent)
            result.rewards[row] = one_number(rewards.get(agent, 0), self._name, "an agent's reward")
            if agent in observations:
                self._observe(result, row, observations[agent], infos.get(agent, {}))
        told = ((self._rows[agent], info) for agent, info in infos.items() if agent in self._rows)
        result.metrics = numbers_in(told, size)
        return {AGENTS: result}

    def _observe(self, result: GroupResult, row: int, observation: Any, info: Info) -> None:
        if self._inspector is not None:
            self._inspector.see((self, row), observation, self._given_space, batched=False)
        if (mask := find_mask(observation, info)) is not None:
            if result.masks is None:
                result.masks = np.ones((len(self._rows), sum(branch_sizes(self._actions.space))), bool)
            result.masks[row] = self._actions.mask(mask)
        seen = observation["observation"] if self._unpacks else observation
        put_rows(result.observations, row, self._reader.shown(seen))
        if result.ended[row]:
            result.last[row] = copy_rows(take_rows(result.observations, row))
