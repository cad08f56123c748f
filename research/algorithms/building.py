"""Builds an SB3 algorithm from a config."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import torch
from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from research.algorithms import replay, rollouts
from research.algorithms.arguments import algorithm_arguments, with_policy_kwargs
from research.algorithms.buffers import SkipsIdle
from research.algorithms.fast.learning import compile_learning
from research.algorithms.global_state import (
    SeedsOneDevice,
    isolated_randomness,
    optimisers_without_compiler,
    seed_generators,
)
from research.algorithms.hardware import choose_device, fast_path_for, fast_replay_for, has_float64
from research.algorithms.sb3_private import follow_progress
from research.backends.shared.opponents import CURRENT, lineup_of
from research.config.custom_parts import CustomPolicy
from research.config.parse import Config
from research.config.schemas import algo
from research.config.schemas.algo import Schedule
from research.config.target import parameter_names
from research.core.errors import UserError
from research.envs.adapter import Sb3Adapter, adapter_of
from research.envs.vec_normalize import statistics_for_zip, view_of, with_vec_normalize
from research.policies.choice import choose_policy
from research.policies.fit import require_fit
from research.runs.zip_statistics import ZIP_KEY

MIN_EPISODE_WINDOW = 100
# What this project adds to each family of algorithms, most specific first.
_ADDITIONS: dict[type[algo.Algo], type[BaseAlgorithm] | None] = {
    algo.Ppo: rollouts.Ppo,
    algo.MaskablePpo: rollouts.MaskablePpo,
    algo.A2c: rollouts.A2c,
    algo.RecurrentPpo: None,
    algo.OnPolicy: rollouts.BatchedRollouts,
    algo.Dqn: replay.Dqn,
    algo.QrDqn: replay.QrDqn,
    algo.OffPolicy: replay.ActiveReplay,
    algo.Algo: None,
}


def build_model(config: Config, envs: VecEnv) -> BaseAlgorithm:
    """Builds the run's SB3 model. This seeds the global random generators of the CPU and of its device."""
    device = choose_device(config, adapter_of(envs).stack)
    if not has_float64(device):
        envs = adapter_of(envs)
        envs.avoid_float64()
    envs = with_vec_normalize(envs)
    algorithm = _algorithm_class(config)
    policy_class, policy_arguments = choose_policy(config, algorithm, adapter_of(envs).stack)
    arguments = algorithm_arguments(config, envs)
    for option, name in config.algo.for_policy.items():
        if option in arguments:
            policy_arguments[name] = arguments.pop(option)
    further = arguments.pop("policy_kwargs", None) or {}
    policy_arguments = with_policy_kwargs(config, policy_class, policy_arguments, further)

    offered = {
        "stats_window_size": max(MIN_EPISODE_WINDOW, envs.num_envs),
        "seed": config.run.seed,
        "device": device,
    }
    taken = parameter_names(algorithm)
    arguments = {name: value for name, value in offered.items() if name in taken} | arguments
    if "seed" not in taken:
        seed_generators(device, config.run.seed)
    if policy_arguments and "policy_kwargs" not in taken and config.custom_algo:
        raise UserError(f"{config.custom_algo.target.label} must take policy_kwargs, or pass on **kwargs.")
    with _faults_explained(config), warnings.catch_warnings():
        # Our Q-learners move their target by transitions, whatever the number of environments.
        warnings.filterwarnings("ignore", "The number of environments used is greater")
        # A shorter last minibatch does no harm, and a game's number of agents is often nobody's choice.
        warnings.filterwarnings("ignore", "You have specified a mini-batch size")
        model = algorithm(policy_class, envs, policy_kwargs=policy_arguments, **arguments)
    if "seed" not in taken:
        model.set_random_seed(config.run.seed)
    if isinstance(model, replay.ActiveReplay) and isinstance(config.algo, algo.OffPolicy):
        model.counts_transitions = not config.algo.format_1
    if (normalizer := view_of(envs)) is not None:
        # Every zip that a callback saves then holds the statistics of its moment.
        setattr(model, ZIP_KEY, statistics_for_zip(normalizer.wrapper))

    if isinstance(config.policy, CustomPolicy):
        with isolated_randomness(device, 0):
            require_fit(model.policy, config.policy.target)
    elif isinstance(model, rollouts.BatchedRollouts):
        _save_memory(model.policy)
    return model


