"""`init_from`: a new run that begins with another's weights."""

from stable_baselines3.common.base_class import BaseAlgorithm

from research.algorithms.weights import get_weights, set_weights
from research.backends.opponents.mapping import lineup_of
from research.config.parse import Config
from research.envs.adapter import Sb3Adapter
from research.envs.state import load_learned_where_saved
from research.errors import UserError, warn
from research.evaluation.players import load_player
from research.runs.migration import upgraded_weights
from research.runs.sources import find_policy


def start_from(config: Config, path: str, model: BaseAlgorithm, envs: Sb3Adapter) -> None:
    source = find_policy(path, "init_from", trust_zip=config.run.trust_zip)
    if source.kinds:
        source = source.of_kind(lineup_of(envs.stack).kind or "", "init_from")
    if source.run is not None:
        checkpoint = source.checkpoint
        set_weights(model.policy, checkpoint["policy"], source.label)
        for label in load_learned_where_saved(envs.stack, checkpoint["wrappers"]):
            warn(f"{source.label} has no state for wrappers.{label}, which starts afresh.")
        return
    policy = load_player(source, config).policy
    set_weights(model.policy, upgraded_weights(get_weights(policy), config.values), source.label)
    # The weights show neither of these.
    if getattr(policy, "standardises", False):
        raise UserError(
            f"{source.label} standardises its observations. Start from the run that it was exported from."
        )
    theirs, own = (getattr(network, "activation_fn", None) for network in (policy, model.policy))
    if theirs and theirs is not own:
        raise UserError(
            f"{source.label} has the activation {theirs.__name__}. Set policy.activation to match."
        )
