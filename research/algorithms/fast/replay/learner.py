"""Does what `predict` and `train` do in SB3's SAC, TQC, TD3 and DQN, by kernels. It logs the same names."""

from collections.abc import Sequence
from math import ceil, inf, sqrt
from time import sleep
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

from research.algorithms.fast.architecture import is_plain_adam
from research.algorithms.fast.replay import passes
from research.algorithms.fast.replay.architecture import (
    Architecture,
    allocate_plan,
    allocate_workspace,
    architecture_of,
    move_into,
)
from research.algorithms.fast.replay.layout import (
    ACTOR,
    ACTOR_LOSS,
    CHUNK,
    CRITIC_LOSS,
    DQN,
    ENT_COEF,
    ENT_COEF_LOSS,
    HELPED,
    OPTIMISER,
    SAC,
    STEP,
    TD3,
    TOTALS,
    TQC,
    Updates,
)
from research.algorithms.sb3_private import (
    count_update,
    has_gradient_hooks,
    marks_of_modules,
    n_updates,
    set_learning_rates,
)
from research.compute.thread_pool import WORTH_SHARING_SECONDS, Job
from research.core.rows import Array, Observations

# So many numbers are sampled at once, at most.
_MOST_SAMPLED = 2**21
# Roughly how long a core takes for each trained weight and each transition of a minibatch.
_SECONDS_PER_USE = 2e-10
# The stages of a shorter minibatch take no longer than it does to pass their results between cores.
_SHORTEST_SHARED_SECONDS = 1e-4
_NAP_SECONDS = 1e-5


