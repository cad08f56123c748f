"""Evaluation during a run, and the best checkpoint that follows from it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from research.analysis.control import Grid, grid_config, grid_statistics, score_grid
from research.analysis.episodes import Episodes
from research.analysis.scores import Score, score_episodes
from research.backends.scripted import is_saved_policy
from research.config.parse import Config
from research.contract import State
from research.envs.adapter import Sb3Adapter
from research.envs.state import wrapper_states
from research.errors import RunError, suggest
from research.learning.arena import Arena
from research.learning.players import Player
from research.learning.snapshot import get_weights
from research.runs.checkpoints import PLAYING
from research.runs.directory import RunDirectory
from research.runs.metrics import metric_name
from research.runs.spaces import GameSpaces


def playing_parts(model: BaseAlgorithm, envs: Sb3Adapter) -> State:
    return {
        "steps": model.num_timesteps,
        "policy": get_weights(model),
        "wrappers": wrapper_states(envs.stack),
    }


def learner_as_player(config: Config, model: BaseAlgorithm, envs: Sb3Adapter) -> Player:
    learned, spaces = wrapper_states(envs.stack), GameSpaces.of(envs.stack)
    return Player("The learner", config, model.policy, learned, model.num_timesteps, spaces)


class Evaluator:
    """`before_step` is called before each step, and may end an evaluation by raising."""

    def __init__(
        self,
        config: Config,
        model: BaseAlgorithm,
        envs: Sb3Adapter,
        run: RunDirectory,
        before_step: Callable[[], None],
    ) -> None:
        self._config, self._model, self._envs = config, model, envs
        self._run, self._before_step = run, before_step
        self._arena = Arena(config, config.eval.deterministic, run.logs / "evaluation")
        self.possible = config.env.has_second_instance()
        opponent = config.eval_opponent if self.possible else None
        if opponent and is_saved_policy(opponent):
            self._arena.load(opponent)
        # Checkpoints that were ranked in another way are no rivals.
        self._measure = {
            "metric": config.best_metric,
            "episodes": "evaluation" if self.possible else "training",
            "opponent": opponent,
        }
        best = run.checkpoints.load_best([*PLAYING, "ranking"])
        comparable = best is not None and self._measure.items() <= best["ranking"].items()
        self._best_rank: list[float] | None = best["ranking"]["rank"] if best and comparable else None

    def evaluate(self, count: int, *, film: bool = False) -> tuple[Episodes, dict[str, Score]]:
        """Plays the present policy, logs its scores, and saves it if it is the best so far."""
        seed = self._config.eval.seed
        episodes = self._arena.play(self._player(), count, seed, film=film, before_step=self._before_step)
        scores = score_episodes(episodes)
        means = {name: score.mean for name, score in scores.items()}
        for name, mean in means.items():
            self._model.logger.record(metric_name("eval", name), mean)
        if self.possible:
            self.keep_if_best(means)
        return episodes, scores

    def baseline(self, count: int) -> Episodes:
        return self._arena.play_randomly(
            self._player(), count, self._config.eval.seed, before_step=self._before_step
        )

    def control_grid(self, metadata: Mapping[str, Any]) -> Grid:
        seed, config = self._config.eval.seed, grid_config(self._config)
        play = partial(
            self._arena.play, self._player(), seed=seed, config=config, before_step=self._before_step
        )
        names = next(
            names for names in grid_statistics(metadata) if set(names) <= metadata["task_box"].keys()
        )
        return score_grid(metadata, names, seed, play)

    def keep_if_best(self, means: Mapping[str, float]) -> None:
        if (metric := self._config.best_metric) not in means:
            raise RunError(f"eval.metric: episodes have no {metric!r}. {suggest(metric, means)}")
        rank = [means[metric], means["return"]]
        if self._best_rank is None or rank > self._best_rank:
            self._save_best(rank)

    def keep_if_unrivalled(self) -> None:
        """Makes the present policy the best if none was ever evaluated."""
        if self._best_rank is None:
            self._save_best(None)

    def _player(self) -> Player:
        return learner_as_player(self._config, self._model, self._envs)

    def _save_best(self, rank: list[float] | None) -> None:
        ranking = {**self._measure, "rank": rank}
        self._run.checkpoints.save_best({**playing_parts(self._model, self._envs), "ranking": ranking})
        self._run.update_summary(
            best={**self._measure, "steps": self._model.num_timesteps, "mean": rank and rank[0]}
        )
        self._best_rank = rank
