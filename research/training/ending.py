"""The end of a run: its final evaluation, pictures and checkpoint."""

from functools import partial
from typing import Any

from rich.console import Console

from research.backends.opponents.scripted import RANDOM
from research.config.parse import Config
from research.envs.stack import monitor_options
from research.evaluation.assessor import assessor_for, score_episodes
from research.evaluation.episodes import Episodes
from research.evaluation.scores import Score, add_how_played, score_table, script_errors_in, title_of
from research.runs.directory import RunDirectory
from research.runs.recorder import Recorder
from research.script_errors import ScriptErrors
from research.training.learner import Learner
from research.training.trainer import Trainer


def finish(config: Config, run: RunDirectory, trainer: Trainer, recorder: Recorder) -> None:
    envs = trainer.team.first.envs
    count = config.eval.final_episodes
    results: dict[str, Any] = {"scores": None, "evaluation": None}
    if not trainer.evaluation.possible:
        trainer.rank(count)
        envs.close()
    if count and config.env.can_be_reopened():
        results = _evaluate(config, trainer, recorder)
    trainer.draw_wrappers_pictures()
    trainer.evaluation.keep_if_unrivalled()
    trainer.log()
    trainer.save()
    stopped_by = "train.until" if trainer.has_reached_goal else trainer.team.stopped_by
    run.end("finished", stopped_by=stopped_by, **results)
    if (errors := envs.traits.find(ScriptErrors)) and errors.count:
        print(f"Errors:  Training's game had {errors.account()}")
    print(f"Run:     {run.path}")


def _evaluate(config: Config, trainer: Trainer, recorder: Recorder) -> dict[str, Any]:
    """Shows the final evaluation, and returns its entries for the summary."""
    count, traits = config.eval.final_episodes, trainer.team.first.envs.traits
    film = monitor_options(config).gif_seconds is not None
    episodes, scores = trainer.evaluation.evaluate(count, film=film)
    at_random = trainer.evaluation.play_all(count, assessor_for(traits).baselines()[RANDOM])
    for learner in trainer.team.learners:
        played = {"policy": episodes[learner.kind], RANDOM: at_random[learner.kind]}
        _show(
            learner, played, score_episodes(played["policy"]) if learner.kind else scores, trainer, recorder
        )
    how_played = {
        "episodes": count * len(episodes),
        "cut_off": sum(int(of_kind.cut_off.sum()) for of_kind in episodes.values()),
        "deterministic": config.eval.deterministic,
    }
    results: dict[str, Any] = {"scores": scores, "evaluation": how_played}
    if traits.find(ScriptErrors):
        results["evaluation_script_errors"] = script_errors_in(episodes.values())
    return results


def _show(
    learner: Learner,
    played: dict[str, Episodes],
    scores: dict[str, Score],
    trainer: Trainer,
    recorder: Recorder,
) -> None:
    config, evaluation, steps = learner.config, trainer.evaluation, trainer.team.steps
    episodes = played["policy"]
    title = title_of(config, episodes.count, steps, learner.kind)
    table = score_table(title, {"policy": scores, RANDOM: score_episodes(played[RANDOM])})
    add_how_played(table, played, config, config.eval.deterministic)
    Console().print(table)
    assessor = assessor_for(learner.envs.traits)
    for name, draw in assessor.pictures(episodes, config, partial(evaluation.play, learner)).items():
        print(f"{name.capitalize() + ':':<8} {recorder.add_media(name, '.png', steps, draw)}")
    if episodes.clip is not None and episodes.clip.frames:
        print(f"Episode: {recorder.add_media('episode', '.gif', steps, episodes.clip.save)}")