class FastLearner:
    """A model whose tensors lie in the kernels' memory, so that both see the same weights."""

    def __init__(self, model: Any, architecture: Architecture, threads: int) -> None:
        self._model = model
        self._architecture = architecture
        self._algorithm = architecture.algorithm
        self._plan = plan = allocate_plan(architecture, model.batch_size)
        self._counts = move_into(plan.memory, architecture)
        self._is_flat = isinstance(model.observation_space, spaces.Box)
        self._is_step = plan.tasks["stage"] == STEP
        n_weights = int((plan.layers["n_inputs"] * plan.layers["n_outputs"]).sum())
        self._seconds_per_minibatch = n_weights * plan.batch_size * _SECONDS_PER_USE
        self._threads = threads if self._seconds_per_minibatch >= _SHORTEST_SHARED_SECONDS else 1
        self._workspaces = [allocate_workspace(plan) for _ in range(self._threads)]
        self._updates: Updates | None = None
        self._job: Job | None = None
        # The norm of the trained weights after the last update, if there has been one.
        self.weights_norm = 0.0
        self._modules = list(model.policy.modules())
        self._parameters = list(model.policy.parameters())
        self._states = [optimiser.state for optimiser in architecture.optimisers]
        self._built_for = self._marks()

    def fits(self) -> bool:
        """Whether the model still has the layers, tensors and optimisers that this was built for."""
        return self._marks() == self._built_for

    def compile(self) -> None:
        """Calls both kernels on nothing, so that compiling them does not count as time spent on training."""
        nothing = np.zeros((0, 1), np.float32)
        passes.act(self._plan, self._workspaces[0], nothing, nothing)
        self._take_tasks(self._updates_from(nothing, []), 0, passes.UNTIL_DONE)

    def act(self, observations: Observations) -> Array:
        """Returns DQN's best actions, or the others' from -1 to 1. Those of SAC and TQC are sampled.

        It cannot act with gSDE, whose noise torch keeps from step to step.
        """
        if not self._is_flat:
            observations = self._features(obs_as_tensor(observations, self._model.device))
        inputs = np.array(observations, np.float32, order="C").reshape(len(observations), -1)
        shape = (len(inputs), self._plan.n_actions)
        is_sampled = self._algorithm in (SAC, TQC)
        actions = torch.randn(shape).numpy() if is_sampled else np.zeros(shape, np.float32)
        passes.act(self._plan, self._workspaces[0], inputs, actions)
        return actions

    def start(self, taus: Sequence[float]) -> None:
        """Samples a minibatch for each of the targets' moves, and leaves the learning to other threads.

        Until `finish`, nobody may read the weights. The replay buffer is free again.
        """
        most = max(1, _MOST_SAMPLED // (self._plan.batch_size * self._plan.noise))
        for first in range(0, len(taus), most):
            self.finish()
            some = taus[first : first + most]
            self._updates = updates = self._updates_from(self._sample(len(some)), some)
            if self._threads > 1 and len(some) * self._seconds_per_minibatch >= WORTH_SHARING_SECONDS:
                self._hand_over(updates)

    def finish(self) -> None:
        """Takes the tasks that are left, waits for the others, and logs."""
        if (updates := self._updates) is None:
            return
        self._take_tasks(updates, 0, passes.UNTIL_DONE)
        if self._job is not None:
            self._job.finish()
        self._updates = self._job = None
        self._record(updates)

    def _hand_over(self, updates: Updates) -> None:
        def help_with(_piece: int, thread: int) -> None:
            updates.counters[HELPED] = 1
            self._take_tasks(updates, thread, passes.UNTIL_TAKEN)

        self._job = Job(help_with, self._threads - 1)
        self._job.start(self._threads)
        # A helper needs the GIL to begin, and a game in Python would keep that from it.
        self._take_tasks(updates, 0, passes.UNTIL_HELPED)

    def _take_tasks(self, updates: Updates, thread: int, until: int) -> None:
        while not passes.take_tasks(self._plan, updates, self._workspaces[thread], until):
            sleep(_NAP_SECONDS)

    def _sample(self, n_minibatches: int) -> Array:
        """Draws the transitions of some minibatches and their noise, with the columns of `Plan`."""
        model = self._model
        count = n_minibatches * self._plan.batch_size
        columns = self._drawn_directly(count) if self._has_plain_buffer else self._drawn_by_sb3(count)
        if self._algorithm == TD3:
            noise = torch.randn(count, self._plan.n_actions).numpy() * model.target_policy_noise
            columns.append(noise.clip(-model.target_noise_clip, model.target_noise_clip))
        elif self._algorithm != DQN and not model.use_sde:
            columns.append(torch.randn(count, 2 * self._plan.n_actions).numpy())
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def _drawn_by_sb3(self, count: int) -> list[Array]:
        model = self._model
        drawn = model.replay_buffer.sample(count, env=model.get_vec_normalize_env())
        discounts = model.gamma if drawn.discounts is None else drawn.discounts.numpy()
        return [
            drawn.rewards.numpy(),
            (1 - drawn.dones.numpy()) * discounts,
            self._features(drawn.observations),
            drawn.actions.numpy(),
            self._features(drawn.next_observations),
        ]

    def _drawn_directly(self, count: int) -> list[Array]:
        """Draws the same from a plain buffer, without SB3's way through tensors."""
        buffer = self._model.replay_buffer
        rows = np.random.randint(buffer.size(), size=count)
        if buffer.n_envs > 1:
            rows = rows * buffer.n_envs + np.random.randint(buffer.n_envs, size=count)

        def drawn(column: Array) -> Array:
            return column.reshape(buffer.rewards.size, -1).take(rows, axis=0)

        has_ended = drawn(buffer.dones) * (1 - drawn(buffer.timeouts))
        return [
            drawn(buffer.rewards),
            (1 - has_ended) * self._model.gamma,
            drawn(buffer.observations),
            drawn(buffer.actions),
            drawn(buffer.next_observations),
        ]

    @property
    def _has_plain_buffer(self) -> bool:
        """Whether the buffer holds transitions just as the networks take them."""
        buffer = self._model.replay_buffer
        is_plain = type(buffer) is ReplayBuffer and not buffer.optimize_memory_usage
        return is_plain and self._is_flat and self._model.get_vec_normalize_env() is None

    def _features(self, observations: Any) -> Array:
        if self._is_flat:
            return observations.numpy().reshape(len(observations), -1)
        prepared = preprocess_obs(observations, self._model.observation_space)
        return self._architecture.extractor(prepared).numpy()

    def _updates_from(self, transitions: Array, taus: Sequence[float]) -> Updates:
        model = self._model
        plan = self._plan
        if taus:
            set_learning_rates(model, self._architecture.optimisers)
        optimisers = []
        for number, optimiser in enumerate(self._architecture.optimisers):
            options = optimiser.param_groups[0]
            max_norm = model.max_grad_norm if self._algorithm == DQN else inf
            delay = model.policy_delay if self._algorithm == TD3 and number == ACTOR else 1
            n_steps = int(self._counts[number][0])
            optimisers.append((options["lr"], *options["betas"], options["eps"], max_norm, n_steps, delay))
        n_targets = 1
        if self._algorithm == TQC:
            n_targets = model.critic.n_critics * (
                model.critic.n_quantiles - model.top_quantiles_to_drop_per_net
            )
        is_soft = self._algorithm in (SAC, TQC)
        log_std = self._architecture.log_std
        draws = np.zeros((len(taus), 0, 0), np.float32)
        if log_std is not None:
            draws = torch.randn(len(taus), *log_std.shape).numpy()
        return Updates(
            transitions=transitions,
            taus=np.array(taus, float),
            draws=draws,
            optimisers=np.array(optimisers, OPTIMISER),
            n_earlier=n_updates(model),
            n_targets=n_targets,
            fixed_temperature=float(model.ent_coef_tensor) if is_soft and plan.log_temperature < 0 else 0.0,
            target_entropy=float(model.target_entropy) if is_soft else 0.0,
            totals=np.zeros((len(taus), ceil(plan.batch_size / CHUNK), len(TOTALS))),
            counters=np.zeros(HELPED + 1, np.int64),
        )

    def _record(self, updates: Updates) -> None:
        """Counts the steps that were taken, and logs the means over them."""
        n_minibatches = len(updates.taus)
        before = updates.n_earlier
        n_steps = [
            (before + n_minibatches) // delay - before // delay
            for delay in updates.optimisers["delay"].tolist()
        ]
        for counts, taken in zip(self._counts, n_steps, strict=True):
            counts += taken
        count_update(self._model, n_minibatches)
        self.weights_norm = sqrt(self._plan.sums_of_squares[self._is_step].sum())

        totals = updates.totals.sum(axis=(0, 1)).tolist()
        record = self._model.logger.record
        record(
            "train/loss" if self._algorithm == DQN else "train/critic_loss",
            totals[CRITIC_LOSS] / n_minibatches,
        )
        if self._algorithm != DQN and n_steps[ACTOR]:
            record("train/actor_loss", totals[ACTOR_LOSS] / n_steps[ACTOR])
        if self._algorithm in (SAC, TQC):
            record("train/ent_coef", totals[ENT_COEF] / n_minibatches)
        if self._plan.log_temperature >= 0:
            record("train/ent_coef_loss", totals[ENT_COEF_LOSS] / n_minibatches)

    def _marks(self) -> list[Any]:
        """All that a callback may change and that this relies on, in a form that is quick to compare."""
        model = self._model
        holders = [model.policy] if self._algorithm == DQN else [model.policy.critic, model.policy.actor]
        optimisers = [*(holder.optimizer for holder in holders), getattr(model, "ent_coef_optimizer", None)]
        return [
            model.policy,
            model.batch_size,
            [(each, id(each.state), is_plain_adam(each)) for each in optimisers if each is not None],
            marks_of_modules(self._modules),
            has_gradient_hooks(self._parameters),
            list(map(Tensor.data_ptr, self._parameters)),
            [parameter.requires_grad for parameter in self._parameters],
        ]


class FastReplay:
    """Keeps a model's learner true to it.

    A run `is_watched` if it has callbacks, which may replace layers or hook them. Its game `may_overlap` with
    an update unless something reads the weights during a step.
    """

    def __init__(self, threads: int, *, is_watched: bool, may_overlap: bool) -> None:
        self._threads = threads
        self._is_watched = is_watched
        self.may_overlap = may_overlap
        self.learner: FastLearner | None = None

    def compile(self, model: Any) -> bool:
        """Compiles the kernels if they can compute the model, and returns whether they can.

        The learner itself is built for the first rollout, when any checkpoint has been loaded.
        """
        if (architecture := architecture_of(model)) is not None:
            FastLearner(model, architecture, 1).compile()
        return architecture is not None

    def learner_of(self, model: Any) -> FastLearner | None:
        """Returns the model's learner, or None if the kernels cannot compute it as it is now."""
        if self.learner is None or (self._is_watched and not self.learner.fits()):
            architecture = architecture_of(model)
            self.learner = FastLearner(model, architecture, self._threads) if architecture else None
        return self.learner
