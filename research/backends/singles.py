"""A batch made of single environments, in this process (`vec=dummy`) or in workers (`vec=subproc`)."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import CloudpickleWrapper

from research.backends.slot import make_slot
from research.backends.workers import Workers
from research.contract import Array, Batch, Info, ResetResult, State, StepResult, slot_seeds


class Singles(Batch):
    def __init__(
        self, make_single: Callable[[], gymnasium.Env], n_envs: int, worker_timeout: float | None = None
    ) -> None:
        """With a `worker_timeout`, each environment runs in a process of its own."""
        makers = [partial(make_slot, make_single, index, os.getpid()) for index in range(n_envs)]
        self._envs: SyncVectorEnv | Workers = (
            SyncVectorEnv(makers, autoreset_mode=AutoresetMode.DISABLED)
            if worker_timeout is None
            else Workers(makers, worker_timeout)
        )
        self.num_envs = n_envs
        self.metadata, self.render_mode = self._envs.metadata, self._envs.render_mode
        self.single_observation_space = self._envs.single_observation_space
        self.single_action_space = self._envs.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        seeds: Any = None if seed is None else slot_seeds(seed, self.num_envs)
        # Gymnasium pops the mask from the options that it is given.
        observations, info = self._envs.reset(seed=seeds, options=dict(options or {}))
        return observations, _with_whole_masks(info)

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        return observations, rewards, terminated, truncated, _with_whole_masks(info)

    def render_slot(self, slot: int) -> Array | None:
        return self.call_slots("render", [slot])[0] if self.render_mode == "rgb_array" else None

    def get_state(self) -> State | None:
        slots = range(self.num_envs)
        if not all(
            self.visit(
                slots, lambda env, _: env.has_wrapper_attr("get_state") and env.has_wrapper_attr("set_state")
            )
        ):
            return None
        return {"slots": self.call_slots("get_state", slots)}

    def set_state(self, state: State) -> None:
        rows = state["slots"]
        self.visit(range(self.num_envs), lambda env, slot: env.get_wrapper_attr("set_state")(rows[slot]))

    def get_slots(self, name: str, slots: Sequence[int]) -> list[Any]:
        return self.visit(slots, lambda env, _: env.get_wrapper_attr(name))

    def set_slots(self, name: str, value: Any, slots: Sequence[int]) -> None:
        self.visit(slots, lambda env, _: env.set_wrapper_attr(name, value))

    def call_slots(self, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        return self.visit(slots, lambda env, _: env.get_wrapper_attr(name)(*args, **kwargs))

    def slots_wrapped(self, wrapper_class: type, slots: Sequence[int]) -> list[bool]:
        return self.visit(slots, lambda env, _: _is_wrapped(env, wrapper_class))

    def close_extras(self, **kwargs: Any) -> None:
        self._envs.close()

    def visit(self, slots: Sequence[int], action: Callable[[gymnasium.Env, int], Any]) -> list[Any]:
        outcomes = self._envs.call("visit", set(slots), CloudpickleWrapper(action))  # type: ignore[arg-type]
        for _, error in outcomes:
            if error is not None:
                raise error
        return [outcomes[slot][0] for slot in slots]


def _with_whole_masks(info: Info) -> Info:
    """An environment that gave no mask allows every action."""
    if "action_mask" in info:
        info["action_mask"][~info.pop("_action_mask")] = True
    return info


def _is_wrapped(env: gymnasium.Env, wrapper_class: type) -> bool:
    return isinstance(env, gymnasium.Wrapper) and (
        isinstance(env, wrapper_class) or _is_wrapped(env.env, wrapper_class)
    )
