"""The two kernels that Python calls: one acts, and one works through the tasks of some minibatches.

Any number of threads may take tasks, and join or leave at any time. No task's result depends on who took it,
and sums over tasks are added in the tasks' order, so the weights do not depend on the threads at all.
"""

from math import exp, sqrt
from typing import Any

from research.algorithms.fast.products import matrix
from research.algorithms.fast.replay import losses, sde
from research.algorithms.fast.replay.layers import (
    backward,
    copy_transposed,
    find_gradients,
    forward,
    outputs_of,
    rows_of,
    step,
)
from research.algorithms.fast.replay.layout import (
    ACTOR,
    ACTOR_LOSS,
    CHUNK,
    CRITIC_LOSS,
    CRITICS,
    DONE,
    DQN,
    ENT_COEF,
    ENT_COEF_LOSS,
    FIND_DELTAS,
    FIND_GRADIENTS,
    GRADIENTS,
    HELPED,
    LOG_PROB,
    OBSERVATION,
    TAKEN,
    TARGETS,
    TD3,
    TEMPERATURE,
    WEIGHTS,
    Plan,
    Updates,
)
from research.compute.atomics import atomic_add, atomic_load, compare_and_swap
from research.compute.kernels import lean_kernel
from research.core.rows import Array

# When a thread leaves: once others have come, once no task is left to take, or once all are done.
UNTIL_HELPED, UNTIL_TAKEN, UNTIL_DONE = range(3)
# A thread that has looked for a task so often, for some 0.2 ms, gives up its core. Its partner may need one.
_PATIENCE = 50_000


@lean_kernel
def act(plan: Plan, work: Array, observations: Array, actions: Array) -> None:
    """Fills in `actions`, from -1 to 1 or as DQN's choice. They hold the noise to begin with."""
    n_inputs = observations.shape[1]
    for first in range(0, len(observations), CHUNK):
        n_samples = min(CHUNK, len(observations) - first)
        chosen = rows_of(work, plan.action, plan.n_actions)
        copy_transposed(observations[first:], rows_of(work, OBSERVATION, n_inputs), n_inputs, n_samples)
        copy_transposed(actions[first:], chosen, plan.n_actions, n_samples)
        forward(plan.actor, plan.memory[WEIGHTS], OBSERVATION, work)
        losses.choose_actions(plan, work, plan.action, plan.action, n_samples)
        copy_transposed(chosen, actions[first:], n_samples, plan.n_actions)


@lean_kernel
def take_tasks(plan: Plan, updates: Updates, work: Array, until: int) -> bool:
    """Takes tasks in their order as they become ready. Returns False if it has waited in vain for long."""
    counters = updates.counters
    n_tickets = len(plan.tasks) * len(updates.taus)
    waits = 0
    while waits < _PATIENCE:
        n_done = atomic_load(counters, DONE)
        ticket = atomic_load(counters, TAKEN)
        if n_done == n_tickets or (until == UNTIL_TAKEN and ticket == n_tickets):
            return True
        if until == UNTIL_HELPED and atomic_load(counters, HELPED):
            return True
        minibatch = ticket // len(plan.tasks)
        number = ticket - minibatch * len(plan.tasks)
        is_ready = ticket < n_tickets and n_done >= ticket - number + plan.tasks[number].after
        if is_ready and compare_and_swap(counters, TAKEN, ticket, ticket + 1):
            _do_task(plan, updates, work, minibatch, number)
            atomic_add(counters, DONE, 1)
            waits = 0
        waits += 1
    return False


