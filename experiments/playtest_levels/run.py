"""Times a playtest of 100 generated platformer rooms, as a user starts it, on three seeds."""

import argparse
import json
from pathlib import Path
from time import perf_counter

from experiments.trials import SEEDS, call, write_table
from research.config.overrides import quoted

N_ROOMS = 100
TRAINING = ("+experiment=my_game", "train.minutes=null", "train.steps=512", "train.threads=1")
QUIET = ("logger=none", "eval.every=0", "eval.final_episodes=0")


def timed_playtest(*overrides: str) -> float:
    start = perf_counter()
    call("playtest", *overrides)
    return round(perf_counter() - start, 1)


def measured(seed: int, folder: Path) -> dict[str, object]:
    run, rooms, out = (quoted(folder / name) for name in ("run", "rooms", "playtest"))
    if not (folder / "rooms").exists():
        call("train", *TRAINING, *QUIET, f"seed={seed}", f"hydra.run.dir={run}")
        call("generate", f"run={run}", f"count={N_ROOMS}", f"seed={seed}", f"out={rooms}")
    seconds = timed_playtest("problem=example:platformer", f"levels={rooms}", f"out={out}")
    rows = [json.loads(line) for line in (folder / "playtest/levels.jsonl").read_text().splitlines()]
    difficulties = [row["difficulty"] for row in rows if row["playable"]]
    return {
        "seed": seed,
        "rooms": len(rows),
        "playable": len(difficulties),
        "easiest": min(difficulties),
        "hardest": max(difficulties),
        "page_kilobytes": (folder / "playtest/index.html").stat().st_size // 1000,
        "seconds": seconds,
        "seconds_with_generating": timed_playtest(f"levels={run}", f"seed={seed}", f"out={out}"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/playtest_levels"), help="rooms there are kept")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    options = parser.parse_args()
    out = options.out
    rows = [measured(seed, out / str(seed)) for seed in options.seeds]
    write_table(out / "results.csv", rows)
    print((out / "results.csv").read_text())


if __name__ == "__main__":
    main()
