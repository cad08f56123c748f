"""Trains the PCGRL presets for 20 seconds and for 5 minutes, and scores them. See docs/performance.md."""

import argparse
import csv
import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import median

from experiments.trials import call
from research.config.overrides import quoted
from research.runs.directory import RunDirectory

COMPARED = ("zelda_narrow", "binary_narrow", "binary_wide")
TUNED = (*COMPARED, "sokoban_narrow")
PUBLISHED = ("zelda_narrow_paper", "binary_narrow_paper", "binary_wide_paper")
# Tuning trained on seed 100, and was scored on the episodes of seeds 0 and 5.
SEEDS = (11, 12, 13)
SHORT_SECONDS = 20
LONG_SECONDS = 300


def rows_of(experiment: str, seconds: float, seed: int, options: argparse.Namespace) -> Iterator[dict]:
    run = options.out / experiment / f"{seconds:g}" / str(seed)
    budget = ("train.steps=null", f"train.minutes={seconds / 60}", "eval.final_episodes=0")
    call("train", f"+experiment={experiment}", f"seed={seed}", *budget, f"hydra.run.dir={quoted(run)}")
    summary = RunDirectory(run).read_summary()
    # The published networks are too slow to play as many episodes.
    episodes = options.episodes if experiment in TUNED else max(options.episodes // 10, 2)
    for share in (1.0,) if experiment == "sokoban_narrow" else (0.2, 1.0):
        scores = run / f"scores-{share}.json"
        playing = (f"run={quoted(run)}", f"seed={seed}", f"env.change_percentage={share}")
        if not scores.exists():
            greedy = f"greedy={experiment in COMPARED and (seconds, seed) == (SHORT_SECONDS, SEEDS[0])}"
            call(
                "evaluate",
                *playing,
                f"episodes={episodes}",
                "baseline=false",
                greedy,
                f"out={quoted(scores)}",
            )
        by_player = json.loads(scores.read_text())
        for player in filter(by_player.__contains__, ("policy", "greedy")):
            row = {"experiment": experiment, "player": player, "seed": seed, "change_percentage": share}
            row |= {
                name: round(by_player[player][name]["mean"], 4)
                for name in ("success", "playable", "diversity")
            }
            if player == "policy":
                row |= {
                    "seconds": seconds,
                    "steps": summary["steps"],
                    "steps_per_second": round(summary["steps"] / summary["seconds"]),
                }
            if experiment == "sokoban_narrow":
                row["median_solution"] = median_solution(run / "levels", playing, episodes)
            yield row


def median_solution(out: Path, playing: tuple[str, ...], episodes: int) -> float:
    """The median length of the scored episodes' solutions. An unsolved level counts as 0 moves."""
    if not out.exists():
        call("generate", *playing, f"count={episodes}", f"out={quoted(out)}")
    lines = (out / "levels.jsonl").read_text().splitlines()
    return median(json.loads(line)["stats"]["sol-length"] for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TUNED + PUBLISHED, default=TUNED + PUBLISHED)
    parser.add_argument("--seconds", nargs="+", type=float, default=(SHORT_SECONDS, LONG_SECONDS))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("runs/headline"), help="finished work there is kept")
    options = parser.parse_args()
    rows = []
    for experiment, seconds in product(options.only, options.seconds):
        for seed in options.seeds if experiment in TUNED else options.seeds[:1]:
            for row in rows_of(experiment, seconds, seed, options):
                print(", ".join(f"{name} {value}" for name, value in row.items()), flush=True)
                rows.append(row)
    with (options.out / "results.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, dict.fromkeys(name for row in rows for name in row), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)


if __name__ == "__main__":
    main()
