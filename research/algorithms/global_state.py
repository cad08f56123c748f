"""Borrows the settings and random generators that a whole process shares, and puts them back."""

import inspect
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

_REPEATABLE_CUDNN = {"deterministic": True, "benchmark": False}
_HIDDEN_FROM_COMPILER = ("add_param_group", "load_state_dict", "state_dict")


@contextmanager
def isolated_randomness(device: torch.device, seed: int) -> Iterator[None]:
    """Seeds the global generators of Python, NumPy, the CPU and `device`, and restores them afterwards."""
    # Some environments draw from the global generators, and SB3 shuffles minibatches with NumPy's.
    with ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(np.random.set_state, np.random.get_state())
        if device.type == "cpu":
            restoring.enter_context(torch.random.fork_rng([]))
        else:
            restoring.enter_context(torch.random.fork_rng([device], device_type=device.type))
        if device.type == "cuda":
            for name, value in _REPEATABLE_CUDNN.items():
                restoring.callback(setattr, torch.backends.cudnn, name, getattr(torch.backends.cudnn, name))
                setattr(torch.backends.cudnn, name, value)
        random.seed(seed)
        np.random.seed([seed % 2**32, seed >> 32])
        _seed_torch(device, seed)
        yield


class SeedsOneDevice(BaseAlgorithm):
    """An algorithm that seeds the generators as SB3 does, but leaves alone those of other devices."""

    def set_random_seed(self, seed: int | None = None) -> None:
        if seed is None:
            return
        seed_generators(self.device, seed)
        self.action_space.seed(seed)
        if self.env is not None:
            self.env.seed(seed)


def seed_generators(device: torch.device, seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    _seed_torch(device, seed)


def _seed_torch(device: torch.device, seed: int) -> None:
    """Seeds the CPU and one device.

    `torch.manual_seed` would reseed every GPU, whose states cannot be kept without starting CUDA.
    """
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def unvalidated_distributions() -> Iterator[None]:
    """Turns off the validation of torch's distributions, which takes a tenth of a small network's time.

    The trainer looks for NaNs after each update.
    """
    try:
        torch.distributions.Bernoulli(probs=2.0)
        validated = False
    except ValueError:  # Torch has no other public way to tell.
        validated = True
    torch.distributions.Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        torch.distributions.Distribution.set_default_validate_args(validated)


@contextmanager
def optimisers_without_compiler() -> Iterator[None]:
    """Lets optimisers be made, saved and loaded without importing `torch.compile`, which takes a second.

    Torch imports it only to hide these methods from it, and a run calls them from no compiled code.
    """
    with ExitStack() as restoring:
        for name in _HIDDEN_FROM_COMPILER:
            method = getattr(torch.optim.Optimizer, name)
            restoring.callback(setattr, torch.optim.Optimizer, name, method)
            setattr(torch.optim.Optimizer, name, inspect.unwrap(method))
        yield


def load_compiler() -> None:
    """Imports `torch.compile` now. An optimiser's first step would, and take that time from the budget."""
    torch.compiler.disable(load_compiler)
