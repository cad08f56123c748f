"""Counts what the games of a user's batch pay, below its wrappers and below those of each game."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from research.backends.vector.scorekeeper import SB3_MONITOR, Tally, batched_tallies, scorekeeper_of
from research.errors import UserError

# From what the innermost batch's step returned, it tells what each game did.
Counter = Callable[[Any], Tally]
# Gymnasium prints a wrapped environment as <Wrapper<Wrapper<Game instance>>>.
_REWARD_WRAPPER = re.compile(r"<(\w*Reward\w*)<\w+[< ]")


class BatchScores:
    """Follows the steps of `innermost`, a batch without wrappers, whose method `step_name` returns them."""

    def __init__(self, innermost: Any, step_name: str, count: Counter | None) -> None:
        self._size = innermost.num_envs
        self._count = count or self._count_rewards
        self._step_innermost = getattr(innermost, step_name)
        setattr(innermost, step_name, self._step)
        self._tally = self._nothing()

    def take(self) -> Tally:
        """What the games have done since the last call."""
        tally, self._tally = self._tally, self._nothing()
        return tally

    def _step(self, *arguments: Any) -> Any:
        result = self._step_innermost(*arguments)
        paid, steps, goes_on = self._count(result)
        self._tally = Tally(self._tally.paid + paid, self._tally.steps + steps, goes_on)
        return result

    def _count_rewards(self, result: Any) -> Tally:
        return Tally(np.ravel(result[1]), 1, np.zeros(self._size, bool))

    def _nothing(self) -> Tally:
        return Tally(np.zeros(self._size), np.zeros(self._size, np.int64), np.zeros(self._size, bool))


def counter_in_process(envs: Sequence[gymnasium.Env]) -> Counter | None:
    """None where no wrapper lies around a game."""
    keepers = [scorekeeper_of(env) for env in envs]
    if not any(keepers):
        return None

    def count(result: Any) -> Tally:
        pairs = zip(keepers, result[1], strict=True)
        return batched_tallies([keeper.take() if keeper else Tally(paid, 1, False) for keeper, paid in pairs])

    return count


class MonitorsInWorkers:
    """The counter of a `SubprocVecEnv`, whose games can be followed only through SB3's `Monitor`."""

    def __init__(self, envs: Any) -> None:
        self._envs = envs
        # The return and the length of each game so far, as far as they were reported.
        self._reported = np.zeros((envs.num_envs, 2))

    def forget(self) -> None:
        self._reported[:] = 0

    def __call__(self, result: Any) -> Tally:
        _, rewards, dones, infos = result
        totals = np.array([(sum(paid), len(paid)) for paid in self._envs.get_attr("rewards")], float)
        is_over = np.zeros(len(totals), bool)
        for row in np.flatnonzero(dones):
            if episode := infos[row].get("episode"):
                totals[row] = episode["r"], episode["l"]
                is_over[row] = True
            elif totals[row, 1] <= self._reported[row, 1]:  # A wrapper restarted it before its end.
                totals[row] = self._reported[row] + (rewards[row], 1)
                is_over[row] = True
        paid, steps = (totals - self._reported).T
        self._reported = np.where(is_over[:, None], 0, totals)
        return Tally(paid, steps.astype(np.int64), dones & ~is_over)


def refuse_reward_wrappers(printed: str, advice: str) -> None:
    """For a worker's environment, which `str` gives as `printed`, and whose game is out of reach."""
    if found := _REWARD_WRAPPER.search(printed):
        raise UserError(
            f"env._target_ puts {found[1]} around games in workers, which hides their scores. {advice}"
        )


def counter_in_workers(envs: Any, *, must_be_exact: bool) -> MonitorsInWorkers | None:
    """None where a `SubprocVecEnv`'s rewards are its games'."""
    printed = envs.env_method("__str__", indices=[0])[0]
    if printed.startswith("<Monitor<"):
        return None
    if "<Monitor<" in printed:
        return MonitorsInWorkers(envs)
    if must_be_exact:
        refuse_reward_wrappers(printed, f"Put {SB3_MONITOR} around each game, inside that wrapper.")
    return None
