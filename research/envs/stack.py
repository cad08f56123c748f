"""A backend with its wrappers."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from math import prod
from typing import Any

from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.backends.backend import Order
from research.config.parse import Config
from research.config.schemas.vec import Batched, Dummy, Subproc, Vec
from research.contract import Batch, State, parts_of
from research.envs.state import adopt_learned
from research.errors import UserError
from research.machine import require_memory, usable_cores
from research.wrappers import max_step, render_monitor

# A simulator's faults of shape need more than one slot to show.
PROBE_SLOTS = 3
WORKER_BYTES = 150_000_000
# An observation exists in the backend, in a step's result, in a reset's and with the learner.
OBSERVATION_COPIES = 4
MAX_EVALUATION_SLOTS = 1024
_PLAIN_MONITOR = render_monitor.Options(gif_seconds=None, window=False)


def monitor_options(config: Config) -> render_monitor.Options:
    listed = (options for options in config.wrappers.values() if isinstance(options, render_monitor.Options))
    return next(listed, _PLAIN_MONITOR)


def training_stack(config: Config, **order: Any) -> render_monitor.RenderMonitor:
    """`order` are further fields of the backend's `Order`."""
    order = {"seed": config.run.seed, "opponents": tuple(config.versus.opponents), **order}
    return _monitored(_backend(config, config.vec, order), config.wrappers, monitor_options(config))


def evaluation_stack(
    config: Config, episodes: int, learned: State, **order: Any
) -> render_monitor.RenderMonitor:
    """Separate environments that show nothing, and whose episodes always end.

    `learned` holds the states of the wrappers that the policy was trained with.
    """
    # The same number of episodes meets the same start states, whatever the run's vec.n_envs.
    native = isinstance(config.vec, Batched) and config.env.can_be_probed
    n_envs = min(episodes, MAX_EVALUATION_SLOTS if native else config.vec.n_envs)
    vec = replace(config.vec, n_envs=n_envs) if config.env.can_be_probed else config.vec
    opponents = (config.eval_opponent,) if config.eval_opponent else ()
    batch = _backend(
        config, vec, {"seed": config.eval.seed, "for_evaluation": True, "opponents": opponents, **order}
    )
    wrappers = playing_wrappers(config) | {"eval.max_steps": max_step.Options(config.eval.max_steps)}
    stack = _monitored(batch, wrappers, _PLAIN_MONITOR)
    adopt_learned(stack, learned, frozen=True)
    return stack


def playing_wrappers(config: Config) -> dict[str, Any]:
    """A wrapper that only serves training offers a stand-in, or None."""
    stand_ins = {
        label: options.for_evaluation() if hasattr(options, "for_evaluation") else options
        for label, options in config.wrappers.items()
    }
    return {label: options for label, options in stand_ins.items() if options is not None}


def probe(config: Config) -> VectorEnv | None:
    """A small closed stack, for its spaces and metadata, or None where that would start a game.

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
        per_env += WORKER_BYTES * isinstance(config.vec, Subproc)
        what = f"vec.n_envs={config.vec.n_envs} with {config.choice('vec')}"
        require_memory(per_env * config.vec.n_envs, what, "Lower vec.n_envs.")
        on_error.pop_all()
    return stack


def space_bytes(space: spaces.Space) -> int:
    return sum(
        prod(part.shape or ()) * getattr(part.dtype, "itemsize", 8) for part in parts_of(space).values()
    )


def wrapped(batch: Batch, wrappers: Mapping[str, Any]) -> VectorEnv:
    """Without the monitor."""
    env: VectorEnv = batch
    for label, options in wrappers.items():
        if not isinstance(options, render_monitor.Options):
            env = options.wrap(env)
            if not isinstance(env, VectorEnv):
                raise UserError(f"wrappers.{label}._target_ must make a gymnasium.vector.VectorWrapper.")
    return env


def _monitored(
    batch: Batch, wrappers: Mapping[str, Any], monitor: render_monitor.Options
) -> render_monitor.RenderMonitor:
    with ExitStack() as on_error:
        on_error.callback(batch.close)
        # Wherever it is listed, the monitor goes last, so that it sees every way in which an episode can end.
        stack = monitor.wrap(wrapped(batch, wrappers))
        on_error.pop_all()
    return stack


def _require_vec(config: Config) -> None:
    if config.values["vec"]["name"] not in config.env.vecs:
        lacks = "no batch of its own" if isinstance(config.vec, Batched) else "only a batch of its own"
        raise UserError(f"{config.choice('env')} has {lacks}. Use vec={' or vec='.join(config.env.vecs)}.")


def _backend(config: Config, vec: Vec, order: dict[str, Any]) -> Batch:
    _require_vec(config)
    batch = config.env.make(
        Order(
            vec=type(vec).__name__.lower(),
            n_envs=vec.n_envs,
            threads=getattr(vec, "threads", None) or usable_cores(),
            worker_timeout=getattr(vec, "timeout", None),
            team_size=config.versus.team_size,
            **order,
        )
    )
    if order["opponents"] and not batch.metadata.get("has_opponents"):
        batch.close()
        raise UserError(f"{config.choice('env')} has only one side, so there is no place for an opponent.")
    return batch
