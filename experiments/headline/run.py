"""Trains the PCGRL presets for 10 seconds and for 5 minutes, and scores them. See docs/performance.md."""

import argparse
import csv
import json
from contextlib import redirect_stdout
from io import StringIO
from itertools import product
from pathlib import Path
from statistics import median

from research import load_config, load_run, run_experiment
from research.runs.directory import RunDirectory

COMPARED = ("zelda_narrow", "binary_narrow", "binary_wide")
TUNED = (*COMPARED, "sokoban_narrow")
PUBLISHED = ("zelda_narrow_paper", "binary_narrow_paper", "binary_wide_paper")
# Tuning trained on seed 100, and was scored on the episodes of seeds 0 and 5.
SEEDS = tuple(range(11, 21))
SHORT_SECONDS = 10
LONG_SECONDS = 300


def trained(experiment: str, seconds: float, seed: int, out: Path) -> Path:
    """Trains a run, unless that has been done, and returns its directory."""
    run = out / experiment / f"{seconds:g}" / str(seed)
    if RunDirectory(run).read_summary().get("status") != "finished":
        budget = ("train.steps=null", f"train.minutes={seconds / 60}", "eval.final_episodes=0")
        with redirect_stdout(StringIO()):
            run_experiment(
                load_config(f"+experiment={experiment}", f"seed={seed}", *budget, "logger=none"), run
            )
    return run


def rows_of(experiment: str, seconds: float, seed: int, options: argparse.Namespace) -> list[dict]:
    run = trained(experiment, seconds, seed, options.out)
    kept = run / "rows.json"
    if not kept.exists():
        # The published networks are too slow to play as many episodes.
        episodes = options.episodes if experiment in TUNED else max(options.episodes // 5, 2)
        players = ("policy", "greedy") if options.greedy and seed == options.seeds[0] else ("policy",)
        shares = (1.0,) if experiment == "sokoban_narrow" else (0.2, 1.0)
        rows = [
            {"experiment": experiment, "player": player, "seed": seed, "change_percentage": share}
            | scores_of(run, player, share, episodes, seconds)
            for player, share in product(players, shares)
        ]
        kept.write_text(json.dumps(rows))
    return json.loads(kept.read_text())


def scores_of(directory: Path, player: str, share: float, episodes: int, seconds: float) -> dict:
    run = load_run(directory, changes={"env.change_percentage": share})
    seed = run.config.seed
    scores = run.evaluate(episodes, baseline=None if player == "policy" else player, seed=seed)
    row = {name: round(scores[name].mean, 4) for name in ("success", "playable", "diversity")}
    if player == "policy":
        steps = run.summary["steps"]
        row |= {"seconds": seconds, "steps": steps, "steps_per_second": round(steps / run.summary["seconds"])}
    if run.config.env.problem == "sokoban":
        # An unsolved level counts as 0 moves.
        row["median_solution"] = median(played["sol-length"] for played in run.episodes(episodes, seed=seed))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TUNED + PUBLISHED, default=TUNED + PUBLISHED)
    parser.add_argument("--seconds", nargs="+", type=float, default=(SHORT_SECONDS, LONG_SECONDS))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument(
        "--greedy", action="store_true", help="the hill-climber plays the first seed's episodes too"
    )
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
