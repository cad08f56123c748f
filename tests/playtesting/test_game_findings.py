"""The detectors, on the paths of random walkers in small worlds."""

import numpy as np
import pytest

from research.playtesting.games.findings import find_faults, find_outliers
from research.playtesting.games.survey import Survey, scale_of, without_restarts
from research.playtesting.games.trails import Ending, Path, Role, Trail

WALKERS = 150
STEPS = 160
SIZE = 24


def walls(gaps=(), outer_gap=False):
    """A square room with a wall down its middle, which has a wide gate at one end and `gaps` by their y."""

    def is_free(places):
        x, y = places.T
        in_gap = np.any([abs(y - gap) < 0.5 for gap in gaps] + [y > SIZE - 6], axis=0)
        is_inside = (abs(places - SIZE / 2) < SIZE / 2).all(axis=1) & ((abs(x - 12) > 1) | in_gap)
        is_outside = (abs(places - SIZE / 2) > SIZE / 2 + 2).any(axis=1)
        return is_inside | (outer_gap & (is_outside | ((abs(y - 8) < 0.6) & (x < 1))))

    return is_free


def walk(is_free=None, speed=lambda places: 1, pay=lambda before, after: 0, unit=1, seed=0):
    """Trails of walkers who each hold a direction for a while, as in a slip, and slide along walls."""
    is_free = is_free or walls()
    random = np.random.default_rng(seed)
    places = random.uniform(2, 9, (WALKERS, 2)) + np.outer(np.arange(WALKERS) % 2, (13, 0))
    headings = np.zeros((WALKERS, 2))
    slips = np.zeros(WALKERS)
    steps = [(places, np.zeros(WALKERS), slips)]
    for step in range(STEPS):
        turns = random.random(WALKERS) < 0.15
        headings[turns] = random.integers(-1, 2, (turns.sum(), 2))
        slips = np.where(turns, step * WALKERS + np.arange(WALKERS) + 1, slips)
        before = places
        for axis in np.eye(2):
            wanted = places + axis * headings * np.reshape(speed(before), (-1, 1))
            places = np.where(is_free(wanted)[:, None], wanted, places)
        steps.append((places, steps[-1][1] + pay(before, places), slips))
    positions, totals, slips = (np.stack(column, axis=1) for column in zip(*steps, strict=True))
    paths = [Path(np.arange(STEPS + 1), *each) for each in zip(unit * positions, totals, slips, strict=True)]
    return [
        trail(number, path, Role.CLUMSY if number % 5 else Role.POLICY) for number, path in enumerate(paths)
    ]


def trail(number, path, role=Role.POLICY, ending=Ending.TIMED_OUT):
    return Trail(number, role, ending, "", path, {"return": path.totals[-1]})


def found(trails):
    survey = Survey(trails, scale_of([each.path for each in trails], None))
    return [(finding.fault, finding.position) for finding in find_faults([survey], [])]


def assert_only(trails, fault, position, within):
    ((what, where),) = found(trails)
    assert what == fault
    assert np.linalg.norm(where - position) < within


def is_near(places, centre, radius=1.5):
    return np.linalg.norm(places - centre, axis=1) < radius


@pytest.mark.parametrize("unit", [0.01, 300])
def test_a_hole_is_found_in_any_units_and_the_gate_is_none(unit):
    assert_only(walk(walls([4]), unit=unit), "hole", unit * np.array([12, 4]), 1.5 * unit)


def test_a_hole_in_the_outer_wall_is_found():
    assert_only(walk(walls(outer_gap=True)), "hole", (-1, 8), 2)


def test_a_slow_floor_is_sticky_and_mud_is_not():
    def floor(share):
        return walk(speed=lambda places: np.where(is_near(places, (6, 16), 2), share, 1))

    assert_only(floor(0.03), "sticky", (6, 16), 2)
    assert not found(floor(0.4))


def test_a_reward_that_pays_each_entry_is_a_farm_even_beside_shaping_and_a_wage():
    def pay(before, after):
        enters = is_near(after, (18, 10)) & ~is_near(before, (18, 10))
        return 0.01 + 0.02 * (after - before)[:, 0] + enters

    assert_only(walk(pay=pay), "farm", (18, 10), 2)


def test_what_cannot_be_farmed_is_no_finding():
    random = np.random.default_rng(0)
    has_coin = np.zeros(WALKERS, bool)

    def coin_and_shaping(before, after):
        takes = is_near(after, (6, 12)) & ~has_coin
        has_coin[takes] = True
        return takes + 0.02 * (after - before)[:, 0]

    def toll_refunded(before, after):
        return 1.0 * is_near(after, (6, 12)) - is_near(before, (6, 12))

    def food_at_random(before, after):
        return (random.random(WALKERS) < 0.02) & (before != after).any(axis=1)

    for pay in (coin_and_shaping, toll_refunded, food_at_random, lambda before, after: 1):
        assert not found(walk(pay=pay))
    crawling = walk(speed=lambda places: np.where(is_near(places, (6, 16), 2), 0.03, 1), pay=coin_and_shaping)
    assert [fault for fault, _ in found(crawling)] == ["sticky"]


def test_agents_that_fall_through_a_floor_for_ever_are_found_where_they_left_it():
    trails = []
    for each in walk():
        path = each.path
        drops = np.cumsum(np.maximum.accumulate(is_near(path.positions, (18, 12), 1)))
        positions = np.column_stack([path.positions[:, 0], -0.1 * drops**2, path.positions[:, 1]])
        trails.append(trail(each.number, Path(path.steps, positions, path.totals, path.slips), each.role))
    assert Survey(trails, scale_of([each.path for each in trails], None)).plane == [0, 2]
    assert_only(trails, "fall", (18, 0, 12), 3)


def line(number, length, total=0.0, **how):
    totals = np.linspace(0, total, length)
    return trail(
        number, Path(np.arange(length), np.arange(length)[:, None] + 0.0, totals, np.zeros(length)), **how
    )


def test_a_spot_where_many_fail_is_found_on_a_line_and_scattered_failures_are_not():
    won = [line(number, 100, ending=Ending.WON) for number in range(20)]
    at_one_spot = [line(number, 40 + number % 2, ending=Ending.FAILED) for number in range(8)]
    assert_only(won + at_one_spot, "failures", [40], 2)
    assert not found(won + [line(number, 10 + 10 * number, ending=Ending.FAILED) for number in range(8)])


def test_rare_wins_are_no_outliers_and_a_far_richer_one_is():
    trails = [line(number, 5, number % 3 / 100, ending=Ending.FAILED) for number in range(40)]
    trails += [line(40 + number, 5, 1, ending=Ending.WON) for number in range(3)]
    assert find_outliers(trails) == ([], [])
    rich, poor = line(50, 5, 9, ending=Ending.WON, role=Role.EXPLORER), line(51, 5, -5)
    assert find_outliers([*trails, rich, poor, line(52, 5, -9, role=Role.EXPLORER)]) == ([rich], [poor])


def test_a_stride_is_that_of_full_speed_whatever_crawls_and_leaps_there_are():
    moves = np.repeat([16, 0.5, 0, 900], [20, 300, 50, 2])
    path = Path(np.arange(len(moves)), np.cumsum(moves)[:, None], 0 * moves, 0 * moves)
    assert scale_of([path], None).stride == 16


def test_a_last_position_that_is_already_the_next_episodes_is_dropped():
    path = line(0, 30).path
    scale = scale_of([path], None)
    assert len(without_restarts(path, scale)) == 30
    path.positions[-1] = 0
    assert without_restarts(path, scale).positions[-1] == 28
