"""Plays what an evaluation asks of a stored run: each of its policies, in its own config and in its sets."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from research.config.eval_sets import UNCHANGED, about_set
from research.config.schemas.commands import EvaluationRequest
from research.playing.assessor import joined_scores, score_together
from research.playing.episode_rows import Row, episode_rows
from research.playing.episodes import Episodes
from research.playing.saved_policy import Policies, SavedPolicy, first_of, in_sets
from research.playing.scores import Score
from research.playing.time_limit import TimeLimit, allowed_seconds

# Episodes by the name of the set, and then by kind of agent.
Played: TypeAlias = Mapping[str, Mapping[str, Episodes]]


def by_set(policies: Policies, request: EvaluationRequest) -> dict[str, Policies]:
    """The policies in their own config and, unless targets or a level are asked for, in its sets."""
    is_plain = not (request.targets or request.gives_a_level)
    return {UNCHANGED: policies, **(in_sets(policies) if is_plain else {})}


def n_plays(policies: Policies) -> int:
    """How many times games are opened to score these policies."""
    return 1 if first_of(policies).plays_with_other_kinds else len(policies)


def time_limit(request: EvaluationRequest, policy: SavedPolicy, n_plays: int) -> TimeLimit | None:
    """The time for all of a request's plays, or None if it has a number of episodes."""
    if request.episodes is not None:
        return None
    run = policy.source.run
    return TimeLimit(allowed_seconds(run.read_summary().get("seconds", 0) if run else 0), n_plays)


def play_sets(
    sets: Mapping[str, Policies],
    request: EvaluationRequest,
    limit: TimeLimit | None,
    baseline: str | None = None,
) -> Played:
    """Plays every policy in every set, or the `baseline` in their place."""
    played: dict[str, dict[str, Episodes]] = {name: {} for name in sets}
    for name, policies in sets.items():
        for kind, policy in policies.items():
            with about_set(name):
                fitted, starts = policy.started(request)
                played[name][kind] = fitted.episodes(request, starts, baseline, limit)
    return played


def scores_of(played: Played) -> dict[str, Score]:
    """The scores under the names that a run's summary has for them."""
    return joined_scores({name: score_together(by_kind) for name, by_kind in played.items()})


def shortest(played: Played) -> Episodes:
    """The play with the fewest episodes."""
    return min(
        (each for by_kind in played.values() for each in by_kind.values()), key=lambda each: each.count
    )


def rows_of(sets: Mapping[str, Policies], played: Played) -> list[Row]:
    return [
        row
        for name, policies in sets.items()
        for kind, policy in policies.items()
        for row in rows_of_policy(policy, played[name][kind])
    ]


def rows_of_policy(policy: SavedPolicy, episodes: Episodes) -> list[Row]:
    """A row for each episode. It names the set and the kind of agent where the run has several."""
    labels: dict[str, Any] = {"step": policy.player.steps}
    if policy.set_name or policy.config.eval.sets:
        labels["set"] = policy.set_name
    if policy.source.kind:
        labels["kind"] = policy.source.kind
    return episode_rows(episodes, policy.config, labels)
