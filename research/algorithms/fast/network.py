"""A torch policy's twin, which the kernels compute, and what keeps it true to the policy."""

from collections.abc import Callable
from functools import cached_property, partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel, BasePolicy
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

from research.algorithms.fast import heads, passes
from research.algorithms.fast.architecture import (
    Architecture,
    PolicyWatch,
    aligned_zeros,
    allocate_network,
    allocate_workspace,
    architecture_of,
)
from research.algorithms.fast.losses import TOTALS, Objective, mean_and_std
from research.algorithms.fast.memory import FastGru
from research.algorithms.fast.products import transpose
from research.algorithms.memory import Minibatch
from research.compute.thread_pool import piece_of, pieces_for, share_out
from research.core.contract import SlotWork
from research.core.rows import Array, Observations, parts_of, take_rows
from research.policies.memory import Remembered

# Roughly how many weights a core applies in a second. Going by a clock would round sums differently each run.
USES_PER_SECOND = 5e10
# The backward pass does about two products for each one of the forward pass.
_LEARNING_COST = 3
# Each piece of a minibatch has separate gradients. Adding them up costs as much as about 20 samples do.
_FEWEST_ROWS_TO_BALANCE = 1024
_WEIGHTS_WORTH_SHARING = 100_000
_NO_MASKS = np.zeros((0, 0), bool)
_NO_FLOATS = np.zeros((0, 0), np.float32)
_NO_BYTES = np.zeros((0, 0), np.uint8)
_READ_AS_THEY_ARE = (np.dtype(np.float32), np.dtype(np.uint8))


class Rollout(NamedTuple):
    """The columns that an update learns from, with a row for each transition."""

    observations: Observations
    masks: Array | None
    memories: Array | None
    actions: Array
    # The columns are `losses.OUTCOMES`.
    outcomes: Array


