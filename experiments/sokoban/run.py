"""Solves puzzles that people have played, and fits the difficulty to the share of attempts that failed."""

import argparse
import csv
import json
import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit
from scipy.stats import spearmanr

from research.core.rows import Array
from research.pcgrl.problems.sokoban import PlayedSokoban
from research.pcgrl.sokoban.difficulty import Player, difficulty, hardness, ways_of
from research.pcgrl.sokoban.solver import solve
from research.pcgrl.sources import read_source

PUZZLES = Path(os.environ.get("REFERENCE_DATA", "../shared")) / "levels" / "sokoban_human.jsonl"
PLAYERS = [Player(*habits) for habits in product((1, 2, 3, 5, 10), (0.003, 0.01, 0.03, 0.1))]
FOLDS = 10
SHUFFLES = 20
RESAMPLES = 2000
Measures = Iterator[tuple[str, float]]


class Fit(NamedTuple):
    """One of the `PLAYERS`, and the line from its hardness to the log-odds of failing."""

    player: int
    slope: float
    intercept: float


def fit(hardnesses: Array, failed: Array) -> Fit:
    """`hardnesses` has a row for each puzzle, and a column for each player."""
    player = int(np.corrcoef(logit(failed), hardnesses.T)[0, 1:].argmax())
    return Fit(player, *np.polyfit(hardnesses[:, player], logit(failed), 1))


def held_out(hardnesses: Array, failed: Array, folds: Array) -> Array:
    """Predicts each fold by a player and a line that were chosen on the others."""
    predicted = np.empty(len(failed))
    for fold in np.unique(folds):
        player, slope, intercept = fit(hardnesses[folds != fold], failed[folds != fold])
        predicted[folds == fold] = expit(intercept + slope * hardnesses[folds == fold, player])
    return predicted


def solving(levels: list[Array], rows: list[dict]) -> Measures:
    solve(np.array([[2, 3, 4]]))  # Leaves compiling out of the time.
    start = process_time()
    verdicts = [solve(level) for level in levels]
    yield "solving: cpu seconds", process_time() - start
    moves = np.array([len(verdict.route) - 1 for verdict in verdicts])
    yield "puzzles", len(levels)
    yield "solved", sum(bool(verdict.playable) for verdict in verdicts)
    yield "known to be shortest", sum(verdict.is_shortest for verdict in verdicts)
    yield "as short as the record", (moves == [row["best_known_moves"] for row in rows]).sum()


def agreement(levels: list[Array], rows: list[dict]) -> Measures:
    failed = np.array([1 - row["solved"] / row["attempts"] for row in rows])
    start = process_time()
    shipped = [difficulty(level) for level in levels]
    yield "difficulty: cpu seconds", process_time() - start
    yield "rank correlation of the moves", spearmanr([len(solve(level).route) for level in levels], failed)[0]
    yield "rank correlation of the shipped difficulty", spearmanr(shipped, failed)[0]

    solved = [ways for level in levels if (ways := ways_of(level)) is not None]
    if len(solved) < len(levels):
        raise SystemExit("The fit needs the ways through every puzzle.")
    hardnesses = np.array([[hardness(ways, player) for player in PLAYERS] for ways in solved])
    generator = np.random.default_rng(0)
    shuffles = [generator.permutation(len(failed)) % FOLDS for _ in range(SHUFFLES)]
    predictions = [held_out(hardnesses, failed, folds) for folds in shuffles]
    yield "cross-validated", np.mean([spearmanr(predicted, failed)[0] for predicted in predictions])
    samples = generator.integers(len(failed), size=(RESAMPLES, len(failed)))
    resampled = [spearmanr(predictions[0][sample], failed[sample])[0] for sample in samples]
    yield "cross-validated: 2.5%", np.quantile(resampled, 0.025)
    yield "cross-validated: 97.5%", np.quantile(resampled, 0.975)
    yield "cross-validated: mean error", np.abs(np.array(predictions) - failed).mean()
    authors = np.array([row["author"] for row in rows])
    yield "cross-validated by author", spearmanr(held_out(hardnesses, failed, authors), failed)[0]

    player, slope, intercept = fit(hardnesses, failed)
    yield from PLAYERS[player]._asdict().items()
    yield from (("intercept", intercept), ("slope", slope))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/sokoban"))
    out = parser.parse_args().out
    rows = list(map(json.loads, PUZZLES.read_text("utf-8").splitlines()))
    levels = [entry.map for entry in read_source(PUZZLES, PlayedSokoban().palette) if entry.map is not None]
    if len(levels) < len(rows):
        raise SystemExit(f"Some puzzles of {PUZZLES} cannot be read.")
    measures = [(name, f"{value:.4g}") for name, value in (*solving(levels, rows), *agreement(levels, rows))]
    print("\n".join(map(": ".join, measures)))
    out.mkdir(parents=True, exist_ok=True)
    with (out / "results.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("measure", "value"), *measures])


if __name__ == "__main__":
    main()
