"""What `research.evaluate` shows. Each function also returns it as JSON values."""

from functools import partial
from pathlib import Path
from typing import Any

from rich import print as show

from research.analysis import control, plots
from research.analysis.scores import as_json, score_episodes, score_table, title_of
from research.config.schemas.commands import Evaluate
from research.contract import Info
from research.learning.tournament import Tournament
from research.learning.trained import Trained
from research.runs.directory import RunDirectory
from research.runs.stored_config import source_of


def show_scores(command: Evaluate, trained: Trained, options: Info, greedy: bool) -> dict[str, Any]:
    players = {"policy": trained.play} | ({"random": trained.play_randomly} if command.baseline else {})
    players |= {"greedy": trained.play_greedily} if greedy else {}
    scored = {name: score_episodes(play(command.episodes, options=options)) for name, play in players.items()}
    title = title_of(trained.arena.config, command.episodes, trained.player.steps)
    show(score_table(title, scored, brief=("random", "greedy") if greedy else ()))
    if greedy:
        print("greedy is a hill-climber. It tries each edit before it chooses, which the policy cannot.")
    return {name: as_json(by_name) for name, by_name in scored.items()}


def show_control(command: Evaluate, trained: Trained, metadata: Info) -> dict[str, Any]:
    results = {}
    for names in control.grid_statistics(metadata) if command.grid and not command.targets else []:
        play = partial(trained.play, config=control.grid_config(trained.arena.config))
        grid = control.score_grid(metadata, names, command.seed, play)
        plots.save_heat_maps(grid, picture := _picture(command, trained, f"control {grid.name}"))
        show(control.grid_table(grid))
        print(f"Heat maps: {picture}")
        results[grid.name] = grid.as_json()
    return {"control": results} if results else {}


def show_tournament(command: Evaluate, trained: Trained) -> dict[str, Any]:
    tournament = Tournament(command, trained)
    result: dict[str, Any] = {}
    if (standings := tournament.standings()) is not None:
        show(*standings.tables())
        plots.save_standings(standings, picture := _picture(command, trained, "ratings"))
        print(f"Plot: {picture}")
        result |= standings.as_json()
    if alone := tournament.scores_alone():
        title = (
            "These cannot meet, since their games or spaces differ. "
            f"Each played {command.episodes} episodes alone, in its own config."
        )
        show(score_table(title, alone))
        result["alone"] = {name: as_json(scores) for name, scores in alone.items()}
    return result


def _picture(command: Evaluate, trained: Trained, name: str) -> Path:
    return RunDirectory(source_of(command).home).media_path(name, trained.player.steps, ".png")
