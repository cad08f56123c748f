"""A user's vector environment as a batch: one world, with what its games paid and with their attributes."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.vector.results import ObservationReader, misfit_error
from research.backends.shared.vector.scorekeeper import SB3_MONITOR, Tally, batched_tallies, scorekeeper_of
from research.backends.shared.worlds.batch import SharedWorlds, Worlds
from research.backends.shared.worlds.game import AGENTS, AgentGroup, Game, GroupResult, GroupResults
from research.core.contract import Batch, ResetResult, StepResult, game_seed
from research.core.errors import UserError
from research.core.masks import branch_sizes
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info, Observations, parts_of, put_rows, take_rows
from research.core.spaces.conversion import Conversion, mask_rows
from research.core.spaces.leaves import MisfitError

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
        """Returns what the games have done since the last call."""
        tally = self._tally
        self._tally = self._nothing()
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
    """Makes the counter of games in this process. Returns None where no wrapper lies around one."""
    keepers = [scorekeeper_of(env) for env in envs]
    if not any(keepers):
        return None

    def count(result: Any) -> Tally:
        pairs = zip(keepers, result[1], strict=True)
        return batched_tallies(
            [keeper.take() if keeper else Tally(paid, 1, goes_on=False) for keeper, paid in pairs]
        )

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
    """Refuses a reward wrapper in a worker, whose game is out of reach.

    `printed` is the `str` of its environment.
    """
    if found := _REWARD_WRAPPER.search(printed):
        raise UserError(
            f"env._target_ puts {found[1]} around games in workers, which hides their scores. {advice}"
        )


def counter_in_workers(envs: Any, *, must_be_exact: bool) -> MonitorsInWorkers | None:
    """Makes the counter of a `SubprocVecEnv`. Returns None where its rewards are its games'."""
    printed = envs.env_method("__str__", indices=[0])[0]
    if printed.startswith("<Monitor<"):
        return None
    if "<Monitor<" in printed:
        return MonitorsInWorkers(envs)
    if must_be_exact:
        refuse_reward_wrappers(printed, f"Put {SB3_MONITOR} around each game, inside that wrapper.")
    return None


class ForeignGame(Game):
    """A user's vector environment as one world: what SB3's and Gymnasium's have in common."""

    n_worlds = 1

    def __init__(
        self,
        envs: Any,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        spec: EnvironmentSpec,
    ) -> None:
        self.envs = envs
        self.size = envs.num_envs
        self.inspector = spec.inspector
        self.name = type(envs).__name__
        with ExitStack() as on_error:
            on_error.callback(envs.close)
            self.conversion = conversion = Conversion(observation_space, action_space)
            self._scores = self.scores_below_wrappers(must_be_exact=not spec.for_evaluation)
            on_error.pop_all()
        self.agent_group = AgentGroup(
            self.size,
            conversion.observations.space,
            conversion.actions.space,
            option_groups=tuple(range(self.size)),
            conversion=conversion,
        )
        self.shown_one = ObservationReader(conversion.observations, self.name).shown
        self.agent_groups = {AGENTS: self.agent_group}
        # What the games did in the last step, or None where no wrapper lies around them.
        self.tally: Tally | None = None
        # By row, for the lives that it ended: the last observation, and whether that was a timeout.
        self.lost_lives: dict[int, tuple[Observations, bool]] = {}

    @abstractmethod
    def scores_below_wrappers(self, *, must_be_exact: bool) -> BatchScores | None:
        """Starts counting below the wrappers, or returns None if there are none.

        `must_be_exact` refuses those that hide the scores.
        """

    @abstractmethod
    def refuse_observation_statistics(self) -> None:
        """Refuses a wrapper that learns to standardise observations, since no checkpoint would hold that."""

    @abstractmethod
    def get_rows(self, name: str, rows: list[int]) -> list[Any]: ...

    @abstractmethod
    def set_rows(self, name: str, value: Any, rows: list[int]) -> None: ...

    @abstractmethod
    def call_rows(self, name: str, rows: list[int], args: tuple, kwargs: dict[str, Any]) -> list[Any]: ...

    def rows_wrapped(self, wrapper_class: type, rows: list[int]) -> list[bool]:
        return [False] * len(rows)

    def first_seed(self, seed: int) -> int:
        """Picks the first game's seed. The others count up from it, and the last has to be in range too."""
        return game_seed(seed) - self.size if game_seed(seed + self.size) < self.size else game_seed(seed)

    def with_whole_games(self, result: GroupResult) -> list[GroupResults | None]:
        """Takes the step's tally, and moves the ends of lives out of `result` into `lost_lives`."""
        if self._scores is not None:
            paid, steps, goes_on = self._scores.take()
            self.tally = Tally(paid, steps, goes_on & result.ended)
            self.lost_lives = {}
            for row in self.tally.goes_on.nonzero()[0].tolist():
                last = result.last.pop(row, take_rows(result.observations, row))
                self.lost_lives[row] = last, result.timed_out[row]
                result.ended[row] = result.timed_out[row] = False
        return [{AGENTS: result}]

    def close(self) -> None:
        self.envs.close()

    def opening(self, observations: Observations, masks: Array | None) -> list[GroupResults]:
        if self._scores is not None:
            self._scores.take()  # A wrapper may have stepped in its reset.
        nothing = np.zeros(self.size, bool)
        return [
            {AGENTS: GroupResult(observations, ~nothing, np.zeros(self.size), nothing, nothing, masks=masks)}
        ]

    def shown(self, observations: Any) -> Observations:
        """Checks the game's batch of observations, and converts it for the policy."""
        conversion = self.conversion.observations
        if self.inspector is not None:
            self.inspector.see(self, observations, conversion.game_space, batched=True)
        observations = self.converted(observations)
        given = {key: np.shape(rows) for key, rows in parts_of(observations).items()}
        wanted = {key: (self.size, *part.shape) for key, part in parts_of(conversion.space).items()}
        if given != wanted:
            raise UserError(
                f"{self.name} must give observations of the shape {wanted.get('', wanted)}, "
                f"not {given.get('', given)}."
            )
        return observations

    def converted(self, observations: Any) -> Observations:
        conversion = self.conversion.observations
        try:
            return observations if conversion.is_plain else conversion.of_batch(observations)
        except MisfitError as misfit:
            raise misfit_error(self.name, misfit) from None

    def per_slot(self, what: str, values: Any, dtype: type) -> Array:
        """Checks that there is one value for each slot, which may be an array of one element."""
        values = np.array(values, dtype)
        if values.shape[:1] != (self.size,) or values.size != self.size:
            raise UserError(
                f"{self.name}.step must give {what} of the shape ({self.size},), not {values.shape}."
            )
        return values if values.ndim == 1 else values.ravel()

    def as_masks(self, rows: Any) -> Array:
        actions = self.conversion.actions
        is_flags = isinstance(rows, np.ndarray) and rows.dtype != object
        if is_flags and rows.shape == (self.size, sum(branch_sizes(actions.space))):
            return rows != 0
        rows = mask_rows(rows)
        if len(rows) != self.size:
            raise UserError(f"{self.name} gave {len(rows)} action masks for {self.size} slots.")
        return np.array([actions.mask(row) for row in rows])


