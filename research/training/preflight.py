"""Refuses a config whose parts do not fit together or into memory. Only a user's own parts need torch."""

from collections.abc import Callable, Collection
from contextlib import closing
from functools import partial

from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.backends.shared.opponents import (
    POOL,
    RANDOM,
    fill_opponents,
    is_saved_policy,
    lineup_of,
    random_stand_in,
    script_of,
)
from research.backends.shared.worlds.options import KindOptions, is_kind_named
from research.config.custom_parts import CustomPolicy
from research.config.eval_sets import UNCHANGED, about_set, score_of_set
from research.config.parse import Config
from research.config.schemas import algo, logger, policy
from research.config.target import CustomWrapper
from research.core.contract import Wrapper, traits_of, wrappers_of
from research.core.errors import UserError, about_kind, suggest
from research.core.traits import Traits
from research.envs.stack import configs_by_kind, evaluation_stack, small_stack, space_bytes
from research.envs.stepper import Stepper
from research.playing.assessor import assessor_for
from research.policies.size import has_joint_actions, memory_size, network_size
from research.recordings.reading import find_recordings
from research.runs.sources import find_policy
from research.runs.stored_config import config_of_set
from research.system.machine import require_memory
from research.training.exploration import with_exploration
from research.training.sets import require_sets_fit, surroundings_of_sets

BYTES_PER_TRANSITION = 64
# A value in a forward pass takes 4 bytes, and so do its activation and its gradient.
BYTES_PER_ACTIVATION = 12
# A weight takes 4 bytes, and so do its gradient and Adam's two moments.
BYTES_PER_WEIGHT = 16


def check_config(config: Config) -> None:
    for options in config.logger.values():
        if isinstance(options, logger.Tensorboard):
            options.check_installed()
    _check_players(config)
    _check_named_sets(config)
    _check_imitation(config)
    config.env.check_for_training()
    probed_sets = [name for name in config.eval.sets if _checked_set(config, name).env.can_be_probed]
    if not config.env.can_be_probed:
        return
    sets = surroundings_of_sets(config, probed_sets)
    for kind, of_kind in configs_by_kind(config).items():
        with about_kind(kind):
            _check_learner(of_kind, partial(require_sets_fit, sets, kind))


def _check_players(config: Config) -> None:
    players = {"versus.opponents": config.versus.opponents, "eval.opponent": [config.eval_opponent or RANDOM]}
    if isinstance(config.env, KindOptions):
        players["env.others"] = list(config.env.others.values())
    for key, names in players.items():
        for name in filter(is_saved_policy, names):
            find_policy(name, key, config.run).require_playable()
    if config.eval.opponent == POOL:
        raise UserError("eval.opponent must stay the same throughout a run, and the pool does not.")


def _check_named_sets(config: Config) -> None:
    """Refuses the return of a set that is not there, which would show only at the first evaluation."""
    if config.env.trains_by_kind():  # Kinds are named in the same way, and only the game knows them.
        return
    for key, names in (("eval.metric", [config.best_metric]), ("train.until", config.train.until)):
        for set_name, _, score in (name.partition("/") for name in names):
            if score == "return" and config.eval.sets and set_name not in config.eval.sets:
                raise UserError(
                    f"{key}: eval.sets has no {set_name!r}. {suggest(set_name, config.eval.sets)}"
                )


def _checked_set(config: Config, name: str) -> Config:
    """The config of one of `eval.sets`, checked as far as that can be done without its game."""
    with about_set(name):
        of_set = config_of_set(config, name)
        _check_players(of_set)
        has_periodic_evaluation = config.env.has_second_instance()
        if not (config.env.can_be_reopened() and of_set.env.can_be_reopened()):
            raise UserError("A set is played in a game of its own, and this game cannot be launched.")
        if has_periodic_evaluation and not of_set.env.has_second_instance():
            raise UserError("Its game cannot be open beside training's.")
        if not has_periodic_evaluation and config.best_metric.startswith(f"{name}/"):
            raise UserError(
                "eval.metric cannot go by it, since there is no second game to evaluate in while training."
            )
    return of_set


def _check_imitation(config: Config) -> None:
    if config.imitation is None:
        return
    if not config.imitation.demos:
        raise UserError(f"{config.choice('imitation')} needs recordings. Set imitation.demos=FILE_OR_FOLDER.")
    if not isinstance(config.algo, algo.Ppo | algo.MaskablePpo | algo.A2c):
        raise UserError(f"{config.choice('algo')} cannot imitate. Use algo=ppo, maskable_ppo or a2c.")
    if config.env.trains_by_kind():
        raise UserError("Recordings are of one kind of agent. For imitation, set env.train to that kind.")
    find_recordings(config.imitation.demos)


def _check_learner(config: Config, check_sets: Callable[[VectorEnv], None]) -> None:
    with closing(small_stack(with_exploration(config))) as stack:
        check_stack(config, stack, config.vec.n_envs)
        check_sets(stack)
        for wrapper in wrappers_of(stack):
            if isinstance(wrapper, Wrapper):
                wrapper.check_for_training()
        refusal = mask_refusal(config)
        if refusal and traits_of(stack).may_have_masks:
            fill_opponents(stack, random_stand_in)
            if "action_mask" in stack.reset(seed=config.run.seed)[1]:
                raise UserError(refusal)
        _check_custom_parts(config, stack)
    if config.eval_opponent and not config.versus.opponents:
        evaluation_stack(config, 1, None).close()


