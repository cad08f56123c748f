"""The one place where the environment contract meets SB3's `VecEnv`."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from research.core.contract import (
    StepResult,
    Wrapper,
    batch_of,
    call_shared,
    set_shared,
    slot_seeds,
    traits_of,
    wrappers_of,
)
from research.core.errors import UserError
from research.core.masks import branch_sizes
from research.core.reset_options import batched_options
from research.core.rows import Array, Info, Observations, require_finite, split_rows, take_rows
from research.core.spaces.special import MixedBox
from research.envs.infos import InfoLists, add_rows, by_slot, unmasked_entries
from research.envs.stepper import Stepper


class Sb3Adapter(VecEnv):
    """A stack as an SB3 `VecEnv`. It restarts finished slots, and reports their ends as SB3 expects."""

    def __init__(
        self, stack: VectorEnv, mask_refusal: str | None = None, *, whole_infos: bool = False
    ) -> None:
        """With a `mask_refusal`, the first action mask raises that as an error.

        With `whole_infos`, each slot also gets its row of the entries that a batch gives for all slots.
        """
        self.stack = stack
        self.stepper = Stepper(stack)
        self.traits = traits_of(stack)
        # False where the algorithm looks for NaNs itself, as our rollout does on all of its threads.
        self.checks_observations = True
        self._mask_refusal = mask_refusal
        self._whole_infos = whole_infos
        self._has_float64 = True
        self._batch = batch_of(stack)
        self._next_seed: int | None = None
        self._next_options: Info = {}
        self._info_lists = InfoLists(stack.num_envs)
        super().__init__(stack.num_envs, stack.single_observation_space, stack.single_action_space)

    def avoid_float64(self) -> None:
        """Shows float32 in its place, for a device that has no other."""
        self._has_float64 = False
        self.observation_space = _float32_space(self.observation_space)
        self.action_space = _float32_space(self.action_space)

    def seed(self, seed: int | None = None) -> Sequence[int]:
        """Keeps a seed for the next `reset`."""
        self._next_seed = int(np.random.SeedSequence().generate_state(1)[0]) if seed is None else seed
        return slot_seeds(self._next_seed, self.num_envs)

    def set_options(self, options: list[Info] | Info | None = None) -> None:
        """Keeps options for the next `reset`: one dict for all slots, or one for each."""
        each = options if isinstance(options, list) else [options or {}] * self.num_envs
        if len(each) != self.num_envs:
            raise UserError(f"set_options got {len(each)} dicts for {self.num_envs} environments.")
        self._next_options = batched_options(each)

    def reset(self) -> Observations:
        observations, info = self.stepper.reset(self._next_seed, self._next_options)
        require_finite(observations, "observation")
        self._refuse_masks()
        self._next_seed = None
        self._next_options = {}
        self.reset_infos = self._info_lists.of(self._first_infos(info, np.ones(self.num_envs, bool)), {})
        return self._shown(observations)

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.step_batch(self._actions)
        if self.checks_observations:
            require_finite(observations, "observation")
        slot_infos = by_slot(info)
        active = self.stepper.active
        if active is not None:
            for slot in np.flatnonzero(~active).tolist():
                slot_infos[slot]["active"] = False
        dones = terminated | truncated
        finished = dones.nonzero()[0]
        if len(finished):
            self._describe_endings(slot_infos, finished, terminated, info)
        entries = self._unmasked_entries(info)
        if entries and slot_infos:
            slots = np.array(list(slot_infos))
            add_rows(slot_infos, entries, slots if active is None else slots[active[slots]])
        if len(finished):
            self._restart(dones)
        self._refuse_masks()
        return self._shown(observations), rewards, dones, self._info_lists.of(slot_infos, entries)

    def step_batch(self, actions: Array) -> StepResult:
        """Steps without making SB3's list of infos. The caller checks observations, and restarts slots."""
        self._refuse_masks()
        observations, rewards, terminated, truncated, info = self.stepper.step(actions)
        rewards = rewards.astype(np.float32)
        require_finite(rewards, "reward")
        return observations, rewards, terminated, truncated, info

    def close(self) -> None:
        self.stack.close()

    def action_masks(self) -> Array:
        """Returns a mask for each slot, in which True marks a legal action."""
        if self.stepper.masks is None:
            return np.ones((self.num_envs, sum(branch_sizes(self.action_space))), bool)
        return self.stepper.masks

    def has_attr(self, attr_name: str) -> bool:
        if attr_name == "action_masks":
            return isinstance(self.action_space, MixedBox) or not isinstance(self.action_space, spaces.Box)
        return super().has_attr(attr_name)

    def get_images(self) -> Sequence[Array | None]:
        return [self._batch.render_slot(slot) for slot in range(self.num_envs)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        slots = self._slots(indices)
        if attr_name in ("observation_space", "action_space", "action_masks"):
            return [getattr(self, attr_name)] * len(slots)
        if (wrapper := self._wrapper_with(attr_name)) is not None:
            return [getattr(wrapper, attr_name)] * len(slots)
        return self._batch.get_slots(attr_name, slots)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if (wrapper := self._wrapper_with(attr_name)) is not None:
            set_shared(wrapper, attr_name, value, self._slots(indices))
        else:
            self._batch.set_slots(attr_name, value, self._slots(indices))

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "action_masks":
            masks = self.action_masks()
            return list(masks if indices is None else masks[self._slots(indices)])
        if (wrapper := self._wrapper_with(method_name)) is not None:
            return call_shared(wrapper, method_name, self._slots(indices), *args, **kwargs)
        return self._batch.call_slots(method_name, self._slots(indices), *args, **kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        slots = self._slots(indices)
        # SB3's evaluate_policy asks for its Monitor to learn whether info["episode"] holds raw returns.
        if wrapper_class is Monitor or any(isinstance(w, wrapper_class) for w in wrappers_of(self.stack)):
            return [True] * len(slots)
        return self._batch.slots_wrapped(wrapper_class, slots)

    def _describe_endings(
        self, slot_infos: dict[int, Info], finished: Array, terminated: Array, info: Info
    ) -> None:
        slots = finished.tolist()
        last = split_rows(self._shown(take_rows(self.stepper.observations, finished)))
        timed_out = (~terminated[finished]).tolist()
        for slot, observation, timeout in zip(slots, last, timed_out, strict=True):
            entries = slot_infos[slot]
            entries["terminal_observation"] = observation
            entries["TimeLimit.truncated"] = timeout
            if entries.get("episode", {}).get("success") in (0, 1):
                entries["is_success"] = entries["episode"]["success"]
        for name in self.traits.kept_info:
            if name in info:
                for slot, value in zip(slots, info[name][finished], strict=True):
                    slot_infos[slot][name] = value

    def _restart(self, dones: Array) -> None:
        first, info = self.stepper.restart(dones)
        if self.checks_observations:
            require_finite(first, "observation")
        for slot, entries in self._first_infos(info, dones).items():
            self.reset_infos[slot] = entries

    def _first_infos(self, info: Info, restarted: Array) -> dict[int, Info]:
        infos = by_slot(info)
        if entries := self._unmasked_entries(info):
            add_rows(infos, entries, np.flatnonzero(restarted & info.get("active", True)))
        return infos

    def _unmasked_entries(self, info: Info) -> Info:
        return unmasked_entries(info, self.num_envs) if self._whole_infos and info else {}

    def _shown(self, observations: Observations) -> Observations:
        return observations if self._has_float64 else without_float64(observations)

    def _refuse_masks(self) -> None:
        if self._mask_refusal and self.stepper.masks is not None:
            raise UserError(self._mask_refusal)

    def _slots(self, indices: VecEnvIndices) -> list[int]:
        every = range(self.num_envs)
        if indices is None:
            return list(every)
        return [every[index] for index in ([indices] if isinstance(indices, int) else indices)]

    def _wrapper_with(self, name: str) -> VectorEnv | None:
        """The outermost wrapper that adds `name` to what every wrapper has."""
        if hasattr(Wrapper, name) or name in ("training", "traits"):
            return None
        return next((wrapper for wrapper in wrappers_of(self.stack) if hasattr(wrapper, name)), None)


def without_float64(observations: Observations) -> Observations:
    """Networks compute in float32, and Apple's GPUs refuse to be handed anything wider."""
    if isinstance(observations, dict):
        return {key: without_float64(rows) for key, rows in observations.items()}
    return observations.astype(np.float32) if observations.dtype == np.float64 else observations


def _float32_space(space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _float32_space(part)) for key, part in space.items()])
    if space.dtype != np.float64:
        return space
    narrowed = deepcopy(space)  # It may be a subclass of Box.
    with np.errstate(over="ignore"):
        narrowed.low, narrowed.high = space.low.astype(np.float32), space.high.astype(np.float32)
    narrowed.dtype = np.dtype(np.float32)
    return narrowed


def adapter_of(envs: VecEnv | None) -> Sb3Adapter:
    """Finds the adapter below the wrappers that SB3 puts around an algorithm's environments."""
    assert envs is not None and isinstance(envs.unwrapped, Sb3Adapter)
    return envs.unwrapped
