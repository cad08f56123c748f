"""A stored run's policy, ready to play."""

from contextlib import closing
from typing import Any

import torch

from research.analysis.episodes import Episodes
from research.config.parse import Config
from research.config.schemas.commands import Play
from research.envs.adapter import Sb3Adapter
from research.envs.stack import evaluation_stack, probe
from research.errors import UserError
from research.learning.algorithms import build_player
from research.learning.playing import play_policy, play_randomly
from research.learning.snapshot import set_weights
from research.machine import usable_cores
from research.runs.checkpoints import PLAYING
from research.runs.directory import RunDirectory

# Each further round of a command plays with a seed that no user can type.
ROUND_SEEDS = 2**33


class Trained:
    def __init__(self, command: Play, config: Config) -> None:
        checkpoints = RunDirectory(command.run).checkpoints
        checkpoint = (
            checkpoints.load_best(PLAYING)
            if command.checkpoint == "best"
            else checkpoints.load_latest(PLAYING)
        )
        if checkpoint is None:
            raise UserError(f"checkpoint=best: {command.run} has none that is whole. Use checkpoint=latest.")
        assert config.train.threads is not None
        torch.set_num_threads(min(config.train.threads, usable_cores()))
        model = build_player(config, Sb3Adapter(probe(config)))
        set_weights(model, checkpoint["policy"], f"run={command.run}", acting_only=True)
        self.steps: int = checkpoint["steps"]
        self._policy, self._learned = model.policy, checkpoint["wrappers"]
        self._config, self._seed = config, command.seed
        self._deterministic = (
            config.eval.deterministic if command.deterministic is None else command.deterministic
        )

    def play(
        self, count: int, *, config: Config | None = None, round_number: int = 0, **options: Any
    ) -> Episodes:
        """`config` is another than the run's own, and `options` are those of `play_episodes`."""
        with closing(evaluation_stack(config or self._config, count, self._learned)) as stack:
            seed = self._seed + round_number * ROUND_SEEDS
            return play_policy(self._policy, stack, count, seed, self._deterministic, **options)

    def play_randomly(self, count: int, **options: Any) -> Episodes:
        with closing(evaluation_stack(self._config, count, {})) as stack:
            return play_randomly(stack, count, self._seed, **options)
