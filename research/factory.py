"""The public way from a config to SB3."""

from contextlib import ExitStack

from omegaconf import DictConfig

from research.backends.opponents.mapping import Opponent, fill_opponents, random_stand_in
from research.backends.opponents.scripted import is_saved_policy
from research.config.dict_config import plain_values
from research.config.parse import parse_config
from research.contract import Actor
from research.envs.adapter import Sb3Adapter
from research.envs.stack import probe, training_stack
from research.errors import warn
from research.evaluation.players import WrappedActor, load_opponent


def make_vec_envs(cfg: DictConfig) -> Sb3Adapter:
    """The environments that training uses, as an SB3 `VecEnv` whose first reset is seeded by `cfg.seed`."""
    config = parse_config(plain_values(cfg))

    def actor_for(opponent: Opponent) -> Actor:
        if not is_saved_policy(opponent.player):
            return random_stand_in(opponent)
        return WrappedActor.for_opponent(
            load_opponent(opponent.player, config), opponent, deterministic=False
        )

    probe(config)
    envs = Sb3Adapter(training_stack(config))
    with ExitStack() as on_error:
        on_error.callback(envs.close)
        filled = fill_opponents(envs.stack, actor_for)
        on_error.pop_all()
    if players := [opponent.player for opponent in filled if not is_saved_policy(opponent.player)]:
        warn(f"Only research.train has the policy of {' and '.join(players)}, so here they play at random.")
    envs.seed(config.run.seed)
    return envs
