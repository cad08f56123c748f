"""Trains in the courtyard, with and without its planted faults, and looks for them in the playtest."""

import csv
import json
from math import dist
from pathlib import Path
from time import monotonic

from experiments.trials import call, parser_for, write_table
from research.config.overrides import quoted

# Where research/games/courtyard/level.gd has them, in pixels.
PLANTED = {
    "inner": {"sticky": (250, 440), "hole": (480, 216), "farm": (850, 500)},
    "outer": {"sticky": (570, 120), "hole": (316, 568), "farm": (380, 100)},
    "none": {},
}
# A finding counts if it is of the right sort, and lies this near. It is the sticky spot's radius.
NEAR = 36
# The README says why these are not the usual ones.
SEEDS = (31, 32, 33)


def row_of(case: str, seed: int, folder: Path) -> dict[str, object]:
    run, out = quoted(folder / "run"), folder / "playtest"
    game = ("+experiment=godot_courtyard", f"+env.arguments.faults={case}", f"seed={seed}")
    call("train", *game, "logger=none", "eval.final_episodes=0", f"hydra.run.dir={run}")
    started = monotonic()
    call("playtest", f"run={run}", f"seed={seed}", f"out={quoted(out)}")
    seconds = round(monotonic() - started)

    findings = json.loads((out / "findings.json").read_text())
    ranks: dict[str, int | None] = dict.fromkeys(PLANTED["inner"])
    others = []
    for rank, finding in enumerate(findings, start=1):
        fault = finding["fault"]
        place = PLANTED[case].get(fault)
        if place and ranks[fault] is None and dist(place, finding["position"]) <= NEAR:
            ranks[fault] = rank
        else:
            others.append(fault)
    with (out / "episodes.csv").open(newline="") as file:
        wins = [row["ending"] == "won" for row in csv.DictReader(file) if row["player"] == "policy"]
    return {
        "case": case,
        "seed": seed,
        **{f"rank_of_{fault}": rank for fault, rank in ranks.items()},
        "other_findings": " ".join(others),
        "policy_wins": sum(wins) / len(wins),
        "seconds": seconds,
    }


def main() -> None:
    parser = parser_for(__doc__, "runs/playtest_games")
    parser.set_defaults(seeds=SEEDS)
    options = parser.parse_args()
    rows = []
    for case in options.only or PLANTED:
        for seed in options.seeds:
            rows.append(row_of(case, seed, options.out / case / str(seed)))
            print(", ".join(f"{column} {value}" for column, value in rows[-1].items()), flush=True)
    write_table(options.out / "results.csv", rows)


if __name__ == "__main__":
    main()
