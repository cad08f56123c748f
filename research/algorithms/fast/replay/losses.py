"""What lies between the networks: actions, targets, and the losses' deltas, for the samples of one chunk.

A delta is written over the output that it belongs to. Losses are SB3's, as shares of the minibatch's mean.
"""

from math import log, pi
from typing import Any

import numpy as np
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN

from research.algorithms.fast.replay.layers import outputs_of, rows_of
from research.algorithms.fast.replay.layout import DISCOUNT, DQN, REWARD, TD3, TQC, Plan
from research.compute.kernels import lean_kernel, view_kernel
from research.core.rows import Array

_HALF, _ONE = np.float32(0.5), np.float32(1)
_LOWEST_LOG_STD, _HIGHEST_LOG_STD = np.float32(LOG_STD_MIN), np.float32(LOG_STD_MAX)
_LOG_SQRT_TAU = log(2 * pi) / 2
# SB3 adds this to the slope of tanh before it takes the logarithm.
_SQUASH_EPSILON = 1e-6


@lean_kernel
def _clamped(value: Any, low: Any, high: Any) -> Any:
    """Clamps a value. A NaN stays one."""
    value = low if value < low else value
    return high if value > high else value


@lean_kernel
def choose_actions(plan: Plan, work: Array, noise_row: int, action_row: int, n_samples: int) -> None:
    """Makes actions from the actor's outputs and the noise, and under SAC and TQC their log-probabilities."""
    outputs = outputs_of(plan.actor[-1], work)
    noises = rows_of(work, noise_row, plan.n_actions)
    actions = rows_of(work, action_row, plan.n_actions)
    for sample in range(n_samples):
        log_prob = 0.0
        if plan.algorithm == DQN:
            actions[0, sample] = _best(outputs, sample)
            continue
        for dimension in range(plan.n_actions):
            mean = outputs[dimension, sample]
            noise = noises[dimension, sample]
            if plan.algorithm == TD3:
                action = _clamped(np.tanh(mean) + noise, -_ONE, _ONE)
            else:
                if plan.log_std < 0:
                    log_std = outputs[plan.n_actions + dimension, sample]
                    log_std = _clamped(log_std, _LOWEST_LOG_STD, _HIGHEST_LOG_STD)
                    std = np.exp(log_std)
                else:
                    mean = np.float32(_clamped(float(mean), -plan.largest_mean, plan.largest_mean))
                    std = np.sqrt(work[plan.variance + dimension, sample])
                    log_std = np.log(std)
                    noise /= std
                action = np.tanh(mean + std * noise)
                log_prob -= noise * noise / 2 + log_std + _LOG_SQRT_TAU
                log_prob -= np.log(np.float32(1.0 - action * action + _SQUASH_EPSILON))
            actions[dimension, sample] = action
        work[plan.log_prob, sample] = log_prob


@lean_kernel
def _best(values: Array, sample: int) -> int:
    best = 0
    for action in range(1, len(values)):
        if values[action, sample] > values[best, sample]:
            best = action
    return best


@lean_kernel
def through_actions(plan: Plan, work: Array, temperature: float, n_samples: int) -> None:
    """Finds the deltas of the actor's outputs and of gSDE's noise, from its actions' and its entropy."""
    outputs = outputs_of(plan.actor[-1], work)
    log_prob_delta = temperature / plan.batch_size
    for dimension in range(plan.n_actions):
        for sample in range(n_samples):
            action = work[plan.action + dimension, sample]
            slope = 1.0 - action * action
            delta = work[plan.action_deltas + dimension, sample] * slope
            if plan.algorithm != TD3:
                delta += log_prob_delta * 2 * action * slope / (slope + _SQUASH_EPSILON)
            noise = work[plan.noise + dimension, sample]
            if plan.log_std >= 0:
                variance = work[plan.variance + dimension, sample]
                work[plan.noise + dimension, sample] = delta - log_prob_delta * noise / variance
                variance_delta = log_prob_delta * (noise * noise / variance - 1) / (2 * variance)
                work[plan.variance + dimension, sample] = variance_delta
                delta *= abs(outputs[dimension, sample]) < plan.largest_mean
            elif plan.algorithm != TD3:
                log_std = outputs[plan.n_actions + dimension, sample]
                log_std_delta = 0.0
                if _LOWEST_LOG_STD <= log_std <= _HIGHEST_LOG_STD:
                    log_std_delta = delta * np.exp(log_std) * noise - log_prob_delta
                outputs[plan.n_actions + dimension, sample] = log_std_delta
            outputs[dimension, sample] = delta


