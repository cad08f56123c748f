"""`init_from`: a new run that begins with another's weights, and sees the game as those did."""

from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm

from research.algorithms.weights import get_weights, set_weights
from research.backends.opponents.mapping import lineup_of
from research.config.parse import Config
from research.contract import Wrapper, wrappers_of
from research.envs.adapter import Sb3Adapter
from research.envs.state import label_of, load_learned_where_saved
from research.errors import UserError, warn
from research.evaluation.players import load_player
from research.runs.migration import upgraded_weights
from research.runs.sources import Source, find_policy
from research.runs.zip_statistics import statistics_of
from research.wrappers.normalize import Normalize


def start_from(config: Config, path: str, model: BaseAlgorithm, envs: Sb3Adapter) -> None:
    source = find_policy(path, "init_from", config.run)
    if source.kinds:
        source = source.of_kind(lineup_of(envs.stack).kind or "", "init_from")
    if source.run is None:
        _start_from_zip(source, config, model, envs.stack)
    else:
        _start_from_run(source, model, envs.stack)


def _start_from_run(source: Source, model: BaseAlgorithm, stack: VectorEnv) -> None:
    states = source.checkpoint["wrappers"]
    set_weights(model.policy, source.checkpoint["policy"], source.label)
    listed = [label for label, node in source.values["wrappers"].items() if node.get("name") == "normalize"]
    if any(states[label]["moments"] for label in listed) and _standardiser(stack) is None:
        raise _needs_normalize(source)
    unserved = load_learned_where_saved(stack, states)
    for wrapper in wrappers_of(stack):
        if (label := label_of(wrapper)) not in unserved:
            continue
        if isinstance(wrapper, Wrapper) and wrapper.tensor_function() is not None:
            raise _trained_without(source, wrapper)
        warn(f"{source.label} has no state for wrappers.{label}, which starts afresh.")


def _start_from_zip(source: Source, config: Config, model: BaseAlgorithm, stack: VectorEnv) -> None:
    player = load_player(source, config)
    policy = player.policy
    set_weights(model.policy, upgraded_weights(get_weights(policy), config.values), source.label)
    # The weights show neither the activation nor the statistics.
    theirs, ours = (getattr(network, "activation_fn", None) for network in (policy, model.policy))
    if theirs and theirs is not ours:
        raise UserError(
            f"{source.label} has the activation {theirs.__name__}. Set policy.activation to match."
        )
    statistics, normalize = statistics_of(source), _standardiser(stack)
    if statistics is None:
        if getattr(policy, "standardises", False):
            raise UserError(
                f"{source.label} standardises its observations. Start from the run that it was exported from."
            )
        if normalize is not None:
            raise _trained_without(source, normalize)
        player.require_statistics(stack)
        return
    if normalize is None:
        raise _needs_normalize(source)
    wanted, given = (
        {key: part.mean.shape for key, part in holder.moments.items()} for holder in (normalize, statistics)
    )
    if wanted != given:
        raise UserError(
            f"{statistics.label} have the shapes {given}, but normalize takes {wanted}. "
            "Put it where the zip had its VecNormalize."
        )
    if statistics.clip != normalize.options.clip:
        raise UserError(
            f"{statistics.label} clip at {statistics.clip:g}. Set wrappers.normalize.clip to match."
        )
    normalize.load_learned({"moments": {key: vars(part) for key, part in statistics.moments.items()}})


def _standardiser(stack: VectorEnv) -> Normalize | None:
    return next(
        (layer for layer in wrappers_of(stack) if isinstance(layer, Normalize) and layer.moments), None
    )


def _needs_normalize(source: Source) -> UserError:
    return UserError(
        f"{source.label} was trained on standardised observations. "
        "Add normalize to wrappers, with wrappers.normalize.observations=true."
    )


def _trained_without(source: Source, wrapper: Wrapper) -> UserError:
    label = label_of(wrapper)
    fix = f"Set wrappers.{label}.observations=false." if isinstance(wrapper, Normalize) else "Leave it out."
    return UserError(
        f"{source.label} has no statistics for wrappers.{label}, which changes what it sees. {fix}"
    )
