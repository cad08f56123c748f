"""A choice among the legal actions, in each branch of a `Discrete` or a `MultiDiscrete`."""

import numpy as np

from research.algorithms.fast.layout import Choices
from research.kernels import inner_kernel
from research.rows import Array

_ZERO = np.float32(0)
# A logit this far below the largest has no chance. Smaller numbers than its exp would only slow the CPU.
_NEGLIGIBLE = -40


@inner_kernel
def normalise(choices: Choices, n_samples: int) -> None:
    """Turns the logits into log-probabilities, and fills in the probabilities."""
    logits, probabilities = choices.logits, choices.probabilities
    for sample in range(n_samples):
        start = 0
        for branch in range(choices.ends.shape[1]):
            end, largest, total = choices.ends[sample, branch], logits[sample, start], _ZERO
            for choice in range(start, end):
                largest = max(largest, logits[sample, choice])
            for choice in range(start, end):
                logit = logits[sample, choice] - largest
                weight = _ZERO if logit < _NEGLIGIBLE else np.exp(logit)
                logits[sample, choice], probabilities[sample, choice] = logit, weight
                total += weight
            log_total, scale = np.log(total), np.float32(1) / total
            for choice in range(start, end):
                logits[sample, choice] -= log_total
                probabilities[sample, choice] *= scale
            start = end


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
                    if left >= 0 and probabilities[sample, choice] > 0:
                        chosen = choice
                    left -= probabilities[sample, choice]
            actions[sample, branch] = choices.numbers[sample, chosen] - offset
            start, offset = end, branch_ends[branch]


@inner_kernel
def log_prob(choices: Choices, branch_ends: Array, actions: Array, out: Array) -> None:
    for sample in range(len(actions)):
        start = offset = 0
        total = _ZERO
        for branch in range(len(branch_ends)):
            end, taken = choices.ends[sample, branch], offset + int(actions[sample, branch])
            for choice in range(start, end):
                total += choices.logits[sample, choice] if choices.numbers[sample, choice] == taken else _ZERO
            start, offset = end, branch_ends[branch]
        out[sample] = total


@inner_kernel
def backward(
    choices: Choices, branch_ends: Array, actions: Array, log_prob_slopes: Array, entropy_slope: float
) -> float:
    """Writes the logits' slopes over the log-probabilities, and returns the sum of the entropies."""
    log_probs, probabilities, entropies = choices.logits, choices.probabilities, 0.0
    for sample in range(len(actions)):
        start = offset = 0
        for branch in range(len(branch_ends)):
            end, taken = choices.ends[sample, branch], offset + int(actions[sample, branch])
            entropy = _ZERO
            for choice in range(start, end):
                entropy -= probabilities[sample, choice] * log_probs[sample, choice]
            for choice in range(start, end):
                probability = probabilities[sample, choice]
                by_log_prob = np.float32(choices.numbers[sample, choice] == taken) - probability
                by_entropy = -probability * (log_probs[sample, choice] + entropy)
                slope = log_prob_slopes[sample] * by_log_prob + np.float32(entropy_slope) * by_entropy
                choices.logits[sample, choice] = slope
            entropies += entropy
            start, offset = end, branch_ends[branch]
    return entropies
