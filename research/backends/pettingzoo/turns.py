"""A game whose agents move in turns: PettingZoo's AEC interface."""

from research.backends.pettingzoo.world import World
from research.backends.vector.results import one_number
from research.backends.worlds.game import Actions
from research.errors import RunError
from research.rows import Info


class TurnWorld(World):
    """An agent learns what its move has earned when its next turn comes, or its end."""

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
