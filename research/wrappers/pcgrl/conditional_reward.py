"""Rewards coming closer to target statistics, and shows the policy the targets that it is to follow.

A reset option named after a statistic sets that statistic's target, until another replaces it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.core.contract import ResetResult, State, StepResult, Wrapper, WrapperOptions
from research.core.errors import UserError, choose
from research.core.options import AnyCase, Defines, NonNegative, OneOrMore, Target, option
from research.core.reset_options import reset_slots, slots_given
from research.core.rows import Array, Info, Observations
from research.core.traits import TaskSpace, TileChannels
from research.pcgrl.batch import teacher_advice
from research.pcgrl.routes import MOVES_UNIT
from research.pcgrl.targets import StaticTargets, Targets
from research.wrappers.pcgrl.encoder import cell_rules_of

VALUES_PER_CONTROL = {"sign": 1, "values": 2, "gap": 2, "all": 3}
LARGEST_SHOWN = 16
KEY = "wrappers.conditional_reward"


class ControlView:
    """Shows targets to the policy: as constant planes, as leading entries, or as a part of the dict."""

    def __init__(self, inner: spaces.Space, targets: Targets, controls: list[str], show: str) -> None:
        self.targets = targets
        self._controls = controls
        self._show = show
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
        """The observations with the targets added. With `slots`, only their rows are filled in."""
        if not self._controls:
            return observations
        values = np.stack(
            [part for name in self._controls for part in self.parts(name, stats)], 1, dtype=np.float32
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
        targets = {f"{name}-target": self.targets.centre(name) for name in self._controls}
        return targets | {f"{name}-error": self.targets.error(stats, name) for name in self._controls}

    def parts(self, name: str, stats: Array) -> tuple[Array, ...]:
        target, value = self.targets.centre(name), stats[:, self.targets.names.index(name)]
        lowest, highest = self.targets.bounds[name]
        span = max(highest - lowest, 1)
        sign = np.sign(target - value)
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
        return make((len(self.targets.low), *(self.space.shape or ())), np.float32)

    @cached_property
    def _reset_rows(self) -> Array:
        return self._fresh_rows(np.zeros)


@dataclass(frozen=True)
class Options(WrapperOptions):
    controls: Annotated[list[str], OneOrMore] = option(
        "The statistics whose targets the policy sees, in order", defines=Defines.TASK
    )
    targets: dict[str, Target] = option(
        "Static targets by statistic: a number or [low, high], with null for an open end",
        defines=Defines.TASK,
    )
    show: Annotated[Literal["sign", "values", "gap", "all"], AnyCase] = option(
        "For each control: the sign of target less value; target and value (ca_action); sign and size; "
        "or sign, size and target"
    )
    tolerance: dict[str, NonNegative] = option(
        "How far a statistic may miss a single value, and reach it", defines=Defines.TASK
    )
    unplayable_loss: NonNegative = option(
        "Added to an unplayable level's loss. Above 0, only a playable one reaches its targets",
        defines=Defines.TASK,
    )
    success: Annotated[Literal["targets", "problem"], AnyCase] = option(
        "What a success is while no controls or targets are set: all targets reached, or the problem's test",
        defines=Defines.TASK,
    )
    inverted_ranges: bool = option(
        "A range counts as reached from outside it, as in control-pcgrl", defines=Defines.TASK
    )
    lagging_view: bool = option("Show values that are one step old, as control-pcgrl does")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return ConditionalReward(env, self)


class ConditionalReward(Wrapper):
    defines_score = True
    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        rules = cell_rules_of(env, "wrappers.conditional_reward")
        controls = [choose(f"{KEY}.controls", name, rules.goals) for name in options.controls]
        if len(set(controls)) < len(controls):
            raise UserError(f"{KEY}.controls names a statistic twice. List each once.")
        self._options = options
        self._targets = Targets(rules, self.num_envs, options.targets, f"{KEY}.targets")
        static = {choose(KEY, name, rules.goals): target for name, target in options.targets.items()}
        slack = {choose(f"{KEY}.tolerance", name, rules.goals): by for name, by in options.tolerance.items()}
        self._targets.tolerances[:] = [slack.get(name, 0) for name in rules.goals]
        self._view = ControlView(env.single_observation_space, self._targets, controls, options.show)
        self._stats = np.zeros((self.num_envs, len(rules.goals)))
        self._playable = np.zeros(self.num_envs, bool)
        self._keeps_problem_success = options.success == "problem" and not (controls or static)
        self._ends_on_problem_success = np.full(self.num_envs, self._keeps_problem_success)
        self.single_observation_space = self._view.space
        bounds = rules.bounds
        tasks = TaskSpace(
            controls={name: bounds[name] for name in controls},
            limits=bounds,
            advice=teacher_advice(rules),
            retarget=self._retarget,
            usual={name: self._targets.span(name) for name in controls},
            score="closeness",
        )
        self.traits = replace(
            self.traits,
            tasks=tasks,
            tile_channels=self._view.moved(self.traits.tile_channels),
            details=(*self.traits.details, StaticTargets(static, slack)),
        )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        options = options or {}
        others = dict(options)
        for name in self._targets.names:
            if name in options:
                given = slots_given(options, name, slots)
                self._targets.replace(name, given, np.asarray(others.pop(name))[given])
                others.pop(f"_{name}", None)
        others.pop("_ends_on_success", None)
        others["ends_on_success"] = self._ends_on_problem_success
        observations, info = self.env.reset(seed=seed, options=others)
        before = self._stats.copy()
        self._stats[slots] = self._targets.stats_of(info["metrics"])[slots]
        self._playable[slots] = info["metrics"]["playable"][slots]
        shown = before if self._options.lagging_view else self._stats
        info = {**info, "metrics": {**info["metrics"], "loss": self._loss()}}
        return self._view.add(observations, shown, slots), info

    def step(self, actions: Array) -> StepResult:
        observations, _, terminated, truncated, info = self.env.step(actions)
        # Both losses use the present targets, so that replacing one in mid-episode pays nothing.
        before = self._stats
        loss_before = self._loss()
        self._stats = self._targets.stats_of(info["metrics"])
        self._playable[:] = info["metrics"]["playable"]
        loss = self._loss()
        rewards = loss_before - loss
        if self._keeps_problem_success:
            ends = success = info["metrics"]["success"]
        else:
            success = self._reached()
            ends = self._reached(outside_ranges=True) if self._options.inverted_ranges else success
        metrics = {**info["metrics"], "success": success, "loss": loss, **self._view.metrics(self._stats)}
        # Far from its targets, a level's loss varies much by chance. This then stays near 0.
        metrics["closeness"] = 1 / (1 + np.maximum(loss, 0))
        info = {**info, "metrics": metrics}
        info.pop("raw_reward", None)  # That was the reward which this one replaces.
        observations = self._view.add(observations, before if self._options.lagging_view else self._stats)
        terminated = terminated | ends
        return observations, rewards, terminated, truncated & ~terminated, info

    def get_state(self) -> State:
        return {
            "stats": self._stats.copy(),
            "playable": self._playable.copy(),
            "targets": self._targets.get_state(),
        }

    def set_state(self, state: State) -> None:
        self._stats[:] = state["stats"]
        self._playable[:] = state.get("playable", True)  # Format 1 had no loss for it.
        self._targets.set_state(state["targets"])

    def _loss(self) -> Array:
        loss = self._targets.loss(self._stats)
        loss[~self._playable] += self._options.unplayable_loss
        return loss

    def _reached(self, *, outside_ranges: bool = False) -> Array:
        reached = self._targets.reached(self._stats, outside_ranges)
        return reached & self._playable if self._options.unplayable_loss else reached

    def _retarget(self, slots: Array, targets: Mapping[str, Array]) -> None:
        for name, values in targets.items():
            self._targets.replace(name, slots, values)
