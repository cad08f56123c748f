"""Evaluation during a run, and the best checkpoint that follows from it."""

from collections.abc import Callable, Mapping
from typing import Any

from research.backends.shared.opponents import is_saved_policy
from research.config.parse import Config
from research.config.schemas.vec import Batched
from research.config.target import CustomWrapper
from research.core.errors import RunError, suggest
from research.playing.assessor import Baseline, score_together
from research.playing.episodes import Episodes
from research.playing.evaluator import Evaluator
from research.playing.scores import Score
from research.runs.checkpoints import RANKED
from research.runs.directory import RunDirectory
from research.runs.metrics import metric_name
from research.runs.paths import first_named
from research.system.progress import Progress
from research.training.learners import Learner, Team


class RunEvaluation:
    """Scores a team's policies, and keeps the best checkpoint.

    `before_step` is called before each step, and may end an evaluation by raising.
    """

    def __init__(
        self, config: Config, team: Team, run: RunDirectory, before_step: Callable[[], None]
    ) -> None:
        self._config = config
        self._team = team
        self._run = run
        self._before_step = before_step
        options = config.eval
        self._evaluators = {
            learner: Evaluator(learner.config, options.deterministic, run.logs / "evaluation")
            for learner in team.learners
        }
        self.possible = config.env.has_second_instance()
        opponent = config.eval_opponent if self.possible else None
        if opponent and is_saved_policy(opponent):
            for evaluator in self._evaluators.values():
                evaluator.load(opponent)
            # It is the same opponent from another working directory, and after a move.
            opponent = first_named(run, config.values)["eval"]["opponent"]
        self._measure: dict[str, Any] = {
            "metric": config.best_metric,
            "episodes": "evaluation" if self.possible else "training",
            "opponent": opponent,
        }
        if self.possible:
            self._measure |= {
                "deterministic": options.deterministic,
                "max_steps": options.max_steps,
                "seed": options.seed,
            }
        if _could_be_scored_above_wrappers(config):
            self._measure["scored"] = "below wrappers"
        self._best_rank: list[float] | None = None
        # The step of a best checkpoint that was ranked in another way, and so is no rival.
        self._unlike_best: int | None = None
        best = run.checkpoints.load_best(RANKED)
        if best is not None and self._is_alike(best["ranking"]):
            self._best_rank = best["ranking"]["rank"]
        elif best is not None and best["ranking"]["rank"] is not None:
            self._unlike_best = best["steps"]

    def play(self, learner: Learner, count: int, **options: Any) -> Episodes:
        """Plays one learner's episodes. `options` are those of `Evaluator.play`."""
        player = self._team.player_of(learner)
        seed = self._config.eval.seed
        return self._evaluators[learner].play(player, count, seed, before_step=self._before_step, **options)

    def evaluate(self, count: int, *, film: bool = False) -> tuple[Mapping[str, Episodes], dict[str, Score]]:
        """Plays the present policy, logs its scores, and saves it if it is the best so far."""
        episodes = self.play_all(count, film=film)
        scores = score_together(episodes)
        means = {name: score.mean for name, score in scores.items()}
        for name, mean in means.items():
            self._team.logger.record(metric_name("eval", name), mean)
        if self.possible:
            self.keep_if_best(means, count)
        return episodes, scores

    def play_all(
        self, count: int, baseline: Baseline | None = None, *, film: bool = False
    ) -> Mapping[str, Episodes]:
        """The episodes of each learner, or of a `baseline` in its place."""
        team = self._team
        if len(team.learners) == 1:
            return {team.first.kind: self._play_alone(team.first, count, baseline, film)}
        if not self._config.eval_opponent:
            return self._evaluators[team.first].play_together(
                team.players(),
                count,
                self._config.eval.seed,
                baseline,
                film=film,
                before_step=self._before_step,
            )
        episodes = {}
        with Progress("Evaluating", len(team.learners), "policies") as progress:
            for learner in team.learners:
                episodes[learner.kind] = self._play_alone(
                    learner, count, baseline, film and learner is team.first
                )
                progress.show(len(episodes))
        return episodes

    def keep_if_best(self, means: Mapping[str, float], count: int) -> None:
        metric = self._config.best_metric
        if metric not in means:
            raise RunError(f"eval.metric: episodes have no {metric!r}. {suggest(metric, means)}")
        rank = [means[metric], means["return"]]
        if self._best_rank is None or rank > self._best_rank:
            self._save_best(rank, count)

    def keep_if_unrivalled(self) -> None:
        """Makes the present policy the best if none was ever evaluated."""
        if self._best_rank is None:
            self._save_best(None, 0)

    def _play_alone(self, learner: Learner, count: int, baseline: Baseline | None, film: bool) -> Episodes:
        if baseline is None:
            return self.play(learner, count, film=film)
        player = self._team.player_of(learner)
        seed = self._config.eval.seed
        return self._evaluators[learner].play_baseline(
            baseline, player, count, seed, before_step=self._before_step
        )

    def _is_alike(self, ranking: Mapping[str, Any]) -> bool:
        counts = (self._config.eval.episodes, self._config.eval.final_episodes)
        same_episodes = ranking["count"] in counts or not self.possible
        return same_episodes and self._measure.items() <= ranking.items()

    def _save_best(self, rank: list[float] | None, count: int) -> None:
        checkpoints = self._run.checkpoints
        ranking = {**self._measure, "count": count, "rank": rank}
        if self._unlike_best is not None:
            kept = checkpoints.set_best_aside(self._unlike_best)
            print(f"The best checkpoint so far was scored in another way. It is now {kept}")
            self._unlike_best = None
        checkpoints.save_best({**self._team.playing_parts(), "ranking": ranking})
        chosen_by = {name: self._measure[name] for name in ("metric", "episodes", "opponent")}
        mean = None if rank is None else rank[0]
        self._run.update_summary(best={**chosen_by, "steps": self._team.steps, "mean": mean})
        self._best_rank = rank


def _could_be_scored_above_wrappers(config: Config) -> bool:
    """Whether formats 1 and 2 counted other rewards for such a run, so that their best is no rival."""
    is_native = isinstance(config.vec, Batched) and config.env.can_be_probed
    return not is_native or any(isinstance(options, CustomWrapper) for options in config.wrappers.values())
