"""What the paths show to be wrong with a game. Nothing here knows any game, only positions and rewards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from research.core.rows import Array
from research.playtesting.games.farms import find_farms
from research.playtesting.games.gaps import Gap, find_gaps
from research.playtesting.games.survey import Survey, lengths_of
from research.playtesting.games.trails import Ending, Role, Trail

# The radius, in cells, of what counts as one spot.
SPOT = 4
FEWEST_EPISODES = 3
# A spot holds agents if random actions move them less than this share of their usual way. To doubt a small
# sample, at least so many slips of the usual length are added to it.
HELD_SHARE = 0.25
ADDED_SLIPS = 3
# A slip is measured after these first steps, which show a slow floor, and at its end, which shows a pit.
FIRST_STEPS = 2
LONGEST_SLIP_CELLS = 8
# A farm has paid at least this share of the usual return.
FARM_SHARE = 0.02
# In cells. A gap is no wider, and saves at least so long a way.
WIDEST_GAP = 2
SHORTEST_DETOUR = 16
# So many gaps of about one width are the game's doors.
DOORS = 3
# The failures of a spot are at least this share of the policy's episodes, and this of its failures.
FAILING_SHARE = 0.05
SHARE_OF_FAILURES = 0.25
# An outlier lies so many interquartile ranges beyond a quartile. That range counts as at least this share of
# the median.
FENCE = 3
LEAST_SPREAD = 0.1


class Fault(StrEnum):
    """The sorts of finding, from the most serious down."""

    FARM = "farm"
    HOLE = "hole"
    FALL = "fall"
    STICKY = "sticky"
    OUTLIER = "outlier"
    FAILURES = "failures"


@dataclass(frozen=True)
class Finding:
    fault: Fault
    title: str
    evidence: str
    advice: str
    level: str
    # The spot, in the game's units.
    position: Array
    radius: float
    # The episodes that show it, the one to watch, and the step at which to look.
    trails: list[Trail]
    example: Trail
    step: int

    def covers(self, position: Array, margin: float) -> bool:
        return bool(np.linalg.norm(position - self.position) <= self.radius + margin)


def find_faults(surveys: Sequence[Survey], outliers: Sequence[Trail]) -> list[Finding]:
    """Lists the findings of all levels. The strongest of each sort come first, so that none hides another."""
    findings: list[Finding] = []
    for survey in surveys:
        for finding in (*_farms(survey), *_holes(survey), *_falls(survey), *_sticky_spots(survey)):
            _add(findings, finding, survey, [finding.fault])
        for finding in _failures(survey):
            _add(findings, finding, survey, [Fault.FARM, Fault.STICKY, Fault.FAILURES])
    findings += _unexplained(outliers, findings, surveys)
    seen = Counter[Fault]()
    ranks = {}
    for finding in sorted(findings, key=lambda finding: -len(finding.trails)):
        ranks[id(finding)] = (seen[finding.fault], list(Fault).index(finding.fault))
        seen[finding.fault] += 1
    return sorted(findings, key=lambda finding: ranks[id(finding)])


def find_outliers(trails: Sequence[Trail]) -> tuple[list[Trail], list[Trail]]:
    """The episodes with far higher returns than the policy's usual ones, and its own with far lower ones.

    Each list begins with the farthest. A win is high only beside the policy's wins, and a loss never is low
    where losing is common.
    """
    usual = [trail for trail in trails if trail.role == Role.POLICY]
    low, high = _fences(usual)
    wins = [trail for trail in usual if trail.ending == Ending.WON]
    high_for_wins = max(high, _fences(wins)[1]) if wins else high
    above = [each for each in trails if each.total > (high_for_wins if each.ending == Ending.WON else high)]
    below = [each for each in usual if each.total < low]
    if len(below) > FAILING_SHARE * len(usual):
        below = []
    return sorted(above, key=lambda trail: -trail.total), sorted(below, key=lambda trail: trail.total)


def usual_return(trails: Sequence[Trail]) -> float:
    return float(np.median([trail.total for trail in trails if trail.role == Role.POLICY] or [0]))


def figure(value: float) -> str:
    """A number to three digits, or to all of those before the point."""
    return f"{value:z,.0f}" if abs(value) >= 100 else f"{value:z.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _fences(trails: Sequence[Trail]) -> tuple[float, float]:
    lower, median, upper = np.quantile([trail.total for trail in trails], [0.25, 0.5, 0.75])
    spread = max(upper - lower, LEAST_SPREAD * abs(median))
    return lower - FENCE * spread, upper + FENCE * spread


def _add(findings: list[Finding], new: Finding, survey: Survey, explained_by: list[Fault]) -> None:
    """Adds a finding, unless its spot is that of one of those sorts."""
    known = (each for each in findings if each.fault in explained_by and each.level == new.level)
    if not any(each.covers(new.position, SPOT * survey.scale.cell) for each in known):
        findings.append(new)


def _finding(survey: Survey, fault: Fault, points: Array, shown: int, texts: tuple[str, str, str]) -> Finding:
    """Makes the finding for some points. `shown` is the one to watch."""
    position = np.median(survey.positions[points], axis=0)
    distances = np.linalg.norm(survey.positions[points] - position, axis=1)
    radius = float(np.quantile(distances, 0.8)) + survey.scale.cell
    trails = [survey.trails[index] for index in survey.trails_at(points)]
    example = survey.trails[survey.trail_of[shown]]
    return Finding(fault, *texts, survey.level, position, radius, trails, example, int(survey.steps[shown]))


def _who(survey: Survey, points: Array) -> str:
    """Counts the episodes that have some of the points, as in `12 episodes (3 of them the policy's)`."""
    trails = survey.trails_at(points)
    n_policy = sum(survey.trails[index].role == Role.POLICY for index in trails)
    share = "all" if n_policy == len(trails) else n_policy or "none"
    return f"{counted(len(trails), 'episode')} ({share} by the policy)"


def _farms(survey: Survey) -> Iterator[Finding]:
    usual = usual_return(survey.trails)
    for farm in find_farms(survey, SPOT):
        if farm.takings < FARM_SHARE * abs(usual):
            continue
        trail = survey.trails[survey.trail_of[farm.payments[0]]]
        evidence = (
            f"It paid again and again in {_who(survey, farm.points)}. Episode {trail.number} took "
            f"{figure(farm.takings)} here in {len(farm.payments):,} payments, and the policy's usual return "
            f"is {figure(usual)}."
        )
        texts = (
            "A reward can be farmed",
            evidence,
            "Let it pay once, or take as much back when the agent leaves.",
        )
        yield _finding(survey, Fault.FARM, farm.points, farm.payments[0], texts)


def _holes(survey: Survey) -> Iterator[Finding]:
    """Finds gaps that do not look intended."""
    cell = survey.scale.cell
    gaps = find_gaps(survey)
    # One that saves little lies beside a pillar.
    in_walls = [gap for gap in gaps if gap.way_round is None or gap.way_round >= SHORTEST_DETOUR]
    for gap in in_walls:
        if gap.leads_out:
            title = "A hole in a wall leads out of the level"
            result = "Behind it they met no further wall."
        elif gap.width > WIDEST_GAP or _is_door(gap, in_walls, survey):
            continue
        elif gap.way_round is None:
            title = "A narrow gap leads behind a wall"
            result = f"Nothing else leads to the {gap.n_behind:,} places behind it."
        else:
            title = "A hole in a wall makes a shortcut"
            result = f"The way round takes about {round(gap.way_round * cell / survey.scale.stride):,} steps."
        width = ""
        if len(gap.points) >= FEWEST_EPISODES and gap.width >= 0.5:
            width = f", all within a width of {figure(float(f'{gap.width * cell:.2g}'))}"
        evidence = f"{_who(survey, gap.points)} got through the wall here{width}. {result}"
        advice = "Unless it is meant as a door, close it. Look for collision shapes that do not meet."
        yield _finding(survey, Fault.HOLE, gap.points, gap.points[0], (title, evidence, advice))


def _is_door(gap: Gap, gaps: Sequence[Gap], survey: Survey) -> bool:
    """Whether a gap is one of several alike, or the only way to the goal."""
    if sum(other.width <= 1.5 * gap.width + 0.5 for other in gaps) >= DOORS:
        return True
    meant = [index for index, trail in enumerate(survey.trails) if trail.ending == Ending.WON]
    meant = meant or [index for index, trail in enumerate(survey.trails) if trail.role == Role.POLICY]
    return gap.way_round is None and 2 * np.isin(meant, survey.trails_at(gap.points)).sum() > len(meant)


def _falls(survey: Survey) -> Iterator[Finding]:
    last_inside = np.flatnonzero(survey.is_falling[1:] & ~survey.is_falling[:-1])
    for points in survey.clusters(last_inside, SPOT):
        evidence = f"{_who(survey, points)} left the level here, and went on one way until the time was up."
        advice = "Close the opening, or end the episode when an agent is out of bounds."
        yield _finding(
            survey, Fault.FALL, points, points[0], ("Agents fall out of the level", evidence, advice)
        )


def _sticky_spots(survey: Survey) -> Iterator[Finding]:
    """Finds where agents stick although they try to move, as the random actions of their slips show."""
    is_new = np.diff(survey.slips, prepend=0) != 0
    firsts = np.flatnonzero(is_new & (survey.slips > 0) & survey.is_walked)
    changes = np.flatnonzero(np.append(is_new | ~survey.is_walked, True))
    lasts = changes[np.searchsorted(changes, firsts, "right")] - 1
    origins = firsts - 1
    ends = np.stack([np.minimum(origins + FIRST_STEPS, lasts), lasts], axis=1)
    ways = lengths_of(survey.positions[ends] - survey.positions[origins, None])
    ways = ways.clip(max=LONGEST_SLIP_CELLS * survey.scale.cell)
    is_free = ~survey.is_stuck[origins]
    if not is_free.any() or not (usual := ways[is_free].mean(axis=0)).all():
        return
    # Where few actions move an agent at all, it takes more slips to tell.
    added = ADDED_SLIPS * ((ways[is_free] / usual) ** 2).mean(axis=0)

    for points in survey.clusters(np.flatnonzero(survey.is_stuck), SPOT):
        shares = ways[np.isin(origins, points)] / usual
        if ((shares.sum(axis=0) + added) / (len(shares) + added)).min() >= HELD_SHARE:
            continue
        stays = np.bincount(survey.trail_of[points])
        evidence = (
            f"{_who(survey, points)} stuck here, for up to {counted(int(stays.max()), 'step')}. "
            f"Random actions moved them only {shares.mean(axis=0).min():.0%} as far as elsewhere, "
            "so it is the game that holds them."
        )
        advice = "Look for a collision shape that catches, a slowing area, or a pit with no way out."
        shown = points[survey.trail_of[points] == stays.argmax()][0]
        yield _finding(survey, Fault.STICKY, points, shown, ("A sticky spot holds agents", evidence, advice))


def _failures(survey: Survey) -> Iterator[Finding]:
    """Finds the spots at which many of the policy's episodes end badly."""
    policy = [index for index, trail in enumerate(survey.trails) if trail.role == Role.POLICY]
    can_be_won = any(trail.ending == Ending.WON for trail in survey.trails)
    for ending in (Ending.FAILED, Ending.TIMED_OUT) if can_be_won else (Ending.FAILED,):
        lasts = survey.lasts[[index for index in policy if survey.trails[index].ending == ending]]
        least = max(FEWEST_EPISODES, FAILING_SHARE * len(policy), SHARE_OF_FAILURES * len(lasts))
        for points in survey.clusters(lasts[~survey.is_falling[lasts]], SPOT // 2):
            if len(points) < least:
                break
            share = f"{len(points):,} of the policy's {len(policy):,} episodes"
            if ending == Ending.FAILED:
                texts = ("The policy often fails here", f"{share} failed at this spot.", _TOO_HARD)
            else:
                texts = ("The policy stalls here", f"{share} ran out of time at this spot.", _UNCLEAR)
            yield _finding(survey, Fault.FAILURES, points, points[0], texts)


_TOO_HARD = "See whether it is harder than it was meant to be, or whether the policy needs more training."
_UNCLEAR = (
    "Nothing was seen to hold agents here. The way on may be unclear, or the policy need more training."
)


def _unexplained(
    outliers: Sequence[Trail], findings: list[Finding], surveys: Sequence[Survey]
) -> list[Finding]:
    """The finding for high returns that no farm accounts for."""
    by_level = {survey.level: survey for survey in surveys}
    farms = [finding for finding in findings if finding.fault == Fault.FARM]
    left = [
        trail
        for trail in outliers
        if len(trail.path) and not any(farm.level == trail.level and _passes(trail, farm) for farm in farms)
    ]
    if not left:
        return []
    best = left[0]
    richest = int(np.diff(best.path.totals, prepend=0).argmax())
    usual = usual_return([trail for survey in surveys for trail in survey.trails])
    evidence = (
        f"{counted(len(left), 'episode')} earned far more than the policy's usual {figure(usual)}. Episode "
        f"{best.number} earned {figure(best.total)}, and got its largest reward here."
    )
    advice = "Watch it. It may be an exploit, or just better play than the policy's."
    spot = best.path.positions[richest], by_level[best.level].scale.cell
    texts = "Some returns are far too high", evidence, advice
    return [Finding(Fault.OUTLIER, *texts, best.level, *spot, left, best, int(best.path.steps[richest]))]


def _passes(trail: Trail, finding: Finding) -> bool:
    return bool((np.linalg.norm(trail.path.positions - finding.position, axis=1) <= finding.radius).any())
