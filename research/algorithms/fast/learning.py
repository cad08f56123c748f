"""Cuts minibatches into pieces for the threads, and lets those work through them."""

from itertools import accumulate
from time import sleep
from typing import NamedTuple

import numpy as np

from research.algorithms.fast import epochs, passes
from research.algorithms.fast.architecture import aligned_zeros
from research.algorithms.fast.epochs import COUNTERS, STRAYED_AFTER, Adam, Columns, Epoch
from research.algorithms.fast.losses import ADVANTAGE, OUTCOMES, TOTALS, Objective, mean_and_std
from research.algorithms.fast.network import FastNetwork, by_dtype
from research.algorithms.memory import Minibatch
from research.compute.thread_pool import piece_of, pieces_for, share_out
from research.core.rows import Array, Observations, take_rows

# The backward pass does about two products for each one of the forward pass.
_LEARNING_COST = 3
# Each thread's rows are cut in these ratios, so that a quicker thread can take more of the last small pieces.
_SHARES = (5, 2, 1)
# Each piece has separate gradients. Adding them up costs as much as about 10 samples do.
_FEWEST_ROWS_TO_BALANCE = 1024
# With this many numbers for each, the totals of two pieces share no cache line.
_TOTALS_WIDTH = 16
_NAP_SECONDS = 1e-4
_NO_ROWS = np.arange(0)
_NO_FLOATS = np.zeros((0, 0), np.float32)
NO_STEPS = Adam(_NO_FLOATS.ravel(), _NO_FLOATS.ravel())


class Rollout(NamedTuple):
    """The columns that an update learns from, with a row for each transition."""

    observations: Observations
    masks: Array | None
    memories: Array | None
    actions: Array
    # The columns are `losses.OUTCOMES`.
    outcomes: Array


