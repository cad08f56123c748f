"""Lets saved and scripted players meet, or compares them alone where they cannot."""

from dataclasses import replace
from itertools import combinations
from math import ceil

import numpy as np

from research.analysis.ratings import Standings
from research.analysis.scores import Score, score_episodes
from research.backends.scripted import CURRENT, POOL, is_saved_policy
from research.config.schemas.commands import Evaluate
from research.errors import UserError
from research.learning.arena import Arena
from research.learning.players import Player
from research.learning.trained import Trained


class Tournament:
    def __init__(self, command: Evaluate, trained: Trained) -> None:
        self._command, self._host, self._arena = command, trained.player, trained.arena
        self._names = [name for name in dict.fromkeys(command.opponents) if name != command.run]
        if {CURRENT, POOL} & set(self._names) or not self._names:
            raise UserError(
                "opponents must name others than the run itself: runs, checkpoints or scripted players."
            )
        self._saved = {name: self._arena.load(name) for name in self._names if is_saved_policy(name)}
        self._misfits = [name for name, player in self._saved.items() if self._misfit(player)]

    def standings(self) -> Standings | None:
        """Every pair plays the same seeds from both sides. None if nobody can meet the run."""
        names = [CURRENT, *(name for name in self._names if name not in self._misfits)]
        if len(names) == 1:
            return None
        results, command = {}, self._command
        for (i, one), (j, other) in combinations(enumerate(names), 2):
            halves = [
                self._arena.meet(
                    self._host, one, other, side, ceil(command.episodes / 2), command.seed
                ).scores
                for side in (0, 1)
            ]
            results[i, j] = np.column_stack([half["win"].astype(int) - half["loss"] for half in halves])
        return Standings([command.run, *names[1:]], results)

    def scores_alone(self) -> dict[str, dict[str, Score]]:
        """The run and those who cannot meet it, each in its own config. The keys say against whom."""
        if not self._misfits:
            return {}
        command, scores = self._command, {}
        for name, player in [
            (command.run, self._host),
            *((name, self._saved[name]) for name in self._misfits),
        ]:
            if player.spaces is None and player is not self._host:
                raise UserError(
                    f"{name} has other spaces than the run, and a zip has no config to be played in."
                )
            config = replace(player.config, run=replace(player.config.run, trust_zip=command.trust_zip))
            arena = Arena(config, command.is_deterministic(config.eval))
            episodes = arena.play(player, command.episodes, command.seed)
            against = f"against {config.eval_opponent}" if config.eval_opponent else "without an opponent"
            scores[f"{name}, {against}"] = score_episodes(episodes)
        return scores

    def _misfit(self, player: Player) -> bool:
        if self._host.spaces is None:
            return False
        spaces = self._host.spaces
        return bool(player.misfit(spaces)) or (
            player.spaces is not None and _game(player) != _game(self._host)
        )


def _game(player: Player) -> tuple:
    env = player.config.values["env"]
    return env.get("name"), env.get("_target_")
