"""The end of a run: its final evaluation, pictures and checkpoint."""

from gymnasium.vector import VectorEnv
from rich.console import Console

from research.backends.opponents.scripted import RANDOM
from research.config.parse import Config
from research.contract import traits_of
from research.envs.stack import monitor_options
from research.evaluation.assessor import assessor_for, score_episodes
from research.evaluation.scores import Score, score_table, title_of
from research.runs.directory import RunDirectory
from research.runs.recorder import Recorder
from research.script_errors import ScriptErrors
from research.training.trainer import Trainer


def finish(config: Config, run: RunDirectory, trainer: Trainer, recorder: Recorder, stack: VectorEnv) -> None:
    count, scores = config.eval.final_episodes, None
    if not trainer.evaluation.possible:
        trainer.rank(count)
        stack.close()
    if count and config.env.can_be_reopened():
        scores = _evaluate(config, trainer, recorder, stack)
    trainer.draw_wrappers_pictures()
    trainer.evaluation.keep_if_unrivalled()
    trainer.log()
    trainer.save()
    run.end("finished", scores=scores, stopped_by=trainer.stopped_by)
    if (errors := traits_of(stack).find(ScriptErrors)) and errors.count:
        print(f"Errors:  Training's game had {errors.account()}")
    print(f"Run:     {run.path}")


def _evaluate(config: Config, trainer: Trainer, recorder: Recorder, stack: VectorEnv) -> dict[str, Score]:
    assessor = assessor_for(traits_of(stack))
    evaluation, count, steps = trainer.evaluation, config.eval.final_episodes, trainer.model.num_timesteps
    film = monitor_options(config).gif_seconds is not None
    episodes, scores = evaluation.evaluate(count, film=film)
    random_scores = score_episodes(evaluation.play_baseline(assessor.baselines()[RANDOM], count))
    table = score_table(title_of(config, count, steps), {"policy": scores, RANDOM: random_scores})
    if (errors := traits_of(stack).find(ScriptErrors)) and errors.count:
        table.add_row("script errors", f"{errors.count:,}", style="red")
    Console().print(table)
    for name, draw in assessor.pictures(episodes, config, evaluation.play).items():
        print(f"{name.capitalize() + ':':<8} {recorder.add_media(name, '.png', steps, draw)}")
    if episodes.clip is not None and episodes.clip.frames:
        print(f"Episode: {recorder.add_media('episode', '.gif', steps, episodes.clip.save)}")
    return scores
