"""python -m research.evaluate run=RUN_DIR episodes=N [opponents=[...]] [env.KEY=...] [+targets.STAT=X]"""

from pathlib import Path

from research.analysis.brief import repeated, target_options
from research.config.commands import read_play_command
from research.config.schemas.commands import Evaluate
from research.contract import Info
from research.envs.stack import probe
from research.errors import UserError, reported_briefly
from research.pcgrl.greedy import can_climb, climbs_quickly
from research.runs.files import write_json
from research.runs.stored_config import config_to_play

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command("evaluate", "Scores a run's policy, with intervals.", Evaluate)
    config = config_to_play(command, changes)
    probed = probe(config)
    metadata = probed.metadata if probed else {}
    options = repeated(target_options(metadata, command.targets), command.episodes)
    greedy = _wants_greedy(command, metadata)
    out = Path(command.out).expanduser() if command.out else None
    if out and out.exists():
        raise UserError(f"out={out} exists. Name a new file.")

    # Torch takes seconds to load, so bad input is refused first.
    from research.learning import scorecards
    from research.learning.trained import Trained

    trained = Trained(command, config, probed)
    result = {"steps": trained.player.steps, "episodes": command.episodes, "seed": command.seed}
    if command.opponents:
        result |= scorecards.show_tournament(command, trained)
    else:
        result |= scorecards.show_scores(command, trained, options, greedy)
        result |= scorecards.show_control(command, trained, metadata)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_json(out, result)


def _wants_greedy(command: Evaluate, metadata: Info) -> bool:
    rules = metadata.get("pcgrl")
    possible = rules is not None and can_climb(rules) and "static_targets" not in metadata
    if command.greedy and not possible:
        raise UserError("greedy=true needs env=pcgrl under narrow or wide, without conditional_reward.")
    if command.greedy is None:
        return command.baseline and possible and climbs_quickly(metadata["pcgrl"])
    return command.greedy


if __name__ == "__main__":
    with reported_briefly():
        main()
