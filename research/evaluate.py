"""python -m research.evaluate run=RUN_DIR [episodes=N] [checkpoint=STEP|all] [opponents=[...]] [KEY=...]"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from research.backends.shared.opponents import RANDOM
from research.config.commands import read_play_command
from research.config.eval_sets import UNCHANGED, about_set
from research.config.schemas.commands import EvaluateOptions
from research.config.schemas.run import ALL
from research.core.errors import UserError, reported_briefly
from research.evaluation.requests import by_set, n_plays, time_limit
from research.evaluation.scorecards import (
    is_deterministic,
    show_curve,
    show_scores,
    show_studies,
    show_tournament,
)
from research.playing.assessor import Baseline
from research.playing.episode_rows import Row, write_rows
from research.playing.recorder import recording_path
from research.playing.saved_policy import Policies, first_of, open_policies
from research.system.files import user_path, write_json
from research.system.locks import new_output_locked

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command(
        "evaluate", "Scores a run's policy, with intervals.", EvaluateOptions
    )
    policies = open_policies(command, changes, command.kind)
    policy = first_of(policies)
    if command.opponents and command.gives_a_level:
        raise UserError("start= and pins= are for one generator. Leave opponents out.")
    if not command.gives_a_level:  # A level may be of another size, with other bounds.
        policy.assessor.target_options(command.targets)
    _check_recording(command, policies)
    baselines = _baselines(command, policy.assessor.baselines())
    with _output_files(command) as (scores_file, rows_file):
        rows: list[Row] | None = [] if rows_file else None
        result: dict[str, Any] = {
            "steps": policy.player.steps,
            "seed": command.seed,
            "deterministic": is_deterministic(command, policy),
        }
        if command.opponents:
            result |= show_tournament(command, policy, rows)
        elif command.checkpoint == ALL:
            result |= show_curve(command, policies, changes, rows)
        else:
            result |= _show_sets(command, policies, baselines, rows)
        if scores_file:
            write_json(scores_file, result)
        if rows_file and rows:
            write_rows(rows_file, rows)
            print(f"Rows: {rows_file}")


@contextmanager
def _output_files(command: EvaluateOptions) -> Iterator[tuple[Path | None, Path | None]]:
    """Locks the new files for the scores and for the rows, where they are asked for."""
    scores, rows = (user_path(name) if name else None for name in (command.out, command.rows))
    if scores and scores.suffix.lower() == ".csv":
        raise UserError(
            f"out= gets the scores as JSON. For a row for each episode, write rows={command.out}."
        )
    if rows and rows.suffix.lower() != ".csv":
        raise UserError(f"rows={command.rows} should end in .csv.")
    with ExitStack() as locks:
        for key, path in (("out", scores), ("rows", rows)):
            if path:
                locks.enter_context(new_output_locked(path, key))
        yield scores, rows


def _show_sets(
    command: EvaluateOptions, policies: Policies, baselines: list[str], rows: list[Row] | None
) -> dict[str, Any]:
    """Shows the scores in the run's own config and in each of its sets, and then the studies."""
    policy = first_of(policies)
    sets = {UNCHANGED: policies} if command.player or command.record else by_set(policies, command)
    # A set's game may not offer the others.
    wanted = {name: [each for each in baselines if not name or each == RANDOM] for name in sets}
    limit = time_limit(command, policy, sum(n_plays(sets[name]) * (1 + len(wanted[name])) for name in sets))
    results: dict[str, dict[str, Any]] = {}
    for name, of_set in sets.items():
        with about_set(name):
            by_kind = {
                kind: show_scores(command, each, wanted[name], limit, rows) for kind, each in of_set.items()
            }
        if policy.source.kind and not command.kind:
            results[name] = {"episodes": min(each["episodes"] for each in by_kind.values()), "kinds": by_kind}
        else:
            (results[name],) = by_kind.values()
    result = results.pop(UNCHANGED) | ({"sets": results} if results else {})
    is_plain = not (command.targets or command.player or command.gives_a_level)
    if command.grid and is_plain and "kinds" not in result:
        result |= show_studies(command, policy)
    return result


def _check_recording(command: EvaluateOptions, policies: Policies) -> None:
    if (command.record or command.player) and command.checkpoint == ALL:
        raise UserError("record= and player= are for one player. Leave checkpoint=all out.")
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
