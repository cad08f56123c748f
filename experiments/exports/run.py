"""The arena's policy in C#, and its three levels of skill. See README.md in this folder."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from experiments.speed.timing import spread
from experiments.trials import DEADLINE_SECONDS, call, parser_for, write_table
from research.backends.godot.project import EXAMPLES, find_godot
from research.config.overrides import quoted
from research.runs.directory import RunDirectory

TRAINING = ("+experiment=godot_arena", "train.minutes=2.5", "env.instances=1", "eval.every=0", "logger=none")
SKILLS = {"easy": 0, "medium": 0.5, "hard": 1}
MATCHES = 400
CASES = ("csharp", "skills")


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True, timeout=DEADLINE_SECONDS)


def export(run: Path, out: Path, *options: str) -> str:
    """Returns what the export said."""
    arguments = (f"run={quoted(run)}", f"out={quoted(out)}", "overwrite=true", *options)
    return output_of(sys.executable, "-m", "research.export", *arguments)


def against_medium(script: Path, skill: float, seed: int) -> list[int]:
    """Lets the exported script play itself in Godot, with no Python. Returns the wins, draws and losses."""
    engine = (find_godot(None), "--headless", "--fixed-fps", "60", "--path", str(EXAMPLES["example:arena"]))
    players = (f"--policy={script.resolve()}", f"--skill={skill}", f"--rival_skill={SKILLS['medium']}")
    printed = output_of(*engine, *players, f"--matches={MATCHES}", f"--env_seed={seed}")
    return list(map(int, re.findall(r"won (\d+), drew (\d+) and lost (\d+)", printed)[0]))


def time_csharp(run: Path) -> None:
    export(run, run / "Policy.cs", "target=csharp")
    program = str(run / "timing.exe")
    output_of("mcs", f"-out:{program}", str(Path(__file__).with_name("Timing.cs")), str(run / "Policy.cs"))
    *microseconds, allocated = map(float, output_of("mono", program).split())
    print(f"A decision in C#: {spread(microseconds, '.1f')} microseconds, and {allocated:.0f} bytes in all")


def skill_rows(seed: int, run: Path) -> Iterator[dict[str, object]]:
    said = export(run, run / "policy.gd", "target=gdscript", "skills=true")
    for level, skill in SKILLS.items():
        cells = re.findall(rf"^ *{level} .*", said, re.MULTILINE)[0].replace(",", "").replace("%", "").split()
        _, _, step, hesitation, randomness, reported, *_, against_random = cells
        won, drew, lost = tally = against_medium(run / "policy.gd", skill, seed)
        yield {
            "seed": seed,
            "level": level,
            "step": step,
            "hesitation": hesitation,
            "randomness": randomness,
            "reported_points": reported,
            "script_points": round(100 * (won + drew / 2) / sum(tally), 1),
            "script_won": won,
            "script_drew": drew,
            "script_lost": lost,
            "points_against_random": against_random,
        }


def main() -> None:
    options = parser_for(__doc__, "runs/exports").parse_args()
    cases = options.only or CASES
    rows = []
    for seed in options.seeds:
        run = options.out / str(seed)
        if RunDirectory(run).read_summary().get("status") != "finished":
            call("train", *TRAINING, "eval.final_episodes=0", f"seed={seed}", f"hydra.run.dir={quoted(run)}")
        if "csharp" in cases:
            time_csharp(run)
        for row in skill_rows(seed, run) if "skills" in cases else ():
            print(", ".join(f"{column} {value}" for column, value in row.items()), flush=True)
            rows.append(row)
    if not rows:
        return
    write_table(options.out / "results.csv", rows)


if __name__ == "__main__":
    main()
