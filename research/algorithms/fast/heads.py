"""The actor's last layer. Where few actions are legal, it computes theirs alone."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from research.algorithms.fast.layers import backward, forward, inputs_of, rule_out_held_tiles
from research.algorithms.fast.layout import Choices, Network, Workspace
from research.algorithms.fast.products import matrix
from research.algorithms.fast.vectors import FLAGS, flags_as_bits
from research.compute.kernels import lean_kernel
from research.core.rows import Array

# One logit alone costs as much as this many in a product of matrices.
_LONE_LOGIT_COST = 8
_MASKS_TO_JUDGE_BY = 16


def few_are_legal(masks: Array, rows: Array) -> bool:
    sample = masks[rows[:_MASKS_TO_JUDGE_BY]]
    return bool(np.count_nonzero(sample) * _LONE_LOGIT_COST < sample.size)


@lean_kernel
def list_choices(masks: Array, rows: Array, branch_ends: Array, choices: Choices) -> None:
    """Lists the legal actions of each row in `choices`. Where all are legal, `masks` has no rows."""
    numbers = choices.numbers
    for sample, row in enumerate(rows):
        count = start = 0
        for branch, end in enumerate(branch_ends):
            before = count
            while len(masks) and end - start >= FLAGS:
                legal = flags_as_bits(masks, row, start)
                while legal:
                    numbers[sample, count] = start + trailing_zeros(legal)
                    legal &= legal - 1
                    count += 1
                start += FLAGS
            for number in range(start, end):
                numbers[sample, count] = number
                count += len(masks) == 0 or masks[row, number]
            if count == before:  # An idle slot may have no legal action. What it draws goes nowhere.
                numbers[sample, count] = end - 1
                count += 1
            choices.ends[sample, branch] = count
            start = end


@lean_kernel
def all_logits(network: Network, work: Workspace, n_samples: int) -> None:
    head = network.actor[-1]
    choices = work.choices
    n_rows = n_samples * network.n_cells
    forward(network.actor[-1:], network, work, n_rows)
    if network.pools:
        rule_out_held_tiles(network, work, n_rows)
    outputs = matrix(work.values, head.outputs, n_samples, network.n_cells * head.output_width)
    for sample in range(n_samples):
        for choice in range(choices.ends[sample, -1]):
            choices.logits[sample, choice] = outputs[sample, network.places[choices.numbers[sample, choice]]]


@lean_kernel
def all_logits_backward(network: Network, work: Workspace, n_samples: int, gradients: Array) -> None:
    head = network.actor[-1]
    choices = work.choices
    deltas = matrix(work.deltas, head.outputs, n_samples, network.n_cells * head.output_width)
    work.deltas[head.outputs : head.outputs + deltas.size] = 0
    for sample in range(n_samples):
        for choice in range(choices.ends[sample, -1]):
            deltas[sample, network.places[choices.numbers[sample, choice]]] = choices.logits[sample, choice]
    to_inputs = len(network.actor) > 1 or len(network.gru) > 0
    backward(network.actor[-1:], network, work, n_samples * network.n_cells, to_inputs, gradients)


@lean_kernel
def legal_logits(network: Network, work: Workspace, n_samples: int) -> None:
    head = network.actor[-1]
    choices = work.choices
    hidden = inputs_of(head, work.values, n_samples)
    weights = matrix(network.weights, head.weights, head.n_outputs, head.input_width)
    for sample in range(n_samples):
        for choice in range(choices.ends[sample, -1]):
            number = choices.numbers[sample, choice]
            logit = np.float32(0)
            for unit in range(head.input_width):
                logit += weights[number, unit] * hidden[sample, unit]
            choices.logits[sample, choice] = logit + network.weights[head.bias + number]


@lean_kernel
def legal_logits_backward(network: Network, work: Workspace, n_samples: int, gradients: Array) -> None:
    head = network.actor[-1]
    choices = work.choices
    hidden, hidden_deltas = inputs_of(head, work.values, n_samples), inputs_of(head, work.deltas, n_samples)
    weights = matrix(network.weights, head.weights, head.n_outputs, head.input_width)
    gradient = matrix(gradients, head.weights, head.n_outputs, head.input_width)
    work.deltas[head.inputs : head.inputs + hidden.size] = 0
    for sample in range(n_samples):
        for choice in range(choices.ends[sample, -1]):
            number = choices.numbers[sample, choice]
            delta = choices.logits[sample, choice]
            gradients[head.bias + number] += delta
            for unit in range(hidden.shape[1]):
                gradient[number, unit] += delta * hidden[sample, unit]
            for unit in range(hidden.shape[1]):
                hidden_deltas[sample, unit] += delta * weights[number, unit]
