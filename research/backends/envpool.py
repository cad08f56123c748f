"""EnvPool's games, which are written in C++ and step on threads of their own."""

import ctypes
import json
import subprocess
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces

from research.backends.shared.backend import Backend, EnvironmentSpec
from research.core.contract import Batch, ResetResult, StepResult, game_seed, slot_seeds
from research.core.errors import UserError, require_extra, suggest, warn_once
from research.core.options import OneOrMore, option
from research.core.reset_options import game_options, reset_slots
from research.core.rows import WHOLE, Array, Info, Observations, parts_of
from research.core.spaces.conversion import Conversion
from research.core.traits import Traits

# The arguments of `envpool.make` that a run decides, each with the key that does so, if there is one.
_SET_BY_THE_RUN = {
    "num_envs": "vec.n_envs",
    "num_threads": "vec.threads",
    "seed": "seed",
    "env_seed": "seed",
    **dict.fromkeys(["batch_size", "max_num_players", "gym_reset_return_info"]),
    **dict.fromkeys(["render_mode", "render_env_id"]),
}
# `envpool.make` takes these beside a game's own options.
_FOR_PICTURES = ("from_pixels", "render_width", "render_height", "render_camera_id")
_BOOKKEEPING = ("env_id", "players", "elapsed_step")
_AS_STEP = itemgetter("observations", "rewards", "terminated", "truncated", "info")
_EGL = "libEGL.so.1"
_DRAWING_SECONDS = 60
_TRY_DRAWING = """
import ctypes, json, sys
for library in sys.argv[3:]:
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
import envpool
pool = envpool.make_gymnasium(sys.argv[1], render_mode="rgb_array", **json.loads(sys.argv[2]))
pool.reset()
pool.render()
"""


@dataclass(frozen=True)
class Options(Backend):
    id: str = option("The game, as envpool.list_all_envs() names it")
    kwargs: dict[str, Any] = option("The game's own arguments for envpool.make")
    wrappers: Annotated[list[Any], OneOrMore] = option("Gymnasium wrappers are refused; use env=gymnasium")

    # The others are refused in `make`, with the way over to Gymnasium.
    vecs = ("batched", "dummy", "subproc")

    def __post_init__(self) -> None:
        if self.wrappers:
            raise self._refusal("env.wrappers go around Python's environments, and EnvPool's are C++.")

    def make(self, spec: EnvironmentSpec) -> Batch:
        if spec.vec != "batched":
            raise self._refusal("env=envpool has only a batch of its own, which is vec=batched.")
        require_extra("envpool", "envpool", "env=envpool")
        _load_system_egl()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")  # EnvPool gives its bounds as float64.
            self._check()
            return PoolBatch(self, spec)

    def pool(self, seed: int, n_envs: int, threads: int) -> Any:
        """Makes EnvPool's batch. Its own rule, `seed + i`, would give two runs nearly the same games."""
        import envpool

        seeds = [game_seed(each) for each in slot_seeds(seed, n_envs)]
        arguments = {"num_envs": n_envs, "num_threads": min(threads, n_envs), "seed": seeds}
        try:
            return envpool.make_gymnasium(self.id, render_mode="rgb_array", **arguments, **self.kwargs)
        except (TypeError, ValueError, RuntimeError) as error:
            # A value of the wrong type gets a page of C++ signatures.
            reason = "a value has the wrong type" if isinstance(error, TypeError) else str(error).rstrip(".")
            raise self._refusal(
                f"EnvPool cannot make {self.id} with env.kwargs={self.kwargs}: {reason}."
            ) from None

    def _check(self) -> None:
        import envpool

        if self.id not in (known := envpool.list_all_envs()):
            nearest = suggest(self.id.rpartition(":")[2].removeprefix("ALE/"), known)
            hint = nearest if nearest.startswith("Did") else "envpool.list_all_envs() has its ids."
            raise self._refusal(f"env.id: EnvPool has no {self.id!r}. {hint}")
        if self.id.startswith("MiniGrid-MultiRoom-"):
            reason = f"In most levels of EnvPool's {self.id}, a door leads into a wall."
            raise self._refusal(reason, gymnasium_id=f"minigrid:{self.id}")
        try:
            defaults = envpool.make_spec(self.id).config
        except (ImportError, RuntimeError) as error:
            raise self._refusal(f"env.id={self.id} cannot be made: {error}") from None
        if defaults.max_num_players > 1:
            raise UserError(
                f"env.id={self.id} has several players, and env=envpool takes games for one. "
                "Use env=pettingzoo for such a game."
            )
        options = [name for name in (*defaults._fields, *_FOR_PICTURES) if name not in _SET_BY_THE_RUN]
        for name in self.kwargs:
            if name in _SET_BY_THE_RUN:
                advice = f"Use {_SET_BY_THE_RUN[name]} instead" if _SET_BY_THE_RUN[name] else "Remove it"
                raise UserError(f"env.kwargs.{name} is set by the run. {advice}.")
            if name not in options:
                raise self._refusal(f"EnvPool's {self.id} has no env.kwargs.{name}. {suggest(name, options)}")

    def _refusal(self, reason: str, gymnasium_id: str | None = None) -> UserError:
        way_over = f"env=gymnasium env.id={gymnasium_id or self.id} vec=dummy"
        return UserError(f"{reason}\nFor Gymnasium's version, use: {way_over}")


