"""The agents that share a policy name: their spaces, and their part of each message."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import repeat
from math import prod
from typing import Any

import numpy as np
import orjson
from gymnasium import spaces

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.engines.link import MAX_AGENTS
from research.backends.shared.opponents import default_actions
from research.backends.shared.worlds.game import AgentGroup, GroupResult
from research.backends.shared.worlds.group_state import numbers_in
from research.backends.shared.worlds.layout import Layout, checked_shape
from research.core.errors import UserError, warn_once
from research.core.masks import branch_sizes
from research.core.rows import Array, Info, Observations, take_rows
from research.core.spaces.special import EntityList

_ADVICE = "put truncated and terminal_obs into get_info() (docs/godot.md)."
DEFAULT_POLICY = "shared_policy"
MOST_PREPARED = 4096
MOST_CHANNELS = 4


class Endings:
    """Notes what a game says at its episodes' ends, and warns of timeouts that count as terminations."""

    def __init__(self, spec: EnvironmentSpec) -> None:
        self._spec = spec
        self._has_ended = self._tells_timeouts = False

    def note(self, *, timed_out: bool | None, has_last: bool) -> None:
        """Notes an episode's end. `timed_out` is None where the game does not say."""
        self._has_ended = True
        self._tells_timeouts |= has_last or timed_out is not None
        if timed_out and not has_last:
            self._report(
                "The game reports a timeout without its last observation, so it counts as a termination. "
                f"To learn rightly from it, {_ADVICE}"
            )

    def conclude(self) -> None:
        """Reports a game that never told of a timeout.

        The first may come late, so silence counts only at the end.
        """
        if self._has_ended and not self._tells_timeouts:
            self._report(
                "The game ended its episodes without sending their last observation, so each end counted "
                f"as a termination. If some were timeouts, {_ADVICE}"
            )

    def _report(self, finding: str) -> None:
        if self._spec.inspector is not None:
            self._spec.inspector.note("final", finding)
        elif not self._spec.for_evaluation:
            warn_once(finding)


class Policy:
    """The agents that share a policy name. It encodes their actions, and decodes their part of a reply."""

    def __init__(self, agents: list[int], layout: Layout) -> None:
        self.agents = agents
        self._layout = layout
        self.agent_group = AgentGroup(
            len(agents), layout.observation_space, layout.action_space, layout=layout
        )
        self._everyone = np.ones(len(agents), bool)
        self._encoded = None
        if not layout.is_continuous and prod(sizes := branch_sizes(layout.action_space)) <= MOST_PREPARED:
            # Building each agent's object anew would take a quarter of the trainer's part of a step.
            every = np.indices(sizes).reshape(len(sizes), -1).T
            self._encoded = np.array(
                [orjson.Fragment(orjson.dumps(action)) for action in self._by_name(every)]
            )
            self._sizes = sizes

    def encode(self, actions: Array) -> list[Any]:
        if self._encoded is None:
            return self._by_name(actions)
        return self._encoded[
            np.ravel_multi_index(tuple(actions.reshape(len(actions), -1).T), self._sizes)
        ].tolist()

    def default_action(self) -> Info:
        return self._by_name(default_actions(self._layout.action_space, None, 1))[0]

    def _by_name(self, actions: Array) -> list[Info]:
        parts = self._layout.split(actions)
        rows = zip(*[values.tolist() for values in parts.values()], strict=True)
        return list(map(dict, map(zip, repeat(tuple(parts)), rows)))

    def decode(self, endings: Endings, *lists: list[Any]) -> GroupResult:
        """Reads their results from `lists`: all agents' observations, rewards, ends and infos."""
        if len(lists[0]) > len(self.agents):
            lists = tuple([values[agent] for agent in self.agents] for values in lists)
        observations, rewards, dones, infos = lists
        size = len(self.agents)
        ended = np.array(dones, bool)
        earned = np.array(rewards, float).reshape(size)
        result = GroupResult(
            self._observations(observations), self._everyone, earned, ended.reshape(size), ended.copy()
        )
        if any(infos):
            result.infos = {row: _without_ending(info) for row, info in enumerate(infos) if info}
            result.metrics = numbers_in(result.infos.items(), size)
        for row in ended.nonzero()[0].tolist():
            self._end(result, row, infos[row] or {}, endings)
        return result

    def _end(self, result: GroupResult, row: int, info: Info, endings: Endings) -> None:
        flags = [info[name] for name in ("truncated", "TimeLimit.truncated") if name in info]
        result.timed_out[row] = any(flags)
        last = info.get("terminal_observation")
        if not last and info.get("terminal_obs"):
            last = {"obs": info["terminal_obs"]}
        if last and last.keys() >= self._layout.observations.keys():
            result.last[row] = take_rows(self._observations([last]), 0)
        endings.note(timed_out=any(flags) if flags else None, has_last=row in result.last)

    def _observations(self, by_agent: list[Info]) -> Observations:
        parts = {}
        for name, space in self._layout.observations.items():
            given = [observation[name] for observation in by_agent]
            try:
                rows = (
                    [np.frombuffer(bytes.fromhex(text), np.uint8) for text in given]
                    if space.dtype == np.uint8
                    else given
                )
                parts[name] = np.array(rows, space.dtype).reshape(len(given), *space.shape)
            except (ValueError, TypeError):
                raise ValueError(
                    f"the observation {name!r} is not {'x'.join(map(str, space.shape)) or 1} plain numbers "
                    f"for each agent, as its space says. It begins {given[0]!r:.60}"
                ) from None
        return self._layout.joined(parts)


