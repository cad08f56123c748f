"""A game whose agents move in turns: PettingZoo's AEC interface."""

from research.backends.pettingzoo.world import World
from research.backends.vector.results import one_number
from research.backends.worlds.game import Actions, GroupResults
from research.backends.worlds.group_state import numbers_in
from research.errors import RunError
from research.rows import Info


class TurnWorld(World):
    """An agent learns what its move has earned when its next turn comes, or its end."""

    takes_turns = True

    def _begin(self, seed: int | None, options: Info | None) -> GroupResults:
        self._env.reset(seed=seed, options=options)
        return self._until_next_turn()

    def step(self, actions: Actions) -> GroupResults:
        name, row = self._places[self._env.agent_selection]
        self._env.step(self._kinds[name].for_game(actions[name][[row]])[0])
        return self._until_next_turn()

    def _until_next_turn(self) -> GroupResults:
        results = {name: kind.blank_result() for name, kind in self._kinds.items()}
        infos: dict[str, dict[int, Info]] = {name: {} for name in self._kinds}
        while self._env.agents:
            agent = self._env.agent_selection
            name, row = self._places[agent]
            result = results[name]
            if result.ended[row]:
                raise RunError(
                    f"{self._name} keeps {agent} after its end. Its step must remove it when given None."
                )
            observation, reward, terminated, truncated, infos[name][row] = self._env.last()
            result.rewards[row] = one_number(reward, self._name, "an agent's reward")
            result.ended[row] = terminated or truncated
            result.timed_out[row] = truncated and not terminated
            result.deciding[row] = not result.ended[row]
            self._kinds[name].observe(result, row, observation, infos[name][row])
            if result.deciding[row]:
                break
            self._env.step(None)
        is_over = not self._env.agents
        for name, result in results.items():
            if is_over:
                result.ended[:] = True
            result.metrics = numbers_in(infos[name].items(), len(result.ended))
        return results
