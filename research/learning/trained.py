"""A stored policy, ready to play as a command asks."""

from typing import Any

import torch
from gymnasium.vector import VectorEnv

from research.analysis.episodes import Episodes
from research.config.parse import Config
from research.config.schemas.commands import Play
from research.learning.arena import Arena
from research.learning.players import load_player
from research.machine import usable_cores
from research.runs.stored_config import source_of

# Each further round of a command plays with a seed that no user can type.
ROUND_SEEDS = 2**33


class Trained:
    def __init__(self, command: Play, config: Config, probed: VectorEnv | None) -> None:
        assert config.train.threads is not None
        torch.set_num_threads(min(config.train.threads, usable_cores()))
        self.player = load_player(source_of(command), config, probed)
        self.arena = Arena(config, command.is_deterministic(config.eval), best=command.checkpoint == "best")
        self._seed = command.seed

    def play(self, count: int, *, round_number: int = 0, **options: Any) -> Episodes:
        """`options` are those of `Arena.play`."""
        return self.arena.play(self.player, count, self._seed + round_number * ROUND_SEEDS, **options)

    def play_randomly(self, count: int, **options: Any) -> Episodes:
        return self.arena.play_randomly(self.player, count, self._seed, **options)

    def play_greedily(self, count: int, **options: Any) -> Episodes:
        return self.arena.play_greedily(self.player, count, self._seed, **options)
