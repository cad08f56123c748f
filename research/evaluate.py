"""python -m research.evaluate run=RUN_DIR episodes=N [opponents=[...]] [env.KEY=...] [+targets.STAT=X]"""

from collections.abc import Mapping
from typing import Any

from research.config.commands import read_play_command
from research.config.schemas.commands import EvaluateOptions
from research.core.errors import UserError, reported_briefly
from research.evaluation.scorecards import is_deterministic, show_scores, show_studies, show_tournament
from research.playing.assessor import Baseline
from research.playing.recorder import recording_path
from research.playing.saved_policy import SavedPolicy, open_policies
from research.system.files import user_path, write_json
from research.system.locks import new_output_locked

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command(
        "evaluate", "Scores a run's policy, with intervals.", EvaluateOptions
    )
    policies = open_policies(command, changes, command.kind)
    policy = next(iter(policies.values()))
    if command.opponents and command.gives_a_level:
        raise UserError("start= and pins= are for one generator. Leave opponents out.")
    if not command.gives_a_level:  # A level may be of another size, with other bounds.
        policy.assessor.target_options(command.targets)
    _check_recording(command, policies)
    baselines = _baselines(command, policy.assessor.baselines())
    if not command.out:
        _show(command, policies, baselines)
        return
    out = user_path(command.out)
    with new_output_locked(out):
        write_json(out, _show(command, policies, baselines))


def _show(
    command: EvaluateOptions, policies: Mapping[str, SavedPolicy], baselines: list[str]
) -> dict[str, Any]:
    policy = next(iter(policies.values()))
    result: dict[str, Any] = {
        "steps": policy.player.steps,
        "episodes": command.episodes,
        "seed": command.seed,
        "deterministic": is_deterministic(command, policy),
    }
    if command.opponents:
        return result | show_tournament(command, policy)
    if policy.source.kind and not command.kind:
        return result | {
            "kinds": {kind: show_scores(command, each, baselines) for kind, each in policies.items()}
        }
    result |= show_scores(command, policy, baselines)
    if command.grid and not (command.targets or command.player or command.gives_a_level):
        result |= show_studies(command, policy)
    return result


def _check_recording(command: EvaluateOptions, policies: Mapping[str, SavedPolicy]) -> None:
    if command.record:
        recording_path(command.record)
    if (command.record or command.player) and command.opponents:
        raise UserError("record= and player= are for one player. For their opponent, set eval.opponent.")
    if (command.record or command.player) and len(policies) > 1:
        raise UserError(f"record= and player= are for one kind. Set kind= to one of {', '.join(policies)}.")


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