class PoolBatch(Batch):
    """An EnvPool as a batch.

    EnvPool would spend the step after an episode's end on its reset. Those games are reset by their ids
    before that, so no slot is ever idle.
    """

    render_mode = "rgb_array"

    def __init__(self, options: Options, spec: EnvironmentSpec) -> None:
        self._options = options
        self._threads = spec.threads
        self.num_envs = spec.n_envs
        self._pool = options.pool(spec.seed, self.num_envs, self._threads)
        # The seed of the pool, until it has played.
        self._unplayed_seed: int | None = spec.seed
        observation_space = _with_true_bounds(self._pool.observation_space)
        self._conversion = Conversion(observation_space, _as_float32(self._pool.action_space))
        self.single_observation_space = self._conversion.observations.space
        self.single_action_space = self._conversion.actions.space
        self._parts = parts_of(self.single_observation_space)
        self._has_choices = isinstance(self.single_action_space, spaces.Discrete)
        self.traits = Traits(
            takes_options=False, can_rest=True, threads=spec.threads, details=(self._conversion,)
        )
        self._resting = np.zeros(self.num_envs, bool)
        self._playing = np.arange(self.num_envs)
        # The Atari games that lost a life in the last step, and are not over.
        self._goes_on = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        for_game = game_options(options)
        resting = for_game.pop("resting", np.zeros(self.num_envs, bool))
        if for_game:
            raise UserError(f"EnvPool takes no reset option {', '.join(for_game)}. Use env=gymnasium.")
        if seed is not None:
            self._seed(seed, slots)
        self._unplayed_seed = None
        goes_on = self._goes_on[slots] & (seed is None and "reset_mask" in (options or {}))
        self._goes_on[slots] = False
        begun = slots[~goes_on]
        self._resting[begun] = resting[begun]
        self._playing = np.flatnonzero(~self._resting)

        results = {}
        if len(begun):
            results = self._for_all(begun, self._converted(*self._pool.reset(begun)))
        if len(alive := slots[goes_on]):
            # EnvPool's `reset` would begin a new game. The next life begins with a step that plays nothing.
            observations, *_, info = self._pool.step(np.zeros(len(alive), np.int32), alive)
            next_lives = self._converted(observations, info | {"game_goes_on": np.ones(len(alive), bool)})
            results = self._for_all(alive, next_lives, results)
        return results["observations"], results["info"]

    def step(self, actions: Array) -> StepResult:
        slots = self._playing
        conversion = self._conversion.actions
        actions = actions[slots] if conversion.is_plain else conversion.of_batch(actions[slots])
        observations, rewards, terminated, truncated, info = self._pool.step(actions, slots)
        if "lives" in info and "ram" in info:  # Atari, whose options may clip rewards and end at lost lives.
            info["raw_reward"] = info.pop("reward").astype(float)
            info["game_goes_on"] = terminated & (info.pop("terminated") == 0)
            self._goes_on[slots] = info["game_goes_on"]
        elif "mission_id" in info:  # MiniGrid pays only for a mission that is done.
            info["is_success"] = rewards > 0
        outcome = {"rewards": rewards.astype(float), "terminated": terminated, "truncated": truncated}
        results = self._for_all(slots, self._converted(observations, info) | outcome)
        return _AS_STEP(results)

    def render_slot(self, slot: int) -> Array | None:
        if failure := _drawing_failure(self._options.id, json.dumps(self._options.kwargs)):
            warn_once(f"EnvPool cannot draw {self._options.id} here: {failure}")
            return None
        return self._pool.render(slot)[0]

    def close_extras(self, **kwargs: Any) -> None:
        self._pool = None  # Its threads end when it is freed.

    def _seed(self, seed: int, slots: Array) -> None:
        """Makes the pool anew, since it takes its seeds only when it is made."""
        if len(slots) < self.num_envs:
            raise UserError("EnvPool seeds all its games at once. Leave out the seed or the reset_mask.")
        if seed != self._unplayed_seed:
            self._pool = self._options.pool(seed, self.num_envs, self._threads)

    def _converted(self, observations: Observations, info: Info) -> Info:
        """The observations as the policy takes them, and the game's entries of `info` with any mask."""
        info = {name: rows for name, rows in info.items() if name not in _BOOKKEEPING}
        given = parts_of(observations)
        mask = info.pop("legal_action_mask", given.get("action_mask"))
        if mask is not None and self._has_choices:
            info["action_mask"] = mask.astype(bool)
        if not self._conversion.observations.is_plain:
            return {"observations": self._conversion.observations.of_batch(observations), "info": info}
        parts = {key: given[key].astype(part.dtype, copy=False) for key, part in self._parts.items()}
        return {"observations": parts.get(WHOLE, parts), "info": info}

    def _for_all(self, slots: Array, results: Info, others: Info | None = None) -> Info:
        """Spreads the rows of some slots over the whole batch's, which may hold those of `others` already."""
        if len(slots) == self.num_envs:
            return results
        spread = dict(others or {})
        for name, rows in results.items():
            if isinstance(rows, dict):
                spread[name] = self._for_all(slots, rows, spread.get(name))
                continue
            if name not in spread:
                # A slot that rests still has to be left a legal action.
                blank = np.ones if name == "action_mask" else np.zeros
                spread[name] = blank((self.num_envs, *rows.shape[1:]), rows.dtype)
            spread[name][slots] = rows
        return spread


