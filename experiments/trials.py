"""Trains and scores a table of cases on three seeds, each run on one thread."""

import argparse
import csv
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from research.config.overrides import quoted
from research.runs.directory import RunDirectory

# Tuning used seed 100.
SEEDS = (11, 12, 13)
DEADLINE_SECONDS = 3600


@dataclass(frozen=True)
class Case:
    # The arguments of `research.train`.
    training: tuple[str, ...]
    score: str = "return"
    # With 0, the score is one of the cloning's.
    episodes: int = 1000
    # Takes the seed and a folder, makes what the run needs there, and gives further arguments.
    prepare: Callable[[int, Path], list[str]] = lambda seed, folder: []


def call(command: str, *overrides: str) -> None:
    arguments = [sys.executable, "-m", f"research.{command}", *overrides]
    subprocess.run(arguments, stdout=subprocess.DEVNULL, check=True, timeout=DEADLINE_SECONDS)


def parser_for(description: str | None, out: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", metavar="CASE")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--out", type=Path, default=Path(out), help="finished work there is kept")
    return parser


def write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Writes rows as CSV, with the columns of the first."""
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0], lineterminator="\n")
        table.writeheader()
        table.writerows(rows)


def run_cases(cases: Mapping[str, Case], configs: Path, options: argparse.Namespace) -> None:
    rows = []
    for name in options.only or cases:
        for seed in options.seeds:
            row = {"case": name, "seed": seed} | _row(
                cases[name], configs, seed, options.out / name / str(seed)
            )
            print(", ".join(f"{column} {value}" for column, value in row.items()), flush=True)
            rows.append(row)
    write_table(options.out / "results.csv", rows)


def _row(case: Case, configs: Path, seed: int, folder: Path) -> dict[str, object]:
    run = RunDirectory(folder)
    if run.read_summary().get("status") != "finished":
        inputs = folder.with_name(f"{seed}-inputs")
        inputs.mkdir(parents=True, exist_ok=True)
        training = (*case.training, *case.prepare(seed, inputs), f"seed={seed}")
        quiet = ("logger=none", "train.threads=1", "eval.every=0", "eval.final_episodes=0")
        call("train", f"--config-dir={configs}", *training, *quiet, f"hydra.run.dir={quoted(folder)}")
    summary = run.read_summary()
    score = _score(case, seed, folder) if case.episodes else {"mean": summary["cloning"][case.score]}
    return {
        "score": case.score,
        **{part: round(score[part], 4) if part in score else "" for part in ("mean", "low", "high")},
        "steps": summary["steps"],
        "seconds": round(summary["seconds"]),
    }


def _score(case: Case, seed: int, run: Path) -> dict[str, float]:
    scores = run / "scores.json"
    if not scores.exists():
        playing = (f"run={quoted(run)}", f"seed={seed}", f"episodes={case.episodes}", "baseline=false")
        call("evaluate", *playing, f"out={quoted(scores)}")
    result = json.loads(scores.read_text())
    if "kinds" in result:  # These games pay both kinds alike.
        result = next(iter(result["kinds"].values()))
    return result["policy"][case.score]
