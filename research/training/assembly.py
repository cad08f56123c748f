"""Checks a run's environments, and builds a learner for each kind of agent that is trained."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace

import torch
from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm

from research.algorithms.building import build_model, leaves_out_idle_slots, take_fast_path
from research.algorithms.global_state import isolated_randomness, load_compiler, torch_threads
from research.algorithms.hardware import CPU, choose_device, useful_threads, why_no_fast_path
from research.algorithms.weights import get_weights, set_weights
from research.backends.shared.opponents import lineup_of
from research.config.parse import Config, config_of_kind
from research.config.schemas.exploration import Rnd
from research.core.contract import Wrapper, slot_seeds, wrappers_of
from research.core.errors import UserError, about_kind, warn
from research.core.traits import Traits
from research.envs.adapter import Sb3Adapter
from research.envs.state import label_of, load_learned_where_saved
from research.playing.players import load_player
from research.runs.sources import Source, find_policy
from research.runs.zip_statistics import statistics_of
from research.training.budget import Budget
from research.training.exploration import require_score_without_bonus
from research.training.learners import Learner
from research.training.preflight import check_stack, mask_refusal
from research.training.signals import StopRequest
from research.wrappers.normalize import Normalize

_KNOWN_ROLLOUTS = ("research.", "stable_baselines3.")


class Assembly:
    """A run's checked environments, from which its learners are built.

    It leaves it to `cleanup` to close them, and to restore what it borrows from the process.
    """

    def __init__(self, config: Config, stacks: Mapping[str, VectorEnv], cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._configs: dict[str, Config] = {}
        self._envs: dict[str, Sb3Adapter] = {}
        # For each learner, a line on where and how it computes.
        self.hardware_accounts: dict[str, str] = {}
        for stack in stacks.values():
            cleanup.enter_context(closing(stack))
        for index, (kind, stack) in enumerate(stacks.items()):
            with about_kind(kind):
                of_kind = config_of_kind(config, kind)
                if index:  # Under one seed, two kinds would explore in the same way.
                    of_kind = replace(
                        of_kind, run=replace(of_kind.run, seed=slot_seeds(of_kind.run.seed, index)[-1])
                    )
                self._configs[kind] = of_kind
                reads_infos = bool(of_kind.callbacks or of_kind.custom_algo)
                self._envs[kind] = Sb3Adapter(stack, mask_refusal(of_kind), whole_infos=reads_infos)
                check_stack(of_kind, stack, stack.num_envs)
                if config.exploration:
                    require_score_without_bonus(stack)

    def learners(self, budget: Budget, stop: StopRequest, *, is_new: bool) -> list[Learner]:
        learners = []
        threads = 1
        for kind, config in self._configs.items():
            envs = self._envs[kind]
            with about_kind(kind):
                if (device := choose_device(config, envs.stack)) != CPU:
                    self._cleanup.enter_context(isolated_randomness(device, config.run.seed))
                model = build_model(config, envs)
                is_fast = take_fast_path(model, config, is_alone=not kind)
                if not is_fast or config.imitation or isinstance(config.exploration, Rnd):
                    load_compiler()
                if not is_fast:
                    threads = max(threads, useful_threads(config, model.policy, _minibatch_rows(model)))
                self.hardware_accounts[kind] = _hardware_account(config, model, threads, is_fast=is_fast)
                _check_idle_slots(config, model, envs.traits)
                if is_new and config.run.init_from:
                    start_from(config, config.run.init_from, model, envs)
                learners.append(Learner(kind, config, model, envs, budget, stop))
        self._cleanup.enter_context(torch_threads(threads))
        return learners


def _minibatch_rows(model: BaseAlgorithm) -> int:
    """The rows of a minibatch. A2C and its like learn from a whole rollout at once."""
    return getattr(model, "batch_size", None) or getattr(model, "n_steps", 1) * model.n_envs


def _hardware_account(config: Config, model: BaseAlgorithm, threads: int, *, is_fast: bool) -> str:
    if model.device != CPU:
        return f"Device: {model.device}."
    how = f"the fast path, up to {config.train.threads}" if is_fast else f"torch, {threads}"
    account = f"Device: cpu ({how} thread(s))."
    if not is_fast:
        account += f" No fast path, since {why_no_fast_path(config, model.policy)}."
    if config.run.device == "auto" and torch.cuda.is_available():
        account += " The network is too small to gain from the GPU, which device=cuda would use."
    return account


def _check_idle_slots(config: Config, model: BaseAlgorithm, traits: Traits) -> None:
    if not traits.may_idle:
        return
    if not leaves_out_idle_slots(model):
        raise UserError(
            f"{config.choice('algo')} cannot leave out idle slots, and {traits.idle_reason}. "
            "Use one of the built-in algorithms or a subclass, with its usual buffer of single steps."
        )
    author = type(model).collect_rollouts.__module__  # type: ignore[attr-defined]
    if not author.startswith(_KNOWN_ROLLOUTS) and not config.train.handles_idle_slots:
        raise UserError(
            f"{config.choice('algo')} has a custom collect_rollouts, and {traits.idle_reason}.\n"
            "If it calls super(), or leaves out steps with info['active'] false, "
            "set train.handles_idle_slots=true."
        )


def start_from(config: Config, path: str, model: BaseAlgorithm, envs: Sb3Adapter) -> None:
    """Gives a new run the weights that `init_from` names, and lets it see the game as those did."""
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
    set_weights(model.policy, get_weights(policy), source.label)
    # The weights show neither the activation nor the statistics.
    theirs, ours = (getattr(network, "activation_fn", None) for network in (policy, model.policy))
    if theirs and theirs is not ours:
        raise UserError(
            f"{source.label} has the activation {theirs.__name__}. Set policy.activation to match."
        )
    statistics = statistics_of(source)
    normalize = _standardiser(stack)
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
