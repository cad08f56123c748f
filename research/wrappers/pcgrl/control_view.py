"""How `conditional_reward` shows targets: as constant planes, leading entries, or a part of the dict."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from gymnasium import spaces

from research.pcgrl.routes import MOVES_UNIT
from research.pcgrl.targets import Targets
from research.rows import Array, Observations
from research.traits import TileChannels

VALUES_PER_CONTROL = {"sign": 1, "values": 2, "gap": 2, "all": 3}
LARGEST_SHOWN = 16


class ControlView:
    def __init__(self, inner: spaces.Space, targets: Targets, controls: list[str], show: str) -> None:
        self._targets, self._controls, self._show = targets, controls, show
        self._size = VALUES_PER_CONTROL[show] * len(controls)
        limit = 1 if show == "sign" else np.inf
        self.space = self._inner = inner
        if controls and isinstance(inner, spaces.Dict):
            self.space = spaces.Dict({**inner.spaces, "controls": spaces.Box(-limit, limit, (self._size,))})
        elif controls and isinstance(inner, spaces.Box):
            edge = np.full((*inner.shape[:-1], self._size), limit)
            low, high = (
                np.concatenate(parts, -1, dtype=np.float32)
                for parts in ((-edge, inner.low), (edge, inner.high))
            )
            self.space = spaces.Box(low, high)

    def add(self, observations: Observations, stats: Array, slots: Array | None = None) -> Observations:
        """With `slots`, only their rows are filled in."""
        if not self._controls:
            return observations
        values = np.stack(
            [part for name in self._controls for part in self._parts(name, stats)], 1, dtype=np.float32
        )
        if isinstance(observations, dict):
            return {**observations, "controls": values}
        whole = slots is None or len(slots) == len(stats)
        rows, out = (slice(None), self._fresh_rows(np.empty)) if whole else (slots, self._reset_rows)
        out[rows, ..., : self._size] = values[rows].reshape(-1, *[1] * (out.ndim - 2), self._size)
        out[rows, ..., self._size :] = observations[rows]
        return out

    def moved(self, tiles: TileChannels | None) -> TileChannels | None:
        """Where the inner observation's tile channels are once the targets come before them."""
        if tiles is None or tiles.shape != self._inner.shape:
            return tiles
        return TileChannels(self.space.shape or (), tiles.start + self._size, tiles.count)

    def metrics(self, stats: Array) -> dict[str, Array]:
        targets = {f"{name}-target": self._targets.centre(name) for name in self._controls}
        return targets | {f"{name}-error": self._targets.error(stats, name) for name in self._controls}

    def _parts(self, name: str, stats: Array) -> tuple[Array, ...]:
        target, value = self._targets.centre(name), stats[:, self._targets.names.index(name)]
        lowest, highest = self._targets.bounds[name]
        span, sign = max(highest - lowest, 1), np.sign(target - value)
        if self._show == "sign":
            return (sign,)
        if self._show == "values":
            return target / span, value / span
        # A logarithm tells a gap of 1 from one of 2 as clearly as 30 from 60.
        gap = sign * np.log1p(np.abs(target - value)) / np.log1p(span)
        if self._show == "gap":
            return sign, gap
        # In the unit of the routes, a network can compare the target with a distance.
        return sign, gap, np.clip(target / MOVES_UNIT, -LARGEST_SHOWN, LARGEST_SHOWN)

    def _fresh_rows(self, make: Callable[..., Array]) -> Array:
        return make((len(self._targets.low), *(self.space.shape or ())), np.float32)

    @cached_property
    def _reset_rows(self) -> Array:
        return self._fresh_rows(np.zeros)
