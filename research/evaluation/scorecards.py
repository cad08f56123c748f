"""What `research.evaluate` shows. Each function also returns it as JSON values."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rich import print as show

from research.backends.shared.opponents import RANDOM
from research.config.schemas.commands import EvaluateOptions
from research.core.errors import warn
from research.playing.assessor import score_episodes
from research.playing.saved_policy import SavedPolicy
from research.playing.scores import add_how_played, score_table, script_errors_in, title_of
from research.runs.directory import RunDirectory
from research.system.files import replacing_path


def show_scores(command: EvaluateOptions, policy: SavedPolicy, baselines: list[str]) -> dict[str, Any]:
    is_plain = not (command.player or command.record)
    policy, starts = policy.started(command)
    episodes = policy.episodes(command, starts) if is_plain else policy.recorded_episodes(command, starts)
    played = {command.player or "policy": episodes}
    played |= {name: policy.episodes(command, starts, name) for name in baselines if name not in played}
    scored = {name: score_episodes(episodes) for name, episodes in played.items()}
    title = title_of(policy.config, command.episodes, policy.player.steps, policy.source.kind)
    if command.player:  # The policy's steps say nothing of them.
        title = f"{command.episodes:,} episodes"
    table = score_table(title, scored, brief=baselines if set(baselines) - {RANDOM} else ())
    add_how_played(
        table, played, policy.config, None if command.player else is_deterministic(command, policy)
    )
    show(table)
    for name in baselines:
        if remark := policy.assessor.baselines()[name].remark:
            print(remark)
    if not command.player:
        for name, drawing in policy.assessor.plots(episodes).items():
            _draw("Picture", policy, name, drawing)
    result: dict[str, Any] = {
        **scored,
        "cut_off": {name: int(episodes.cut_off.sum()) for name, episodes in played.items()},
    }
    if errors := script_errors_in([episodes]):
        return result | {"script_errors": errors}
    return result


def is_deterministic(command: EvaluateOptions, policy: SavedPolicy) -> bool:
    """Whether the policy takes its best actions, and does not sample them."""
    return policy.config.eval.deterministic if command.deterministic is None else command.deterministic


def show_studies(command: EvaluateOptions, policy: SavedPolicy) -> dict[str, Any]:
    results: dict[str, Any] = {}
    play = partial(policy.play, seed=command.seed, deterministic=command.deterministic)
    for study in policy.assessor.studies(policy.config, command.seed, play):
        show(study.table)
        _draw("Picture", policy, f"{study.topic} {study.name}", study.picture)
        results.setdefault(study.topic, {})[study.name] = study.values
    return results


def show_tournament(command: EvaluateOptions, policy: SavedPolicy) -> dict[str, Any]:
    # These load torch and Matplotlib.
    from research.evaluation.tournament import Tournament, save_standings

    tournament = Tournament(command, policy)
    result: dict[str, Any] = {}
    standings = tournament.standings()
    if standings is not None:
        show(*standings.tables())
        _draw("Plot", policy, "ratings", partial(save_standings, standings))
        result |= standings.as_json()
    if alone := tournament.scores_alone():
        title = (
            "These cannot meet, since their games differ or have one side. "
            f"Each played {command.episodes} episodes alone, in its own config."
        )
        show(score_table(title, alone))
        result["alone"] = alone
    return result


def _draw(caption: str, policy: SavedPolicy, name: str, save: Callable[[Path], object]) -> None:
    """Saves a picture beside the run's, under another name. A read-only run must not cost the scores."""
    run = RunDirectory(policy.source.home)
    try:
        path = run.media_path(f"{name} evaluated", policy.player.steps, ".png")
        with replacing_path(path) as partial_path:
            save(partial_path)
    except OSError as error:
        warn(f"The picture of {name} cannot be written in {run.media}: {error.strerror}.")
    else:
        print(f"{caption}: {path}")
