"""The one place where the environment contract meets SB3's `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from research.contract import (
    Array,
    Info,
    Observations,
    batch_of,
    call_shared,
    put_rows,
    require_finite,
    set_shared,
    slot_seeds,
    split_rows,
    take_rows,
    wrappers_of,
)
from research.envs.infos import by_slot
from research.errors import UserError
from research.masks import branch_sizes


class Sb3Adapter(VecEnv):
    """Restarts finished slots, and reports their last observations and timeouts as SB3 expects them.

    An idle slot repeats its last observation and mask.
    """

    def __init__(self, stack: VectorEnv, mask_refusal: str | None = None) -> None:
        """With a `mask_refusal`, the first action mask raises that as an error."""
        self.stack = stack
        # The actions that are legal now, or None if all are.
        self.masks: Array | None = None
        # The slots whose last step was a real transition, or None where no slot is ever idle.
        self.active: Array | None = None
        # The slots that are in an episode.
        self.playing = np.ones(stack.num_envs, bool)
        self._mask_refusal = mask_refusal
        self._observations: Observations = None
        self._batch = batch_of(stack)
        self._next_seed: int | None = None
        self._blank_infos: list[Info] = []
        super().__init__(stack.num_envs, stack.single_observation_space, stack.single_action_space)

    def seed(self, seed: int | None = None) -> Sequence[int]:
        """Takes effect at the next `reset`."""
        self._next_seed = int(np.random.SeedSequence().generate_state(1)[0]) if seed is None else seed
        return slot_seeds(self._next_seed, self.num_envs)

    def reset(self) -> Observations:
        options = {name: np.array([own[name] for own in self._options]) for name in self._options[0]}
        observations, info = self.stack.reset(seed=self._next_seed, options=options or None)
        require_finite(observations, "observation")
        self._next_seed = None
        self._reset_options()
        self.reset_infos = self._info_list(by_slot(info))
        self._observations, self.masks = observations, self._masks_in(info)
        self.playing[:] = info.get("active", True)
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.stack.step(self._actions)
        require_finite(observations, "observation")
        rewards = rewards.astype(np.float32)
        require_finite(rewards, "reward")
        own_infos, masks = by_slot(info), self._masks_in(info)
        self.active = info.get("active")
        if self.active is not None and len(idle := (~self.active).nonzero()[0]):
            put_rows(observations, idle, take_rows(self._observations, idle))
            rewards[idle] = 0
            if masks is not None and self.masks is not None:
                masks[idle] = self.masks[idle]
            for slot in idle.tolist():
                own_infos[slot]["active"] = False
        self._observations, self.masks = observations, masks
        dones = terminated | truncated
        if len(finished := dones.nonzero()[0]):
            last = split_rows(take_rows(observations, finished))
            timed_out = (~terminated[finished]).tolist()
            for slot, observation, timeout in zip(finished.tolist(), last, timed_out, strict=True):
                own = own_infos[slot]
                own["terminal_observation"], own["TimeLimit.truncated"] = observation, timeout
                if own.get("episode", {}).get("success") in (0, 1):
                    own["is_success"] = own["episode"]["success"]
            put_rows(observations, finished, self._restart(dones, finished))
        return observations, rewards, dones, self._info_list(own_infos)

    def close(self) -> None:
        self.stack.close()

    def action_masks(self) -> Array:
        """A row for each slot, in which True marks a legal action."""
        if self.masks is None:
            return np.ones((self.num_envs, sum(branch_sizes(self.action_space))), bool)
        return self.masks

    def has_attr(self, attr_name: str) -> bool:
        if attr_name == "action_masks":
            return not isinstance(self.action_space, spaces.Box)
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

    def _restart(self, dones: Array, finished: Array) -> Observations:
        observations, info = self.stack.reset(options={"reset_mask": dones.copy()})
        first = take_rows(observations, finished)
        require_finite(first, "observation")
        for slot, own in by_slot(info).items():
            self.reset_infos[slot] = own
        if "active" in info:
            self.playing[finished] = info["active"][finished]
        if (masks := self._masks_in(info)) is not None:
            self.masks = self.action_masks()
            self.masks[finished] = masks[finished]
        return first

    def _masks_in(self, info: Info) -> Array | None:
        if (masks := info.get("action_mask")) is not None and self._mask_refusal:
            raise UserError(self._mask_refusal)
        return masks

    def _info_list(self, own_infos: dict[int, Info]) -> list[Info]:
        # Making an empty dict for every slot would take a tenth of a step, so they serve until written to.
        if not self._blank_infos or any(self._blank_infos):
            self._blank_infos = [{} for _ in range(self.num_envs)]
        infos = self._blank_infos.copy()
        for slot, own in own_infos.items():
            infos[slot] = own
        return infos

    def _slots(self, indices: VecEnvIndices) -> list[int]:
        return [range(self.num_envs)[index] for index in self._get_indices(indices)]

    def _wrapper_with(self, name: str) -> VectorEnv | None:
        """The outermost wrapper that adds `name` to what every vector wrapper has."""
        if hasattr(VectorWrapper, name) or name in ("get_state", "set_state"):
            return None
        return next((wrapper for wrapper in wrappers_of(self.stack) if hasattr(wrapper, name)), None)
