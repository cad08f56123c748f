"""The two passes over some rows of a batch: one acts, and one finds the gradients of the loss.

`observations` are floats and bytes, so that one compilation serves both. One of the two has a row for each
cell of each sample, and the other has none. Where all actions are legal, `masks` has no rows.
"""

from research.algorithms.fast import categorical, gaussian, heads
from research.algorithms.fast.layers import backward, copy_rows, forward, inputs_of, outputs_of, pool, unpool
from research.algorithms.fast.layout import Network, Workspace
from research.algorithms.fast.losses import ENTROPY, Objective, policy_loss, value_loss
from research.algorithms.fast.products import list_nonzeros
from research.algorithms.fast.vectors import LANES, prefetch
from research.compute.atomics import atomic_load, compare_and_swap
from research.compute.kernels import lean_kernel, view_kernel
from research.core.rows import Array

# A minibatch's rows lie all over the rollout, so each is asked for this many rows before it is read.
_ROWS_AHEAD = 8

Inputs = tuple[Array, Array]


@lean_kernel
def act(
    network: Network,
    work: Workspace,
    observations: Inputs,
    masks: Array,
    few_are_legal: bool,
    draws: Array,
    chunks: Array,
    out: tuple[Array, Array, Array],
) -> None:
    """Fills rows of `out`: actions, log-probabilities and values. Those that have no rows are left out.

    `chunks` holds the next row and the end. Several threads may take their chunks from it.
    """
    all_actions, log_probs, values = out
    while True:
        first = atomic_load(chunks, 0)
        if first == chunks[1]:
            return
        end = min(first + network.chunk, chunks[1])
        if not compare_and_swap(chunks, 0, first, end):
            continue
        chunk = work.rows[: end - first]
        for sample in range(len(chunk)):
            chunk[sample] = first + sample
        _read_inputs(network, work, observations, chunk)
        if len(log_probs):
            _actor_forward(network, work, masks, few_are_legal, chunk)
            _draw(network, work, draws[first:end], all_actions[first:end])
            _log_prob(network, work, all_actions[first:end], log_probs[first:end])
        if len(values):
            _critic_forward(network, work, len(chunk))
            outputs = outputs_of(network.critic[-1], work.values, len(chunk))
            for sample, row in enumerate(chunk):
                values[row] = outputs[sample, 0]


@lean_kernel
def find_gradients(
    network: Network,
    work: Workspace,
    observations: Inputs,
    masks: Array,
    few_are_legal: bool,
    all_actions: Array,
    all_outcomes: Array,
    objective: Objective,
    rows: Array,
    gradients: Array,
    totals: Array,
    memory_deltas: Array,
) -> None:
    """Adds to `gradients` and `totals`. With a GRU, observations end with its memory, which gets deltas."""
    remembers = len(network.gru) > 0
    for start in range(0, len(rows), network.chunk):
        chunk = rows[start : start + network.chunk]
        n_samples = len(chunk)
        actions, outcomes = work.actions[:n_samples], work.outcomes[:n_samples]
        _pick(all_actions, chunk, actions)
        _pick(all_outcomes, chunk, outcomes)

        _read_inputs(network, work, observations, chunk)
        _actor_forward(network, work, masks, few_are_legal, chunk)
        _critic_forward(network, work, n_samples)
        values = outputs_of(network.critic[-1], work.values, n_samples)
        log_probs = work.log_probs[:n_samples]
        _log_prob(network, work, actions, log_probs)

        policy_loss(objective, outcomes, log_probs, totals)
        value_deltas = outputs_of(network.critic[-1], work.deltas, n_samples)
        value_loss(objective, outcomes, values, value_deltas, totals)
        entropy_delta = -objective.ent_coef / objective.batch_size
        totals[ENTROPY] += _distribution_backward(network, work, actions, log_probs, entropy_delta, gradients)

        backward(network.critic, network, work, n_samples, network.pools or remembers, gradients)
        if remembers:
            _add_memory_deltas(network, work, chunk, memory_deltas)
        if few_are_legal:
            heads.legal_logits_backward(network, work, n_samples, gradients)
        else:
            heads.all_logits_backward(network, work, n_samples, gradients)
        if network.pools:
            unpool(network, work, n_samples)
        backward(network.actor[:-1], network, work, n_samples * network.n_cells, remembers, gradients)
        if remembers:
            _add_memory_deltas(network, work, chunk, memory_deltas)


