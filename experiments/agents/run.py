"""Several learners, memory and turns. See README.md in this folder."""

from pathlib import Path

from experiments.trials import Case, parser_for, run_cases
from research.config.overrides import quoted

TEST_GAMES = Path(__file__).parents[2] / "tests" / "user_conf"


def cases_in(examples: Path) -> dict[str, Case]:
    robot = ("+experiment=multi_agent_simple", f"env.project={quoted(examples / 'MultiAgentSimple')}")
    recall = ("+experiment=recall", f"import_paths=[{quoted(TEST_GAMES)}]")
    numbers = (
        "+experiment=simple_memory_test",
        f"env.project={quoted(examples / 'TestExamples' / 'SimpleMemoryTest')}",
    )
    # With half the steps, the listener has as many as it has beside the speaker.
    deaf = ("env.train=listener", "env.others.speaker=random", "train.steps=700000")
    return {
        "together": Case(robot, episodes=100),
        "player_alone": Case((*robot, "env.train=player", "env.others.platform=random"), episodes=100),
        "platform_alone": Case((*robot, "env.train=platform", "env.others.player=random"), episodes=100),
        "speaker_listener": Case(("+experiment=speaker_listener",)),
        "listener_alone": Case(("+experiment=speaker_listener", *deaf)),
        "with_memory": Case(numbers),
        "without_memory": Case((*numbers, "policy.memory=null")),
        "recall_with_memory": Case(recall),
        "recall_without_memory": Case((*recall, "policy.memory=null")),
        "connect_four": Case(("+experiment=connect_four",), score="win"),
    }


def main() -> None:
    parser = parser_for(__doc__, "runs/agents")
    parser.add_argument("examples", type=Path, help="the folder examples of godot_rl_agents_examples")
    options = parser.parse_args()
    run_cases(cases_in(options.examples.resolve()), Path(__file__).with_name("conf"), options)


if __name__ == "__main__":
    main()