def _with_true_bounds(space: Any) -> Any:
    """Mends the bounds of unbounded floats, which EnvPool gives as from the least positive to the largest."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _with_true_bounds(part)) for key, part in space.items()])
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        limits = np.finfo(space.dtype)
        if (space.low == limits.tiny).all() and (space.high == limits.max).all():
            return spaces.Box(-np.inf, np.inf, space.shape, space.dtype.type)
    return space


def _as_float32(space: Any) -> Any:
    """Gives continuous actions the type that networks compute in, and that Gymnasium's versions have."""
    space = _with_true_bounds(space)
    if isinstance(space, spaces.Box) and space.dtype == np.float64:
        return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32))
    return space


@cache
def _load_system_egl() -> list[str]:
    """Loads Linux's library for OpenGL without a screen, and returns its name if it did.

    EnvPool's wheel has a renamed copy, with which MuJoCo cannot draw. Whichever is loaded first counts.
    """
    if "envpool" not in sys.modules:
        with suppress(OSError):
            ctypes.CDLL(_EGL, ctypes.RTLD_GLOBAL)
            return [_EGL]
    return []


@cache
def _drawing_failure(game: str, kwargs: str) -> str | None:
    """Draws a frame in another process, since MuJoCo ends the one in which it finds no OpenGL."""
    command = [sys.executable, "-c", _TRY_DRAWING, game, kwargs, *_load_system_egl()]
    with TemporaryDirectory() as folder:  # MuJoCo writes a log where it is.
        try:
            trial = subprocess.run(
                command, cwd=folder, input="", capture_output=True, text=True, timeout=_DRAWING_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"it gave no picture in {_DRAWING_SECONDS} s"
    if trial.returncode == 0:
        return None
    return (trial.stdout + trial.stderr).strip().rpartition("\n")[2] or f"exit code {trial.returncode}"