def _without_ending(info: Info) -> Info:
    """Drops SB3's two keys for an episode's end, which the stack fills in from `Policy._end`."""
    return {
        name: value
        for name, value in info.items()
        if name not in ("terminal_observation", "TimeLimit.truncated")
    }


def policies_in(
    description: Info, first: list[Info], order: str | Sequence[str], action_repeat: int | None
) -> dict[str, Policy]:
    """Groups the agents by policy name, from either addon's `env_info` and the first observations."""
    if not 0 < (n_agents := int(description["n_agents"])) <= MAX_AGENTS:
        raise ValueError(
            f"it has {n_agents} agents. It needs from 1 to {MAX_AGENTS:,} AI controllers in training mode"
        )
    observations, actions = (
        declared if isinstance(declared := description[key], list) else [declared] * n_agents
        for key in ("observation_space", "action_space")
    )
    members = defaultdict(list)
    for agent, name in enumerate(description.get("agent_policy_names") or [DEFAULT_POLICY] * n_agents):
        members[str(name)].append(agent)
    if sum(map(len, members.values())) != n_agents:
        raise ValueError("the policy names and the agents differ in number")

    policies = {}
    for name, (leader, *rest) in members.items():
        if odd := [
            agent
            for agent in rest
            if (observations[agent], actions[agent]) != (observations[leader], actions[leader])
        ]:
            raise UserError(
                f"The agents {leader} and {odd[0]} have the policy name {name}, but different spaces. "
                "Give them different policy names, and choose one with env.train."
            )
        seen = {
            key: _observation_space(key, part, first[leader][key])
            for key, part in observations[leader].items()
        }
        taken = {key: _action_space(part) for key, part in actions[leader].items()}
        layout = Layout("Godot", seen, taken, _ordered(list(taken), order), action_repeat)
        policies[name] = Policy([leader, *rest], layout)
    if not isinstance(order, str) and all(set(order) != set(actions[group[0]]) for group in members.values()):
        raise UserError(
            f"env.action_order must name each of the game's actions once: {', '.join(actions[0])}."
        )
    return policies


def _ordered(declared: list[str], order: str | Sequence[str]) -> tuple[str, ...]:
    if order == "sorted":
        return tuple(sorted(declared))
    # A list applies only to the policies that have exactly its actions.
    if order != "declared" and sorted(order) == sorted(declared):
        return tuple(order)
    return tuple(declared)


def _observation_space(name: str, declared: Info, first: Any) -> spaces.Space:
    shape = checked_shape(declared["size"] if isinstance(declared["size"], list) else [declared["size"]])
    if declared["space"] == "discrete" and min(shape) > 0:
        return spaces.Discrete(shape[0])
    if declared["space"] == "entities" and len(shape) == 2:
        return EntityList(*shape)
    if declared["space"] != "box":
        raise ValueError(
            f"the observation {name!r} is a {declared['space']!r} of the size {declared['size']}"
        )
    if first is None:
        raise UserError(
            f"The observation {name!r} is null. A camera draws only with env.window=true; "
            "use Xvfb if need be."
        )
    if isinstance(first, str) and len(shape) == 3:
        return _camera_space(shape, n_bytes=len(first) // 2)
    low, high = (
        np.resize(np.float32(declared.get(end, sign * np.inf)), shape)
        for end, sign in (("low", -1), ("high", 1))
    )
    return spaces.Box(low, high)


def _camera_space(declared: tuple[int, ...], n_bytes: int) -> spaces.Box:
    """The space of a camera, which sends rows, columns and channels.

    Some renderers add a channel that it does not declare.
    """
    if declared[0] > MOST_CHANNELS >= declared[2]:
        width, height, _ = declared  # The addon's order until December 2023.
    else:
        _, height, width = declared
    return spaces.Box(0, 255, (height, width, max(1, n_bytes // max(1, height * width))), np.uint8)


def _action_space(declared: Info) -> spaces.Space:
    (size,), action_type = checked_shape([declared["size"]]), declared["action_type"]
    if size < 1 or action_type not in ("discrete", "continuous"):
        raise ValueError(f"an action is {action_type!r} of the size {size}")
    return spaces.Discrete(size) if action_type == "discrete" else spaces.Box(-1, 1, (size,))
