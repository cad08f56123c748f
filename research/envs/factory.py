"""The public way from a config to SB3."""

from omegaconf import DictConfig, OmegaConf

from research.config.parse import parse_config
from research.envs.adapter import Sb3Adapter
from research.envs.stack import probe, training_stack


def make_vec_envs(cfg: DictConfig) -> Sb3Adapter:
    """The environments that training uses, as an SB3 `VecEnv` whose first reset is seeded by `cfg.seed`."""
    values = OmegaConf.to_container(cfg, resolve=True)
    assert isinstance(values, dict)
    config = parse_config({str(key): value for key, value in values.items()})
    probe(config)
    envs = Sb3Adapter(training_stack(config))
    envs.seed(config.run.seed)
    return envs
