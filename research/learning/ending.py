"""The end of a run: its final evaluation, pictures and checkpoint."""

from functools import partial
from itertools import islice

from gymnasium.vector import VectorEnv
from rich.console import Console

from research.analysis.levels import levels_of, save_level_sheet
from research.analysis.scores import as_json, score_episodes, score_table, title_of
from research.config.parse import Config
from research.envs.stack import monitor_options
from research.learning.trainer import Trainer
from research.runs.directory import RunDirectory
from research.runs.recorder import Recorder

SHEET_LEVELS = 16


def finish(config: Config, run: RunDirectory, trainer: Trainer, recorder: Recorder, stack: VectorEnv) -> None:
    count, steps, scores = config.eval.final_episodes, trainer.model.num_timesteps, None
    if not trainer.evaluator.possible:
        trainer.rank(count)
        stack.close()
    if count and config.env.can_be_reopened():
        rules = stack.metadata.get("pcgrl")
        film = monitor_options(config).gif_seconds is not None
        episodes, policy_scores = trainer.evaluator.evaluate(count, film=film)
        by_player = {"policy": policy_scores, "random": score_episodes(trainer.evaluator.baseline(count))}
        scores = as_json(policy_scores)
        Console().print(score_table(title_of(config, count, steps), by_player))
        if rules is not None:
            levels = list(islice(levels_of(rules, episodes), SHEET_LEVELS))
            sheet = recorder.add_media("levels", ".png", steps, partial(save_level_sheet, rules, levels))
            print(f"Levels:  {sheet}")
            _draw_control(trainer, recorder, stack.metadata)
        if episodes.clip is not None and episodes.clip.frames:
            print(f"Episode: {recorder.add_media('episode', '.gif', steps, episodes.clip.save)}")
    trainer.plot_curriculum()
    trainer.evaluator.keep_if_unrivalled()
    trainer.log()
    trainer.save()
    run.end("finished", scores=scores)
    print(f"Run:     {run.path}")


def _draw_control(trainer: Trainer, recorder: Recorder, metadata: dict) -> None:
    """The heat maps of a controllable run's first grid."""
    if metadata.get("task_box"):
        from research.analysis.plots import save_heat_maps  # Most runs never need Matplotlib.

        draw = partial(save_heat_maps, trainer.evaluator.control_grid(metadata))
        print(f"Control: {recorder.add_media('control', '.png', trainer.model.num_timesteps, draw)}")
