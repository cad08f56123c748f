"""Keeps objects that are no Gymnasium environments where `vec` says: in this process, or in workers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium
from gymnasium import spaces

from research.backends.backend import Order
from research.backends.singles import Singles


class Hosts:
    def __init__(self, make_guest: Callable[[], Any], order: Order) -> None:
        self._singles = Singles(partial(_Host, make_guest), order.n_envs, order.worker_timeout)

    def call(self, method: str, arguments: Mapping[int, tuple]) -> list[Any]:
        """Calls a method of the guests whose indices `arguments` holds, each with its own."""

        def serve(host: Any, index: int) -> Any:
            return getattr(host.guest, method)(*arguments[index])

        return self._singles.visit(list(arguments), serve)

    def close(self) -> None:
        self._singles.close()


class _Host(gymnasium.Env):
    observation_space = action_space = spaces.Discrete(1)

    def __init__(self, make_guest: Callable[[], Any]) -> None:
        self.guest = make_guest()

    def close(self) -> None:
        self.guest.close()
