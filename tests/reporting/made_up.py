"""Run directories with made-up scores, and real configs."""

import json
import re
from functools import cache
from pathlib import Path

import yaml

from tests.harness import config

STEPS = (10, 20, 30, 40)


@cache
def config_text(overrides):
    return yaml.safe_dump(config(*overrides).values, sort_keys=False)


def made_up(folder, score, *overrides, seed=0, status="finished", random=0, sets=None, metric="return"):
    """Makes a run whose evaluations rise evenly to `score`. `sets` has the final score of each."""
    if not any(word.startswith(("env=", "+experiment=")) for word in overrides):
        overrides = ("env=gymnasium", *overrides)
    (folder := Path(folder)).mkdir(parents=True)
    text = re.sub("^seed: 0$", f"seed: {seed}", config_text(overrides), flags=re.MULTILINE)
    (folder / "config.yaml").write_text(text)
    finals = {metric: score} | {f"{name}/{metric}": value for name, value in (sets or {}).items()}
    summary = {"format": 3, "status": status, "steps": STEPS[-1], "seconds": STEPS[-1] / 10}
    summary["arguments"] = [*overrides, f"seed={seed}"]
    if status == "finished":
        summary["scores"] = {name: {"mean": value} for name, value in finals.items()}
        summary["random_scores"] = None if random is None else {metric: {"mean": random}}
    (folder / "summary.json").write_text(json.dumps(summary))
    names = {"return": "mean_reward", "success": "success_rate"}
    rows = (
        {"step": step, "time/time_elapsed": step / 10, "train/loss": 1 / (abs(score) + step)}
        | {"rollout/ep_rew_mean": score * step / 80}
        | {f"eval/{names.get(name, name)}": value * step / STEPS[-1] for name, value in finals.items()}
        for step in STEPS
    )
    write_rows(folder / "metrics.jsonl", rows)
    return folder


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def made_up_cell(folder, scores, *overrides, **options):
    return [
        made_up(Path(folder, str(seed)), score, *overrides, seed=seed, **options)
        for seed, score in enumerate(scores)
    ]
