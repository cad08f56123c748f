"""The public way from a config to SB3."""

from collections.abc import Mapping
from contextlib import ExitStack

from omegaconf import DictConfig
from stable_baselines3.common.vec_env import VecEnv

from research.backends.opponents.mapping import Opponent, fill_opponents
from research.backends.opponents.scripted import CURRENT, POOL, Script, is_saved_policy, script_of
from research.backends.worlds.batch import Worlds
from research.config.dict_config import plain_values
from research.config.parse import parse_config
from research.contract import Actor, batch_of
from research.envs.adapter import Sb3Adapter
from research.envs.stack import probe, training_stack
from research.envs.vec_normalize import with_vec_normalize
from research.errors import UserError, choose
from research.evaluation.players import WrappedActor, load_opponent


def make_vec_envs(
    cfg: DictConfig, *, idle_slots: bool = False, players: Mapping[str, Script] | None = None
) -> VecEnv:
    """The environments that training uses, as an SB3 `VecEnv` whose first reset is seeded by `cfg.seed`.

    With `idle_slots`, the caller leaves out the steps whose `info["active"]` is False. `players` play the
    opponents `current` and `pool`. Each is a function from observations and masks to actions.
    """
    config = parse_config(plain_values(cfg))
    scripts = {choose("players", name, (CURRENT, POOL)): script for name, script in (players or {}).items()}

    def actor_for(opponent: Opponent) -> Actor:
        if is_saved_policy(opponent.player):
            player = load_opponent(opponent.player, config)
            return WrappedActor.for_opponent(player, opponent, deterministic=False)
        if actor := script_of(opponent.player, opponent.action_space, scripts):
            return actor
        raise UserError(
            f"make_vec_envs has no policy for the opponent {opponent.player}. "
            f"Pass players={{{opponent.player!r}: FUNCTION}}, or name another opponent, such as random."
        )

    probe(config)
    envs = Sb3Adapter(training_stack(config), whole_infos=True)
    with ExitStack() as on_error:
        on_error.callback(envs.close)
        fill_opponents(envs.stack, actor_for)
        if not idle_slots:
            _refuse_idle_slots(envs)
        on_error.pop_all()
    envs.seed(config.run.seed)
    return with_vec_normalize(envs)


def _refuse_idle_slots(envs: Sb3Adapter) -> None:
    """Refuses at once where they are certain, and else at the first, which many games never have."""
    reason = envs.traits.idle_reason or "a game has ended before the learner's first move"
    refusal = (
        f"This game has idle slots, since {reason}. A stock algorithm would learn from them. "
        "If your code leaves out the steps whose info['active'] is False, "
        "pass idle_slots=True to make_vec_envs."
    )
    batch = batch_of(envs.stack)
    if isinstance(batch, Worlds) and batch.game.always_idles:
        raise UserError(refusal)
    envs.stepper.idle_refusal = refusal
