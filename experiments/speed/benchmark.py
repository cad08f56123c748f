"""Measures speed, memory and start-up. docs/performance.md has the command and the results."""

import argparse
import os
import sys
from pathlib import Path

from experiments.speed import (
    engines,
    growth,
    learner,
    levels,
    page,
    replay,
    runs,
    shares,
    simulators,
    sweeps,
    threads,
)

PARTS = (
    levels.stepping,
    levels.solvers,
    runs.training,
    runs.quickstart,
    learner.release,
    learner.contention,
    learner.products,
    learner.memory,
    replay.replay,
    replay.replay_update,
    replay.replay_slow_game,
    learner.gpu,
    threads.threads,
    threads.serial_share,
    threads.callbacks,
    shares.profile,
    shares.teacher,
    growth.growth,
    runs.start_up,
    simulators.simulators,
    engines.godot,
    engines.gdscript,
    engines.unity,
    engines.unreal,
    sweeps.parallel_jobs,
    sweeps.report,
    page.page,
)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="run only these parts")
    parser.add_argument("--release", type=Path, metavar="DIR", help="a checkout of an earlier release")
    parser.add_argument(
        "--presets", nargs="+", help="others for the parts release, contention, gpu and replay"
    )
    parser.add_argument("--generators", nargs="+", type=Path, metavar="RUN", help="runs for the part page")
    parser.add_argument("--gym-pcgrl", metavar="DIR", help="a checkout of gym-pcgrl to time side by side")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that can run that checkout")
    parser.add_argument("--mlagents-python", metavar="PYTHON", help="an interpreter with mlagents-envs")
    parser.add_argument(
        "--reference-data", default=os.environ.get("REFERENCE_DATA", "../shared"), metavar="DIR"
    )
    arguments = parser.parse_args()
    for name, part in parts.items():
        if name in arguments.only:
            part(arguments)


if __name__ == "__main__":
    main()
