"""A torch policy's twin, which the kernels compute, and what keeps it true to the policy."""

from collections.abc import Callable
from functools import cached_property
from time import perf_counter
from typing import Any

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
from research.algorithms.fast.memory import FastGru
from research.algorithms.fast.products import transpose
from research.compute.thread_pool import Job, piece_of, pieces_for, share_out
from research.core.contract import SlotWork
from research.core.rows import Array, Observations, parts_of
from research.policies.memory import Remembered

# Roughly how many weights a core applies in a second. Going by a clock would round sums differently each run.
USES_PER_SECOND = 5e10
# A piece that goes on through the engine costs this many times as much to hand out. So a thread gets several
# only if they are this long.
_STAGED_OVERHEAD = 3
_STAGED_PIECE_SECONDS = 4e-3
_NO_MASKS = np.zeros((0, 0), bool)
_NO_FLOATS = np.zeros((0, 0), np.float32)
_NO_BYTES = np.zeros((0, 0), np.uint8)
_NO_ROWS = np.arange(0)
_NO_RESULTS = (_NO_FLOATS, _NO_FLOATS.ravel(), _NO_FLOATS.ravel())
_READ_AS_THEY_ARE = (np.dtype(np.float32), np.dtype(np.uint8))


class FastNetwork:
    """A policy's twin. It computes with a copy of the weights, which `load_weights` renews."""

    def __init__(self, policy: Any, architecture: Architecture, threads: int) -> None:
        self.threads = threads
        self._policy = policy
        self._architecture = architecture
        self.arrays = network = allocate_network(architecture, policy.action_space)
        # One for each thread, made when that first takes part.
        self._workspaces = {0: allocate_workspace(network)}
        self.weights = network.weights
        # A row like `weights` for each piece of a minibatch.
        self.piece_gradients = aligned_zeros(len(self.weights))[None]
        self.layers = np.concatenate([network.actor, network.critic, network.gru])
        # The actor's head need not be transposed while few actions are legal.
        self._all_but_head = np.delete(self.layers, len(network.actor) - 1)
        self._places = self._find_places()
        self.parameters, self._weights_by_parameter = zip(*self.by_parameter(self.weights), strict=True)
        sizes = self.layers["n_inputs"] * self.layers["n_outputs"]
        sizes[: len(network.actor)] *= network.n_cells
        self.seconds_per_sample = int(sizes.sum()) / USES_PER_SECOND
        # How long the work that last followed `act` on its threads took.
        self._later_seconds_per_sample = 0.0
        self.gru = FastGru(network) if architecture.gru else None
        self._is_flat = isinstance(policy.observation_space, spaces.Box)
        self._n_channels = (architecture.gru or architecture.actor)[0].linear.in_features
        self._is_gaussian = architecture.log_std is not None
        self._action_size = self._workspaces[0].actions.shape[1]
        self._action_shape = policy.action_space.shape
        # Whether the critic can be computed without the actor.
        self._critic_stands_alone = not (network.pools or architecture.gru)
        self._valuing: Job | None = None
        self.load_weights()

    @property
    def gradients(self) -> Array:
        """The gradients of the last minibatch, laid out like `weights`."""
        return self.piece_gradients[0]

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
        if self.gru is not None:
            dtype = self._policy.observation_space.dtype if self.reads_as_given else np.float32
            self.gru.compile(np.dtype(dtype))
        self._act_on(0, _NO_FLOATS, self.masking(None, _NO_ROWS), _NO_FLOATS, _chunks(0, 0), _NO_RESULTS)

    def load_weights(self) -> None:
        self._sources = [parameter.detach().numpy().data for parameter in self.parameters]
        for source, place in zip(self._sources, self._weights_by_parameter, strict=True):
            place[:] = source
        transpose(self._all_but_head, self.weights, self.arrays.transposed)
        self._head_is_stale = True
        # Where torch's weights lay when they were last followed, and their bytes.
        self._followed: tuple[list[int], list[bytearray]] = [], []

    def store_weights(self) -> None:
        """Gives torch the weights."""
        for parameter, place in zip(self.parameters, self._weights_by_parameter, strict=True):
            parameter.detach().numpy()[:] = place

    def follow_weights(self) -> None:
        """Loads the weights if anyone has changed them. Torch's counters miss a change through `data`."""
        addresses = list(map(Tensor.data_ptr, self.parameters))
        if self._followed != (addresses, self._sources):
            self.load_weights()
            self._followed = addresses, list(map(bytearray, self._sources))

    def note_steps(self, *, skipped_head: bool) -> None:
        """Takes note that a kernel has changed `weights`, and perhaps not transposed the actor's head."""
        self._head_is_stale |= skipped_head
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
        With `then`, the values are ready only after `finish_values`: helpers find them meanwhile.
        """
        features = inputs = self.inputs_from(_observations_in(seen))
        count = len(inputs) // self.arrays.n_cells
        if self.gru is not None:
            assert isinstance(seen, Remembered)
            memories = _plain(seen.memory.numpy(), np.float32, self.gru.size)
            features = np.empty((count, self._n_channels + self.gru.size), np.float32)
            seen.next_memory = torch.from_numpy(features[:, self._n_channels :])
        masking = self.masking(masks, np.arange(0 if masks is None else count))
        draws = self._draws(count, deterministic)
        drawn = np.empty(draws.shape, np.float32)
        chosen = np.empty(draws.shape, np.float32 if self._is_gaussian else np.int64)
        actions = chosen.reshape(count, *self._action_shape)
        log_probs = np.empty(count, np.float32)
        values = np.empty(count if with_values else 0, np.float32)
        later = then(actions) if then else None
        n_pieces = min(count, self._pieces_to_act_on(count, is_staged=later is not None))
        postpones_values = later is not None and n_pieces > 1 and self._critic_stands_alone
        # The first thread gets more rows. It would wait for the others, where those have values to find.
        extra = count // (2 * n_pieces**2) if postpones_values else 0
        ends = [0, *(extra + piece_of(count - extra, piece, n_pieces).stop for piece in range(n_pieces))]
        out = drawn, log_probs, values[:0] if postpones_values else values

        def act_on(piece: int, thread: int) -> None:
            some = slice(ends[piece], ends[piece + 1])
            if first:
                first(some)
            if self.gru is not None:
                self.gru.step(inputs, memories, some, features, thread)
            self._act_on(thread, features, masking, draws, _chunks(some.start, some.stop), out)
            chosen[some] = drawn[some]
            if later:
                started = perf_counter()
                later(some)
                self._later_seconds_per_sample = (perf_counter() - started) / (some.stop - some.start)

        if postpones_values:
            acting = Job(act_on, n_pieces)
            acting.start(min(n_pieces, self.threads))
            self._start_values(features, values)
            acting.finish()
        else:
            share_out(act_on, n_pieces, self.threads)
        return actions, log_probs, values

    def finish_values(self) -> None:
        """Helps with the values that `act` has postponed, until they are all there."""
        valuing, self._valuing = self._valuing, None
        if valuing is not None:
            valuing.finish()

    def values(self, seen: Observations | Remembered) -> Array:
        """Returns the critic's values."""
        count = len(next(iter(parts_of(_observations_in(seen)).values())))
        if self._critic_stands_alone:
            values = np.empty(count, np.float32)
            self._start_values(self.inputs_from(seen), values)
            self.finish_values()
            return values
        # With no legal action, a wide head costs next to nothing.
        nothing_legal = None if self._is_gaussian else np.zeros((count, len(self.arrays.places)), bool)
        _, _, values = self.act(seen, nothing_legal, deterministic=True)
        return values

    def _pieces_to_act_on(self, count: int, *, is_staged: bool) -> int:
        if not is_staged:
            return pieces_for(count * self.seconds_per_sample, self.threads)
        seconds = count * (self.seconds_per_sample + self._later_seconds_per_sample)
        most = self.threads * max(1, int(seconds / self.threads / _STAGED_PIECE_SECONDS))
        return min(pieces_for(seconds / _STAGED_OVERHEAD, self.threads), most)

    def _start_values(self, inputs: Array, values: Array) -> None:
        """Lets the helpers fill in `values`, chunk by chunk, once they have nothing else to do."""
        self.finish_values()
        chunks = _chunks(0, len(values))
        out = _NO_FLOATS, _NO_FLOATS.ravel(), values
        threads = min(pieces_for(len(values) * self.seconds_per_sample, self.threads), self.threads)

        def take_chunks(_piece: int, thread: int) -> None:
            self._act_on(thread, inputs, (_NO_MASKS, False), _NO_FLOATS, chunks, out)

        self._valuing = Job(take_chunks, threads)
        self._valuing.start(threads)

    def _act_on(
        self, thread: int, inputs: Array, masking: Any, draws: Array, chunks: Array, out: Any
    ) -> None:
        masks, few_are_legal = masking
        work = self.workspace(thread)
        passes.act(self.arrays, work, by_dtype(inputs), masks, few_are_legal, draws, chunks, out)

    def workspace(self, thread: int) -> Any:
        if thread not in self._workspaces:
            self._workspaces[thread] = allocate_workspace(self.arrays)
        return self._workspaces[thread]

    @cached_property
    def reads_as_given(self) -> bool:
        return self._is_flat and self._policy.observation_space.dtype in _READ_AS_THEY_ARE

    def inputs_from(self, observations: Observations) -> Array:
        if not self._is_flat:
            policy = self._policy
            tensors = obs_as_tensor(observations, policy.device)
            observations = BaseModel.extract_features(policy, tensors, policy.features_extractor).numpy()
        as_given = self.reads_as_given and observations.dtype in _READ_AS_THEY_ARE
        return _plain(observations, observations.dtype if as_given else np.float32, self._n_channels)

    def masking(self, masks: Array | None, rows: Array) -> tuple[Array, bool]:
        """The masks as the kernels take them, and whether the head is to compute legal actions alone."""
        masks = _NO_MASKS if masks is None else _plain(masks, bool, len(self.arrays.places))
        is_sparse = len(masks) > 0 and not self.arrays.pools and heads.few_are_legal(masks, rows)
        if not is_sparse and self._head_is_stale:
            transpose(self.arrays.actor[-1:], self.weights, self.arrays.transposed)
            self._head_is_stale = False
        return masks, is_sparse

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
        for (linear, _), layer in zip(denses, self.layers, strict=True):
            steps = (1, layer["output_width"]) if layer["is_first"] else (layer["input_width"], 1)
            places.append((linear.weight, layer["weights"], steps))
            places.append((linear.bias, layer["bias"], (1,)))
        if architecture.log_std is not None:
            places.append((architecture.log_std, self.arrays.log_std, (1,)))
        return places


def _chunks(start: int, stop: int) -> Array:
    """The counters from which `passes.act` takes the rows from `start` to `stop`."""
    return np.array([start, stop], np.int64)


def _observations_in(seen: Observations | Remembered) -> Observations:
    return seen.observations if isinstance(seen, Remembered) else seen


def by_dtype(rows: Array) -> passes.Inputs:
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
