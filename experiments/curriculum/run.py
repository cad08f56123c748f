"""Compares ALP-GMM with uniform targets, on a toy space and on zelda's full bounds. See README.md."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from experiments.curriculum.hypercubes import Hypercubes, unlocked_share
from experiments.generators.training import train_once
from experiments.trials import parser_for
from research import load_run
from research.config.folders import built_in_values
from research.wrappers.curriculum.teacher import Teacher

SEEDS = (11, 12, 13, 14, 15)
STEPS = 10e6
EPISODES = 300
TOY_EPISODES = 20_000
PRESET = "+experiment=zelda_control_alp_gmm"
KEY = "wrappers.alp_gmm"
TEACHERS = {
    "uniform": (f"{KEY}.uniform_share=1", f"{KEY}.refit_every=1e9"),
    "alp_gmm": (),
}
# What zelda_control trains on.
REACHABLE = {f"{KEY}.box.nearest-enemy": [1, 25], f"{KEY}.box.path-length": [3, 60]}


def toy(is_uniform: bool, seed: int) -> float:
    defaults = built_in_values("wrappers", "alp_gmm")
    uniform_share = 1.0 if is_uniform else defaults["uniform_share"]
    teacher = Teacher(np.zeros(2), np.ones(2), defaults["fit_size"], defaults["history"], uniform_share)
    teacher.seed(seed)
    return unlocked_share(Hypercubes(2, 10), teacher, TOY_EPISODES, defaults["refit_every"])


def rows_of(teacher: str, seed: int, out: Path) -> Iterator[tuple[str, float]]:
    folder = out / teacher / str(seed)
    yield "cpu seconds", train_once(folder, seed, STEPS, [PRESET, *TEACHERS[teacher]])
    scores = load_run(folder, changes=REACHABLE).evaluate(EPISODES)
    yield "success on reachable targets", scores["success"].mean
    yield "miss of their path length", scores["path-length-error"].mean
    yield "success on the whole box", load_run(folder).evaluate(EPISODES)["success"].mean
    yield "cubes unlocked", toy(teacher == "uniform", seed)


def save_plot(results: dict[tuple[str, str], list[float]], path: Path) -> None:
    measures = ("cubes unlocked", "success on reachable targets", "miss of their path length")
    figure = Figure((11, 3), layout="constrained")
    for panel, measure in zip(figure.subplots(1, len(measures)), measures, strict=True):
        teachers = [teacher for teacher, name in results if name == measure]
        panel.bar(teachers, [np.mean(results[teacher, measure]) for teacher in teachers], color="#c5d8f2")
        for teacher in teachers:
            values = results[teacher, measure]
            panel.scatter([teacher] * len(values), values, color="#1f6fd0", s=14)
        panel.set_title(measure.capitalize(), fontsize=11)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = parser_for(__doc__, "runs/curriculum")
    parser.set_defaults(seeds=SEEDS)
    options = parser.parse_args()
    results: dict[tuple[str, str], list[float]] = {}
    for teacher in options.only or TEACHERS:
        for seed in options.seeds:
            for measure, value in rows_of(teacher, seed, options.out):
                results.setdefault((teacher, measure), []).append(round(value, 3))
    rows = [[*names, round(np.mean(values), 3), *values] for names, values in results.items()]
    with (options.out / "results.csv").open("w", newline="") as file:
        header = ["teacher", "measure", "mean", *(f"seed {seed}" for seed in options.seeds)]
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
    save_plot(results, options.out / "results.png")
    print(options.out / "results.csv")


if __name__ == "__main__":
    main()
