"""What `research.evaluate` shows. Each function also returns it as JSON values."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rich import print as show

from research.backends.shared.opponents import RANDOM
from research.config.schemas.commands import EvaluateOptions
from research.config.values import is_among
from research.core.errors import warn
from research.evaluation.curve import curve_table, save_curve, score_checkpoints, shown_scores, write_curve
from research.evaluation.requests import rows_of_policy
from research.playing.assessor import score_episodes
from research.playing.episode_rows import Row
from research.playing.saved_policy import Policies, SavedPolicy, first_of
from research.playing.scores import add_how_played, score_table, script_errors_in, title_of
from research.playing.time_limit import TimeLimit
from research.runs.directory import RunDirectory
from research.system.files import replacing_path

# With a change to one of these, scores are no longer those of the run's own game.
_GAME_KEYS = ("env", "wrappers", "versus", "eval.opponent")


def show_scores(
    command: EvaluateOptions,
    policy: SavedPolicy,
    baselines: list[str],
    limit: TimeLimit | None,
    rows: list[Row] | None,
) -> dict[str, Any]:
    """Shows a policy's scores beside the baselines'. Its episodes are added to any `rows`."""
    policy, starts = policy.started(command)
    player = command.player or "policy"
    # The baselines come first, so that the policy gets whatever time they leave.
    others = {name: policy.episodes(command, starts, name, limit) for name in baselines if name != player}
    if command.player or command.record:
        episodes = policy.recorded_episodes(command, starts)
    else:
        episodes = policy.episodes(command, starts, limit=limit)
    played = {player: episodes, **others}
    scored = {name: score_episodes(episodes) for name, episodes in played.items()}
    title = title_of(policy.config, episodes.count, policy.player.steps, policy.source.kind, policy.set_name)
    if command.player:  # The policy's steps say nothing of them.
        title = f"{episodes.count:,} episodes"
    table = score_table(title, scored, brief=baselines if set(baselines) - {RANDOM} else ())
    deterministic = None if command.player else is_deterministic(command, policy)
    add_how_played(table, played, policy.config, deterministic, "episodes")
    show(table)
    for name in baselines:
        if remark := policy.assessor.baselines()[name].remark:
            print(remark)
    if not command.player and not policy.set_name:
        for name, drawing in policy.assessor.plots(episodes).items():
            _draw("Picture", policy, name, drawing)
    if rows is not None:
        rows += rows_of_policy(policy, episodes)
    result: dict[str, Any] = {
        "episodes": episodes.count,
        **scored,
        "cut_off": {name: int(episodes.cut_off.sum()) for name, episodes in played.items()},
    }
    if errors := script_errors_in([episodes]):
        return result | {"script_errors": errors}
    return result


def show_curve(
    command: EvaluateOptions, latest: Policies, changes: Mapping[str, Any], rows: list[Row] | None
) -> dict[str, Any]:
    """Shows the scores of each checkpoint, and leaves them in the run if they are those of its own game."""
    policy = first_of(latest)
    points = list(score_checkpoints(latest, command, rows))
    names = shown_scores(policy.config, points)
    show(curve_table(points, list(names.values()), is_timed=command.episodes is None))
    if len(points) == 1:
        print("The run has kept no earlier checkpoint. train.keep_every sets which are kept.")
    _draw("Picture", policy, "checkpoints", partial(save_curve, points, names))
    is_other_game = any(is_among(key, _GAME_KEYS) for key in changes)
    if is_other_game or command.kind or command.targets or command.gives_a_level:
        print("Reports do not get this curve, since it is not that of the whole run in its own game.")
    else:
        path = RunDirectory(policy.source.home).checkpoint_scores
        try:
            write_curve(points, path)
        except OSError as error:
            warn(f"{path} cannot be written: {error.strerror}.")
        else:
            print(f"For reports: {path}")
    by_step = {str(point.steps): vars(point) for point in points}
    return {"episodes": min(point.episodes for point in points), "checkpoints": by_step}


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


def show_tournament(command: EvaluateOptions, policy: SavedPolicy, rows: list[Row] | None) -> dict[str, Any]:
    # These load torch and Matplotlib.
    from research.evaluation.tournament import Tournament, save_standings

    tournament = Tournament(command, policy, rows)
    result: dict[str, Any] = {"episodes": tournament.n_games}
    standings = tournament.standings()
    if standings is not None:
        show(*standings.tables())
        _draw("Plot", policy, "ratings", partial(save_standings, standings))
        result |= standings.as_json()
    if alone := tournament.scores_alone():
        title = (
            "These cannot meet, since their games differ or have one side. "
            f"Each played {tournament.n_games} episodes alone, in its own config."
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
