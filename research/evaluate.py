"""python -m research.evaluate run=RUN_DIR episodes=N [env.KEY=...]"""

from pathlib import Path

from research.config.play_command import read_play_command
from research.config.schemas.commands import Evaluate
from research.errors import UserError, reported_briefly
from research.runs.files import write_json
from research.runs.stored_config import config_to_play

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command("evaluate", "Scores a run's policy, with intervals.", Evaluate)
    config = config_to_play(command, changes)
    out = Path(command.out).expanduser() if command.out else None
    if out and out.exists():
        raise UserError(f"out={out} exists. Name a new file.")

    # Torch takes seconds to load, so bad input is refused first.
    from rich.console import Console

    from research.analysis.scores import as_json, score_episodes, score_table
    from research.learning.playing import play_randomly
    from research.learning.trained import load_trained

    with load_trained(command, config, command.episodes) as trained:
        by_player = {"policy": score_episodes(trained.play(command.episodes))}
        if command.baseline:
            by_player["random"] = score_episodes(play_randomly(trained.stack, command.episodes, command.seed))
    Console().print(score_table(f"{command.episodes} episodes after {trained.steps:,} steps", by_player))
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        scores = {player: as_json(scores) for player, scores in by_player.items()}
        write_json(
            out, {"steps": trained.steps, "episodes": command.episodes, "seed": command.seed, **scores}
        )


if __name__ == "__main__":
    with reported_briefly():
        main()