@lean_kernel
def _do_task(plan: Plan, updates: Updates, work: Array, minibatch: int, number: int) -> None:
    task = plan.tasks[number]
    optimiser = updates.optimisers[task.optimiser]
    count = updates.n_earlier + minibatch + 1
    if count % optimiser.delay:
        return
    totals = updates.totals[minibatch]
    if task.stage == FIND_DELTAS:
        n_samples = task.stop - task.start
        # As a matrix whose rows hold a transition of each minibatch, from this minibatch's column on.
        n_columns = updates.transitions.shape[1]
        stride = len(updates.taus) * n_columns
        mine = matrix(updates.transitions, task.start * stride + minibatch * n_columns, n_samples, stride)
        copy_transposed(mine, work, n_columns, n_samples)
        if task.optimiser == CRITICS:
            _through_critics(plan, updates, work, task, updates.draws[minibatch], totals[task.start // CHUNK])
        else:
            _through_actor(plan, updates, work, task, updates.draws[minibatch], totals[task.start // CHUNK])
    elif task.stage == FIND_GRADIENTS and task.optimiser == TEMPERATURE:
        log_prob = 0.0
        for chunk in range(len(totals)):
            log_prob += totals[chunk, LOG_PROB]
        plan.memory[GRADIENTS, plan.log_temperature] = -(log_prob + updates.target_entropy)
    elif task.stage == FIND_GRADIENTS and task.layer < 0:
        sde.find_gradients(plan)
    elif task.stage == FIND_GRADIENTS:
        plan.sums_of_squares[number] = find_gradients(
            plan.layers[task.layer], task.start, task.stop, plan, work
        )
    else:
        n_steps = optimiser.n_steps + count // optimiser.delay - updates.n_earlier // optimiser.delay
        # As torch's `clip_grad_norm_` has it.
        scale = optimiser.max_norm / (_gradient_norm(plan, task) + 1e-6)
        moves_target = task.optimiser == CRITICS
        if plan.algorithm == TD3:  # Both of its targets move when its actor learns.
            moves_target = count % updates.optimisers[ACTOR].delay == 0
        tau = updates.taus[minibatch] if moves_target else 0.0
        plan.sums_of_squares[number] = step(
            optimiser, n_steps, scale, tau, plan.memory, task.start, task.stop
        )


@lean_kernel
def _through_critics(
    plan: Plan, updates: Updates, work: Array, task: Any, draws: Array, totals: Array
) -> None:
    n_samples = task.stop - task.start
    weights = plan.memory[WEIGHTS]
    targets = plan.memory[TARGETS]
    if plan.algorithm != DQN:
        forward(plan.actor, targets if plan.algorithm == TD3 else weights, plan.next_observation, work)
        sde.find_noise(plan, work, draws, plan.next_action)
        losses.choose_actions(plan, work, plan.next_action, plan.next_action, n_samples)
    for critic in range(len(plan.critics)):
        forward(plan.critics[critic], targets, plan.next_observation, work)
    losses.find_targets(plan, work, updates.n_targets, _temperature(plan, updates), n_samples)
    for critic in range(len(plan.critics)):
        layers = plan.critics[critic]
        forward(layers, weights, OBSERVATION, work)
        values = outputs_of(layers[-1], work)
        totals[CRITIC_LOSS] += losses.critic_loss(plan, work, values, updates.n_targets, n_samples)
        backward(layers, plan, work, task.start, task.optimiser == CRITICS)


@lean_kernel
def _through_actor(plan: Plan, updates: Updates, work: Array, task: Any, draws: Array, totals: Array) -> None:
    n_samples = task.stop - task.start
    weights = plan.memory[WEIGHTS]
    temperature = _temperature(plan, updates)
    n_critics = 1 if plan.algorithm == TD3 else len(plan.critics)
    forward(plan.actor, weights, OBSERVATION, work)
    sde.find_noise(plan, work, draws, plan.noise)
    losses.choose_actions(plan, work, plan.noise, plan.action, n_samples)
    for critic in range(n_critics):
        forward(plan.critics[critic], weights, OBSERVATION, work)
    value = losses.judge_actions(plan, work, n_critics, n_samples)

    rows_of(work, plan.action_deltas, plan.n_actions)[:] = 0
    for critic in range(n_critics):
        backward(plan.critics[critic], plan, work, task.start, task.optimiser == CRITICS)
    losses.through_actions(plan, work, temperature, n_samples)
    sde.through_noise(plan, work, draws, task.start, n_samples)
    backward(plan.actor, plan, work, task.start, task.optimiser == ACTOR)

    share = n_samples / plan.batch_size
    for sample in range(n_samples):
        totals[LOG_PROB] += work[plan.log_prob, sample] / plan.batch_size
    totals[ACTOR_LOSS] = temperature * totals[LOG_PROB] - value
    totals[ENT_COEF] = temperature * share
    if plan.log_temperature >= 0:
        totals[ENT_COEF_LOSS] = -weights[plan.log_temperature] * (
            totals[LOG_PROB] + share * updates.target_entropy
        )


@lean_kernel
def _temperature(plan: Plan, updates: Updates) -> float:
    if plan.log_temperature < 0:
        return updates.fixed_temperature
    return exp(plan.memory[WEIGHTS, plan.log_temperature])


@lean_kernel
def _gradient_norm(plan: Plan, task: Any) -> float:
    """The norm of the gradients that the stage before this task's has found."""
    total = 0.0
    for earlier in range(plan.tasks[task.after - 1].after, task.after):
        total += plan.sums_of_squares[earlier]
    return sqrt(total)
