"""Evaluation during a run, and the best checkpoint that follows from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from research.backends.shared.opponents import RANDOM, is_saved_policy
from research.config.eval_sets import UNCHANGED, about_set
from research.config.parse import Config
from research.config.schemas.vec import Batched
from research.config.target import CustomWrapper
from research.core.errors import RunError, suggest, warn_once
from research.playing.assessor import Assessor, Baseline, joined_scores, score_together
from research.playing.episodes import Episodes
from research.playing.evaluator import Evaluator
from research.playing.players import Player, with_other_learners
from research.playing.scores import Score, time_note
from research.playing.time_limit import PERIODIC_EPISODES, USUAL_EPISODES, TimeLimit
from research.runs.checkpoints import RANKED
from research.runs.directory import RunDirectory
from research.runs.metrics import metric_name
from research.runs.paths import first_named
from research.runs.stored_config import config_of_set
from research.system.progress import Progress
from research.training.learners import Team
from research.training.sets import Surroundings


class TeamEvaluator:
    """Plays a team's present policies in the run's own config, or in one of its `eval.sets`."""

    def __init__(
        self,
        team: Team,
        run: RunDirectory,
        before_step: Callable[[], None],
        set_name: str = UNCHANGED,
        surroundings: Mapping[str, Surroundings] | None = None,
    ) -> None:
        """A set comes with its `surroundings` by kind, which have been checked against training's."""
        self._team = team
        self._before_step = before_step
        self._surroundings = surroundings
        self.configs = {each.kind: config_of_set(each.config, set_name) for each in team.learners}
        self._config = self.configs[team.first.kind]
        self.options = self._config.eval
        logs = run.logs / (f"evaluation-{set_name}" if set_name else "evaluation")
        self._evaluators = {
            kind: Evaluator(config, self.options.deterministic, logs) for kind, config in self.configs.items()
        }
        self._plays_together = len(team.learners) > 1 and not self._config.eval_opponent
        self.n_plays = 1 if self._plays_together else len(team.learners)

    def load_opponent(self) -> None:
        """Reads a saved opponent now, so that it stays the same while its own run goes on."""
        if (opponent := self._config.eval_opponent) and is_saved_policy(opponent):
            for evaluator in self._evaluators.values():
                evaluator.load(opponent)

    def play(self, kind: str, count: int, baseline: Baseline | None = None, **options: Any) -> Episodes:
        """Plays one learner's episodes, or a `baseline`'s. `options` are those of `Evaluator.play`."""
        evaluator = self._evaluators[kind]
        player = with_other_learners(kind, self._players())
        options["before_step"] = self._before_step
        if baseline is None:
            return evaluator.play(player, count, self.options.seed, **options)
        return evaluator.play_baseline(baseline, player, count, self.options.seed, **options)

    def play_all(
        self, count: int, limit: TimeLimit | None, baseline: Baseline | None = None, *, film: bool = False
    ) -> Mapping[str, Episodes]:
        """The episodes of each learner, or of a `baseline` in its place."""
        first = self._team.first.kind
        if not self._plays_together:
            return {
                kind: self.play(kind, count, baseline, limit=limit, film=film and kind == first)
                for kind in self.configs
            }
        return self._evaluators[first].play_together(
            self._players(),
            count,
            self.options.seed,
            baseline,
            film=film,
            limit=limit,
            before_step=self._before_step,
        )

    def _players(self) -> dict[str, Player]:
        players = self._team.players()
        if self._surroundings is None:
            return players
        return {
            kind: replace(player, config=self.configs[kind], spaces=self._surroundings[kind].game)
            for kind, player in players.items()
        }


@dataclass(frozen=True)
class FinalResult:
    """The final evaluation in one set. Episodes go by kind of agent."""

    episodes: Mapping[str, Episodes]
    scores: dict[str, Score]
    random_episodes: Mapping[str, Episodes]
    random_scores: dict[str, Score]


