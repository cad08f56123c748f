"""Trains players of platformer rooms, and scores them on rooms that none of them has seen."""

import json
from pathlib import Path

import numpy as np

import research
from experiments.trials import SEEDS, parser_for, write_table
from research.api import Run
from research.config.overrides import quoted
from research.pcgrl.difficulty import difficulty_of
from research.runs.directory import RunDirectory

N_ROOMS = 500
ROOM_SEED = 7
EPISODES = 1000
QUIET = ("logger=none", "train.threads=1", "eval.every=0", "eval.final_episodes=0")
SHORT = ("env.levels={generator}", "env.steps_per_level=null", "train.minutes=null", "train.steps=3e6")
REPLAY = "wrappers=[level_replay]"
FIVE_SEEDS = (*SEEDS, 14, 15)
# Each case's changes to the preset, and its seeds.
CASES = {
    "generated": (("env.levels={generator}",), SEEDS),
    "examples": ((), SEEDS),
    "uniform": (SHORT, FIVE_SEEDS),
    "replay": ((*SHORT, REPLAY), FIVE_SEEDS),
    "variations": ((*SHORT, REPLAY, "wrappers.level_replay.steps_per_variation=5000"), FIVE_SEEDS),
}


def trained(folder: Path, *overrides: str) -> Run:
    if RunDirectory(folder).read_summary().get("status") == "finished":
        return research.load_run(folder)
    return research.run_experiment(research.load_config(*overrides, *QUIET), folder)


def prepare(out: Path) -> None:
    """Trains the generator, and writes the held-out rooms and their hardest tenth."""
    if (out / "hardest.jsonl").exists():
        return
    generator = trained(out / "generator", "+experiment=my_game", "train.minutes=null", "train.steps=2048")
    rooms = generator.generate(N_ROOMS, seed=ROOM_SEED, distinct=True)
    records = [
        {
            "name": f"room-{number}",
            "map": room.map.tolist(),
            "route": room.stats["path-length"],
            "difficulty": getattr(difficulty_of(room.rules.problem, room.map), "value", None),
        }
        for number, room in enumerate(rooms, start=1)
    ]
    hardest = sorted(records, key=lambda record: record["difficulty"])[-N_ROOMS // 10 :]
    for name, chosen in (("held_out", records), ("hardest", hardest)):
        (out / f"{name}.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in chosen))


def episodes(folder: Path, rooms: Path, seed: int, baseline: str | None = None) -> list[dict]:
    run = research.load_run(folder, changes={"env.held_out": str(rooms), "env.part": "held_out"})
    return run.episodes(EPISODES, seed=seed, baseline=baseline)


def row_of(case: str, seed: int, out: Path) -> dict[str, object]:
    folder = out / case / str(seed)
    rooms = out / "held_out.jsonl"
    changes = [change.format(generator=quoted(out / "generator")) for change in CASES[case][0]]
    run = trained(
        folder, "+experiment=level_player", *changes, f"env.held_out={quoted(rooms)}", f"seed={seed}"
    )
    routes = {record["name"]: record["route"] for record in map(json.loads, rooms.read_text().splitlines())}
    played = episodes(folder, rooms, seed)
    detours = np.array([row["moves"] / routes[row["task/level"]] for row in played if row["success"]])
    own = research.load_run(folder, changes={"env.held_out": 0}).episodes(N_ROOMS, seed=seed)
    return {
        "case": case,
        "seed": seed,
        "held_out": share_won(played),
        "hardest": share_won(episodes(folder, out / "hardest.jsonl", seed)),
        "training": share_won(own),
        "within_twice_the_route": round(float((detours <= 2).sum()) / len(played), 3),
        "median_detour": round(float(np.median(detours)), 2),
        "random": share_won(episodes(folder, rooms, seed, "random")) if case == "generated" else "",
        "levels": int(run.metrics[-1]["game/levels"]),
        "steps": run.summary["steps"],
        "seconds": round(run.summary["seconds"]),
    }


def share_won(played: list[dict]) -> float:
    return round(float(np.mean([row["success"] for row in played])), 3)


def main() -> None:
    parser = parser_for(__doc__, "runs/level_players")
    parser.set_defaults(seeds=None)
    options = parser.parse_args()
    out = options.out.resolve()
    prepare(out)
    for case in options.only or CASES:
        for seed in options.seeds or CASES[case][1]:
            if not (file := out / case / f"{seed}.json").exists():
                file.write_text(json.dumps(row_of(case, seed, out)))
            print(file.read_text(), flush=True)
    rows = [json.loads(file.read_text()) for case in CASES for file in sorted(out.glob(f"{case}/*.json"))]
    write_table(out / "results.csv", rows)


if __name__ == "__main__":
    main()
