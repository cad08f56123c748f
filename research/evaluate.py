"""python -m research.evaluate run=RUN_DIR episodes=N [env.KEY=...] [+targets.STAT=X]"""

from functools import partial
from pathlib import Path
from typing import Any

from research.analysis.brief import repeated, target_options
from research.config.play_command import read_play_command
from research.config.schemas.commands import Evaluate
from research.envs.stack import probe
from research.errors import UserError, reported_briefly
from research.runs.directory import RunDirectory
from research.runs.files import write_json
from research.runs.stored_config import config_to_play

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command("evaluate", "Scores a run's policy, with intervals.", Evaluate)
    config = config_to_play(command, changes)
    metadata = probe(config).metadata
    options = repeated(target_options(metadata, command.targets), command.episodes)
    out = Path(command.out).expanduser() if command.out else None
    if out and out.exists():
        raise UserError(f"out={out} exists. Name a new file.")

    # These take seconds to load, so bad input is refused first.
    from rich import print as show

    from research.analysis import control, plots, scores
    from research.learning.trained import Trained

    trained = Trained(command, config)
    players = {"policy": trained.play} | ({"random": trained.play_randomly} if command.baseline else {})
    scored = {
        name: scores.score_episodes(play(command.episodes, options=options)) for name, play in players.items()
    }
    show(scores.score_table(f"{command.episodes} episodes after {trained.steps:,} steps", scored))
    result: dict[str, Any] = {"steps": trained.steps, "episodes": command.episodes, "seed": command.seed}
    result |= {name: scores.as_json(by_name) for name, by_name in scored.items()}

    grids = control.grid_statistics(metadata) if command.grid and not command.targets else []
    play_on_grid = partial(trained.play, config=control.grid_config(config) if grids else None)
    for names in grids:
        grid = control.score_grid(metadata, names, command.seed, play_on_grid)
        picture = RunDirectory(command.run).media_path(f"control {grid.name}", trained.steps, ".png")
        plots.save_heat_maps(grid, picture)
        show(control.grid_table(grid))
        print(f"Heat maps: {picture}")
        result.setdefault("control", {})[grid.name] = grid.as_json()
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_json(out, result)


if __name__ == "__main__":
    with reported_briefly():
        main()
