"""Borrows the settings and random generators that a whole process shares, and puts them back."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def own_randomness(device: torch.device, seed: int) -> Iterator[None]:
    # Some environments draw from the global generators, and SB3 shuffles minibatches with NumPy's.
    python_state, numpy_state = random.getstate(), np.random.get_state()
    if device.type == "cpu":
        torch_state = torch.random.fork_rng([])
    else:
        torch_state = torch.random.fork_rng([device], device_type=device.type)
    with torch_state:
        random.seed(seed)
        np.random.seed([seed % 2**32, seed >> 32])
        torch.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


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
    """Validation takes a tenth of a small network's time. The trainer looks for NaNs after each update."""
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
