"""PettingZoo's parallel environments. Each agent is a slot, and all share one policy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from research.backends.backend import Backend, EnvironmentSpec
from research.backends.vector.inspection import Inspector
from research.backends.vector.slot import is_nested
from research.backends.vector.worker_pool import WorkerPool
from research.backends.worlds.batch import Worlds
from research.backends.worlds.game import AGENTS, Actions, AgentGroup, Game, GroupResult, GroupResults
from research.backends.worlds.group_state import numbers_in
from research.contract import Batch
from research.errors import UserError
from research.masks import as_mask, branch_sizes, find_mask
from research.options import option
from research.reset_options import options_of_slot
from research.rows import Array, Info, copy_rows, put_rows, take_rows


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
        self._given_space, self._action_space = env.observation_space(first), env.action_space(first)
        for agent in rest:
            own = env.observation_space(agent), env.action_space(agent)
            if own != (self._given_space, self._action_space):
                raise UserError(
                    f"The agents {first} and {agent} have different spaces, so they cannot share a policy. "
                    "Pad them to the same, as SuperSuit's pad_observations_v0 and pad_action_space_v0 do."
                )
        # The mask reaches the algorithm, and is no input for the network.
        space = self._given_space
        self._unpacks = isinstance(space, spaces.Dict) and space.keys() == {"observation", "action_mask"}
        self._seen_space = space["observation"] if self._unpacks else space
        self._flattens = is_nested(self._seen_space)
        self._space = spaces.flatten_space(self._seen_space) if self._flattens else self._seen_space
        self._first_action = getattr(self._action_space, "start", 0)

    def describe(self) -> AgentGroup:
        actions = self._action_space
        return AgentGroup(
            len(self._rows),
            self._space,
            spaces.Discrete(actions.n) if np.any(self._first_action) else actions,
        )

    def reset(self, seed: int | None, options: Info) -> GroupResults:
        observations, infos = self._env.reset(seed=seed, options=options or None)
        return self._result(observations, {}, {}, {}, infos)

    def step(self, actions: Array) -> GroupResults:
        chosen = actions + self._first_action
        return self._result(*self._env.step({agent: chosen[self._rows[agent]] for agent in self._env.agents}))

    def render(self) -> Array | None:
        return self._env.render() if getattr(self._env, "render_mode", None) == "rgb_array" else None

    def close(self) -> None:
        self._env.close()

    def _result(
        self, observations: Info, rewards: Info, terminated: Info, truncated: Info, infos: Info
    ) -> GroupResults:
        size, live = len(self._rows), set(self._env.agents)
        result = GroupResult.blank(self._space, size)
        for agent, row in self._rows.items():
            over = terminated.get(agent, False) or truncated.get(agent, False)
            result.deciding[row] = agent in live and agent in observations and not over
            result.ended[row] = over or agent not in live
            result.timed_out[row] = over and not terminated.get(agent)
            result.rewards[row] = rewards.get(agent, 0)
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
                result.masks = np.ones((len(self._rows), sum(branch_sizes(self._action_space))), bool)
            result.masks[row] = as_mask(mask, self._action_space)
        seen = observation["observation"] if self._unpacks else observation
        put_rows(result.observations, row, spaces.flatten(self._seen_space, seen) if self._flattens else seen)
        if result.ended[row]:
            result.last[row] = copy_rows(take_rows(result.observations, row))
