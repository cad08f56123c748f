"""The public way from a config to SB3."""

from contextlib import ExitStack

from omegaconf import DictConfig, OmegaConf

from research.backends.scripted import is_saved_policy
from research.backends.seats import seat_random_players
from research.config.parse import parse_config
from research.envs.adapter import Sb3Adapter
from research.envs.stack import probe, training_stack
from research.errors import warn
from research.learning.players import Seated, load_opponent


def make_vec_envs(cfg: DictConfig) -> Sb3Adapter:
    """The environments that training uses, as an SB3 `VecEnv` whose first reset is seeded by `cfg.seed`."""
    values = OmegaConf.to_container(cfg, resolve=True)
    assert isinstance(values, dict)
    config = parse_config({str(key): value for key, value in values.items()})
    probe(config)
    envs = Sb3Adapter(training_stack(config))
    with ExitStack() as on_error:
        on_error.callback(envs.close)
        for seat in envs.stack.metadata.get("seats", ()):
            if seat.actor is None and is_saved_policy(seat.player):
                seat.actor = Seated(load_opponent(seat.player, config), seat, deterministic=False)
        on_error.pop_all()
    if players := seat_random_players(envs.stack):
        warn(f"Only research.train has the policy of {' and '.join(players)}, so here they play at random.")
    envs.seed(config.run.seed)
    return envs
