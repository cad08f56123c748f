"""One PettingZoo game, whose agents move at once or in turns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from research.backends.pettingzoo.kinds import Kind, agents_by_kind
from research.backends.shared.vector.results import Inspector, one_number, unpacked
from research.backends.shared.worlds.game import Actions, AgentGroup, GroupResults
from research.core.errors import RunError, UserError
from research.core.reset_options import WatchedOptions
from research.core.rows import Array, Info
from research.core.spaces.leaves import description_of

# A game may go on for ever after one of its agents has left it.
MAX_STEPS_TO_OUTCOME = 10_000
_RESET = ("observations", "infos")
_STEP = ("observations", "rewards", "terminations", "truncations", "infos")
_OLD_INTERFACE = (
    "The old gym interface had no infos from reset, and dones in place of the two flags of an end."
)


class World(ABC):
    """One PettingZoo game, with its agents sorted into kinds."""

    takes_turns: ClassVar[bool]

    def __init__(self, env: Any, inspector: Inspector | None, *, by_name: bool, has_sides: bool) -> None:
        """In a game that `has_sides`, an early end is reported once the game is over, which shows who won."""
        self._env = env
        self._given = WatchedOptions({})
        self._name = type(getattr(env, "unwrapped", env)).__name__
        self._kinds = {
            name: Kind(env, agents, self._name, inspector)
            for name, agents in agents_by_kind(env, by_name=by_name).items()
        }
        self._kind_of = {agent: name for name, kind in self._kinds.items() for agent in kind.rows}
        self._has_sides = has_sides
        self._game_number = 0
        self._steps_since_an_end = 0

    def reset(self, seed: int | None, options: Info) -> GroupResults:
        if seed is None:  # Otherwise the episode before may not have been played.
            self._given.require_read(self._name)
        self._given = WatchedOptions(options)
        self._game_number = self._game_number + 1 if seed is None else 0
        self._steps_since_an_end = 0
        self._begin(seed, self._given or None)
        # A game may be over as it is dealt, which the first step then reports.
        return {name: kind.take_result(with_ends=False) for name, kind in self._kinds.items()}

    def step(self, actions: Actions) -> GroupResults:
        """Makes one move. `actions` have a row for each possible agent."""
        if self._goes_on():
            self._move(actions)
        with_ends = True
        if self._has_sides and self._goes_on():
            self._steps_since_an_end += any(kind.holds_ends for kind in self._kinds.values())
            with_ends = self._steps_since_an_end > MAX_STEPS_TO_OUTCOME
        return {name: kind.take_result(with_ends=with_ends) for name, kind in self._kinds.items()}

    @abstractmethod
    def _begin(self, seed: int | None, options: Info | None) -> None:
        """Resets the game, calls `_deal`, and tells the kinds what the game shows."""

    @abstractmethod
    def _move(self, actions: Actions) -> None:
        """Steps the game, and tells the kinds what follows."""

    def _deal(self) -> None:
        present = set(self._env.agents)
        for kind in self._kinds.values():
            kind.deal(self._game_number, present)

    def _goes_on(self) -> bool:
        return any(kind.unpaid for kind in self._kinds.values())

    def describe(self) -> tuple[dict[str, AgentGroup], bool]:
        """Returns the game's agents by kind, and whether they have to wait for each other's turns."""
        groups = {name: kind.agent_group for name, kind in self._kinds.items()}
        return groups, self.takes_turns and len(self._kind_of) > 1

    def rotate_sides(self, kind: str, n_sides: int, team_size: int) -> None:
        self._kinds[kind].rotation = n_sides, team_size

    def get_attr(self, name: str) -> Any:
        return getattr(self._layer_with(name), name)

    def set_attr(self, name: str, value: Any) -> None:
        setattr(self._layer_with(name), name, value)

    def env_method(self, name: str, args: tuple, kwargs: dict[str, Any]) -> Any:
        return self.get_attr(name)(*args, **kwargs)

    def _layer_with(self, name: str) -> Any:
        """The outermost wrapper that has the attribute itself, or else the game.

        PettingZoo's wrappers pass a reading on, but would keep to themselves what is set.
        """
        layer = self._env
        game = getattr(self._env, "unwrapped", self._env)
        while layer is not game and name not in vars(layer) and not hasattr(type(layer), name):
            layer = vars(layer).get("aec_env", vars(layer).get("env", game))
        return layer

    def render(self) -> Array | None:
        return self._env.render() if getattr(self._env, "render_mode", None) == "rgb_array" else None

    def close(self) -> None:
        self._env.close()


class ParallelWorld(World):
    """A game whose agents all move at once."""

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
                raise UserError(
                    f"{where} must return {name} as a dict by agent, not {description_of(values)}."
                )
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


class TurnWorld(World):
    """A game whose agents move in turns: PettingZoo's AEC interface.

    An agent learns what its move has earned when its next turn comes, or its end.
    """

    takes_turns = True

    def _begin(self, seed: int | None, options: Info | None) -> None:
        self._env.reset(seed=seed, options=options)
        self._deal()
        self._until_next_turn()

    def _move(self, actions: Actions) -> None:
        agent = self._env.agent_selection
        name = self._kind_of[agent]
        kind = self._kinds[name]
        self._env.step(kind.for_game(actions[name][[kind.rows[agent]]])[0])
        self._until_next_turn()

    def _until_next_turn(self) -> None:
        ended = set()
        while self._env.agents:
            agent = self._env.agent_selection
            if agent in ended:
                raise RunError(
                    f"{self._name} keeps {agent} after its end. Its step must remove it when given None."
                )
            kind = self._kinds[self._kind_of[agent]]
            observation, reward, terminated, truncated, info = self._env.last()
            kind.pay(agent, one_number(reward, self._name, "an agent's reward"))
            if not (terminated or truncated):
                kind.give_turn(agent, observation, info)
                return
            kind.end(agent, observation, info, timed_out=not terminated)
            ended.add(agent)
            self._env.step(None)
        for kind in self._kinds.values():
            for agent in list(kind.unpaid):  # The game has removed them without a last turn.
                kind.end(agent, None, {}, timed_out=False)
