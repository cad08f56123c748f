"""The one environment contract: a Gymnasium `VectorEnv` whose slots are reset by mask, never by itself.

docs/architecture.md states the rules. This module holds what backends and wrappers need to follow them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import inf
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeAlias, runtime_checkable

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from research.core.rows import Array, Info, Observations
from research.core.traits import Traits

State: TypeAlias = dict[str, Any]  # Nested dicts and lists of arrays and JSON values.
ResetResult: TypeAlias = tuple[Observations, Info]
StepResult: TypeAlias = tuple[Observations, Array, Array, Array, Info]
# Chooses actions for some slots, from their observations, their masks or None, their indices, and which of
# them begin an episode.
Actor: TypeAlias = Callable[[Observations, Array | None, Array, Array], Array]
SlotWork: TypeAlias = Callable[[slice], None]  # It touches only those slots' rows, on any thread.
Drawing: TypeAlias = Callable[[Path], object]  # Saves a picture as the file that it is given.
# A user's game may hand its seed on as a C `int`.
SEED_BITS = 31
# The kind of a lone learner, who plays whatever agents are trained. It adds nothing to names.
LONE = ""
# Every stack has a monitor, listed or not.
MONITOR_LABEL = "(monitor)"
# Format 1 went by class names. This holds its states that no label could be found for, innermost first.
UNLABELLED = "(unlabelled)"


@runtime_checkable
class Stateful(Protocol):
    """Anything whose state goes into a checkpoint."""

    def get_state(self) -> State | None: ...

    def set_state(self, state: State) -> None: ...


def _batched_on_request(single: str) -> Any:
    # A batched space's bounds take several times the memory of an observation, and few callers want them.
    # Wrappers in Gymnasium's style assign both spaces. The batched one follows from the single one.
    return property(lambda env: batch_space(getattr(env, single), env.num_envs), lambda env, space: None)


class Wrapper(VectorWrapper):
    """The base of wrappers over a whole batch. A subclass overrides `reset`, `step` and the hooks below."""

    observation_space = _batched_on_request("single_observation_space")
    action_space = _batched_on_request("single_action_space")
    # Whether the policy relies on its state, which must then follow the policy wherever that plays.
    learns = True
    # Whether the rewards that it gives are the game's score. Otherwise they are for the learner alone.
    defines_score = False

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self.traits = traits_of(env)
        # False in evaluation, for an opponent and in an export, where nothing more may be learned.
        self.training = True

    def get_state(self) -> State | None:
        """Arrays and JSON values for the checkpoint, or None if there is nothing to save."""
        return None

    def set_state(self, state: State) -> None:
        """Continues from a state that `get_state` returned."""

    def load_learned(self, state: State) -> None:
        """Takes what the policy relies on from the state of the wrapper that it was trained with."""
        self.set_state(state)

    def check_for_training(self) -> None:
        """Refuses bad input that only training reads, such as files, before a run directory is made."""

    def for_evaluation(self) -> VectorEnv:
        """Returns what takes its place outside training: itself, a stand-in, or `self.env` to be left out."""
        return self

    def n_ranked_episodes(self) -> float:
        """How many of training's latest episodes may rank the policy, since none was made easier."""
        return inf

    def logged(self) -> dict[str, float]:
        """Returns the numbers that it adds to each row of the run's metrics, as `LABEL/NAME`."""
        return {}

    def pictures(self) -> dict[str, Drawing]:
        """Returns the pictures that it adds to the run's media at each evaluation, by name."""
        return {}

    def tensor_function(self) -> Callable[[Any], Any] | None:
        """Returns its change to observations as a function of torch tensors, which an export can hold."""
        return None


class Stage(ABC):
    """A layer that can do the slow part of its next `step` ahead of it, for some slots at a time."""

    can_work_ahead = True

    @abstractmethod
    def begin_step(self, inputs: Observations) -> tuple[Observations, SlotWork]:
        """Returns its outputs, still unfilled, and the work that fills some of their rows from `inputs`.

        A batch's inputs are the actions, and a wrapper's are the observations from below.
        """


class WrapperOptions(ABC):
    """A member of the config's `wrappers`."""

    @abstractmethod
    def wrap(self, env: VectorEnv) -> VectorEnv: ...


class DescribedEnv(gymnasium.Env):
    """A single environment whose traits become those of a batch of it."""

    traits: Traits


