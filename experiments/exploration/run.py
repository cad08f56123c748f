"""A bonus for novelty against none, in MiniGrid's MultiRoom. See README.md in this folder."""

from pathlib import Path

from experiments.trials import Case, parser_for, run_cases


def multi_room(*overrides: str) -> Case:
    return Case(("+experiment=multi_room", *overrides), score="success", episodes=200)


CASES = {
    "counts": multi_room(),
    "rnd": multi_room("exploration=rnd"),
    "plain": multi_room("exploration=none"),
    "plain_5_minutes": multi_room("exploration=none", "train.minutes=5"),
}

if __name__ == "__main__":
    run_cases(CASES, Path(__file__).parent, parser_for(__doc__, "runs/exploration").parse_args())
