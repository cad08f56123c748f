"""The end of a run: its final evaluation, pictures and checkpoint."""

from functools import partial

from rich.console import Console

from research.backends.opponents.scripted import RANDOM
from research.config.parse import Config
from research.envs.stack import monitor_options
from research.evaluation.assessor import assessor_for, score_episodes
from research.evaluation.episodes import Episodes
from research.evaluation.scores import Score, score_table, title_of
from research.runs.directory import RunDirectory
from research.runs.recorder import Recorder
from research.script_errors import ScriptErrors
from research.training.learner import Learner
from research.training.trainer import Trainer


def finish(config: Config, run: RunDirectory, trainer: Trainer, recorder: Recorder) -> None:
    envs = trainer.team.first.envs
    count, scores = config.eval.final_episodes, None
    if not trainer.evaluation.possible:
        trainer.rank(count)
        envs.close()
    if count and config.env.can_be_reopened():
        scores = _evaluate(config, trainer, recorder)
    trainer.draw_wrappers_pictures()
    trainer.evaluation.keep_if_unrivalled()
    trainer.log()
    trainer.save()
    stopped_by = "train.until" if trainer.has_reached_goal else trainer.team.stopped_by
    run.end("finished", scores=scores, stopped_by=stopped_by)
    if (errors := envs.traits.find(ScriptErrors)) and errors.count:
        print(f"Errors:  Training's game had {errors.account()}")
    print(f"Run:     {run.path}")


def _evaluate(config: Config, trainer: Trainer, recorder: Recorder) -> dict[str, Score]:
    film = monitor_options(config).gif_seconds is not None
    episodes, scores = trainer.evaluation.evaluate(config.eval.final_episodes, film=film)
    for learner in trainer.team.learners:
        own_scores = score_episodes(episodes[learner.kind]) if learner.kind else scores
        _show(learner, episodes[learner.kind], own_scores, trainer, recorder)
    return scores


def _show(
    learner: Learner, episodes: Episodes, scores: dict[str, Score], trainer: Trainer, recorder: Recorder
) -> None:
    config, traits = learner.config, learner.envs.traits
    assessor = assessor_for(traits)
    evaluation, count, steps = trainer.evaluation, episodes.count, trainer.team.steps
    random_scores = score_episodes(evaluation.play_baseline(learner, assessor.baselines()[RANDOM], count))
    title = title_of(config, count, steps, learner.kind)
    table = score_table(title, {"policy": scores, RANDOM: random_scores})
    if (errors := traits.find(ScriptErrors)) and errors.count:
        table.add_row("script errors", f"{errors.count:,}", style="red")
    Console().print(table)
    for name, draw in assessor.pictures(episodes, config, partial(evaluation.play, learner)).items():
        print(f"{name.capitalize() + ':':<8} {recorder.add_media(name, '.png', steps, draw)}")
    if episodes.clip is not None and episodes.clip.frames:
        print(f"Episode: {recorder.add_media('episode', '.gif', steps, episodes.clip.save)}")
