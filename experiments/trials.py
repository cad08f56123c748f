"""Trains and scores a table of cases on three seeds, each run on one thread."""

import argparse
import csv
import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from research.config.overrides import quoted
from research.runs.directory import RunDirectory

# Tuning used seed 100.
SEEDS = (11, 12, 13)
DEADLINE_SECONDS = 3600


@dataclass(frozen=True)
class Case:
    # The arguments of `research.train`, and further ones of `research.evaluate`.
    training: tuple[str, ...]
    scoring: tuple[str, ...] = ()
    score: str = "return"
    episodes: int = 1000


def call(command: str, *words: str) -> None:
    arguments = [sys.executable, "-m", f"research.{command}", *words]
    subprocess.run(arguments, stdout=subprocess.DEVNULL, check=True, timeout=DEADLINE_SECONDS)


def parser_for(description: str | None, out: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", metavar="CASE")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--out", type=Path, default=Path(out), help="finished work there is kept")
    return parser


def run_cases(cases: Mapping[str, Case], configs: Path, options: argparse.Namespace) -> None:
    rows = []
    for name in options.only or cases:
        for seed in options.seeds:
            row = {"case": name, "seed": seed} | _row(
                cases[name], configs, seed, options.out / name / str(seed)
            )
            print(", ".join(f"{column} {value}" for column, value in row.items()), flush=True)
            rows.append(row)
    with (options.out / "results.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0], lineterminator="\n")
        table.writeheader()
        table.writerows(rows)


def _row(case: Case, configs: Path, seed: int, run: Path) -> dict[str, object]:
    scores = run / "scores.json"
    if not scores.exists():
        quiet = ("logger=none", "train.threads=1", "eval.every=0", "eval.final_episodes=0")
        call(
            "train",
            f"--config-dir={configs}",
            *case.training,
            *quiet,
            f"seed={seed}",
            f"hydra.run.dir={quoted(run)}",
        )
        playing = (f"run={quoted(run)}", f"seed={seed}", f"episodes={case.episodes}", "baseline=false")
        call("evaluate", *playing, *case.scoring, f"out={quoted(scores)}")
    result = json.loads(scores.read_text())
    if "kinds" in result:  # These games pay both kinds alike.
        result = next(iter(result["kinds"].values()))
    score, summary = result["policy"][case.score], RunDirectory(run).read_summary()
    return {
        "score": case.score,
        **{part: round(score[part], 4) for part in ("mean", "low", "high")},
        "steps": summary["steps"],
        "seconds": round(summary["seconds"]),
    }
