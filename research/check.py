"""python -m research.check [the overrides of research.train]"""

import sys

from research.config.commands import composing_parser
from research.config.compose import compose_config
from research.config.parse import Config
from research.core.errors import reported_briefly
from research.envs.conformance import CHECKS, examine
from research.envs.stack import configs_by_kind
from research.runs.trust import named_code

__all__: list[str] = []


def main() -> None:
    arguments = composing_parser(
        "check", "Checks a game file, or plays an environment at random and reports its faults."
    ).parse_intermixed_args()
    config = compose_config(arguments.overrides, arguments.config_dir, arguments.config_name)
    game_lines = 0
    for line in config.env.game_report():
        print(line, flush=True)
        game_lines += 1
    # A game file runs on built-in code alone, in which random play has nothing to find.
    if game_lines and not named_code(config.values):
        return
    n_faults = sum(_report(kind, of_kind) for kind, of_kind in configs_by_kind(config).items())
    print(f"Faults found: {n_faults}" if n_faults else "No faults found.")
    if n_faults:
        sys.exit(1)


def _report(kind: str, config: Config) -> int:
    """Prints what random play finds, and returns the number of faults."""
    found = examine(config)
    print(
        f"{kind or config.choice('env')}: "
        f"{found.transitions:,} steps and {found.episodes:,} episodes in {found.n_slots} slots"
    )
    for name in found.checks:
        verdict = "FAULT" if name in found.faults else "skipped" if name in found.unchecked else "ok"
        print(f"  {verdict:<8} {CHECKS[name]}")
        if remark := found.faults.get(name) or found.unchecked.get(name):
            print(f"{'':<13}{remark}")
    print(f"Speed: {found.steps_per_second:,.0f} steps/s with {config.choice('vec')} and random actions")
    return len(found.faults)


if __name__ == "__main__":
    with reported_briefly():
        main()
