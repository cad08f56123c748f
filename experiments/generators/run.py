"""Trains the generators for variety, control and the harder problems, and scores them."""

import csv
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from experiments.generators.generate_and_test import passing_maps
from experiments.generators.judge import Judge
from experiments.generators.side_scroller import looks
from experiments.generators.training import cpu_time, train_once
from experiments.trials import SEEDS, parser_for
from research import Run, load_run
from research.generation.variety import Distances, choose_varied
from research.pcgrl.problems import find_problem
from research.pcgrl.rules import FREE

LEVELS, EPISODES = 100, 200
# The attempts that `select=varied` chooses from.
POOLS = {"binary": 2000, "zelda": 8000, "sokoban": 2000}
TOLERANCE = 2
Measures = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Trial:
    run: Run
    seed: int
    training_seconds: float
    benchmark: Path


def success(trial: Trial) -> Measures:
    scores = trial.run.evaluate(EPISODES, seed=trial.seed)
    for name in ("success", "playable", "unique"):
        yield name, scores[name].mean


def variety(trial: Trial) -> Measures:
    problem = trial.run.config.env.problem
    judge = Judge(trial.benchmark, problem)
    first = trial.run.generate(LEVELS, seed=trial.seed)
    yield from _named("first", judge.verdict([level.map for level in first]))
    with cpu_time() as taken:
        varied = trial.run.generate(LEVELS, seed=trial.seed, select="varied", attempts=POOLS[problem])
    yield from _named("varied", judge.verdict([level.map for level in varied]))
    yield "varied: cpu seconds", taken.seconds

    if trial.seed != SEEDS[0]:  # The baseline learns nothing that a seed could change, and is slow to judge.
        return
    with cpu_time() as drawing:
        drawn = passing_maps(problem, trial.seed, trial.training_seconds + taken.seconds, POOLS[problem])
    chosen = choose_varied(Distances(find_problem(problem)(), drawn), LEVELS)
    yield "random maps: passed", len(drawn)
    yield "random maps: cpu seconds", drawing.seconds
    yield from _named("random maps, first", judge.verdict(drawn[:LEVELS]))
    yield from _named("random maps, varied", judge.verdict([drawn[number] for number in chosen]))


def zelda(trial: Trial) -> Measures:
    yield from variety(trial)
    maps = np.array([level.map for level in trial.run.generate(EPISODES, seed=trial.seed)])
    for name, tile in (("player", 2), ("key", 3)):
        columns = (maps == tile).sum(axis=(0, 1))
        yield f"{name} left of the middle", columns[:5].sum() / (columns[:5].sum() + columns[6:].sum())

    sides = np.full(maps.shape[1:], FREE)
    sides[3, 0], sides[3, -1] = 2, 4
    random_pins = {"wrappers.random_pins.evaluate": True, "wrappers.random_pins.share": 1.0}
    for name, levels in (
        ("player left, door right", trial.run.generate(EPISODES, seed=trial.seed, pins=sides)),
        (
            "random pins",
            load_run(trial.run.path, changes=random_pins).generate(5 * EPISODES, seed=trial.seed),
        ),
    ):
        stats = {stat: np.array([level.stats[stat] for level in levels]) for stat in levels[0].stats}
        passes = levels[0].rules.problem.success(stats, stats) & [level.playable for level in levels]
        yield f"{name}: zelda's success", passes.mean()
        yield f"{name}: the preset's success", float(np.mean([level.success for level in levels]))


def control(cases: list[dict[str, int]], trial: Trial) -> Measures:
    """The share of levels that is playable and near its targets. The number of crates has to be exact."""
    for targets in cases:
        levels = trial.run.generate(EPISODES, seed=trial.seed, targets=targets)
        counts = np.array([level.playable for level in levels])
        for name, target in targets.items():
            misses = np.array([abs(level.stats[name] - target) for level in levels])
            counts &= misses <= (0 if name == "crate" else TOLERANCE)
        yield ", ".join(f"{name} {target}" for name, target in targets.items()), counts.mean()


def side_scroller(trial: Trial) -> Measures:
    levels = trial.run.generate(LEVELS // 2, seed=trial.seed)
    yield "playable", float(np.mean([level.playable for level in levels]))
    yield "jumps", float(np.mean([level.stats["jumps"] for level in levels]))
    yield from looks(np.array([level.map for level in levels])).items()
    yield from _named("start maps", looks(np.array([level.start for level in levels])))


def _named(prefix: str, values: Mapping[str, float]) -> Measures:
    return ((f"{prefix}: {name}", value) for name, value in values.items())


# Each preset's steps, and how it is scored.
CASES: dict[str, tuple[float, Callable[[Trial], Measures]]] = {
    "binary_varied": (10e6, variety),
    "zelda_varied": (16e6, zelda),
    "sokoban_varied": (4e5, variety),
    "zelda_control": (25e6, partial(control, [{"path-length": length} for length in (10, 25, 40, 55)])),
    "binary_control": (16e6, partial(control, [{"path-length": length} for length in (20, 40, 60, 80)])),
    "sokoban_control": (
        2.5e6,
        partial(
            control, [{"crate": crates, "sol-length": moves} for crates in (1, 2, 3) for moves in (10, 20)]
        ),
    ),
    "mdungeon_narrow": (1.5e6, success),
    "ddave_narrow": (2.5e6, success),
    "binary_cellular": (3e5, success),
    "zelda_turtle": (12e6, success),
    "smb_narrow": (5e6, side_scroller),
}


def measured(name: str, seed: int, out: Path, benchmark: Path) -> dict[str, float]:
    folder, (steps, score) = out / name / str(seed), CASES[name]
    seconds = train_once(folder, seed, steps, [f"+experiment={name}"])
    kept = folder / "measures.json"
    if not kept.exists():
        measures = {"steps": steps, "training: cpu seconds": seconds}
        measures |= score(Trial(load_run(folder), seed, seconds, benchmark))
        kept.write_text(json.dumps({measure: round(float(value), 3) for measure, value in measures.items()}))
    return json.loads(kept.read_text())


def main() -> None:
    parser = parser_for(__doc__, "runs/generators")
    parser.add_argument("benchmark", type=Path, help="a checkout of the PCG Benchmark")
    options = parser.parse_args()
    rows = [["experiment", "measure", "mean", *(f"seed {seed}" for seed in options.seeds)]]
    for name in options.only or CASES:
        by_seed = [measured(name, seed, options.out, options.benchmark) for seed in options.seeds]
        for measure in by_seed[0]:
            values = [measures[measure] for measures in by_seed if measure in measures]
            rows.append([name, measure, *(f"{value:.10g}" for value in (round(np.mean(values), 3), *values))])
            print(", ".join(rows[-1]), flush=True)
    with (options.out / "results.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main()
