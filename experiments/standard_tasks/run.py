"""Trains the presets of standard tasks, and stock SB3 for the same time, and scores both in Gymnasium.

Each run adds a row to results.csv, and those that are there already are skipped.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from experiments.trials import DEADLINE_SECONDS, SEEDS
from research import load_config, load_run, run_experiment
from research.system.machine import usable_cores

HERE = Path(__file__).parent
CURVE_POINTS = 40
# Seconds, steps, and the mean return of training's last 100 episodes.
Curve = list[tuple[float, int, float]]
Row = dict[str, Any]


class Published(NamedTuple):
    """The result of the RL Zoo's PPO."""

    score: int
    steps: int


TASKS = {
    "lunar_lander": Published(242, 1_000_000),
    "hopper": Published(2410, 1_000_000),
    "bipedal_walker": Published(288, 5_000_000),
    "walker": Published(3479, 1_000_000),
    "half_cheetah": Published(5819, 1_000_000),
}
# Hopper was tuned further on the first of the usual seeds.
OTHER_SEEDS = {"hopper": (12, 13, 14)}


def run_preset(task: str, seed: int) -> tuple[Row, Curve]:
    published = TASKS[task].steps
    episodes = load_config(f"+experiment={task}").eval.final_episodes
    # Only Gymnasium's scores count, so the run's own final evaluation is left out.
    changes = (f"seed={seed}", "logger=none", f"train.keep_every={published}", "eval.final_episodes=0")
    with TemporaryDirectory() as folder:
        run = run_experiment(load_config(f"+experiment={task}", *changes), Path(folder, "run"))

        def score(steps: int) -> float:
            return load_run(run.path, checkpoint=steps).sets["gymnasium"].evaluate(episodes)["return"].mean

        row = {"seconds": run.summary["seconds"], "steps": run.summary["steps"]}
        row["return"] = score(row["steps"])
        if reached := [steps for steps in run.checkpoints if steps >= published]:
            row["return_at_published_steps"] = score(reached[0])
        logged = [each for each in run.metrics if "rollout/ep_rew_mean" in each]
    return row, [(each["time/time_elapsed"], each["step"], each["rollout/ep_rew_mean"]) for each in logged]


def run_stock(task: str, seed: int) -> tuple[Row, Curve]:
    from experiments.standard_tasks import stock  # It loads torch, which a preset's run first sets up.

    config = load_config(f"+experiment={task}")
    model, clock = stock.train(config.env.id, seed, 60 * config.train.minutes)
    row = {"seconds": clock.seconds, "steps": model.num_timesteps}
    return row | {"return": stock.mean_return(model, config.env.id, config.eval.final_episodes)}, clock.curve


METHODS = {"preset": run_preset, "sb3": run_stock}
LOOKS = {"preset": ("The preset", "tab:blue"), "sb3": ("Stock SB3 with the Zoo's settings", "tab:orange")}
KEY = ["task", "method", "seed"]
COLUMNS = [*KEY, "cores", "seconds", "steps", "return", "return_at_published_steps"]


def add_row(folder: Path, task: str, method: str, seed: int) -> None:
    print(f"Training {task} with {method}, on seed {seed}", flush=True)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        row, curve = process.submit(METHODS[method], task, seed).result(DEADLINE_SECONDS)
    key = {"task": task, "method": method, "seed": seed}
    thinned = curve[:: -max(1, len(curve) // CURVE_POINTS)][::-1]
    points = [key | dict(zip(("seconds", "steps", "return"), point, strict=True)) for point in thinned]
    append(folder / "curves.csv", pd.DataFrame(points))
    append(folder / "results.csv", pd.DataFrame([key | row | {"cores": usable_cores()}], columns=COLUMNS))


def append(path: Path, rows: pd.DataFrame) -> None:
    rows.round(1).to_csv(path, mode="a", header=not path.exists(), index=False, lineterminator="\n")


def finished(folder: Path) -> set[tuple[Any, ...]]:
    path = folder / "results.csv"
    return set(pd.read_csv(path)[KEY].itertuples(index=False, name=None)) if path.exists() else set()


def plot(results: pd.DataFrame, curves: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    for panel, (task, published) in zip(panels, TASKS.items(), strict=True):
        rows = results[results.task == task]
        cores = " or ".join(map(str, sorted(set(rows.cores))))
        panel.set(title=task, xlabel=f"Seconds, on {cores} core(s)" if cores else "Not run", ylabel="Return")
        panel.axhline(published.score, color="grey", linestyle="--")
        for (method, _), points in curves[curves.task == task].groupby(["method", "seed"]):
            panel.plot(points.seconds, points["return"], color=LOOKS[str(method)][1], linewidth=1)
        colours = [LOOKS[method][1] for method in rows.method]
        panel.scatter(rows.seconds, rows["return"], color=colours, edgecolor="black", zorder=3)
    legend = [Line2D([], [], color=colour, label=label) for label, colour in LOOKS.values()]
    legend += [
        Line2D([], [], color="black", linewidth=1, label="One seed's last 100 training episodes"),
        Line2D([], [], color="black", marker="o", linestyle="", label="Its final score in Gymnasium"),
        Line2D([], [], color="grey", linestyle="--", label="The Zoo's published score"),
    ]
    spare.axis("off")
    spare.legend(handles=legend, loc="center", frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="*", choices=TASKS, default=list(TASKS), help="with none, it only plots"
    )
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, help="by default three that tuning did not use")
    parser.add_argument("--out", type=Path, default=HERE, help="the folder of the tables and the plot")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for task, method in product(options.only, options.methods):
        for seed in options.seeds or OTHER_SEEDS.get(task, SEEDS):
            if (task, method, seed) not in finished(options.out):
                add_row(options.out, task, method, seed)
    results = pd.read_csv(options.out / "results.csv")
    plot(results, pd.read_csv(options.out / "curves.csv"), options.out / "results.png")
    by_setting = results.drop(columns="seed").groupby(["task", "method", "cores"], sort=False)
    print(by_setting.mean().round().assign(seeds=by_setting.size()).to_string())


if __name__ == "__main__":
    main()