class Batch(VectorEnv):
    """The bottom of a stack: what a backend yields."""

    observation_space = _batched_on_request("single_observation_space")
    action_space = _batched_on_request("single_action_space")
    # The attributes that hold one row for each slot. Together they are the batch's whole state.
    slot_arrays: tuple[str, ...] = ()
    # The names that checkpoints have for some of them.
    stored_names: ClassVar[Mapping[str, str]] = {}
    traits = Traits()

    def render_slot(self, slot: int) -> Array | None:
        """An RGB picture of one slot, or None if the game cannot be drawn."""
        return None

    def get_state(self) -> State | None:
        """Returns all that is needed to continue the episodes in progress, or None if that cannot be had."""
        return {
            self.stored_names.get(name, name): getattr(self, name).copy() for name in self.slot_arrays
        } or None

    def set_state(self, state: State) -> None:
        for name in self.slot_arrays:
            getattr(self, name)[...] = state[self.stored_names.get(name, name)]

    def take_statistics(self) -> dict[str, float]:
        """Returns what the game has reported about itself, and not an episode, since the last call."""
        return {}

    def get_slots(self, name: str, slots: Sequence[int]) -> list[Any]:
        value = getattr(self, name)
        return list(value[list(slots)]) if name in self.slot_arrays else [value] * len(slots)

    def set_slots(self, name: str, value: Any, slots: Sequence[int]) -> None:
        if name in self.slot_arrays:
            getattr(self, name)[list(slots)] = value
        else:
            set_shared(self, name, value, slots)

    def call_slots(self, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        if name == "render":
            return [self.render_slot(slot) for slot in slots]
        return call_shared(self, name, slots, *args, **kwargs)

    def slots_wrapped(self, wrapper_class: type, slots: Sequence[int]) -> list[bool]:
        return [False] * len(slots)


def set_shared(layer: VectorEnv, name: str, value: Any, slots: Sequence[int]) -> None:
    require_all_slots(layer, name, slots)
    setattr(layer, name, value)


def call_shared(layer: VectorEnv, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
    method = getattr(layer, name)
    require_all_slots(layer, name, slots)
    return [method(*args, **kwargs)] * len(slots)


def require_all_slots(layer: VectorEnv, name: str, slots: Sequence[int]) -> None:
    if len(set(slots)) < layer.num_envs:
        raise ValueError(f"{type(layer).__name__}.{name} is shared by all slots. Leave out the indices.")


def traits_of(env: VectorEnv) -> Traits:
    """Returns an environment's traits. A plain Gymnasium wrapper has those of its inner environment."""
    while isinstance(env, VectorWrapper) and not isinstance(env, Wrapper):
        env = env.env
    return env.traits if isinstance(env, Wrapper | Batch) else Traits()


def keep_raw_rewards(info: Info, rewards: Array) -> Info:
    """Adds the game's `rewards` to `info`, so that scores ignore what a wrapper pays the learner."""
    return {"raw_reward": rewards, **info}


def batch_of(env: VectorEnv) -> Batch:
    batch = env.unwrapped
    assert isinstance(batch, Batch)
    return batch


def wrappers_of(env: VectorEnv) -> Iterator[VectorWrapper]:
    """The wrappers of a stack, outermost first."""
    while isinstance(env, VectorWrapper):
        yield env
        env = env.env


def slot_seeds(seed: int | None, n_slots: int) -> list[int]:
    """Spawns a seed for each slot. Under `seed + i`, seeds 0 and 1 would share all streams but one."""
    return [int(child.generate_state(1)[0]) for child in np.random.SeedSequence(seed).spawn(n_slots)]


def game_seed(seed: Any) -> Any:
    """Cuts a seed, or an array of them, to the range that any game takes."""
    return seed & (2**SEED_BITS - 1)


def active_slots(info: Info, slots: Array) -> Array:
    """Returns those of `slots` that made a transition in this step, or began an episode in this reset."""
    return slots[info["active"][slots]] if "active" in info else slots


def game_steps(info: Info) -> Array | int:
    """How many steps each slot's game made in this step. A wrapper may repeat an action."""
    return info["raw_steps"] if "raw_steps" in info else info.get("active", 1)


def games_over(finished: Array, info: Info) -> Array:
    """Flags the slots whose game is over. A wrapper may end an episode for the learner, at a lost life."""
    return finished & ~info["game_goes_on"] if "game_goes_on" in info else finished


def new_games(info: Info, slots: Array) -> Array:
    """Returns those `slots` of a reset whose game began anew, and did not go on after a lost life."""
    return slots[~info["game_goes_on"][slots]] if "game_goes_on" in info else slots
