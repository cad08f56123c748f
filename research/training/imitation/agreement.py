"""How closely a policy follows recorded episodes, beside a player who always does the same."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from research.recordings.actions import choices_in, numbers_in
from research.rows import Array
from research.training.imitation.demonstrations import Demonstrations
from research.training.imitation.policy_inputs import ordered_minibatches

BATCH_SIZE = 512


def measure_agreement(policy: Any, demonstrations: Demonstrations) -> dict[str, float]:
    """On the held-out episodes, if there are any. The constant player is the best one for those."""
    pieces = demonstrations.held_out if demonstrations.n_held_out else demonstrations.training
    predicted, recorded = _predicted_and_recorded(policy, demonstrations, pieces)
    space = policy.action_space
    agreement: dict[str, float] = {"held_out_episodes": demonstrations.n_held_out}
    if (choices := choices_in(recorded, space)).size:
        agreement["accuracy"] = float((choices_in(predicted, space) == choices).all(axis=1).mean())
        counts = np.unique(choices, axis=0, return_counts=True)[1]
        agreement["commonest_accuracy"] = float(counts.max() / len(choices))
    if (numbers := numbers_in(recorded, space)).size:
        agreement["error"] = float(np.sqrt(np.mean((numbers_in(predicted, space) - numbers) ** 2)))
        agreement["mean_action_error"] = float(np.sqrt(numbers.var(axis=0).mean()))
    return agreement


def account_of(agreement: Mapping[str, float]) -> str:
    count = agreement["held_out_episodes"]
    lines = [f"On {count} held-out episode(s):" if count else "On the same episodes, as none is held out:"]
    if "accuracy" in agreement:
        lines.append(
            f"  {agreement['accuracy']:.1%} of its choices are the recorded ones. "
            f"The commonest action would get {agreement['commonest_accuracy']:.1%}."
        )
    if "error" in agreement:
        lines.append(
            f"  Its numbers are off by {agreement['error']:.3g} (root mean square). "
            f"The mean action would be off by {agreement['mean_action_error']:.3g}."
        )
    return "\n".join(lines)


@torch.no_grad()
def _predicted_and_recorded(
    policy: Any, demonstrations: Demonstrations, pieces: Array
) -> tuple[Array, Array]:
    predicted, recorded = [], []
    for steps in demonstrations.steps_of(pieces):
        for seen, masking, actions in ordered_minibatches(policy, steps, BATCH_SIZE):
            best = policy.get_distribution(seen, **masking).get_actions(deterministic=True).cpu().numpy()
            best = best.reshape(actions.shape)
            predicted.append(policy.unscale_action(best) if policy.squash_output else best)
            recorded.append(actions)
    return np.concatenate(predicted), np.concatenate(recorded)
