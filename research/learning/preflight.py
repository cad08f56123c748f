"""Refuses a config whose parts do not fit together or into memory. It needs no torch, so it is quick."""

from contextlib import closing

from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.backends.scripted import POOL, RANDOM, is_saved_policy, script_of
from research.backends.seats import seat_random_players
from research.config.parse import Config
from research.config.schemas import algo, logger
from research.config.target import Target
from research.envs.stack import evaluation_stack, small_stack, space_bytes
from research.errors import UserError, suggest
from research.learning.network_size import network_size
from research.machine import require_memory
from research.runs.sources import find_policy

BYTES_PER_TRANSITION = 64
# A value in a forward pass takes 4 bytes, and so do its activation and its gradient.
BYTES_PER_ACTIVATION = 12
# A weight takes 4 bytes, and so do its gradient and Adam's two moments.
BYTES_PER_WEIGHT = 16


def check_config(config: Config) -> None:
    for options in config.logger.values():
        if isinstance(options, logger.Tensorboard):
            options.check_installed()
    for key, players in (
        ("versus.opponents", config.versus.opponents),
        ("eval.opponent", [config.eval_opponent or RANDOM]),
    ):
        for player in filter(is_saved_policy, players):
            find_policy(player, key, trust_zip=config.run.trust_zip)
    if config.eval.opponent == POOL:
        raise UserError("eval.opponent must stay the same throughout a run, and the pool does not.")
    if not config.env.can_be_probed:
        return
    with closing(small_stack(config)) as stack:
        check_stack(config, stack, config.vec.n_envs)
        # PCGRL has no masks, and a reset would have to wait for its kernels.
        if (refusal := mask_refusal(config)) and "pcgrl" not in stack.metadata:
            seat_random_players(stack)
            if "action_mask" in stack.reset(seed=config.run.seed)[1]:
                raise UserError(refusal)
    if config.eval_opponent and not config.versus.opponents:
        evaluation_stack(config, 1, {}).close()


def check_stack(config: Config, stack: VectorEnv, n_slots: int) -> None:
    _check_metric(config, stack)
    _check_actions(config, stack.single_action_space)
    if isinstance(config.algo, algo.RecurrentPpo) and "idle" in stack.metadata:
        raise UserError(
            f"algo=recurrent_ppo cannot leave out idle slots, and {stack.metadata['idle']}. Use algo=ppo."
        )
    if config.versus.opponents and config.eval_opponent:
        script_of(config.eval_opponent, stack.single_action_space, stack.metadata.get("scripts", {}))
    activations, weights = network_size(config, stack)
    require_memory(weights * BYTES_PER_WEIGHT, config.choice("policy"), "Use smaller layers or observations.")
    _check_memory(config, stack.single_observation_space, activations, n_slots)


def check_seats(stack: VectorEnv) -> None:
    for seat in stack.metadata.get("seats", ()):
        if not seat.n_slots:
            raise UserError(
                f"No game is left for the opponent {seat.player}. Run more games, or list fewer opponents."
            )


def mask_refusal(config: Config) -> str | None:
    """The message for a game that has masks, or None if it may."""
    if isinstance(config.algo, algo.MaskablePpo) or config.train.ignore_masks:
        return None
    return (
        f"{config.choice('env')} marks its legal actions, and {config.choice('algo')} would ignore that. "
        "Use algo=maskable_ppo, or set train.ignore_masks=true."
    )


def _check_metric(config: Config, stack: VectorEnv) -> None:
    """Other environments and a user's wrappers reveal their scores only once an episode has ended."""
    rules = stack.metadata.get("pcgrl")
    if rules is None or any(isinstance(options, Target) for options in config.wrappers.values()):
        return
    scores = ["return", "length", "success", "playable", "diversity", *rules.goals]
    if config.best_metric not in scores:
        raise UserError(
            f"eval.metric: there is no {config.best_metric!r}. {suggest(config.best_metric, scores)}"
        )


def _check_actions(config: Config, actions: spaces.Space) -> None:
    kind = type(actions).__name__
    if kind not in config.algo.actions:
        others = [name for name, schema in algo.SCHEMAS.items() if kind in schema.actions]
        fix = (
            f"Use algo={' or '.join(others)}." if others else "Wrap the environment to give it such actions."
        )
        raise UserError(
            f"{config.choice('algo')} needs {' or '.join(config.algo.actions)} actions, "
            f"but this environment's are {kind}. {fix}"
        )
    if isinstance(actions, spaces.Box) and not actions.is_bounded():
        raise UserError(f"{config.choice('env')} has unbounded actions. Give its action space finite bounds.")


def _check_memory(config: Config, space: spaces.Space, activations: int, n_envs: int) -> None:
    options = config.algo
    # Both kinds of buffer hold each observation twice: as a copy for shuffling, or as the next one.
    per_transition = 2 * space_bytes(space) + BYTES_PER_TRANSITION
    if isinstance(options, algo.OffPolicy):
        stored, batch = options.buffer_size, options.batch_size
        what, fix = f"A replay buffer of {stored:,} steps", "Lower algo.buffer_size or algo.batch_size."
    else:
        assert isinstance(options, algo.OnPolicy)
        stored = options.n_steps * n_envs
        batch = min(stored, options.batch_size) if isinstance(options, algo.Ppo) else stored
        what, fix = f"A rollout of {stored:,} steps", "Lower vec.n_envs, algo.n_steps or algo.batch_size."
        if stored < 2 and options.normalize_advantage:
            raise UserError(
                "algo.normalize_advantage needs a rollout of 2 steps or more. Raise algo.n_steps."
            )
        if isinstance(options, algo.RecurrentPpo):
            per_transition += 2 * 4 * 4 * options.lstm_size * options.lstm_layers
    needed = stored * per_transition + max(batch, n_envs) * activations * BYTES_PER_ACTIVATION
    require_memory(needed, f"{what} with minibatches of {batch:,}", fix)
