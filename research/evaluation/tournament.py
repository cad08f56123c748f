"""Lets saved and scripted players meet, or compares them alone where they cannot."""

from dataclasses import replace
from itertools import combinations
from math import ceil

import numpy as np

from research.backends.shared.opponents import CURRENT, POOL, is_saved_policy, outcomes_in
from research.config.imports import importing_from
from research.config.schemas.commands import EvaluateOptions
from research.config.schemas.run import OpenOptions
from research.core.errors import UserError
from research.core.options import option_names
from research.envs.stack import OneSidedError
from research.evaluation.ratings import Standings
from research.playing.assessor import score_episodes
from research.playing.episodes import Episodes
from research.playing.evaluator import Evaluator
from research.playing.players import Player
from research.playing.saved_policy import SavedPolicy
from research.playing.scores import Score
from research.system.progress import Progress


class Tournament:
    def __init__(self, command: EvaluateOptions, policy: SavedPolicy) -> None:
        self._command, self._host = command, policy.player
        self._evaluator = policy.evaluator(command.deterministic)
        self._names = [name for name in dict.fromkeys(command.opponents) if name != command.run]
        if {CURRENT, POOL} & set(self._names) or not self._names:
            raise UserError(
                "opponents must name others than the run itself: runs, checkpoints or scripted players."
            )
        self._saved = {name: policy.load_opponent(name) for name in self._names if is_saved_policy(name)}
        self._apart = [name for name, player in self._saved.items() if self._cannot_meet(player)]

    def standings(self) -> Standings | None:
        """Every pair plays the same seeds from both sides. None if nobody can meet the run."""
        names = [CURRENT, *(name for name in self._names if name not in self._apart)]
        if len(names) == 1:
            return None
        pairs = list(combinations(range(len(names)), 2))
        results, cut_off = {}, 0
        try:
            with Progress("Tournament", len(pairs), "pairs") as progress:
                for one, other in pairs:
                    halves = self._from_both_sides(names[one], names[other])
                    results[one, other] = np.column_stack([outcomes_in(half.scores) for half in halves])
                    cut_off += sum(int(half.cut_off.sum()) for half in halves)
                    progress.show(len(results))
        except OneSidedError:
            if len(self._saved) < len(self._names):
                raise
            self._apart = list(self._saved)
            return None
        return Standings([self._command.run, *names[1:]], results, cut_off, self._evaluator.deterministic)

    def scores_alone(self) -> dict[str, dict[str, Score]]:
        """The run and those whom `standings` left out, each in its own config. The keys say against whom."""
        if not self._apart:
            return {}
        command, scores = self._command, {}
        players = {command.run: self._host} | {name: self._saved[name] for name in self._apart}
        choices = {name: getattr(command, name) for name in option_names(OpenOptions)}
        for name, player in players.items():
            if player.spaces is None and player is not self._host:
                raise UserError(f"{name} cannot meet the run, and a zip has no config to be played in.")
            config = replace(player.config, run=replace(player.config.run, **choices))
            deterministic = (
                config.eval.deterministic if command.deterministic is None else command.deterministic
            )
            with importing_from(config.run.import_paths):
                episodes = Evaluator(config, deterministic).play(player, command.episodes, command.seed)
            against = f"against {config.eval_opponent}" if config.eval_opponent else "without an opponent"
            scores[f"{name}, {against}"] = score_episodes(episodes)
        return scores

    def _from_both_sides(self, one: str, other: str) -> list[Episodes]:
        count, seed = ceil(self._command.episodes / 2), self._command.seed
        return [self._evaluator.meet(self._host, one, other, side, count, seed) for side in (0, 1)]

    def _cannot_meet(self, player: Player) -> bool:
        if self._host.spaces is None:
            return False
        in_another_game = player.spaces is not None and _game(player) != _game(self._host)
        return in_another_game or player.misfit(self._host.spaces) is not None


def _game(player: Player) -> tuple:
    env = player.config.values["env"]
    return env.get("name"), env.get("_target_")
