"""A backend with its wrappers."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.opponents import lineup_of
from research.backends.shared.worlds.batch import Worlds
from research.config.parse import Config, config_of_kind
from research.config.schemas.algo import MaskablePpo
from research.config.schemas.vec import Batched, Dummy, Subproc, Vec
from research.config.target import CustomWrapper
from research.core.contract import (
    LONE,
    MONITOR_LABEL,
    Batch,
    ResetResult,
    State,
    StepResult,
    Wrapper,
    WrapperOptions,
    game_steps,
    new_games,
    wrappers_of,
)
from research.core.errors import UserError
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info, parts_of
from research.envs.state import label_layers, load_learned
from research.system.machine import require_memory, usable_cores
from research.wrappers import max_step, render_monitor

# A simulator's faults of shape need more than one slot to show.
PROBE_SLOTS = 3
WORKER_BYTES = 150_000_000
# An observation exists in the backend, in a step's result, in a reset's and with the learner.
OBSERVATION_COPIES = 4
MAX_EVALUATION_SLOTS = 1024
_PLAIN_MONITOR = render_monitor.Options(gif_seconds=None, window=False)


def keep_score_below(wrapper: VectorEnv, inner: VectorEnv) -> None:
    """Makes `wrapper` report what `inner` paid as `info["raw_reward"]`, however often it steps that.

    It replaces methods and adds no layer, since the wrapper may use the attributes of its `env`.
    """
    if wrapper is inner:
        return
    tally = _Tally(wrapper, inner)
    vars(inner).update(reset=tally.reset_inner, step=tally.step_inner)
    vars(wrapper).update(step=tally.step_wrapper)


class _Tally:
    def __init__(self, wrapper: VectorEnv, inner: VectorEnv) -> None:
        self._reset_inner = inner.reset
        self._step_inner = inner.step
        self._step_wrapper = wrapper.step
        self._defines_score = isinstance(wrapper, Wrapper) and wrapper.defines_score
        # Since the wrapper's last step.
        self._paid = np.zeros(inner.num_envs)
        self._steps = np.zeros(inner.num_envs, np.int64)

    def reset_inner(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, len(self._paid))
        observations, info = self._reset_inner(seed=seed, options=options)
        begun = new_games(info, slots)
        self._paid[begun] = self._steps[begun] = 0
        return observations, info

    def step_inner(self, actions: Array) -> StepResult:
        result = _, rewards, _, _, info = self._step_inner(actions)
        self._paid += info.get("raw_reward", rewards)
        self._steps += game_steps(info)
        return result

    def step_wrapper(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self._step_wrapper(actions)
        paid = rewards if self._defines_score else self._paid
        info = {**info, "raw_reward": paid, "raw_steps": self._steps}
        self._paid = np.zeros_like(self._paid)
        self._steps = np.zeros_like(self._steps)
        return observations, rewards, terminated, truncated, info


def monitor_options(config: Config) -> render_monitor.Options:
    listed = (options for options in config.wrappers.values() if isinstance(options, render_monitor.Options))
    return next(listed, _PLAIN_MONITOR)


class OneSidedError(UserError):
    """An opponent was asked for in a game that has no place for one."""


def training_stack(config: Config, **spec: Any) -> render_monitor.RenderMonitor:
    """Builds the training stack of a lone learner.

    `spec` are further fields of the backend's `EnvironmentSpec`.
    """
    if config.env.trains_by_kind():
        raise UserError("These environments are for one learner. Set env.train to one kind of agent.")
    return training_stacks(config, **spec)[LONE]


def training_stacks(config: Config, **spec: Any) -> dict[str, render_monitor.RenderMonitor]:
    """Builds a training stack for each learner, by its kind."""
    spec = {"seed": config.run.seed, "opponents": tuple(config.versus.opponents), **spec}
    batches = _by_kind(config, _backend(config, config.vec, spec))
    stacks: dict[str, render_monitor.RenderMonitor] = {}
    for index, (kind, batch) in enumerate(batches.items()):
        # They all show the same game, so only the first films it.
        monitor = monitor_options(config) if index == 0 else _PLAIN_MONITOR
        stacks[kind] = _monitored(batch, config.wrappers, monitor, training=True)
    return stacks


def configs_by_kind(config: Config) -> dict[str, Config]:
    """Returns each learner's config.

    Only the game can tell which kinds it has, so it is started where need be.
    """
    if not config.env.trains_by_kind():
        return {LONE: config}
    vec = config.vec if isinstance(config.vec, Batched) else Dummy(n_envs=1)
    with closing(_backend(config, vec, {"seed": config.run.seed, "opponents": ()})) as batch:
        return {kind: config_of_kind(config, kind) for kind in _by_kind(config, batch)}


def _by_kind(config: Config, batch: Batch) -> dict[str, Batch]:
    if not config.env.trains_by_kind():
        return {LONE: batch}
    assert isinstance(batch, Worlds)
    return dict(batch.of_each_learner())


def evaluation_stack(
    config: Config, episodes: int, learned: State | None, **spec: Any
) -> render_monitor.RenderMonitor:
    """Builds separate environments that show nothing, and whose episodes always end.

    `learned` holds the states of the wrappers that the policy was trained with, if it comes with any.
    """
    return evaluation_stacks(config, episodes, {LONE: learned}, **spec)[LONE]


def evaluation_stacks(
    config: Config, episodes: int, learned: Mapping[str, State | None], **spec: Any
) -> dict[str, render_monitor.RenderMonitor]:
    """Builds an evaluation stack for each trained kind, all in one game."""
    # The same number of episodes meets the same start states, whatever the run's vec.n_envs.
    native = isinstance(config.vec, Batched) and config.env.can_be_probed
    n_envs = min(episodes, MAX_EVALUATION_SLOTS if native else config.vec.n_envs)
    vec = replace(config.vec, n_envs=n_envs) if config.env.can_be_probed else config.vec
    opponents = (config.eval_opponent,) if config.eval_opponent else ()
    spec = {"seed": config.eval.seed, "for_evaluation": True, "opponents": opponents, **spec}
    wrappers = config.wrappers | {"eval.max_steps": max_step.Options(config.eval.max_steps)}
    with ExitStack() as on_error:
        stacks = {}
        for kind, batch in _by_kind(config, _backend(config, vec, spec)).items():
            stacks[kind] = stack = _monitored(batch, wrappers, _PLAIN_MONITOR, training=False)
            on_error.callback(stack.close)
            if (states := learned[kind]) is not None:
                load_learned(stack, states)
        on_error.pop_all()
    return stacks


def probe(config: Config) -> VectorEnv | None:
    """Builds and closes a small stack, for its spaces and traits. Returns None where that would start a game.

    It refuses a full batch that would not fit in memory.
    """
    if not config.env.can_be_probed:
        return None
    with closing(small_stack(config)) as stack:
        return stack


def small_stack(config: Config) -> render_monitor.RenderMonitor:
    _require_vec(config)
    batched = isinstance(config.vec, Batched)
    vec = replace(config.vec, n_envs=min(PROBE_SLOTS, config.vec.n_envs)) if batched else Dummy(n_envs=1)
    with ExitStack() as on_error:
        stack = on_error.enter_context(closing(training_stack(replace(config, vec=vec))))
        per_slot = sum(space_bytes(env.single_observation_space) for env in (stack, stack.unwrapped))
        per_env = OBSERVATION_COPIES * per_slot * stack.num_envs // vec.n_envs
        if isinstance(config.vec, Subproc):
            per_env += WORKER_BYTES
        what = f"vec.n_envs={config.vec.n_envs} with {config.choice('vec')}"
        require_memory(per_env * config.vec.n_envs, what, "Lower vec.n_envs.")
        on_error.pop_all()
    return stack


def space_bytes(space: spaces.Space) -> int:
    return sum(prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts_of(space).values())


def wrapped(batch: Batch, wrappers: Mapping[str, WrapperOptions], *, training: bool) -> VectorEnv:
    """Puts the config's wrappers around a batch, all but the monitor."""
    env: VectorEnv = batch
    for label, options in wrappers.items():
        if isinstance(options, render_monitor.Options):
            continue
        inner = env
        env = options.wrap(env)
        if not isinstance(env, VectorEnv):
            raise UserError(f"wrappers.{label}._target_ must make a gymnasium.vector.VectorWrapper.")
        if not training:
            env = _for_evaluation(env, inner)
        if isinstance(options, CustomWrapper):
            keep_score_below(env, inner)
        label_layers(label, env, inner)
    return env


