"""Counts what a single game pays below its Gymnasium wrappers, and tells its episodes from theirs."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeObservation, OrderEnforcing, PassiveEnvChecker, TimeLimit

from research.backends.shared.vector.results import CheckedResults, Inspected, checked_step, name_of
from research.core.errors import UserError
from research.core.rows import Info
from research.core.spaces.leaves import description_of

SB3_MONITOR = "stable_baselines3.common.monitor.Monitor"
# These change no reward, and the reset after their episode's end is the game's.
_PART_OF_THE_GAME = (CheckedResults, Inspected, OrderEnforcing, PassiveEnvChecker, TimeLimit)


class Tally(NamedTuple):
    """What a game did in one step of its outermost wrapper, or what each of a batch's did."""

    paid: Any
    steps: Any
    # Whether a wrapper ended the episode and the game did not, as at a lost life.
    goes_on: Any

    def as_info(self) -> Info:
        return {"raw_reward": self.paid, "raw_steps": self.steps, "game_goes_on": self.goes_on}


NO_STEP = Tally(0.0, 0, goes_on=False)


def batched_tallies(tallies: list[Tally]) -> Tally:
    paid, steps, goes_on = zip(*tallies, strict=True)
    return Tally(np.array(paid, float), np.array(steps, np.int64), np.array(goes_on, bool))


def scorekeeper_of(env: gymnasium.Env) -> "Scorekeeper | None":
    """Puts a scorekeeper on a wrapped game. Returns None where `env` is the game itself."""
    game = _game_in(env)
    return None if game is env else Scorekeeper(env, game)


class Scorekeeper:
    """Follows the calls that `env` gets, and those that reach the `game` inside it.

    It replaces their methods and adds no layer, since a wrapper may use the attributes of its `env`.
    """

    def __init__(self, env: gymnasium.Env, game: gymnasium.Env) -> None:
        self._name = name_of(env)
        self._reset_env = env.reset
        self._step_env = env.step
        self._reset_game: Any = game.reset
        self._step_game = game.step
        vars(env).update(reset=self._reset, step=self._step)
        vars(game).update(reset=self._note_reset, step=self._note_step)
        # Since the last step of `env`, or since the game's reset.
        self._paid = 0.0
        self._steps = 0
        self._game_ended = False
        self._was_reset = False
        # What the game paid and how many steps it made, from that step up to its reset.
        self._before_reset = (0.0, 0)
        # The result of a reset that was made ahead of time.
        self._early_reset: Any = None
        self._options: Info | None = None
        self._goes_on = False
        self._tally = NO_STEP

    def take(self) -> Tally:
        """Returns the tally of the latest step, once."""
        tally = self._tally
        self._tally = NO_STEP
        return tally

    def _step(self, action: Any) -> Any:
        self._was_reset = False
        observation, reward, terminated, truncated, info = checked_step(self._step_env(action), self._name)
        self._goes_on = False
        if (terminated or truncated) and not (self._game_ended or self._was_reset):
            # Only the wrappers' next reset shows whether the game is over. It may reuse these objects.
            observation = deepcopy(observation)
            info = dict(info)
            self._early_reset = self._reset_env(options=self._options)
            self._goes_on = not self._was_reset
        if (terminated or truncated) and self._was_reset:
            self._tally = Tally(*self._before_reset, goes_on=False)
        else:
            # A wrapper may also restart the game in mid-episode.
            paid, steps = self._before_reset if self._was_reset else (0.0, 0)
            self._tally = Tally(paid + self._paid, steps + self._steps, self._goes_on)
            self._paid = 0.0
            self._steps = 0
        return observation, reward, terminated, truncated, info

    def _reset(self, *, seed: int | None = None, options: Info | None = None) -> Any:
        early = self._early_reset
        self._early_reset = None
        if early is not None and seed is None and (self._goes_on or not options):
            return early
        self._options = options
        self._was_reset = False
        result = self._reset_env(seed=seed, options=options)
        if not self._was_reset:
            # A wrapper that counts lives keeps the game going, though its episode was cut off.
            self._note_reset(seed=seed, options=options)
            result = self._reset_env(seed=seed, options=options)
        return result

    def _note_step(self, *args: Any, **kwargs: Any) -> Any:
        """Steps the game and notes its pay. The game may have the old interface, which a wrapper mends."""
        result = self._step_game(*args, **kwargs)
        try:
            self._paid += float(np.asarray(result[1]).item())
        except (TypeError, ValueError):
            raise UserError(
                f"{self._name}.step gives {description_of(result[1])} as its reward, "
                "which cannot be its score. "
                f"If a wrapper makes the score, put {SB3_MONITOR} around that wrapper."
            ) from None
        self._steps += 1
        self._game_ended = any(result[2:-1])
        return result

    def _note_reset(self, *args: Any, **kwargs: Any) -> Any:
        if not self._was_reset:
            self._before_reset = self._paid, self._steps
        self._paid = 0.0
        self._steps = 0
        self._game_ended = False
        self._was_reset = True
        return self._reset_game(*args, **kwargs)


def _game_in(env: gymnasium.Env) -> gymnasium.Env:
    """The layer whose rewards count: the innermost SB3 `Monitor`, or else what `gymnasium.make` gives."""
    game, *wrappers = reversed(list(layers_of(env)))
    for wrapper in wrappers:
        if is_instance_of(wrapper, SB3_MONITOR):
            return wrapper
    for wrapper in wrappers:
        if type(wrapper) not in _PART_OF_THE_GAME:
            break
        game = wrapper
    return game


def layers_of(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """Yields an environment's wrappers, outermost first, and then the game."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers_of(env.env)


def refuse_observation_statistics(env: gymnasium.Env) -> None:
    if is_wrapped(env, NormalizeObservation):
        raise unsaved_statistics("NormalizeObservation")


def unsaved_statistics(wrapper: str) -> UserError:
    return UserError(
        f"env: its {wrapper} keeps statistics that evaluation and exports would lack. "
        "Take that out, and use wrappers=[normalize]."
    )


def is_wrapped(env: gymnasium.Env, wrapper_class: type) -> bool:
    return any(isinstance(layer, wrapper_class) for layer in list(layers_of(env))[:-1])


def is_instance_of(value: object, class_path: str) -> bool:
    """Does `isinstance` for a class of SB3's, whose import would load torch in every worker."""
    return any(f"{base.__module__}.{base.__name__}" == class_path for base in type(value).__mro__)