@lean_kernel
def find_targets(plan: Plan, work: Array, n_targets: int, temperature: float, n_samples: int) -> None:
    """Makes targets of the target critics' outputs: DQN's highest, or the others' `n_targets` lowest."""
    n_outputs = plan.critics[0, -1].n_outputs
    targets = rows_of(work, plan.targets, len(plan.critics) * n_outputs)
    sign = -_ONE if plan.algorithm == DQN else _ONE
    for critic in range(len(plan.critics)):
        outputs = outputs_of(plan.critics[critic, -1], work)
        for output in range(n_outputs):
            for sample in range(n_samples):
                targets[critic * n_outputs + output, sample] = sign * outputs[output, sample]

    # Each further value passes the kept ones, and leaves with the highest. Their order does not matter.
    for further in range(n_targets, len(targets)):
        passing = targets[further]
        for row in range(n_targets):
            kept = targets[row]
            for sample in range(n_samples):
                one, other = kept[sample], passing[sample]
                kept[sample] = other if other < one else one
                passing[sample] = one if other < one else other

    for row in range(n_targets):
        for sample in range(n_samples):
            future = sign * targets[row, sample] - np.float32(temperature) * work[plan.log_prob, sample]
            targets[row, sample] = work[REWARD, sample] + work[DISCOUNT, sample] * future


@lean_kernel
def critic_loss(plan: Plan, work: Array, values: Array, n_targets: int, n_samples: int) -> float:
    """Returns one critic's loss, and writes the deltas over its `values`."""
    if plan.algorithm == TQC:
        return _quantile_loss(plan, work, values, n_targets, n_samples)
    targets = work[plan.targets]
    weight = (2 if plan.algorithm == TD3 else 1) / plan.batch_size
    loss = 0.0
    for sample in range(n_samples):
        chosen = int(work[plan.action, sample]) if plan.algorithm == DQN else 0
        error = values[chosen, sample] - targets[sample]
        slope = _clamped(error, -_ONE, _ONE) if plan.algorithm == DQN else error
        loss += _huber(error, slope)
        for output in range(len(values)):
            values[output, sample] = weight * slope if output == chosen else 0
    return weight * loss


@view_kernel
def _huber(error: Any, slope: Any) -> Any:
    """Huber's loss, from its slope at that error. With an unclamped slope it is half the squared error."""
    return slope * (error - _HALF * slope)


@lean_kernel
def _quantile_loss(plan: Plan, work: Array, values: Array, n_targets: int, n_samples: int) -> float:
    weight = 1 / (plan.batch_size * len(plan.critics) * len(values) * n_targets)
    slopes = work[plan.spare[0]]
    losses = work[plan.spare[1]]
    losses[:] = 0
    for quantile in range(len(values)):
        level = np.float32((quantile + 0.5) / len(values))
        estimates = values[quantile]
        slopes[:] = 0
        for row in range(n_targets):
            targets = work[plan.targets + row]
            for sample in range(n_samples):
                error = estimates[sample] - targets[sample]
                slope = _clamped(error, -_ONE, _ONE)
                side = _ONE - level if error > 0 else level
                slopes[sample] += side * slope
                losses[sample] += side * _huber(error, slope)
        for sample in range(n_samples):
            estimates[sample] = np.float32(weight) * slopes[sample]
    loss = 0.0
    for sample in range(n_samples):
        loss += losses[sample]
    return weight * loss


@lean_kernel
def judge_actions(plan: Plan, work: Array, n_critics: int, n_samples: int) -> float:
    """Returns the value of the actor's actions: TQC's mean, or the lowest of the first `n_critics`.

    The critics' outputs become the deltas of a loss that falls as this value rises.
    """
    n_outputs = plan.critics[0, -1].n_outputs
    weight = 1 / (plan.batch_size * (n_critics * n_outputs if plan.algorithm == TQC else 1))
    total = 0.0
    for sample in range(n_samples):
        lowest = 0
        for critic in range(1, n_critics):
            if (
                work[plan.critics[critic, -1].outputs, sample]
                < work[plan.critics[lowest, -1].outputs, sample]
            ):
                lowest = critic
        for critic in range(n_critics):
            values = outputs_of(plan.critics[critic, -1], work)
            share = weight if plan.algorithm == TQC or critic == lowest else 0.0
            for output in range(n_outputs):
                total += share * values[output, sample]
                values[output, sample] = -share
    return total
