"""A round robin between saved and scripted players, with its win rates and ratings."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import ceil, log
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.table import Table
from rich.text import Text

from research.backends.shared.opponents import CURRENT, POOL, is_saved_policy, outcome_metrics, outcomes_in
from research.config.imports import importing_from
from research.config.schemas.commands import EvaluateOptions
from research.config.schemas.run import ALL, OpenOptions
from research.core.errors import UserError
from research.core.options import option_names
from research.core.rows import Array
from research.envs.stack import OneSidedError
from research.playing.assessor import score_episodes
from research.playing.episode_rows import Row, episode_rows
from research.playing.episodes import Episodes
from research.playing.evaluator import Evaluator
from research.playing.players import Player
from research.playing.saved_policy import SavedPolicy
from research.playing.scores import Score, estimate
from research.playing.time_limit import USUAL_EPISODES
from research.runs.sources import find_policy
from research.system.files import user_path
from research.system.progress import Progress

ELO_POINTS = 400 / log(10)
RESAMPLES = 200
# Each pair is given this many drawn games, so that a player who never loses has a finite rating.
PRIOR_GAMES = 1.0
NEWTON_STEPS = 30
LONGEST_NAME = 36


@dataclass(frozen=True)
class Standings:
    """The results of a tournament."""

    names: list[str]
    # By pair, with a row for each seed and a column for each side: the first player's outcomes.
    results: dict[tuple[int, int], Array]
    # How many of all those games `eval.max_steps` ended.
    cut_off: int = 0
    deterministic: bool = False

    def rates(self, one: int, other: int) -> dict[str, Score]:
        games = (self.results[one, other] if one < other else -self.results[other, one]).ravel()
        return {name: estimate(flags) for name, flags in outcome_metrics(games).items()}

    @cached_property
    def ratings(self) -> list[Score]:
        """Each player's Bradley-Terry rating, on the Elo scale with a mean of 0.

        The intervals come from resampling the seeds.
        """
        n_seeds = len(next(iter(self.results.values())))
        generator = np.random.default_rng(0)
        samples = [self._fit(generator.integers(n_seeds, size=n_seeds)) for _ in range(RESAMPLES)]
        lows, highs = np.quantile(samples, [0.025, 0.975], axis=0).tolist()
        return [
            Score(*ends, is_rate=False)
            for ends in zip(self._fit(np.arange(n_seeds)).tolist(), lows, highs, strict=True)
        ]

    @property
    def ranking(self) -> list[int]:
        return sorted(range(len(self.names)), key=lambda player: -self.ratings[player].mean)

    def tables(self) -> list[Table]:
        n_games = next(iter(self.results.values())).size
        matches = _table(f"{n_games} games for each pair, half from each side", "player", "against")
        for heading in ("wins", "95% interval", "draws", "losses"):
            matches.add_column(heading, justify="right", no_wrap=True)
        for one, other in self.results:
            rates = self.rates(one, other)
            others = (rates[name].cells()[0] for name in ("draw", "loss"))
            matches.add_row(Text(self.names[one]), Text(self.names[other]), *rates["win"].cells(), *others)
        matches.caption = (
            "Policies took their best actions." if self.deterministic else "Actions were sampled."
        )
        if self.cut_off:
            matches.caption += (
                f" {self.cut_off:,} game(s) were cut off at eval.max_steps, and won by the lead."
            )
        ratings = _table("Ratings (Elo, mean 0)", "player")
        for heading in ("rating", "95% interval"):
            ratings.add_column(heading, justify="right", no_wrap=True)
        for player in self.ranking:
            rating = self.ratings[player]
            ratings.add_row(
                Text(self.names[player]), f"{rating.mean:z.0f}", f"{rating.low:z.0f} to {rating.high:z.0f}"
            )
        return [matches, ratings]

    def as_json(self) -> dict[str, Any]:
        matches = [
            {"player": self.names[one], "against": self.names[other], "games": games.size}
            | self.rates(one, other)
            for (one, other), games in self.results.items()
        ]
        ratings = dict(zip(self.names, self.ratings, strict=True))
        return {"matches": matches, "ratings": ratings, "cut_off": self.cut_off}

    def _fit(self, seeds: Array) -> Array:
        points = np.zeros((len(self.names),) * 2)
        for (one, other), results in self.results.items():
            games = results[seeds]
            points[one, other] = (games.size + games.sum() + PRIOR_GAMES) / 2
            points[other, one] = (games.size - games.sum() + PRIOR_GAMES) / 2
        played = points + points.T
        strengths = np.zeros(len(points))
        for _ in range(NEWTON_STEPS):
            expected = 1 / (1 + np.exp(strengths - strengths[:, None]))
            curvature = played * expected * (1 - expected)
            gradient = (points - played * expected).sum(axis=1)
            strengths += np.linalg.lstsq(np.diag(curvature.sum(axis=1)) - curvature, gradient, rcond=1e-12)[0]
        return ELO_POINTS * (strengths - strengths.mean())


def _table(title: str, *name_columns: str) -> Table:
    table = Table(title=title)
    for heading in name_columns:
        table.add_column(heading, overflow="fold")
    return table


def save_standings(standings: Standings, path: Path) -> None:
    order = standings.ranking
    names = [_shortened(standings.names[player]) for player in order]
    figure = Figure(figsize=(6 + 1.1 * len(order), 2.2 + 0.5 * len(order)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)

    ratings = [standings.ratings[player] for player in order]
    left.hlines(
        range(len(order)), [score.low for score in ratings], [score.high for score in ratings], linewidth=2
    )
    left.plot([score.mean for score in ratings], range(len(order)), "o")
    left.set_yticks(range(len(order)), names, parse_math=False)
    left.set(title="Rating, with its 95% interval", xlabel="Elo, mean 0")
    left.grid(alpha=0.3)

    wins = np.array([[np.nan if a == b else standings.rates(a, b)["win"].mean for b in order] for a in order])
    right.imshow(wins, cmap="RdBu", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(~np.isnan(wins)).tolist():
        colour = "white" if abs(wins[row, column] - 0.5) > 0.3 else "black"
        right.text(column, row, f"{wins[row, column]:.0%}", ha="center", va="center", color=colour)
    right.set_xticks(range(len(order)), names, parse_math=False, rotation=25, ha="right")
    right.set(title="Games won against")
    figure.savefig(path, dpi=110)


def _shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"


class Tournament:
    """A round robin between a run, or all of its checkpoints, and other players."""

    def __init__(self, command: EvaluateOptions, policy: SavedPolicy, rows: list[Row] | None) -> None:
        """Each game is added to any `rows`."""
        self.n_games = command.episodes or USUAL_EPISODES
        self._command = command
        self._rows = rows
        self._host = policy.player
        self._evaluator = policy.evaluator(command.deterministic)
        self._host_name = f"step {self._host.steps}" if command.checkpoint == ALL else command.run
        # The others by their names in the results, each as an evaluator takes it.
        self._others = _earlier_checkpoints(command, policy) | _opponents(command)
        if {CURRENT, POOL} & self._others.keys() or not self._others:
            raise UserError(
                "opponents must name others than the run itself: runs, checkpoints or scripted players."
            )
        self._saved = {
            name: policy.load_opponent(player)
            for name, player in self._others.items()
            if is_saved_policy(player)
        }
        self._apart = [name for name, player in self._saved.items() if self._cannot_meet(player)]

    def standings(self) -> Standings | None:
        """Lets every pair play the same seeds from both sides. Returns None if nobody can meet the run."""
        names = [self._host_name, *(name for name in self._others if name not in self._apart)]
        if len(names) == 1:
            return None
        pairs = list(combinations(range(len(names)), 2))
        results = {}
        cut_off = 0
        try:
            with Progress("Tournament", len(pairs), "pairs") as progress:
                for one, other in pairs:
                    halves = [self._meet(names[one], names[other], side) for side in (0, 1)]
                    results[one, other] = np.column_stack([outcomes_in(half.scores) for half in halves])
                    cut_off += sum(int(half.cut_off.sum()) for half in halves)
                    progress.show(len(results))
        except OneSidedError:
            if len(self._saved) < len(self._others):
                raise
            self._apart = list(self._saved)
            return None
        return Standings(names, results, cut_off, self._evaluator.deterministic)

    def scores_alone(self) -> dict[str, dict[str, Score]]:
        """Scores the run and those whom `standings` left out, each alone. The keys say against whom."""
        if not self._apart:
            return {}
        command = self._command
        scores = {}
        players = {self._host_name: self._host} | {name: self._saved[name] for name in self._apart}
        choices = {name: getattr(command, name) for name in option_names(OpenOptions)}
        for name, player in players.items():
            if player.spaces is None and player is not self._host:
                raise UserError(f"{name} cannot meet the run, and a zip has no config to be played in.")
            config = replace(player.config, run=replace(player.config.run, **choices))
            deterministic = (
                config.eval.deterministic if command.deterministic is None else command.deterministic
            )
            with importing_from(config.run.import_paths):
                episodes = Evaluator(config, deterministic).play(player, self.n_games, command.seed)
            against = f"against {config.eval_opponent}" if config.eval_opponent else "without an opponent"
            scores[f"{name}, {against}"] = score_episodes(episodes)
            if self._rows is not None:
                self._rows += episode_rows(episodes, config, {"player": name})
        return scores

    def _meet(self, one: str, other: str, side: int) -> Episodes:
        """Plays the half of a pair's games in which `one` has that side."""
        players = (self._others.get(one, CURRENT), self._others[other])
        episodes = self._evaluator.meet(
            self._host, *players, side, ceil(self.n_games / 2), self._command.seed
        )
        if self._rows is not None:
            labels = {"player": one, "against": other, "side": side}
            self._rows += episode_rows(episodes, self._evaluator.config, labels)
        return episodes

    def _cannot_meet(self, player: Player) -> bool:
        if self._host.spaces is None:
            return False
        in_another_game = player.spaces is not None and _game(player) != _game(self._host)
        return in_another_game or player.misfit(self._host.spaces) is not None


def _earlier_checkpoints(command: EvaluateOptions, latest: SavedPolicy) -> dict[str, str]:
    """The files of the checkpoints that `checkpoint=all` enters beside the latest."""
    kept = latest.source.kept() if command.checkpoint == ALL else {}
    return {f"step {steps}": str(each.file) for steps, each in kept.items() if steps < latest.player.steps}


def _opponents(command: EvaluateOptions) -> dict[str, str]:
    """The players that `opponents` names. Under `checkpoint=STEP`, a run stands for that step's file."""
    players = {name: name for name in command.opponents if name != command.run}
    if isinstance(command.checkpoint, int):
        for name in players:
            if is_saved_policy(name) and user_path(name).is_dir():
                players[name] = str(find_policy(name, "opponents", command, command.checkpoint).file)
    return players


def _game(player: Player) -> tuple:
    env = player.config.values["env"]
    return env.get("name"), env.get("_target_")
