"""Which runs are of one task, which of one method, and what those are called."""

from itertools import product
from pathlib import Path

import pytest

from research import UserError, compare_runs
from research.runs.names import names_of_run
from tests.harness import config
from tests.reporting.made_up import made_up

POLE, ZELDA = "+experiment=cartpole", "+experiment=zelda_narrow"
LIMIT = "env.wrappers=[{_target_:gymnasium.wrappers.TimeLimit,max_episode_steps:%d}]"


def cells(commands, **options):
    """The task and the method of the run that each command would make."""
    for number, words in enumerate(commands):
        made_up(f"runs/{number}", 1, *words.split())
    runs = compare_runs("runs", **options).runs
    return list(zip(runs["task"], runs["method"], strict=True))


@pytest.mark.parametrize(
    "methods",
    [
        {"algo=ppo": "PPO", "algo=a2c": "A2C"},
        # Zelda's normalize follows the discount, and CartPole has none.
        {"algo.gamma=0.9": "PPO, gamma 0.9", "algo.gamma=0.5": "PPO, gamma 0.5"},
        # The baseline has 10 epochs on one task and 1 on the other.
        {"": "PPO", "algo.n_epochs=3": "PPO, n epochs 3"},
        {"": "PPO", "exploration=rnd": "PPO + RND"},
    ],
    ids=str,
)
def test_what_an_experiment_has_tuned_makes_no_other_method(methods):
    found = cells(f"{task} {method}" for task, method in product((POLE, ZELDA), methods))
    assert found == list(product(("CartPole-v1", "zelda"), methods.values()))


@pytest.mark.parametrize(
    "expected",
    [
        {
            POLE: ("CartPole-v1", "PPO"),
            ZELDA: ("zelda", "PPO"),
            "+experiment=pendulum": ("Pendulum-v1", "SAC"),
        },
        {"env.id=minigrid:MiniGrid-DoorKey-5x5-v0": ("MiniGrid-DoorKey-5x5-v0", "PPO")},
        {
            "env=pcgrl env.width=8": ("binary, width 8", "PPO, narrow"),
            "env=pcgrl env.width=8 env.representation=turtle": ("binary, width 8", "PPO, turtle"),
            "env=pcgrl env.width=9": ("binary, width 9", "PPO, narrow"),
        },
        {
            "+experiment=binary_narrow": ("binary", "binary_narrow"),
            "+experiment=binary_wide": ("binary", "binary_wide"),
        },
        {
            "": ("CartPole-v1", "PPO"),
            "wrappers=[max_step] wrappers.max_step.steps=50": ("CartPole-v1, max step steps 50", "PPO"),
        },
        {
            LIMIT % 5: ("CartPole-v1, TimeLimit max episode steps 5", "PPO"),
            LIMIT % 6: ("CartPole-v1, TimeLimit max episode steps 6", "PPO"),
        },
        {
            "": ("CartPole-v1", "PPO"),
            "env.wrappers=[gymnasium.wrappers.FlattenObservation]": (
                "CartPole-v1",
                "PPO + FlattenObservation",
            ),
        },
        {
            "env=duel versus.opponents=[random]": ("duel, eval opponent random", "MaskablePPO"),
            "env=duel versus.opponents=[random] eval.opponent=greedy": (
                "duel, eval opponent greedy",
                "MaskablePPO",
            ),
        },
        {"": ("CartPole-v1", "PPO"), "eval.episodes=3 logger=none train.threads=3": ("CartPole-v1", "PPO")},
        {
            "wrappers=[normalize,frame_stack]": ("CartPole-v1", "PPO + normalize + frame_stack"),
            "wrappers=[frame_stack,normalize]": ("CartPole-v1", "PPO + frame_stack + normalize"),
            "wrappers=[frame_stack]": ("CartPole-v1", "PPO + frame_stack"),
        },
        # A sweep that lacks some of its runs.
        {
            "": ("CartPole-v1", "PPO"),
            "wrappers=[normalize]": ("CartPole-v1", "PPO + normalize"),
            "wrappers=[normalize] env.id=B": ("B", "PPO + normalize"),
        },
        {
            "algo=ppo algo.gamma=0.9": ("CartPole-v1", "PPO, gamma 0.9"),
            "algo=ppo algo.gamma=0.5": ("CartPole-v1", "PPO, gamma 0.5"),
            "algo=a2c algo.gamma=0.9": ("CartPole-v1", "A2C, gamma 0.9"),
            "algo=a2c algo.gamma=0.5 env.id=B": ("B", "A2C, gamma 0.5"),
        },
    ],
)
def test_a_task_is_the_game_and_its_score_and_a_method_is_the_rest(expected):
    assert cells(expected) == list(expected.values())


def test_files_that_choose_the_same_class_name_their_methods():
    for number, name in enumerate(("small", "large")):
        Path("conf/policy").mkdir(parents=True, exist_ok=True)
        Path(f"conf/policy/{name}.yaml").write_text(f"name: mlp\nnet_arch: [{8 + number}]")
    commands = [
        f"hydra.searchpath=[{Path('conf').resolve()}] policy={name}" for name in ("small", "large", "cnn")
    ]
    assert [method for _, method in cells(commands)] == ["PPO, small", "PPO, large", "PPO, CNN"]
    words = commands[0].split()
    assert names_of_run(config(*words).values, words)[1] == "PPO, small"


def test_options_move_keys_to_the_other_side():
    commands = ["env.kwargs.g=1 train.steps=1e4", "env.kwargs.g=2 train.steps=2e6"]
    assert cells(commands, method_keys="env.kwargs") == [
        ("CartPole-v1", "PPO, g 1"),
        ("CartPole-v1", "PPO, g 2"),
    ]
    runs = compare_runs("runs", method_keys=["env.kwargs.g"], task_keys=["train.steps"]).runs
    assert list(runs["task"]) == ["CartPole-v1, steps 10k", "CartPole-v1, steps 2M"]
    with pytest.raises(UserError, match=r"task_keys: .*'train.step'. Did you mean train.steps"):
        compare_runs("runs", task_keys="train.step")


def test_a_run_alone_names_its_task_and_its_method_for_wandb():
    def names(*words):
        return names_of_run(config(*words).values, list(words))

    assert names(POLE, "algo=a2c", "seed=3", "train.steps=99") == ("CartPole-v1", "A2C")
    assert names(ZELDA, "algo=a2c") == ("zelda", "A2C")
    assert names(ZELDA, "env.width=9", "algo.gamma=0.5") == ("zelda, width 9", "PPO, gamma 0.5")
