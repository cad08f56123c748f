"""A choice among the legal actions, in each branch of a `Discrete` or a `MultiDiscrete`."""

from typing import Any

import numpy as np

from research.algorithms.fast.layout import Choices
from research.compute.kernels import lean_kernel
from research.core.rows import Array

_ZERO = np.float32(0)
# A logit this far below the largest has no chance. Smaller numbers than its exp would only slow the CPU.
_NEGLIGIBLE = np.float32(-40)
_LOG_2 = np.float32(np.log(2))


@lean_kernel
def normalise(choices: Choices, n_samples: int) -> None:
    """Turns the logits into log-probabilities, and fills in the probabilities."""
    for sample in range(n_samples):
        start = 0
        for end in choices.ends[sample]:
            logits = choices.logits[sample, start:end]
            probabilities = choices.probabilities[sample, start:end]
            largest = logits[0]
            total = _ZERO
            for choice in range(len(logits)):
                largest = max(largest, logits[choice])
            for choice in range(len(logits)):
                probabilities[choice] = _exp(logits[choice] - largest)
                total += probabilities[choice]
            log_total = np.log(total)
            scale = np.float32(1) / total
            for choice in range(len(logits)):
                logits[choice] -= largest + log_total
                probabilities[choice] *= scale
            start = end


@lean_kernel
def _exp(x: Any) -> Any:
    """Computes exp(x) for x <= 0 as a power of 2 times a Taylor series. C's is not vectorised."""
    power = np.rint(max(x, _NEGLIGIBLE) / _LOG_2)
    rest = x - power * _LOG_2
    series = np.float32(1)
    for term in range(7, 0, -1):
        series = np.float32(1) + series * rest * np.float32(1 / term)
    power_of_2 = np.int32((np.int32(power) + 127) << 23).view(np.float32)
    return _ZERO if x < _NEGLIGIBLE else series * power_of_2


@lean_kernel
def draw(choices: Choices, branch_ends: Array, draws: Array, actions: Array) -> None:
    """Fills in `actions` by `draws` from [0, 1). A negative draw takes the likeliest action."""
    probabilities = choices.probabilities
    for sample in range(len(actions)):
        start = offset = 0
        for branch in range(len(branch_ends)):
            end = choices.ends[sample, branch]
            left = draws[sample, branch]
            chosen = start
            if left < 0:
                for choice in range(start, end):
                    if choices.logits[sample, choice] > choices.logits[sample, chosen]:
                        chosen = choice
            else:
                for choice in range(start, end):
                    probability = probabilities[sample, choice]
                    chosen = choice if (left >= 0) & (probability > 0) else chosen
                    left -= probability
            actions[sample, branch] = choices.numbers[sample, chosen] - offset
            start, offset = end, branch_ends[branch]


@lean_kernel
def log_prob(choices: Choices, branch_ends: Array, actions: Array, out: Array) -> None:
    for sample in range(len(actions)):
        start = offset = 0
        total = _ZERO
        for branch in range(len(branch_ends)):
            end = choices.ends[sample, branch]
            taken = offset + int(actions[sample, branch])
            numbers, log_probs = choices.numbers[sample, start:end], choices.logits[sample, start:end]
            for choice in range(len(numbers)):
                total += log_probs[choice] if numbers[choice] == taken else _ZERO
            start, offset = end, branch_ends[branch]
        out[sample] = total


@lean_kernel
def backward(
    choices: Choices, branch_ends: Array, actions: Array, log_prob_deltas: Array, entropy_delta: float
) -> float:
    """Writes the logits' deltas over the log-probabilities, and returns the sum of the entropies."""
    entropies = 0.0
    for sample in range(len(actions)):
        start = offset = 0
        for branch in range(len(branch_ends)):
            end = choices.ends[sample, branch]
            taken = offset + int(actions[sample, branch])
            numbers, log_probs = choices.numbers[sample, start:end], choices.logits[sample, start:end]
            probabilities = choices.probabilities[sample, start:end]
            delta = log_prob_deltas[sample]
            entropy = _ZERO
            for choice in range(len(numbers)):
                entropy -= probabilities[choice] * log_probs[choice]
            for choice in range(len(numbers)):
                by_log_prob = np.float32(numbers[choice] == taken) - probabilities[choice]
                by_entropy = -probabilities[choice] * (log_probs[choice] + entropy)
                log_probs[choice] = delta * by_log_prob + np.float32(entropy_delta) * by_entropy
            entropies += float(entropy)
            start, offset = end, branch_ends[branch]
    return entropies
