"""A choice among the legal actions, in each branch of a `Discrete` or a `MultiDiscrete`."""

from typing import Any

import numpy as np

from research.algorithms.fast.layout import Choices
from research.compute.kernels import inner_kernel
from research.core.rows import Array

_ZERO = np.float32(0)
# A logit this far below the largest has no chance. Smaller numbers than its exp would only slow the CPU.
_NEGLIGIBLE = np.float32(-40)
_LOG_2 = np.float32(np.log(2))


@inner_kernel
def normalise(choices: Choices, n_samples: int) -> None:
    """Turns the logits into log-probabilities, and fills in the probabilities."""
    for sample in range(n_samples):
        start = 0
        for end in choices.ends[sample]:
            logits = choices.logits[sample, start:end]
            probabilities = choices.probabilities[sample, start:end]
            largest, total = logits[0], _ZERO
            for choice in range(len(logits)):
                largest = max(largest, logits[choice])
            for choice in range(len(logits)):
                probabilities[choice] = _exp(logits[choice] - largest)
                total += probabilities[choice]
            log_total, scale = np.log(total), np.float32(1) / total
            for choice in range(len(logits)):
                logits[choice] -= largest + log_total
                probabilities[choice] *= scale
            start = end


@inner_kernel
def _exp(x: Any) -> Any:
    """For x up to 0, as a power of 2 times a Taylor series. The C library's is not vectorised."""
    power = np.rint(max(x, _NEGLIGIBLE) / _LOG_2)
    rest, series = x - power * _LOG_2, np.float32(1)
    for term in range(7, 0, -1):
        series = np.float32(1) + series * rest * np.float32(1 / term)
    power_of_2 = np.int32((np.int32(power) + 127) << 23).view(np.float32)
    return _ZERO if x < _NEGLIGIBLE else series * power_of_2


@inner_kernel
def draw(choices: Choices, branch_ends: Array, draws: Array, actions: Array) -> None:
    """`draws` come from [0, 1). A negative one takes the likeliest action."""
    probabilities = choices.probabilities
    for sample in range(len(actions)):
        start = offset = 0
        for branch in range(len(branch_ends)):
            end, left, chosen = choices.ends[sample, branch], draws[sample, branch], start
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


@inner_kernel
def log_prob(choices: Choices, branch_ends: Array, actions: Array, out: Array) -> None:
    for sample in range(len(actions)):
        start = offset = 0
        total = _ZERO
        for branch in range(len(branch_ends)):
            end, taken = choices.ends[sample, branch], offset + int(actions[sample, branch])
            numbers, log_probs = choices.numbers[sample, start:end], choices.logits[sample, start:end]
            for choice in range(len(numbers)):
                total += log_probs[choice] if numbers[choice] == taken else _ZERO
            start, offset = end, branch_ends[branch]
        out[sample] = total


@inner_kernel
def backward(
    choices: Choices, branch_ends: Array, actions: Array, log_prob_slopes: Array, entropy_slope: float
) -> float:
    """Writes the logits' slopes over the log-probabilities, and returns the sum of the entropies."""
    entropies = 0.0
    for sample in range(len(actions)):
        start = offset = 0
        for branch in range(len(branch_ends)):
            end, taken = choices.ends[sample, branch], offset + int(actions[sample, branch])
            numbers, log_probs = choices.numbers[sample, start:end], choices.logits[sample, start:end]
            probabilities = choices.probabilities[sample, start:end]
            slope, entropy = log_prob_slopes[sample], _ZERO
            for choice in range(len(numbers)):
                entropy -= probabilities[choice] * log_probs[choice]
            for choice in range(len(numbers)):
                by_log_prob = np.float32(numbers[choice] == taken) - probabilities[choice]
                by_entropy = -probabilities[choice] * (log_probs[choice] + entropy)
                log_probs[choice] = slope * by_log_prob + np.float32(entropy_slope) * by_entropy
            entropies += float(entropy)
            start, offset = end, branch_ends[branch]
    return entropies