class ForeignBatch(Worlds):
    """The batch of a user's vector environment.

    Its world knows only whole games, and the ends of lives are added here.
    """

    game: ForeignGame

    def __init__(self, game: ForeignGame, spec: EnvironmentSpec) -> None:
        super().__init__(SharedWorlds(game, spec))
        # The slots that lost a life in the last step.
        self._goes_on = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        goes_on = self._goes_on
        self._goes_on = np.zeros(self.num_envs, bool)
        if seed is not None or "reset_mask" not in (options or {}) or not goes_on.any():
            return super().reset(seed=seed, options=options)
        mask = np.zeros(self.num_envs, bool)
        mask[reset_slots(options, self.num_envs)] = True
        observations, info = super().reset(options={**(options or {}), "reset_mask": mask & ~goes_on})
        return observations, {**info, "active": info["active"] | goes_on, "game_goes_on": goes_on}

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = super().step(actions)
        if self.game.tally is None:
            return observations, rewards, terminated, truncated, info
        rows = self._slots.rows
        tally = Tally(*(values[rows] * info["active"] for values in self.game.tally))
        self._goes_on = tally.goes_on
        for slot in tally.goes_on.nonzero()[0].tolist():
            last, timed_out = self.game.lost_lives[rows[slot]]
            put_rows(observations, slot, last)
            (truncated if timed_out else terminated)[slot] = True
        return observations, rewards, terminated, truncated, info | tally.as_info()

    def get_slots(self, name: str, slots: Sequence[int]) -> list[Any]:
        if hasattr(Batch, name):
            return super().get_slots(name, slots)
        return self.game.get_rows(name, self._rows_of(slots))

    def set_slots(self, name: str, value: Any, slots: Sequence[int]) -> None:
        self.game.set_rows(name, value, self._rows_of(slots))

    def call_slots(self, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        if name == "render":
            return super().call_slots(name, slots)
        return self.game.call_rows(name, self._rows_of(slots), args, kwargs)

    def slots_wrapped(self, wrapper_class: type, slots: Sequence[int]) -> list[bool]:
        return self.game.rows_wrapped(wrapper_class, self._rows_of(slots))

    def _rows_of(self, slots: Sequence[int]) -> list[int]:
        return self._slots.rows[list(slots)].tolist()
