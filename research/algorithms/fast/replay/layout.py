"""Where an off-policy learner's numbers lie, and the tasks that an update is cut into."""

from typing import NamedTuple, cast

import numpy as np

from research.algorithms.fast.vectors import LANES
from research.core.rows import Array

DQN, TD3, SAC, TQC = range(4)
# So many samples go through the layers together, and so many units' gradients are found together.
# With one vector for each unit, a layer's inputs stay in the CPU's first cache.
CHUNK = LANES

# The rows of `Plan.memory`, which are laid out alike.
WEIGHTS, TARGETS, MEANS, SQUARES, GRADIENTS = range(5)
# The first columns of a transition. `Plan` has the places of the others.
# They are NumPy's integers, since Numba compiles a kernel anew for each of Python's that it is given.
REWARD, DISCOUNT, OBSERVATION = cast("list[int]", np.arange(3))
# What an update logs.
TOTALS = CRITIC_LOSS, ACTOR_LOSS, ENT_COEF, ENT_COEF_LOSS, LOG_PROB = range(5)
# DQN's one network counts as a critic.
CRITICS, ACTOR, TEMPERATURE = range(3)
# The stages in which an optimiser's tasks come. Each waits until the one before is done.
FIND_DELTAS, FIND_GRADIENTS, STEP = range(3)
# The entries of `Updates.counters`, each on a cache line of its own.
TAKEN, DONE, HELPED = range(0, 24, 8)

LAYER = np.dtype(
    [
        ("activation", np.int64),
        ("n_inputs", np.int64),
        ("n_outputs", np.int64),
        # Places in a row of `Plan.memory`.
        ("weights", np.int64),
        ("bias", np.int64),
        # The first row of its outputs in a workspace.
        ("outputs", np.int64),
        # Places in `Plan.kept`. The inputs have a row for each sample, and the deltas one for each unit.
        ("kept_inputs", np.int64),
        ("kept_deltas", np.int64),
        # How far apart those rows lie.
        ("inputs_stride", np.int64),
        ("deltas_stride", np.int64),
    ]
)

TASK = np.dtype(
    [
        ("stage", np.int64),
        ("optimiser", np.int64),
        # How many tasks come before its stage.
        ("after", np.int64),
        # By its stage, a range of samples, of a layer's units, or of weights.
        ("start", np.int64),
        ("stop", np.int64),
        # The layer whose gradients it finds, or -1 for gSDE's deviations.
        ("layer", np.int64),
    ]
)

OPTIMISER = np.dtype(
    [
        ("learning_rate", np.float64),
        ("beta1", np.float64),
        ("beta2", np.float64),
        ("epsilon", np.float64),
        ("max_norm", np.float64),
        # The steps that it has taken so far. It takes one on every `delay`th minibatch.
        ("n_steps", np.int64),
        ("delay", np.int64),
    ]
)


class Plan(NamedTuple):
    """A learner's networks. Each thread also has a workspace, with a column for each sample of a chunk."""

    algorithm: int
    # A `LAYER` for each layer. The actor and the critics, with a row for each, are views of it.
    layers: Array
    actor: Array
    critics: Array
    # A `TASK` for each piece of the work on one minibatch.
    tasks: Array
    memory: Array
    # What the layers' gradients are made of, for the whole minibatch.
    kept: Array
    # A row of as many as the widest layer has inputs.
    zeros: Array
    # For each task, the sum of the squares of the gradients or of the weights that it left.
    sums_of_squares: Array
    batch_size: int
    n_actions: int
    # The place of the temperature's logarithm in a row of `memory`, or -1 if that is not learned.
    log_temperature: int
    # Likewise that of gSDE's log deviations, and the place in `kept` of their gradients for each chunk.
    log_std: int
    kept_log_std: int
    # Under gSDE, the means of actions are clamped to this.
    largest_mean: float
    # Columns of a transition, and so rows of a workspace. The next action begins as its noise.
    action: int
    next_observation: int
    next_action: int
    noise: int
    # Further rows of a workspace.
    variance: int
    log_prob: int
    targets: int
    action_deltas: int
    spare: tuple[int, int]


class Updates(NamedTuple):
    """Some minibatches in a row."""

    # A row for each transition. The minibatches take turns, so each has its share of a sample's every part.
    transitions: Array
    # How far the targets move after each.
    taus: Array
    # For each, gSDE's standard normal numbers: a row for each hidden unit, or none without gSDE.
    draws: Array
    # An `OPTIMISER` for each.
    optimisers: Array
    # How many minibatches came before these.
    n_earlier: int
    # How many of the critics' lowest values make the targets.
    n_targets: int
    fixed_temperature: float
    target_entropy: float
    # The `TOTALS` of each chunk of each minibatch.
    totals: Array
    counters: Array