def _for_evaluation(outer: VectorEnv, inner: VectorEnv) -> VectorEnv:
    if isinstance(outer, Wrapper) and outer is not inner:
        outer = outer.for_evaluation()
    for layer in wrappers_of(outer):
        if isinstance(layer, Wrapper):
            layer.training = False
    return outer


def _monitored(
    batch: Batch, wrappers: Mapping[str, WrapperOptions], monitor: render_monitor.Options, *, training: bool
) -> render_monitor.RenderMonitor:
    with ExitStack() as on_error:
        on_error.callback(batch.close)
        # Wherever it is listed, the monitor goes last, so that it sees every way in which an episode can end.
        stack = monitor.wrap(wrapped(batch, wrappers, training=training))
        label_layers(MONITOR_LABEL, stack, stack.env)
        on_error.pop_all()
    return stack


def _require_vec(config: Config) -> None:
    if config.values["vec"]["name"] not in config.env.vecs:
        lacks = "no batch of its own" if isinstance(config.vec, Batched) else "only a batch of its own"
        raise UserError(f"{config.choice('env')} has {lacks}. Use vec={' or vec='.join(config.env.vecs)}.")


def _takes_masks(config: Config) -> bool:
    """Tells whether any of the learners keeps to action masks."""
    kinds = config.values.get("kinds", ()) if config.env.trains_by_kind() else ()
    configs = [config, *(config_of_kind(config, kind) for kind in kinds)]
    return any(isinstance(learner.algo, MaskablePpo) for learner in configs)


def _backend(config: Config, vec: Vec, spec: dict[str, Any]) -> Batch:
    _require_vec(config)
    if config.env_wrappers and isinstance(vec, Batched):
        raise UserError(
            "env.wrappers go around single environments, and vec=batched has none. Use vec=dummy."
        )
    if "takes_masks" not in spec:
        spec = {**spec, "takes_masks": _takes_masks(config)}
    batch = config.env.make(
        EnvironmentSpec(
            vec=type(vec).__name__.lower(),
            n_envs=vec.n_envs,
            threads=vec.threads if isinstance(vec, Batched) and vec.threads else usable_cores(),
            worker_timeout=vec.timeout if isinstance(vec, Subproc) else None,
            team_size=config.versus.team_size,
            env_wrappers=config.env_wrappers,
            **spec,
        )
    )
    if not isinstance(batch, Batch):
        raise UserError(
            f"{config.choice('env')} must make a research.backends.Batch, not a {type(batch).__name__}. "
            "For a Gymnasium VectorEnv or an SB3 VecEnv, use env=vecenv."
        )
    if spec["opponents"] and not lineup_of(batch).has_two_sides:
        batch.close()
        raise OneSidedError(
            f"{config.choice('env')} has only one side, so there is no place for an opponent."
        )
    return batch
