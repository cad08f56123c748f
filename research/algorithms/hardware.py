"""Chooses a run's device, its way of computing, and torch's threads."""

from pkgutil import resolve_name

import torch
from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import BasePolicy

from research.algorithms.fast.architecture import architecture_of
from research.algorithms.fast.network import FastPath
from research.config.custom_parts import CustomPolicy
from research.config.parse import Config
from research.config.schemas.algo import MlAgentsUpdate
from research.config.schemas.imitation import Gail
from research.config.schemas.policy import Mlp, PerCell
from research.core.errors import UserError
from research.core.rows import parts_of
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
    """The fast path, or None for what the kernels cannot compute.

    A user's algorithm may compute with the policy in any way, or change it.
    """
    assert config.train.threads is not None
    if isinstance(config.algo, MlAgentsUpdate) and config.algo.mlagents_loss:
        return None  # The kernels know only SB3's loss.
    is_stock = True
    if config.custom_algo:
        target = config.custom_algo.target
        is_stock = target.named is resolve_name(config.algo.sb3_class) and not target.arguments
    if not is_stock or isinstance(config.policy, CustomPolicy) or not architecture_of(policy):
        return None
    return FastPath(
        config.train.threads, is_watched=bool(config.callbacks) or isinstance(config.imitation, Gail)
    )


def useful_threads(config: Config, policy: BasePolicy, n_rows: int) -> int:
    """How many threads torch should have for passes over so many rows."""
    assert config.train.threads is not None
    # Networks for maps, pictures and sequences use each weight many times.
    is_flat = all(len(part.shape) <= 1 for part in parts_of(policy.observation_space).values())
    n_weights = sum(part.numel() for part in policy.parameters())
    return 1 if is_flat and n_weights * n_rows <= SMALL_PASS else config.train.threads
