"""Reports finished episodes as `info["episode"]`, records GIFs of slot 0, and can show it in a window."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np
from gymnasium.error import DependencyNotInstalled
from gymnasium.vector import VectorEnv

from research.core.contract import WrapperOptions
from research.core.options import Positive, option
from research.wrappers import (
    Array,
    Clip,
    Info,
    LiveWindow,
    ResetResult,
    State,
    StepResult,
    Wrapper,
    batch_of,
    game_steps,
    games_over,
    new_games,
    numeric_columns,
    require_extra,
    reset_slots,
    warn,
)

# What the episode's own return and length are called.
_TAKEN_NAMES = ("r", "l", "return", "length")


@dataclass(frozen=True)
class Options(WrapperOptions):
    gif_seconds: Positive | None = option("Seconds from one recorded episode to the next; null records none")
    window: bool = option("Show slot 0 in a window while training")

    def wrap(self, env: VectorEnv) -> "RenderMonitor":
        return RenderMonitor(env, self)


class RenderMonitor(Wrapper):
    """Adds up each episode's return and length, and films slot 0. It changes no reward or end."""

    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        if options.window:
            require_extra("pygame", "window", "wrappers.render_monitor.window")
        # Nothing is recorded until someone sets this to receive the clips.
        self.on_clip: Callable[[Clip], object] | None = None
        self._gif_seconds = options.gif_seconds
        self._last_clip_time = monotonic()
        self._clip: Clip | None = None
        self._window = LiveWindow(self._draw) if options.window else None
        self._drawable = True
        self._returns = np.zeros(self.num_envs)
        self._lengths = np.zeros(self.num_envs, np.int64)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        result = self.env.reset(seed=seed, options=options)
        slots = new_games(result[1], slots)
        self._returns[slots] = self._lengths[slots] = 0
        if len(slots) and slots[0] == 0:
            self._start_clip_if_due()
        return result

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._returns += info.get("raw_reward", rewards)
        self._lengths += game_steps(info)
        finished = games_over(terminated | truncated, info)
        if finished.any():
            episode = {"r": self._returns.copy(), "l": self._lengths.copy()}
            # An idle slot is also told to restart when its next episode is ready.
            had_episode = (self._lengths > 0) | info.get("unplayed", False)
            info = {**info, "episode": episode | episode_metrics(info), "_episode": finished & had_episode}
        if self._clip is not None:
            self._continue_clip(self._clip, last=finished[0])
        if self._window is not None:
            self._window.refresh()
        return observations, rewards, terminated, truncated, info

    def get_state(self) -> State:
        return {"returns": self._returns.copy(), "lengths": self._lengths.copy()}

    def set_state(self, state: State) -> None:
        self._returns[:] = state["returns"]
        self._lengths[:] = state["lengths"]

    def close(self, **kwargs: Any) -> None:
        if self._window is not None:
            self._window.close()
        super().close(**kwargs)

    def _draw(self) -> Array | None:
        if not self._drawable:
            return None
        try:
            frame = batch_of(self).render_slot(0)
            reason = "it has no rgb_array render mode"
        except DependencyNotInstalled as error:
            frame = None
            reason = str(error)
        if frame is None:
            self._drawable = False
            warn(f"wrappers.render_monitor cannot draw this environment: {reason}")
        return frame

    def _start_clip_if_due(self) -> None:
        self._clip = None
        if self.on_clip and self._gif_seconds and monotonic() - self._last_clip_time >= self._gif_seconds:
            self._clip = Clip(self._draw, self.metadata.get("render_fps"))
            self._clip.capture()

    def _continue_clip(self, clip: Clip, last: bool) -> None:
        clip.capture(last=last)
        if last:
            if clip.frames and self.on_clip:
                self.on_clip(clip)
            self._clip = None
            self._last_clip_time = monotonic()


def episode_metrics(info: Info) -> dict[str, Array]:
    """The game's own scores for the episodes that end with this step."""
    given = numeric_columns(info.get("metrics", {}))
    metrics = {f"game_{name}" if name in _TAKEN_NAMES else name: values for name, values in given.items()}
    if "is_success" in info:  # The name that Gymnasium environments use.
        for values in numeric_columns({"success": info["is_success"]}).values():
            has_fraction = ((values > 0) & (values < 1)).any()
            metrics["success"] = values if has_fraction else values > 0
    return metrics
