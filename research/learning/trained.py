"""A stored run's policy, ready to play."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import BasePolicy

from research.analysis.episodes import Episodes
from research.config.parse import Config
from research.config.schemas.commands import Play
from research.envs.adapter import Sb3Adapter
from research.envs.stack import evaluation_stack
from research.envs.state import adopt_learned
from research.errors import UserError
from research.learning.algorithms import build_player
from research.learning.playing import play_policy
from research.learning.snapshot import set_weights
from research.machine import usable_cores
from research.runs.checkpoints import PLAYING
from research.runs.directory import RunDirectory


@dataclass(frozen=True)
class Trained:
    policy: BasePolicy
    stack: VectorEnv
    steps: int
    seed: int
    deterministic: bool

    def play(self, count: int, **options: Any) -> Episodes:
        return play_policy(self.policy, self.stack, count, self.seed, self.deterministic, **options)


@contextmanager
def load_trained(command: Play, config: Config, episodes: int) -> Iterator[Trained]:
    checkpoints = RunDirectory(command.run).checkpoints
    checkpoint = (
        checkpoints.load_best(PLAYING) if command.checkpoint == "best" else checkpoints.load_latest(PLAYING)
    )
    if checkpoint is None:
        raise UserError(f"checkpoint=best: {command.run} has none that is whole. Use checkpoint=latest.")
    assert config.train.threads is not None
    torch.set_num_threads(min(config.train.threads, usable_cores()))
    with closing(evaluation_stack(config, episodes)) as stack:
        model = build_player(config, Sb3Adapter(stack))
        set_weights(model, checkpoint["policy"], f"run={command.run}")
        adopt_learned(stack, checkpoint["wrappers"], frozen=True)
        deterministic = config.eval.deterministic if command.deterministic is None else command.deterministic
        yield Trained(model.policy, stack, checkpoint["steps"], command.seed, deterministic)
