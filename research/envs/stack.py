"""A backend with its wrappers."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from math import prod

from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.backends.singles import Singles
from research.config.parse import Config
from research.config.schemas.vec import Batched, Dummy, Subproc, Vec
from research.contract import Batch, State
from research.envs.state import adopt_learned
from research.errors import UserError
from research.machine import require_memory, usable_cores
from research.wrappers import max_step, render_monitor

WORKER_BYTES = 150_000_000
# An observation exists in the backend, in a step's result, in a reset's and with the learner.
OBSERVATION_COPIES = 4
MAX_EVALUATION_SLOTS = 1024
_PLAIN_MONITOR = render_monitor.Options(gif_seconds=None, window=False)


def monitor_options(config: Config) -> render_monitor.Options:
    listed = (options for options in config.wrappers.values() if isinstance(options, render_monitor.Options))
    return next(listed, _PLAIN_MONITOR)


def training_stack(config: Config) -> render_monitor.RenderMonitor:
    return _build(config, config.vec, monitor_options(config))


def evaluation_stack(config: Config, episodes: int, learned: State) -> render_monitor.RenderMonitor:
    """Separate environments that show nothing, and whose episodes always end.

    `learned` holds the states of the wrappers that the policy was trained with.
    """
    # The same number of episodes meets the same start states, whatever the run's vec.n_envs.
    most = MAX_EVALUATION_SLOTS if isinstance(config.vec, Batched) else config.vec.n_envs
    vec = replace(config.vec, n_envs=min(episodes, most))
    # A wrapper that only serves training offers a stand-in, or None.
    stand_ins = {
        label: options.for_evaluation() if hasattr(options, "for_evaluation") else options
        for label, options in config.wrappers.items()
    }
    wrappers = {label: options for label, options in stand_ins.items() if options is not None}
    wrappers["eval.max_steps"] = max_step.Options(config.eval.max_steps)
    stack = _build(replace(config, wrappers=wrappers), vec, _PLAIN_MONITOR)
    adopt_learned(stack, learned, frozen=True)
    return stack


def probe(config: Config) -> render_monitor.RenderMonitor:
    """A closed stack of one slot, for its spaces. Refuses a full batch that would not fit in memory."""
    vec = replace(config.vec, n_envs=1) if isinstance(config.vec, Batched) else Dummy(n_envs=1)
    stack = training_stack(replace(config, vec=vec))
    stack.close()
    per_slot = sum(space_bytes(env.single_observation_space) for env in (stack, stack.unwrapped))
    per_slot = OBSERVATION_COPIES * per_slot + WORKER_BYTES * isinstance(config.vec, Subproc)
    what = f"vec.n_envs={config.vec.n_envs} with {config.choice('vec')}"
    require_memory(per_slot * config.vec.n_envs, what, "Lower vec.n_envs.")
    return stack


def space_parts(space: spaces.Space) -> Iterator[spaces.Space]:
    yield from space.spaces.values() if isinstance(space, spaces.Dict) else [space]


def space_bytes(space: spaces.Space) -> int:
    return sum(prod(part.shape or ()) * getattr(part.dtype, "itemsize", 8) for part in space_parts(space))


def _build(config: Config, vec: Vec, monitor: render_monitor.Options) -> render_monitor.RenderMonitor:
    # Wherever it is listed, the monitor goes last, so that it sees every way in which an episode can end.
    listed = {label: o for label, o in config.wrappers.items() if not isinstance(o, render_monitor.Options)}
    with ExitStack() as on_error:
        env: VectorEnv = _backend(config, vec)
        on_error.callback(env.close)
        for label, options in listed.items():
            env = options.wrap(env)
            if not isinstance(env, VectorEnv):
                raise UserError(f"wrappers.{label}._target_ must make a gymnasium.vector.VectorWrapper.")
        stack = monitor.wrap(env)
        on_error.pop_all()
    return stack


def _backend(config: Config, vec: Vec) -> Batch:
    if not isinstance(vec, Batched):
        return Singles(config.env.make_single, vec.n_envs, vec.timeout if isinstance(vec, Subproc) else None)
    if not hasattr(config.env, "make_batch"):
        raise UserError(f"{config.choice('env')} has no batch of its own. Use vec=dummy or vec=subproc.")
    return config.env.make_batch(vec.n_envs, vec.threads or usable_cores())
