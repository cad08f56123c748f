"""Evaluation during a run, and the best checkpoint that follows from it."""

from collections.abc import Callable
from contextlib import closing

from stable_baselines3.common.base_class import BaseAlgorithm

from research.analysis.episodes import Episodes
from research.analysis.scores import Score, score_episodes
from research.config.parse import Config
from research.contract import State
from research.envs.adapter import Sb3Adapter
from research.envs.stack import evaluation_stack
from research.envs.state import wrapper_states
from research.errors import RunError, suggest
from research.learning.playing import play_policy, play_randomly
from research.learning.snapshot import get_weights
from research.runs.checkpoints import PLAYING, Checkpoints

# SB3's names for what its own evaluation logs.
_METRIC_NAMES = {"return": "mean_reward", "length": "mean_ep_length", "success": "success_rate"}


def playing_parts(model: BaseAlgorithm, envs: Sb3Adapter) -> State:
    return {
        "steps": model.num_timesteps,
        "policy": get_weights(model),
        "wrappers": wrapper_states(envs.stack),
    }


class Evaluator:
    """`before_step` is called before each step, and may end an evaluation by raising."""

    def __init__(
        self,
        config: Config,
        model: BaseAlgorithm,
        envs: Sb3Adapter,
        checkpoints: Checkpoints,
        before_step: Callable[[], None],
    ) -> None:
        self._config, self._model, self._envs = config, model, envs
        self._checkpoints, self._before_step = checkpoints, before_step
        best = checkpoints.load_best([*PLAYING, "ranking"])
        comparable = best is not None and best["ranking"]["metric"] == config.eval.metric
        self._best_rank: list[float] | None = best["ranking"]["rank"] if best and comparable else None

    def evaluate(self, count: int, *, film: bool = False) -> tuple[Episodes, dict[str, Score]]:
        """Plays the present policy, logs its scores, and saves it if it is the best so far."""
        options = self._config.eval
        with closing(evaluation_stack(self._config, count, wrapper_states(self._envs.stack))) as stack:
            episodes = play_policy(
                self._model.policy,
                stack,
                count,
                options.seed,
                options.deterministic,
                film=film,
                before_step=self._before_step,
            )
        scores = score_episodes(episodes)
        means = {name: score.mean for name, score in scores.items()}
        for name, mean in means.items():
            self._model.logger.record(f"eval/{_METRIC_NAMES.get(name, name)}", mean)
        if options.metric not in means:
            raise RunError(
                f"eval.metric: episodes have no {options.metric!r}. {suggest(options.metric, means)}"
            )
        rank = [means[options.metric], means["return"]]
        if self._best_rank is None or rank > self._best_rank:
            self._save_best(rank)
        return episodes, scores

    def baseline(self, count: int) -> Episodes:
        with closing(evaluation_stack(self._config, count, {})) as stack:
            return play_randomly(stack, count, self._config.eval.seed, before_step=self._before_step)

    def keep_if_unrivalled(self) -> None:
        """Makes the present policy the best if none was ever evaluated."""
        if self._best_rank is None:
            self._save_best(None)

    def _save_best(self, rank: list[float] | None) -> None:
        ranking = {"metric": self._config.eval.metric, "rank": rank}
        self._checkpoints.save_best({**playing_parts(self._model, self._envs), "ranking": ranking})
        self._best_rank = rank
