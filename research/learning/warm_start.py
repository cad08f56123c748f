"""`init_from`: a new run that begins with another's weights."""

from stable_baselines3.common.base_class import BaseAlgorithm

from research.config.parse import Config
from research.envs.adapter import Sb3Adapter
from research.envs.state import adopt_learned
from research.errors import UserError
from research.learning.players import load_player
from research.learning.snapshot import set_weights, to_arrays
from research.runs.sources import find_policy


def start_from(config: Config, path: str, model: BaseAlgorithm, envs: Sb3Adapter) -> None:
    source = find_policy(path, "init_from", trust_zip=config.run.trust_zip)
    if source.run is not None:
        checkpoint = source.load()
        set_weights(model, checkpoint["policy"], source.label)
        adopt_learned(envs.stack, checkpoint["wrappers"], frozen=False)
        return
    policy = load_player(source, config).policy
    set_weights(model, to_arrays(policy.state_dict()), source.label)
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