def build_policy(config: Config, stack: VectorEnv) -> BasePolicy:
    """Builds the networks alone, with next to no memory for training and no random number drawn."""
    small: dict[str, Any] = {"buffer_size": 1} if isinstance(config.algo, algo.OffPolicy) else {}
    custom = config.custom_algo
    if custom is None and isinstance(config.algo, algo.OnPolicy):
        small = {"n_steps": 2}
    elif custom is not None and "buffer_size" in parameter_names(custom.target.named):
        custom = replace(custom, given=(*custom.given, *small))
    config = replace(config, algo=replace(config.algo, **small), custom_algo=custom)
    with isolated_randomness(choose_device(config, stack), 0), optimisers_without_compiler():
        return build_model(config, Sb3Adapter(stack)).policy


def take_fast_path(model: BaseAlgorithm, config: Config, *, is_alone: bool = True) -> bool:
    """Puts the model on the fast path, and returns whether it could.

    A run with several learners saves and evaluates them in mid-step, so none of those `is_alone`.
    """
    if isinstance(model, replay.ActiveReplay):
        opponents = lineup_of(adapter_of(model.env).stack).opponents
        plays_itself = any(opponent.player == CURRENT for opponent in opponents)
        model.fast_path = fast_replay_for(config, model, may_overlap=is_alone and not plays_itself)
        return model.fast_path is not None
    if not isinstance(model, rollouts.BatchedRollouts):
        return False
    model.fast_path = fast_path_for(config, model.policy)
    network = model.fast_path.network_of(model.policy) if model.fast_path else None
    if network is not None:
        network.compile()
        compile_learning(network)
    return network is not None


def weights_norm(model: BaseAlgorithm) -> float:
    """The norm of the policy's weights. Torch takes longer for it than the kernels do for a small update."""
    if isinstance(model, replay.ActiveReplay) and model.fast_path and model.fast_path.learner:
        return model.fast_path.learner.weights_norm
    with torch.no_grad():
        return nn.utils.get_total_norm(model.policy.parameters()).item()


def follow_budget(model: Any, config: Config, remaining: Callable[[], float]) -> None:
    """Makes every schedule follow `remaining()`, the share of the budget that is left."""
    entropy = config.algo.ent_coef if isinstance(config.algo, algo.OnPolicy) else None

    def progress() -> float:
        share = remaining()
        if isinstance(entropy, Schedule):  # SB3 has no schedule for it.
            model.ent_coef = entropy(share)
            model.logger.record("train/ent_coef", model.ent_coef)
        return share

    follow_progress(model, progress)


def leaves_out_idle_slots(model: BaseAlgorithm) -> bool:
    if isinstance(model, rollouts.BatchedRollouts):
        return isinstance(model.rollout_buffer, SkipsIdle)
    return isinstance(model, replay.ActiveReplay) and not model.needs_consecutive_rows


def _algorithm_class(config: Config) -> Any:
    """The chosen algorithm with our additions.

    A user's methods come before this project's, and those before the ones in SB3's base classes.
    """
    chosen = config.custom_algo.target.named if config.custom_algo else resolve_name(config.algo.sb3_class)
    addition = next(added for family, added in _ADDITIONS.items() if isinstance(config.algo, family))
    bases = [chosen]
    if addition is not None and not issubclass(chosen, addition):
        bases = [addition] if issubclass(addition, chosen) else [chosen, addition]
    return type(bases[0].__name__, (*bases, SeedsOneDevice), {"__module__": bases[0].__module__})


@contextmanager
def _faults_explained(config: Config) -> Iterator[None]:
    with ExitStack() as explaining:
        if isinstance(config.policy, CustomPolicy):
            explaining.enter_context(config.policy.target.arguments_explained())
        if config.custom_algo:
            explaining.enter_context(config.custom_algo.target.arguments_explained())
        try:
            yield
        except AssertionError as error:  # How SB3 refuses spaces and arguments.
            chosen = f"{config.choice('algo')} with {config.choice('policy')}"
            raise UserError(f"{chosen} cannot be built: {' '.join(str(error).split())}") from error


def _save_memory(policy: BasePolicy) -> None:
    """Makes ReLUs work in place. In the built-in networks, nothing else reads their input."""
    for layer in policy.modules():
        if isinstance(layer, nn.ReLU):
            layer.inplace = True