class FastNetwork:
    """A policy's twin. It computes with a copy of the weights, which `load_weights` renews."""

    def __init__(self, policy: Any, architecture: Architecture, threads: int) -> None:
        self.threads = threads
        self._policy = policy
        self._architecture = architecture
        self._network = network = allocate_network(architecture, policy.action_space)
        # One for each thread, made when that first takes part.
        self._workspaces = {0: allocate_workspace(network)}
        self.weights = network.weights
        # What `find_gradients` found last, laid out like `weights`. The list has one for each piece.
        self.gradients = aligned_zeros(len(self.weights))
        self._gradients = [self.gradients]
        self._layers = np.concatenate([network.actor, network.critic, network.gru])
        self._all_but_head = self._without_head(self._layers)
        self._places = self._find_places()
        self._parameters, self._weights_by_parameter = zip(*self.by_parameter(self.weights), strict=True)
        sizes = self._layers["n_inputs"] * self._layers["n_outputs"]
        sizes[: len(network.actor)] *= network.n_cells
        self._seconds_per_sample = int(sizes.sum()) / USES_PER_SECOND
        # How long the work that last followed `act` on its threads took.
        self._later_seconds_per_sample = 0.0
        self._gru = FastGru(network) if architecture.gru else None
        self._is_flat = isinstance(policy.observation_space, spaces.Box)
        self._n_channels = (architecture.gru or architecture.actor)[0].linear.in_features
        self._is_gaussian = architecture.log_std is not None
        self._action_size = self._workspaces[0].actions.shape[1]
        self._action_shape = policy.action_space.shape
        self.load_weights()

    @cached_property
    def moments(self) -> Array:
        """Room for an optimiser's two moments, each laid out like `weights`."""
        return np.zeros((2, len(self.weights)), np.float32)

    def by_parameter(self, memory: Array) -> list[tuple[Tensor, Array]]:
        """Each torch parameter, with its part of `memory`, which is laid out like `weights`."""
        pairs = []
        for parameter, start, steps in self._places:
            strides = [step * memory.itemsize for step in steps]
            pairs.append((parameter, np.ndarray(parameter.shape, memory.dtype, memory[start:], 0, strides)))
        return pairs

    def compile(self) -> None:
        """Compiles the kernels now, so that this does not count as time spent on training."""
        nothing = np.zeros((0, 0), np.float32)
        no_rows = np.arange(0)
        if self._gru is not None:
            dtype = self._policy.observation_space.dtype if self._reads_as_given else np.float32
            self._gru.compile(np.dtype(dtype))
        masking = self._masking(None, no_rows)
        start = self._network, self._workspaces[0], _by_dtype(nothing), *masking, nothing
        passes.act(*start, no_rows, (nothing, nothing.ravel(), nothing.ravel()))
        objective = Objective(uses_ratio=True, clip_range=0.0, clip_range_vf=0.0, ent_coef=0.0, vf_coef=0.0)
        passes.find_gradients(*start, nothing, objective, no_rows, self.gradients, np.zeros(0), _NO_FLOATS)
        mean_and_std(np.zeros(2, np.float32), np.arange(2))

    def load_weights(self) -> None:
        self._sources = [parameter.detach().numpy().data for parameter in self._parameters]
        for source, place in zip(self._sources, self._weights_by_parameter, strict=True):
            place[:] = source
        transpose(self._all_but_head, self.weights, self._network.transposed)
        self._head_is_stale = True
        # Where torch's weights lay when they were last followed, and their bytes.
        self._followed: tuple[list[int], list[bytearray]] = [], []

    def follow_weights(self) -> None:
        """Loads the weights if anyone has changed them. Torch's counters miss a change through `data`."""
        addresses = list(map(Tensor.data_ptr, self._parameters))
        if self._followed != (addresses, self._sources):
            self.load_weights()
            self._followed = addresses, list(map(bytearray, self._sources))

    def change_weights(self, change: Callable[[slice], None]) -> None:
        """Calls `change` for parts of `weights` that together are all, perhaps on several threads."""

        def change_layers(piece: int, _thread: int) -> None:
            layers, part = self._pieces_of_weights[piece]
            change(part)
            transpose(layers, self.weights, self._network.transposed)

        share_out(change_layers, len(self._pieces_of_weights), self.threads)
        self._head_is_stale = True
        self._followed = [], []

    def act(
        self,
        seen: Observations | Remembered,
        masks: Array | None,
        *,
        deterministic: bool = False,
        with_values: bool = True,
        first: SlotWork | None = None,
        then: Callable[[Array], SlotWork] | None = None,
    ) -> tuple[Array, Array, Array]:
        """Returns unclipped actions, their log-probabilities, and the values if they are wanted.

        Each thread does other work on its rows while they are in its cache: `first`, and afterwards the work
        that `then` has returned for the array of actions. How the rows are cut changes no bit.
        """
        features = inputs = self._inputs(_observations_in(seen))
        count = len(inputs) // self._network.n_cells
        if self._gru is not None:
            assert isinstance(seen, Remembered)
            memories = _plain(seen.memory.numpy(), np.float32, self._gru.size)
            features = np.empty((count, self._n_channels + self._gru.size), np.float32)
            seen.next_memory = torch.from_numpy(features[:, self._n_channels :])
        masking = self._masking(masks, np.arange(count))
        draws = self._draws(count, deterministic)
        drawn = np.empty(draws.shape, np.float32)
        chosen = np.empty(draws.shape, np.float32 if self._is_gaussian else np.int64)
        actions = chosen.reshape(count, *self._action_shape)
        log_probs = np.empty(count, np.float32)
        values = np.empty(count if with_values else 0, np.float32)
        later = then(actions) if then else None
        seconds = self._seconds_per_sample + (self._later_seconds_per_sample if later else 0)
        n_pieces = min(count, pieces_for(count * seconds, self.threads))

        def act_on(piece: int, thread: int) -> None:
            some = piece_of(count, piece, n_pieces)
            if first:
                first(some)
            if self._gru is not None:
                self._gru.step(inputs, memories, some, features, thread)
            rows = np.arange(some.start, some.stop)
            out = drawn, log_probs, values
            passes.act(
                self._network, self._workspace(thread), _by_dtype(features), *masking, draws, rows, out
            )
            chosen[some] = drawn[some]
            if later:
                started = perf_counter()
                later(some)
                self._later_seconds_per_sample = (perf_counter() - started) / len(rows)

        share_out(act_on, n_pieces, self.threads)
        return actions, log_probs, values

    def values(self, seen: Observations | Remembered) -> Array:
        """Returns the critic's values. It acts with no legal action, so a wide head costs next to nothing."""
        count = len(next(iter(parts_of(_observations_in(seen)).values())))
        nothing_legal = None if self._is_gaussian else np.zeros((count, len(self._network.places)), bool)
        _, _, values = self.act(seen, nothing_legal, deterministic=True)
        return values

    def find_gradients(self, rollout: Rollout, minibatch: Minibatch, objective: Objective) -> Array:
        """Leaves the gradients in `gradients`, and returns the means of `losses.TOTALS`."""
        rows, restarts = minibatch
        if not self._reads_as_given:
            # Only the minibatch is converted, since floats may take several times the memory.
            rollout = Rollout(*(None if column is None else take_rows(column, rows) for column in rollout))  # type: ignore[arg-type]
            rows = np.arange(len(rows))
        inputs = self._inputs(rollout.observations)
        masks, is_sparse = self._masking(rollout.masks, rows)
        n_pieces = self._pieces_to_learn_from(len(rows))
        while len(self._gradients) < n_pieces:
            self._gradients.append(aligned_zeros(len(self.weights)))
        totals = np.zeros((n_pieces, len(TOTALS)))

        def learn_from(piece: int, thread: int) -> None:
            gradients = self._gradients[piece]
            gradients.fill(0)
            add_gradients = partial(passes.find_gradients, self._network, self._workspace(thread))
            if self._gru is None or restarts is None:
                columns = _by_dtype(inputs), masks, is_sparse, rollout.actions, rollout.outcomes
                some = rows[piece_of(len(rows), piece, n_pieces)]
                add_gradients(*columns, objective, some, gradients, totals[piece], _NO_FLOATS)
                return

            def through_heads(some: Array, features: Array, deltas: Array) -> None:
                legal = masks[some] if len(masks) else masks
                columns = _by_dtype(features), legal, is_sparse, rollout.actions[some], rollout.outcomes[some]
                every = np.arange(len(some))
                add_gradients(*columns, objective, every, gradients, totals[piece], deltas)

            assert rollout.memories is not None
            share = piece_of(restarts.shape[1], piece, n_pieces)
            sequences = rows.reshape(restarts.shape)[:, share], restarts[:, share]
            self._gru.add_gradients(inputs, rollout.memories, sequences, through_heads, gradients, thread)

        share_out(learn_from, n_pieces, self.threads)
        for gradients in self._gradients[1:n_pieces]:
            self.gradients += gradients
        return totals.sum(axis=0) / len(rows)

    @cached_property
    def _pieces_of_weights(self) -> list[tuple[Array, slice]]:
        """The layers to transpose, and the weights: all at once in a small network, else one by one."""
        if len(self.weights) < _WEIGHTS_WORTH_SHARING:
            return [(self._all_but_head, slice(None))]
        starts = [*self._layers["weights"].tolist(), len(self.weights)]
        return [
            (self._without_head(self._layers[at : at + 1]), slice(*starts[at : at + 2]))
            for at in range(len(self._layers))
        ]

    def _pieces_to_learn_from(self, n_rows: int) -> int:
        wanted = pieces_for(n_rows * self._seconds_per_sample * _LEARNING_COST, self.threads)
        rounds = max(1, n_rows * self._network.n_cells // (self.threads * _FEWEST_ROWS_TO_BALANCE))
        return min(wanted, rounds * self.threads, n_rows)

    def _workspace(self, thread: int) -> Any:
        if thread not in self._workspaces:
            self._workspaces[thread] = allocate_workspace(self._network)
        return self._workspaces[thread]

    @cached_property
    def _reads_as_given(self) -> bool:
        return self._is_flat and self._policy.observation_space.dtype in _READ_AS_THEY_ARE

    def _inputs(self, observations: Observations) -> Array:
        if not self._is_flat:
            policy = self._policy
            tensors = obs_as_tensor(observations, policy.device)
            observations = BaseModel.extract_features(policy, tensors, policy.features_extractor).numpy()
        as_given = self._reads_as_given and observations.dtype in _READ_AS_THEY_ARE
        return _plain(observations, observations.dtype if as_given else np.float32, self._n_channels)

    def _masking(self, masks: Array | None, rows: Array) -> tuple[Array, bool]:
        """The masks as the kernels take them, and whether the head is to compute legal actions alone."""
        masks = _NO_MASKS if masks is None else _plain(masks, bool, len(self._network.places))
        is_sparse = len(masks) > 0 and not self._network.pools and heads.few_are_legal(masks, rows)
        if not is_sparse and self._head_is_stale:
            transpose(self._network.actor[-1:], self.weights, self._network.transposed)
            self._head_is_stale = False
        return masks, is_sparse

    def _without_head(self, layers: Array) -> Array:
        """Leaves out the actor's head, which need not be transposed while few actions are legal."""
        return layers[layers["weights"] != self._network.actor[-1]["weights"]]

    def _draws(self, count: int, deterministic: bool) -> Array:
        """Returns random numbers for actions, from NumPy's global generator, which a checkpoint holds."""
        shape = (count, self._action_size)
        if deterministic:
            return np.full(shape, 0 if self._is_gaussian else -1, np.float32)
        draws = np.random.standard_normal(shape) if self._is_gaussian else np.random.random_sample(shape)
        return draws.astype(np.float32)

    def _find_places(self) -> list[tuple[Tensor, int, tuple[int, ...]]]:
        """Each parameter with its start, and how far apart its numbers lie along each axis."""
        places: list[tuple[Tensor, int, tuple[int, ...]]] = []
        architecture = self._architecture
        denses = (*architecture.actor, *architecture.critic, *architecture.gru)
        for (linear, _), layer in zip(denses, self._layers, strict=True):
            steps = (1, layer["output_width"]) if layer["is_first"] else (layer["input_width"], 1)
            places.append((linear.weight, layer["weights"], steps))
            places.append((linear.bias, layer["bias"], (1,)))
        if architecture.log_std is not None:
            places.append((architecture.log_std, self._network.log_std, (1,)))
        return places


def _observations_in(seen: Observations | Remembered) -> Observations:
    return seen.observations if isinstance(seen, Remembered) else seen


def _by_dtype(rows: Array) -> passes.Inputs:
    return (_NO_FLOATS, rows) if rows.dtype == np.uint8 else (rows, _NO_BYTES)


def _plain(rows: Array, dtype: Any, width: int) -> Array:
    """Returns a contiguous, writable matrix, since Numba would compile the kernels again for any other."""
    plain = np.ascontiguousarray(rows, dtype).reshape(-1, width)
    return plain if plain.flags.writeable else plain.copy()


class FastPath:
    """Keeps a policy's twin true to it.

    A run `is_watched` if it has callbacks, which may replace layers, hook them or keep a rollout.
    """

    def __init__(self, threads: int, is_watched: bool) -> None:
        self._threads = threads
        self.is_watched = is_watched
        self._network: FastNetwork | None = None
        self._watch: PolicyWatch

    def network_of(self, policy: BasePolicy) -> FastNetwork | None:
        """Returns the twin with the policy's present weights, or None if the kernels cannot compute it."""
        if self._network is None or (self.is_watched and self._watch.sees_change(policy)):
            architecture = architecture_of(policy)
            self._network = FastNetwork(policy, architecture, self._threads) if architecture else None
            self._watch = PolicyWatch(policy)
        elif self.is_watched:
            self._network.follow_weights()
        else:
            self._network.load_weights()
        return self._network