def check_stack(config: Config, stack: VectorEnv, n_slots: int) -> None:
    traits = traits_of(stack)
    _check_kinds(config, lineup_of(stack).kinds)
    memory_size(config)  # It refuses an algorithm that cannot learn with memory.
    _check_metric(config, traits)
    _check_actions(config, stack.single_action_space)
    if isinstance(config.algo, algo.RecurrentPpo) and traits.may_idle:
        raise UserError(
            f"algo=recurrent_ppo cannot leave out idle slots, and {traits.idle_reason}. "
            "Use algo=ppo with policy.memory=64."
        )
    if config.imitation and traits.tasks and traits.tasks.controls:
        raise UserError("This policy follows targets, which recordings do not hold. Set imitation=none.")
    if config.versus.opponents and config.eval_opponent:
        script_of(config.eval_opponent, stack.single_action_space, lineup_of(stack).scripts)
    activations, weights = network_size(config, stack)
    require_memory(weights * BYTES_PER_WEIGHT, config.choice("policy"), "Use smaller layers or observations.")
    _check_memory(config, stack.single_observation_space, activations, n_slots)


def mask_refusal(config: Config) -> str | None:
    """The message for a game that has masks, or None if it may."""
    if isinstance(config.algo, algo.MaskablePpo) or config.train.ignore_masks:
        return None
    return (
        f"{config.choice('env')} marks its legal actions, and {config.choice('algo')} would ignore that. "
        "Use algo=maskable_ppo, or set train.ignore_masks=true."
    )


def _check_custom_parts(config: Config, stack: VectorEnv) -> None:
    """Builds the custom parts once, so that a sweep is refused before any of its jobs starts."""
    options = config.policy
    names_torch_class = (
        options.optimizer
        or options.optimizer_kwargs
        or (isinstance(options, policy.Mlp) and options.activation not in ("relu", "tanh"))
    )
    needs_policy_support = options.ortho_init is not None or options.log_std_init is not None
    if config.custom_algo or isinstance(options, CustomPolicy) or names_torch_class or needs_policy_support:
        from research.algorithms.building import build_policy

        build_policy(config, stack)
    if config.callbacks:
        from research.training.callbacks import UserCallbacks

        UserCallbacks(config.callbacks, Stepper(stack))


def _check_kinds(config: Config, kinds: Collection[str]) -> None:
    for name in config.values.get("kinds", ()):
        if not any(is_kind_named(kind, name) for kind in kinds):
            raise UserError(f"kinds: there is no {name!r}. Choose from: {', '.join(kinds)}.")


def _check_metric(config: Config, traits: Traits) -> None:
    """Refuses an unknown `eval.metric`, unless a custom wrapper may add scores once an episode has ended."""
    if any(isinstance(options, CustomWrapper) for options in config.wrappers.values()):
        return
    names = assessor_for(traits).score_names()
    scores = [score_of_set(name, of_set) for of_set in (UNCHANGED, *config.eval.sets) for name in names or ()]
    if scores and config.best_metric not in scores:
        raise UserError(
            f"eval.metric: there is no {config.best_metric!r}. {suggest(config.best_metric, scores)}"
        )


def _check_actions(config: Config, actions: spaces.Space) -> None:
    family = "Box" if isinstance(actions, spaces.Box) else type(actions).__name__
    if family not in config.algo.actions and not has_joint_actions(config, actions):
        others = [name for name, schema in algo.SCHEMAS.items() if family in schema.actions]
        fix = (
            f"Use algo={' or '.join(others)}." if others else "Wrap the environment to give it such actions."
        )
        raise UserError(
            f"{config.choice('algo')} needs {' or '.join(config.algo.actions)} actions, "
            f"but this environment's are {family}. {fix}"
        )
    if isinstance(config.algo, algo.Sde) and config.algo.use_sde and not isinstance(actions, spaces.Box):
        raise UserError(
            f"algo.use_sde needs Box actions, but this environment's are {family}. Set it to false."
        )
    if isinstance(actions, spaces.Box) and not actions.is_bounded():
        raise UserError(f"{config.choice('env')} has unbounded actions. Give its action space finite bounds.")


def _check_memory(config: Config, space: spaces.Space, activations: int, n_envs: int) -> None:
    options = config.algo
    # Rollout and replay buffers hold each observation twice: as a copy for shuffling, or as the next one.
    per_transition = 2 * space_bytes(space) + BYTES_PER_TRANSITION
    if isinstance(options, algo.OffPolicy):
        stored = options.buffer_size
        batch = options.batch_size
        what = f"A replay buffer of {stored:,} steps"
        fix = "Lower algo.buffer_size or algo.batch_size."
    elif isinstance(options, algo.OnPolicy):
        stored = options.n_steps * n_envs
        batch = min(stored, options.batch_size) if isinstance(options, algo.Clipped) else stored
        what = f"A rollout of {stored:,} steps"
        fix = "Lower vec.n_envs, algo.n_steps or algo.batch_size."
        if stored < 2 and options.normalize_advantage:
            raise UserError(
                "algo.normalize_advantage needs a rollout of 2 steps or more. Raise algo.n_steps."
            )
        per_transition += 2 * 4 * memory_size(config)
        if isinstance(options, algo.RecurrentPpo):
            per_transition += 2 * 4 * 4 * options.lstm_size * options.lstm_layers
    else:
        return  # Nothing is known of its buffers.
    needed = stored * per_transition + max(batch, n_envs) * activations * BYTES_PER_ACTIVATION
    require_memory(needed, f"{what} with minibatches of {batch:,}", fix)
