"""A running Unity game behind PettingZoo's two interfaces."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.opponents import default_actions
from research.backends.shared.worlds.batch import MAX_IDLE_STEPS
from research.backends.shared.worlds.game import GroupResults
from research.backends.shared.worlds.group_state import GroupState
from research.backends.unity import Options
from research.config.folders import built_in_values
from research.core.contract import slot_seeds
from research.core.errors import RunError, UserError
from research.core.masks import branches
from research.core.options import option_names, validate
from research.core.rows import Info, Observations, copy_rows, take_rows

_TRAINING_ONLY = ("instances", "relaunches", "others")


class Scene:
    """A running Unity game whose agents have lasting names, and one episode each."""

    def __init__(self, seed: int, options: Mapping[str, Any]) -> None:
        if given := [name for name in _TRAINING_ONLY if name in options]:
            raise UserError(f"{given[0]} is an option of research.train only. Leave it out.")
        defaults = {name: built_in_values("env", "unity")["env"][name] for name in option_names(Options)}
        executable = options.get("executable") and str(options["executable"])
        checked = validate(Options, {**defaults, **options, "executable": executable, "relaunches": 0}, "")
        self.channels = checked.channels()
        spec = EnvironmentSpec(
            vec="batched", n_envs=1, threads=1, worker_timeout=None, seed=seed, opponents=(), team_size=1
        )
        self._game = checked.start(spec, self.channels)
        self._states = {
            name: GroupState(agent_group, 1) for name, agent_group in self._game.agent_groups.items()
        }
        self.places = {
            f"{name}/{row}": (state, row) for name, state in self._states.items() for row in range(state.size)
        }
        self.observation_spaces = {
            agent: state.agent_group.observation_space for agent, (state, _) in self.places.items()
        }
        # Each agent has its own, so that each can be seeded.
        self.action_spaces = {
            agent: deepcopy(state.agent_group.action_space) for agent, (state, _) in self.places.items()
        }
        self._live: list[str] = []
        # The agents whose episode has ended, with their last observation and whether it was a timeout.
        self.finished: dict[str, tuple[Observations, bool]] = {}

    @property
    def live(self) -> list[str]:
        return list(self._live)

    def reset(self, seed: int | None, options: Info | None) -> None:
        self._live = []
        self.finished = {}
        for state in self._states.values():
            state.forget(0)
        instance_seed = None if seed is None else slot_seeds(seed, 1)[0]
        parameters = {name: np.array([value]) for name, value in (options or {}).items()}
        self._take(self._game.restart({0: instance_seed}, {0: parameters})[0])
        if not self._live:
            self.step({})

    def step(self, actions: Mapping[str, Any]) -> dict[str, float]:
        """Runs until an agent needs an action or finishes. Returns the rewards of those that did."""
        for _ in range(MAX_IDLE_STEPS):
            for state in self._states.values():
                rows = np.arange(state.size)
                state.actions[:] = default_actions(
                    state.agent_group.action_space, state.masks_of(rows), state.size
                )
                state.start_step()
            for agent, action in actions.items():
                if action is not None and self.is_deciding(agent):
                    state, row = self.places[agent]
                    state.actions[row] = action
            (results,) = self._game.advance(
                {0: {name: state.actions for name, state in self._states.items()}}
            )
            assert results is not None
            if rewards := self._take(results):
                return rewards
            actions = {}
        raise RunError(
            f"No agent that is still playing has asked for a decision in {MAX_IDLE_STEPS:,} steps."
        )

    def is_deciding(self, agent: str) -> bool:
        state, row = self.places[agent]
        return bool(state.deciding[row]) and agent not in self.finished

    def observe(self, agent: str) -> Observations:
        state, row = self.places[agent]
        return copy_rows(
            self.finished[agent][0] if agent in self.finished else take_rows(state.observations, row)
        )

    def flags(self, agent: str) -> tuple[bool, bool]:
        """Tells whether an agent is terminated, and whether it is truncated."""
        if agent not in self.finished:
            return False, False
        _, timed_out = self.finished[agent]
        return not timed_out, timed_out

    def info(self, agent: str) -> Info:
        (state, row), space = self.places[agent], self.action_spaces[agent]
        info: Info = {"deciding": self.is_deciding(agent)}
        if state.masks is not None and agent not in self.finished:
            masks = tuple(branch[row].astype(np.int8) for branch in branches(state.masks, space))
            info["action_mask"] = masks[0] if isinstance(space, spaces.Discrete) else masks
        return info

    def close(self) -> None:
        self._game.close()

    def _take(self, results: GroupResults) -> dict[str, float]:
        for name, result in results.items():
            self._states[name].take(0, result)
        rewards = {}
        for agent, (state, row) in self.places.items():
            if agent in self.finished or not (state.ended[row] or state.deciding[row]):
                continue
            rewards[agent] = float(state.rewards[row])
            if state.ended[row]:
                self.finished[agent] = state.last[row], bool(state.timed_out[row])
                self._live.remove(agent)
            elif agent not in self._live:
                self._live.append(agent)
        return rewards


class View:
    """What the parallel and the turn-based environment share."""

    metadata: Any = {"name": "unity", "render_modes": []}  # noqa: RUF012
    render_mode = None

    def __init__(self, *, seed: int = 0, **options: Any) -> None:
        """`options` are those of `env=unity`, such as `executable`."""
        self._scene = scene = Scene(seed, options)
        self.channels = scene.channels
        self.possible_agents = list(scene.places)
        self.observation_spaces = scene.observation_spaces
        self.action_spaces = scene.action_spaces
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def render(self) -> None:
        """Does nothing, since the game draws its own window with `window=True`."""

    def close(self) -> None:
        self._scene.close()


class UnityParallelEnv(View, ParallelEnv):
    """A Unity game as a PettingZoo `ParallelEnv`.

    An agent whose `info["deciding"]` is false repeats its observation, and its action is ignored.
    """

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[Info, Info]:
        scene = self._scene
        scene.reset(seed, options)
        self.agents = scene.live
        observations = {agent: scene.observe(agent) for agent in self.agents}
        return observations, {agent: scene.info(agent) for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[Info, Info, Info, Info, Info]:
        scene = self._scene
        rewards = scene.step(actions) if self.agents else {}
        present = dict.fromkeys([*self.agents, *scene.live])
        self.agents = scene.live
        return (
            {agent: scene.observe(agent) for agent in present},
            {agent: rewards.get(agent, 0.0) for agent in present},
            {agent: scene.flags(agent)[0] for agent in present},
            {agent: scene.flags(agent)[1] for agent in present},
            {agent: scene.info(agent) for agent in present},
        )


class UnityAECEnv(View, AECEnv):
    """A Unity game as a PettingZoo `AECEnv`.

    Only an agent that needs an action gets a turn. The game moves on once all of those have had theirs.
    """

    rewards: Info
    _cumulative_rewards: Info
    terminations: Info
    truncations: Info
    infos: Info

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        self._scene.reset(seed, options)
        self.agents = []
        self.rewards = {}
        self._cumulative_rewards = {}
        self.terminations = {}
        self.truncations = {}
        self.infos = {}
        self._take({})

    def observe(self, agent: str) -> Observations:
        return self._scene.observe(agent)

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if agent in self._scene.finished:
            self._was_dead_step(action)
        else:
            self._actions[agent] = action
            self._cumulative_rewards[agent] = 0.0
            self._clear_rewards()
        if not self._select() and self.agents:
            self._take(self._scene.step(self._actions))

    def _take(self, rewards: dict[str, float]) -> None:
        scene = self._scene
        self._actions: dict[str, Any] = {}
        self.agents = list(dict.fromkeys([*self.agents, *scene.live]))
        for agent in self.agents:
            self.rewards[agent] = rewards.get(agent, 0.0)
            self._cumulative_rewards[agent] = self._cumulative_rewards.get(agent, 0.0) + self.rewards[agent]
            self.terminations[agent], self.truncations[agent] = scene.flags(agent)
            self.infos[agent] = scene.info(agent)
        self._select()

    def _select(self) -> bool:
        """Gives the turn to an agent that has finished, or else to one that still has to act."""
        scene = self._scene
        due = [agent for agent in self.agents if agent in scene.finished]
        due += [agent for agent in self.agents if scene.is_deciding(agent) and agent not in self._actions]
        if due:
            self.agent_selection = due[0]
        return bool(due)
