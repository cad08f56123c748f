"""python -m research.evaluate run=RUN_DIR episodes=N [opponents=[...]] [env.KEY=...] [+targets.STAT=X]"""

from collections.abc import Mapping

from research.config.commands import read_play_command
from research.config.schemas.commands import EvaluateOptions
from research.errors import UserError, reported_briefly
from research.evaluation.assessor import Baseline
from research.evaluation.saved_policy import open_policy
from research.evaluation.scorecards import show_scores, show_studies, show_tournament
from research.paths import user_path
from research.runs.files import write_json

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command(
        "evaluate", "Scores a run's policy, with intervals.", EvaluateOptions
    )
    policy = open_policy(command, changes)
    policy.assessor.target_options(command.targets)
    baselines = _baselines(command, policy.assessor.baselines())
    out = user_path(command.out) if command.out else None
    if out and out.exists():
        raise UserError(f"out={out} exists. Name a new file.")

    result = {"steps": policy.player.steps, "episodes": command.episodes, "seed": command.seed}
    if command.opponents:
        result |= show_tournament(command, policy)
    else:
        result |= show_scores(command, policy, baselines)
        if command.grid and not command.targets:
            result |= show_studies(command, policy)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_json(out, result)


def _baselines(command: EvaluateOptions, offered: Mapping[str, Baseline]) -> list[str]:
    if command.greedy and "greedy" not in offered:
        raise UserError("greedy=true needs env=pcgrl under narrow or wide, without conditional_reward.")
    wanted = {name: command.baseline and baseline.is_quick for name, baseline in offered.items()}
    if command.greedy is not None:
        wanted["greedy"] = command.greedy
    return [name for name in offered if wanted[name]]


if __name__ == "__main__":
    with reported_briefly():
        main()