class Learning:
    """Finds a network's gradients on one rollout, and takes Adam's steps on its weights."""

    def __init__(
        self, network: FastNetwork, rollout: Rollout, objective: Objective, max_kl: float, standardises: bool
    ) -> None:
        self._network = network
        self._rollout = rollout
        self._objective = objective
        self._max_kl = max_kl
        self._advantages = rollout.outcomes[:, ADVANTAGE].copy() if standardises else None
        # Other observations are converted a minibatch at a time, since floats may take far more memory.
        self.takes_whole_epochs = network.reads_as_given and network.gru is None
        # Whether a minibatch has gone beyond `max_kl`.
        self.has_strayed = False

    def learn(self, minibatches: list[Minibatch], adam: Adam) -> Array:
        """Returns the means of `losses.TOTALS` for each minibatch, up to one that strays and gets no step.

        The last one's gradients are left in the network.
        """
        network = self._network
        rollout = self._rollout
        rows = np.concatenate([minibatch.rows for minibatch in minibatches])
        if not network.reads_as_given:
            rollout = Rollout(*(None if column is None else take_rows(column, rows) for column in rollout))  # type: ignore[arg-type]
            rows = np.arange(len(rows))
        inputs = network.inputs_from(rollout.observations)
        columns = Columns(by_dtype(inputs), *network.masking(rollout.masks, rows), *rollout[-2:])
        threads, shares = self._sharing(len(minibatches[0].rows))
        epoch = self._epoch(minibatches, rows, shares)
        if network.gru is not None:
            (minibatch,) = minibatches
            assert minibatch.restarts is not None and rollout.memories is not None
            self._find_through_memory(inputs, rollout.memories, columns, epoch, minibatch.restarts)
            epoch = epoch._replace(rows=_NO_ROWS)

        def take_tasks(_piece: int, thread: int) -> None:
            while not epochs.take_tasks(network.arrays, network.workspace(thread), columns, epoch, adam):
                sleep(_NAP_SECONDS)

        share_out(take_tasks, threads, threads)
        network.note_steps(skipped_head=columns.few_are_legal)
        strayed_after = int(epoch.counters[STRAYED_AFTER])
        self.has_strayed = strayed_after > 0
        means = epoch.totals.sum(axis=1)[:, : len(TOTALS)] / (epoch.bounds[:, -1:] - epoch.bounds[:, :1])
        return means[: strayed_after or None]

    def _sharing(self, n_rows: int) -> tuple[int, list[int]]:
        """How many threads are to share a minibatch, and the ratios of its pieces."""
        network = self._network
        worth_it = pieces_for(n_rows * network.seconds_per_sample * _LEARNING_COST, network.threads)
        threads = min(worth_it, network.threads, n_rows)
        is_long = n_rows * network.arrays.n_cells >= threads * _FEWEST_ROWS_TO_BALANCE
        shares = _SHARES if is_long and threads > 1 and network.gru is None else (1,)
        return threads, [share for share in shares for _ in range(threads)]

    def _epoch(self, minibatches: list[Minibatch], rows: Array, shares: list[int]) -> Epoch:
        network = self._network
        ends = list(accumulate(shares, initial=0))
        sizes = [len(minibatch.rows) for minibatch in minibatches]
        places = zip(accumulate(sizes, initial=0), sizes, strict=False)
        if len(network.piece_gradients) != len(shares):
            size = len(network.weights)
            network.piece_gradients = aligned_zeros(len(shares) * size).reshape(-1, size)
        return Epoch(
            self._objective,
            self._max_kl,
            rows,
            bounds=np.array([[start + size * end // ends[-1] for end in ends] for start, size in places]),
            advantage_moments=np.array([self._moments(minibatch.rows) for minibatch in minibatches]),
            totals=np.zeros((len(minibatches), len(shares), _TOTALS_WIDTH)),
            gradients=network.piece_gradients,
            layers=network.layers,
            squared_norms=np.zeros(len(network.layers)),
            counters=np.zeros(len(COUNTERS), np.int64),
        )

    def _moments(self, rows: Array) -> tuple[float, float]:
        """What standardises the advantages of those rows."""
        if self._advantages is None or len(rows) < 2:
            return 0.0, 1.0
        mean, std = mean_and_std(self._advantages, rows)
        return mean, std + 1e-8

    def _find_through_memory(
        self, inputs: Array, memories: Array, columns: Columns, epoch: Epoch, restarts: Array
    ) -> None:
        """Finds each piece's gradients for one minibatch of sequences."""
        network = self._network
        mean, std = epoch.advantage_moments[0].tolist()
        objective = self._objective._replace(advantage_mean=mean, advantage_std=std, batch_size=restarts.size)
        n_pieces = len(epoch.gradients)

        def learn_from(piece: int, thread: int) -> None:
            gradients = epoch.gradients[piece]
            gradients.fill(0)

            def through_heads(some: Array, features: Array, deltas: Array) -> None:
                masks = columns.masks[some] if len(columns.masks) else columns.masks
                picked = Columns(
                    by_dtype(features),
                    masks,
                    columns.few_are_legal,
                    columns.actions[some],
                    columns.outcomes[some],
                )
                work = network.workspace(thread)
                rows = np.arange(len(some))
                totals = epoch.totals[0, piece]
                passes.find_gradients(
                    network.arrays, work, *picked, objective, rows, gradients, totals, deltas
                )

            assert network.gru is not None
            share = piece_of(restarts.shape[1], piece, n_pieces)
            sequences = epoch.rows.reshape(restarts.shape)[:, share], restarts[:, share]
            network.gru.add_gradients(inputs, memories, sequences, through_heads, gradients, thread)

        share_out(learn_from, n_pieces, network.threads)


def compile_learning(network: FastNetwork) -> None:
    """Compiles the kernels now, so that this does not count as time spent on training."""
    objective = Objective(uses_ratio=True, clip_range=0.0, clip_range_vf=0.0, ent_coef=0.0, vf_coef=0.0)
    columns = Columns(by_dtype(_NO_FLOATS), *network.masking(None, _NO_ROWS), _NO_FLOATS, _NO_FLOATS)
    rollout = Rollout(_NO_FLOATS, None, None, _NO_FLOATS, np.zeros((2, len(OUTCOMES)), np.float32))
    learning = Learning(network, rollout, objective, max_kl=0.0, standardises=True)
    epoch = learning._epoch([Minibatch(np.arange(2))], _NO_ROWS, [1])
    work = network.workspace(0)
    epochs.take_tasks(network.arrays, work, columns, epoch, NO_STEPS)
    if network.gru is not None:
        totals = np.zeros(0)
        passes.find_gradients(
            network.arrays, work, *columns, objective, _NO_ROWS, network.gradients, totals, _NO_FLOATS
        )
