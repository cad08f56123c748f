"""A game whose agents move in turns: PettingZoo's AEC interface."""

from research.backends.pettingzoo.world import World
from research.backends.vector.results import one_number
from research.backends.worlds.game import AGENTS, GroupResult, GroupResults
from research.backends.worlds.group_state import numbers_in
from research.errors import RunError
from research.rows import Array, Info


class TurnWorld(World):
    """An agent learns what its move has earned when its next turn comes, or its end."""

    takes_turns = True

    def reset(self, seed: int | None, options: Info) -> GroupResults:
        self._env.reset(seed=seed, options=options or None)
        return self._until_next_turn()

    def step(self, actions: Array) -> GroupResults:
        row = self._rows[self._env.agent_selection]
        self._env.step(self._for_game(actions[[row]])[0])
        return self._until_next_turn()

    def _until_next_turn(self) -> GroupResults:
        result, infos = GroupResult.blank(self._observations.space, len(self._rows)), {}
        while self._env.agents and not result.deciding.any():
            agent = self._env.agent_selection
            row = self._rows[agent]
            if result.ended[row]:
                raise RunError(
                    f"{self._name} keeps {agent} after its end. Its step must remove it when given None."
                )
            observation, reward, terminated, truncated, infos[row] = self._env.last()
            result.rewards[row] = one_number(reward, self._name, "an agent's reward")
            result.ended[row] = terminated or truncated
            result.timed_out[row] = truncated and not terminated
            result.deciding[row] = not result.ended[row]
            self._observe(result, row, observation, infos[row])
            if result.ended[row]:
                self._env.step(None)
        if not self._env.agents:
            result.ended[:] = True
        result.metrics = numbers_in(infos.items(), len(self._rows))
        return {AGENTS: result}
