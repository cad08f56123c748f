"""Chooses a run's device, its way of computing, and torch's threads."""

from pkgutil import resolve_name

import torch
from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space

from research.algorithms.fast.architecture import MAX_WEIGHTS, architecture_of
from research.algorithms.fast.network import FastPath
from research.algorithms.fast.replay.learner import FastReplay
from research.config.custom_parts import CustomPolicy
from research.config.parse import Config
from research.config.schemas import algo
from research.config.schemas.imitation import Gail
from research.config.schemas.policy import Mlp, PerCell
from research.core.errors import UserError
from research.core.rows import parts_of
from research.core.spaces.special import EntityList
from research.policies.size import network_size

# Up to this many weights, an MLP's operations are too short for a GPU to make up for launching them.
SMALL_MLP_WEIGHTS = 500_000
# Up to this many weights times rows, a second thread costs torch more than it saves.
SMALL_PASS = 20_000_000
CPU = torch.device("cpu")


def named_device(name: str) -> torch.device:
    """The device of that name. A missing one is refused, where SB3 would fall back on the CPU."""
    if name == "auto":
        return torch.device("cuda") if torch.cuda.is_available() else CPU
    device = torch.device(name)
    if device != CPU:
        present = torch.cuda.device_count() if device.type == "cuda" else torch.mps.device_count()
        if (device.index or 0) >= present:
            raise UserError(f"device={name}, but torch finds {present} such devices here. Use device=cpu.")
    return device


def choose_device(config: Config, stack: VectorEnv) -> torch.device:
    if config.run.device == "auto" and isinstance(config.policy, Mlp | PerCell):
        _, n_weights = network_size(config, stack)
        if n_weights <= SMALL_MLP_WEIGHTS:
            return CPU
    return named_device(config.run.device)


def has_float64(device: torch.device) -> bool:
    return device.type != "mps"


def fast_path_for(config: Config, policy: BasePolicy) -> FastPath | None:
    """The fast path of an on-policy network, or None for what the kernels cannot compute."""
    assert config.train.threads is not None
    if _obstacle_in_config(config) or not architecture_of(policy):
        return None
    return FastPath(
        config.train.threads, is_watched=bool(config.callbacks) or isinstance(config.imitation, Gail)
    )


def fast_replay_for(config: Config, model: BaseAlgorithm, *, may_overlap: bool) -> FastReplay | None:
    """The fast path of an off-policy model, compiled, or None for what the kernels cannot compute."""
    assert config.train.threads is not None
    if _obstacle_in_config(config):
        return None
    fast_path = FastReplay(config.train.threads, is_watched=bool(config.callbacks), may_overlap=may_overlap)
    return fast_path if fast_path.compile(model) else None


def why_no_fast_path(config: Config, policy: BasePolicy) -> str:
    """Says why a learner on the CPU computes with torch, as the end of a sentence."""
    options = config.policy
    if obstacle := _obstacle_in_config(config):
        return obstacle
    if not isinstance(config.algo, algo.Ppo | algo.MaskablePpo | algo.A2c | algo.Dqn | algo.Sac | algo.Td3):
        return f"it has no kernels for {config.choice('algo')}"
    if type(options) not in (Mlp, PerCell):
        return f"it has no kernels for {config.choice('policy')}"
    if isinstance(options, Mlp) and options.activation not in ("relu", "tanh"):
        return f"it has kernels for relu and tanh, and none for policy.activation={options.activation}"
    if isinstance(config.algo, algo.OnPolicy) and getattr(config.algo, "use_sde", False):
        return f"it has no kernels for algo.use_sde under {config.choice('algo')}"
    if config.algo.policy_kwargs.get("use_expln"):
        return "it has no kernels for algo.policy_kwargs.use_expln"
    parts = parts_of(policy.observation_space).values()
    if any(is_image_space(part) or isinstance(part, EntityList) for part in parts):
        return "it has no kernels for pictures or lists of entities"
    is_adam = options.optimizer in (None, "adam") and options.optimizer_kwargs.keys() <= {"eps", "betas"}
    if isinstance(config.algo, algo.OffPolicy) and not is_adam:
        return "with a replay buffer, its only optimiser is plain Adam"
    if sum(part.numel() for part in policy.parameters()) > MAX_WEIGHTS:
        return f"torch is as fast with over {MAX_WEIGHTS:,} weights"
    return "it has no kernels for this network or these actions"


def _obstacle_in_config(config: Config) -> str | None:
    options = config.algo
    if not config.train.fast_path:
        return "train.fast_path is false"
    if config.custom_algo:
        target = config.custom_algo.target
        if target.named is not resolve_name(options.sb3_class) or target.arguments:
            return "your own algorithm may compute with the policy in any way"
    if isinstance(config.policy, CustomPolicy):
        return "it has no kernels for your own network"
    if isinstance(options, algo.MlAgentsUpdate) and options.mlagents_loss:
        return "it has no kernels for algo.mlagents_loss"
    if isinstance(options, algo.RolloutBuffer) and options.rollout_buffer_class:
        return "your own rollout buffer is filled by SB3's rollout"
    if isinstance(options, algo.OffPolicy):
        if options.format_1:
            return "the run was begun by an earlier release, whose updates it keeps"
        if isinstance(options.train_freq, tuple):
            return "algo.train_freq counts episodes"
        if "." in (options.replay_buffer_class or ""):
            return "your own replay buffer may expect to be sampled for one minibatch at a time"
    return None


def useful_threads(config: Config, policy: BasePolicy, n_rows: int) -> int:
    """How many threads torch should have for passes over so many rows."""
    assert config.train.threads is not None
    # Networks for maps, pictures and sequences use each weight many times.
    is_flat = all(len(part.shape) <= 1 for part in parts_of(policy.observation_space).values())
    sizes = [part.numel() for part in policy.parameters()]
    # Those with a replay buffer have up to six networks, and pass through each by itself.
    n_weights = max(sizes) if isinstance(config.algo, algo.OffPolicy) else sum(sizes)
    return 1 if is_flat and n_weights * n_rows <= SMALL_PASS else config.train.threads