class RunEvaluation:
    """Scores a team's policies in the run's own config and in its sets, and keeps the best checkpoint.

    `before_step` is called before each step, and may end an evaluation by raising.
    """

    def __init__(
        self,
        config: Config,
        team: Team,
        run: RunDirectory,
        sets: Mapping[str, Mapping[str, Surroundings]],
        before_step: Callable[[], None],
    ) -> None:
        self._config = config
        self._team = team
        self._run = run
        self.by_set = {UNCHANGED: TeamEvaluator(team, run, before_step)}
        self.by_set |= {
            name: TeamEvaluator(team, run, before_step, name, each) for name, each in sets.items()
        }
        self.possible = config.env.has_second_instance()
        for evaluator in self.by_set.values() if self.possible else ():
            evaluator.load_opponent()
        self._measure = self._how_ranked()
        self._best_rank: list[float] | None = None
        # The step of a best checkpoint that was ranked in another way, and so is no rival.
        self._unlike_best: int | None = None
        best = run.checkpoints.load_best(RANKED)
        if best is not None and self._is_alike(best["ranking"]):
            self._best_rank = best["ranking"]["rank"]
        elif best is not None and best["ranking"]["rank"] is not None:
            self._unlike_best = best["steps"]

    def periodic_limit(self, seconds: float) -> TimeLimit:
        """Shares `seconds` among the plays of one periodic evaluation that have no number of episodes."""
        timed = [each for each in self.by_set.values() if each.options.episodes is None]
        return TimeLimit(seconds, sum(each.n_plays for each in timed))

    def evaluate(self, limit: TimeLimit | None) -> dict[str, float]:
        """Makes a periodic evaluation, and returns its means."""
        scores = {}
        with Progress("Evaluating", len(self.by_set), "sets") as progress:
            for name, evaluator in self.by_set.items():
                count = evaluator.options.episodes
                with about_set(name):
                    played = evaluator.play_all(count or PERIODIC_EPISODES, None if count else limit)
                if any(episodes.count < episodes.wanted for episodes in played.values()):
                    note = time_note(PERIODIC_EPISODES, "eval.episodes")
                    warn_once(f"A periodic evaluation was shortened. {note}")
                scores[name] = score_together(played)
                progress.show(len(scores))
        return self._record(scores, self._config.eval.episodes or PERIODIC_EPISODES)

    def evaluate_finally(self, seconds: float, *, film: bool) -> dict[str, FinalResult]:
        """Makes the final evaluation in each set. Plays that have no number of episodes share `seconds`."""
        timed = [each for each in self.by_set.values() if each.options.final_episodes is None]
        limit = TimeLimit(seconds, 2 * sum(each.n_plays for each in timed))
        at_random = Assessor(self._team.first.envs.traits).baselines()[RANDOM]
        results: dict[str, FinalResult] = {}
        with Progress("Evaluating", 2 * len(self.by_set), "players") as progress:
            for name, evaluator in self.by_set.items():
                count = evaluator.options.final_episodes
                request = (count or USUAL_EPISODES, None if count else limit)
                with about_set(name):
                    # Random actions come first, so that the policy gets whatever time they leave.
                    random = evaluator.play_all(*request, at_random)
                    progress.show(2 * len(results) + 1)
                    played = evaluator.play_all(*request, film=film and name == UNCHANGED)
                results[name] = FinalResult(played, score_together(played), random, score_together(random))
                progress.show(2 * len(results))
        scores = {name: result.scores for name, result in results.items()}
        self._record(scores, self._config.eval.final_episodes or USUAL_EPISODES)
        return results

    def _record(self, by_set: Mapping[str, Mapping[str, Score]], count: int) -> dict[str, float]:
        """Logs an evaluation's means, and saves the policy if it is the best so far."""
        means = {name: score.mean for name, score in joined_scores(by_set).items()}
        for name, mean in means.items():
            self._team.logger.record(metric_name("eval", name), mean)
        if self.possible:
            self.keep_if_best(means, count)
        return means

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

    def _how_ranked(self) -> dict[str, Any]:
        """All that has to be the same for two ranks to compare."""
        config = self._config
        # A path is the same from another working directory, and after a move.
        named = first_named(self._run, config.values)["eval"]
        opponent = config.eval_opponent if self.possible else None
        measure: dict[str, Any] = {
            "metric": config.best_metric,
            "episodes": "evaluation" if self.possible else "training",
            "opponent": named["opponent"] if opponent and is_saved_policy(opponent) else opponent,
        }
        if self.possible:
            measure |= {name: getattr(config.eval, name) for name in ("deterministic", "max_steps", "seed")}
        if (set_name := config.best_metric.partition("/")[0]) in config.eval.sets:
            measure["set"] = named["sets"][set_name]
        if _could_be_scored_above_wrappers(config):
            measure["scored"] = "below wrappers"
        return measure

    def _is_alike(self, ranking: Mapping[str, Any]) -> bool:
        options = self._config.eval
        counts = (options.episodes or PERIODIC_EPISODES, options.final_episodes or USUAL_EPISODES)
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
