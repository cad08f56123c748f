"""Keeps objects that are no Gymnasium environments where `vec` says: in this process, or in workers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import gymnasium
from gymnasium import spaces

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.vector.single_envs import SingleEnvs
from research.backends.shared.vector.workers import Slot


class WorkerPool:
    def __init__(self, make_member: Callable[[], Any], spec: EnvironmentSpec) -> None:
        self._envs = SingleEnvs(partial(_Holder, make_member), spec.n_envs, spec.worker_timeout)

    def call(self, method: str, arguments: Mapping[int, tuple]) -> list[Any]:
        """Calls a method of the members whose indices `arguments` holds, each with its own."""
        return self._envs.visit({index: partial(_call, method, own) for index, own in arguments.items()})

    def close(self) -> None:
        self._envs.close()


def _call(method: str, arguments: tuple, slot: Slot) -> Any:
    return getattr(cast(_Holder, slot.env).member, method)(*arguments)


class _Holder(gymnasium.Env):
    observation_space = action_space = spaces.Discrete(1)

    def __init__(self, make_member: Callable[[], Any]) -> None:
        self.member = make_member()

    def close(self) -> None:
        self.member.close()