@lean_kernel
def _add_memory_deltas(network: Network, work: Workspace, rows: Array, memory_deltas: Array) -> None:
    """Adds the deltas of the memory among the inputs. The actor and the critic leave theirs in one place."""
    deltas = inputs_of(network.actor[0], work.deltas, len(rows))
    first = network.gru[0].n_inputs
    for sample, row in enumerate(rows):
        given, sums = deltas[sample, first:], memory_deltas[row]
        for unit in range(len(sums)):
            sums[unit] += given[unit]


@lean_kernel
def _read_inputs(network: Network, work: Workspace, observations: Inputs, rows: Array) -> None:
    n_cells = network.n_cells
    inputs = inputs_of(network.actor[0], work.values, len(rows) * n_cells)
    as_floats, as_bytes = observations
    if len(as_bytes):
        _gather(as_bytes, rows, n_cells, inputs)
    else:
        _gather(as_floats, rows, n_cells, inputs)
    list_nonzeros(inputs, work.nonzeros)


@lean_kernel
def _actor_forward(network: Network, work: Workspace, masks: Array, few_are_legal: bool, rows: Array) -> None:
    """Runs the actor on the rows that have been read, and leaves the distributions in `work.choices`."""
    n_samples = len(rows)
    forward(network.actor[:-1], network, work, n_samples * network.n_cells)
    heads.list_choices(masks, rows, network.branch_ends, work.choices)
    if few_are_legal:
        heads.legal_logits(network, work, n_samples)
    else:
        heads.all_logits(network, work, n_samples)
    if network.log_std < 0:
        categorical.normalise(work.choices, n_samples)


@lean_kernel
def _gather(observations: Array, rows: Array, n_cells: int, inputs: Array) -> None:
    for sample, row in enumerate(rows):
        if sample + _ROWS_AHEAD < len(rows):
            for column in range(0, observations.shape[1], LANES):
                prefetch(observations, rows[sample + _ROWS_AHEAD] * n_cells, column)
        copy_rows(observations, row * n_cells, inputs, sample * n_cells, n_cells)


@lean_kernel
def _critic_forward(network: Network, work: Workspace, n_samples: int) -> None:
    """Runs the critic. If it pools the actor's last hidden layer, it has to come after that."""
    if network.pools:
        pool(network, work, n_samples)
    forward(network.critic, network, work, n_samples)


@lean_kernel
def _draw(network: Network, work: Workspace, draws: Array, actions: Array) -> None:
    if network.log_std < 0:
        categorical.draw(work.choices, network.branch_ends, draws, actions)
    else:
        gaussian.draw(work.choices.logits, _log_std(network, network.weights), draws, actions)


@lean_kernel
def _log_prob(network: Network, work: Workspace, actions: Array, out: Array) -> None:
    if network.log_std < 0:
        categorical.log_prob(work.choices, network.branch_ends, actions, out)
    else:
        gaussian.log_prob(work.choices.logits, _log_std(network, network.weights), actions, out)


@lean_kernel
def _distribution_backward(
    network: Network, work: Workspace, actions: Array, deltas: Array, entropy_delta: float, gradients: Array
) -> float:
    if network.log_std < 0:
        return categorical.backward(work.choices, network.branch_ends, actions, deltas, entropy_delta)
    log_std, gradient = _log_std(network, network.weights), _log_std(network, gradients)
    return gaussian.backward(work.choices.logits, log_std, actions, deltas, entropy_delta, gradient)


@view_kernel
def _log_std(network: Network, memory: Array) -> Array:
    return memory[network.log_std : network.log_std + len(network.places)]


@lean_kernel
def _pick(table: Array, rows: Array, picked: Array) -> None:
    for sample, row in enumerate(rows):
        for column in range(table.shape[1]):
            picked[sample, column] = table[row, column]
