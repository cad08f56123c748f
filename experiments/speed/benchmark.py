"""Measures speed, memory and start-up. docs/performance.md has the command and the results."""

import argparse
import os
import sys

from experiments.speed import engines, levels, runs, simulators, sweeps

PARTS = (
    levels.stepping,
    levels.solvers,
    runs.teacher,
    runs.training,
    runs.start_up,
    simulators.simulators,
    engines.godot,
    engines.unity,
    engines.unreal,
    sweeps.parallel_jobs,
    sweeps.logging,
    sweeps.report,
)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--gym-pcgrl", metavar="DIR", help="a checkout of gym-pcgrl to time side by side")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that can run that checkout")
    parser.add_argument("--mlagents-python", metavar="PYTHON", help="an interpreter with mlagents-envs")
    parser.add_argument(
        "--reference-data", default=os.environ.get("REFERENCE_DATA", "../shared"), metavar="DIR"
    )
    arguments = parser.parse_args()
    for name, part in parts.items():
        if arguments.only in (None, name):
            part(arguments)


if __name__ == "__main__":
    main()
