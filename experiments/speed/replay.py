"""Off-policy training beside stock SB3, at RL Zoo's settings, and its update beside the CPU's limit.

Each side has a process of its own, and they take turns. Nothing at the top of this module imports torch,
which reads how its threads are to wait when it is first imported. So each side has its own default.
"""

import argparse
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from io import StringIO
from multiprocessing import get_context
from pkgutil import resolve_name
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import Any, NamedTuple

import gymnasium

from experiments.speed.timing import DEADLINE_SECONDS, one_core, spread

TURNS = 3
TURN_SECONDS = 2.0
# A first turn loads what a side imports late, and is not counted.
WARM_UP_SECONDS = 0.4
GAME_SECONDS = 0.01
_CLASSES = {
    "sac": "stable_baselines3.SAC",
    "td3": "stable_baselines3.TD3",
    "dqn": "stable_baselines3.DQN",
    "tqc": "sb3_contrib.TQC",
}


class Case(NamedTuple):
    algorithm: str
    game: str
    layers: list[int]
    options: Mapping[str, Any]

    @property
    def arguments(self) -> dict[str, Any]:
        """Learning starts at once, so that a short turn times what most of a run does."""
        return {**self.options, "learning_starts": 0}


def _dqn(game: str, epsilon: float, **options: Any) -> Case:
    """DQN at the rate of exploration that it ends with."""
    rates = {"exploration_initial_eps": epsilon, "exploration_final_eps": epsilon}
    return Case("dqn", game, [256, 256], options | rates)


# From RL Zoo's hyperparameters at 22e3ff2. Each has one environment.
_ZOO = {
    "sac_half_cheetah": Case("sac", "HalfCheetah-v5", [256, 256], {}),
    "dqn_lunar_lander": _dqn(
        "LunarLander-v3",
        0.1,
        learning_rate=6.3e-4,
        batch_size=128,
        buffer_size=50_000,
        target_update_interval=250,
        gradient_steps=-1,
    ),
    "dqn_cartpole": _dqn(
        "CartPole-v1",
        0.04,
        learning_rate=2.3e-3,
        batch_size=64,
        buffer_size=100_000,
        target_update_interval=10,
        train_freq=256,
        gradient_steps=128,
    ),
}
_WITH_GSDE = {"learning_rate": 7.3e-4, "buffer_size": 300_000, "gamma": 0.98, "tau": 0.02}
_WITH_GSDE |= {"train_freq": 64, "gradient_steps": 64, "use_sde": True}
CASES = {
    **_ZOO,
    **{f"{name}_64": case._replace(layers=[64, 64]) for name, case in _ZOO.items()},
    "sac_bipedal_walker": Case("sac", "BipedalWalker-v3", [400, 300], _WITH_GSDE),
    "td3_half_cheetah": Case("td3", "HalfCheetah-v5", [400, 300], {}),
    "tqc_half_cheetah": Case("tqc", "HalfCheetah-v5", [256, 256], {}),
}


def _overrides(case: Case) -> list[str]:
    game = ["env=gymnasium", f"env.id={case.game}", "vec.n_envs=1", "device=cpu"]
    options = [f"algo.{name}={value}" for name, value in case.arguments.items()]
    return [*game, f"algo={case.algorithm}", f"policy.net_arch={case.layers}", *options]


def our_speed(case: Case, seconds: float, *overrides: str) -> float:
    """Steps a second in a whole run, with its logging and its first checkpoint."""
    from research import load_config, run_experiment
    from research.runs.directory import RunDirectory
    from research.training.loop import SPARE_SECONDS

    budget = [f"train.minutes={(seconds + SPARE_SECONDS) / 60}", "eval.every=0", "eval.final_episodes=0"]
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        config = load_config(*_overrides(case), *budget, "logger=none", *overrides)
        run_experiment(config, folder)
        summary = RunDirectory(folder).read_summary()
    # The last rollout's update is left for a run that goes on, so its steps do not count.
    return (summary["steps"] - config.algo.train_freq) / summary["seconds"]


def stock_speed(case: Case, seconds: float, threads: int | None) -> float:
    """Steps a second in stock SB3, from the start of one rollout to that of a later one."""
    import torch
    from stable_baselines3.common.callbacks import BaseCallback

    marks: list[tuple[int, float]] = []

    class Clock(BaseCallback):
        def _on_rollout_start(self) -> None:
            marks.append((self.model.num_timesteps, perf_counter()))

        def _on_step(self) -> bool:
            return marks[-1][1] - marks[0][1] < seconds

    usual = torch.get_num_threads()
    torch.set_num_threads(threads or usual)
    arguments = case.arguments | {"policy_kwargs": {"net_arch": case.layers}, "device": "cpu"}
    resolve_name(_CLASSES[case.algorithm])("MlpPolicy", case.game, **arguments).learn(10**9, Clock())
    torch.set_num_threads(usual)
    return marks[-1][0] / (marks[-1][1] - marks[0][1])


def replay(arguments: argparse.Namespace) -> None:
    """Times training in turns. The baseline is SB3 with torch's default threads, or with one if faster."""
    spawned = get_context("spawn")
    with ProcessPoolExecutor(1, spawned) as ours, ProcessPoolExecutor(1, spawned) as stock:

        def turn(case: Case, seconds: float) -> list[float]:
            return [
                stock.submit(stock_speed, case, seconds, None).result(DEADLINE_SECONDS),
                ours.submit(our_speed, case, seconds).result(DEADLINE_SECONDS),
                stock.submit(stock_speed, case, seconds, 1).result(DEADLINE_SECONDS),
            ]

        names = [name for name in arguments.presets or CASES if name in CASES]
        for name in names:
            if name == names[0]:
                turn(CASES[name], WARM_UP_SECONDS)
            turns = [turn(CASES[name], TURN_SECONDS) for _ in range(TURNS)]
            usual, fast, single = (list(speeds) for speeds in zip(*turns, strict=True))
            ratios = [
                speed / baseline for speed, baseline in zip(fast, max(usual, single, key=median), strict=True)
            ]
            print(f"{name}: {spread(fast)} steps/s, {spread(ratios, '.1f')} times stock SB3")
            print(
                f"{name}, stock SB3: {spread(usual)} with default threads, {spread(single)} with one",
                flush=True,
            )


def replay_slow_game(arguments: argparse.Namespace) -> None:
    """Times SAC's step beside a game that answers after a wait, as an engine in another process does."""
    case = CASES["sac_half_cheetah"]
    waiting = f"env.wrappers=[{{_target_:{__name__}.with_wait,seconds:{GAME_SECONDS}}}]"
    turns = [[1e3 / our_speed(case, TURN_SECONDS, *more) for more in ([], [waiting])] for _ in range(TURNS)]
    alone, beside = (list(times) for times in zip(*turns, strict=True))
    print(
        f"SAC's step: {spread(alone, '.1f')} ms; with a wait of {GAME_SECONDS} s, {spread(beside, '.1f')} ms"
    )


def with_wait(env: gymnasium.Env, seconds: float) -> gymnasium.Env:
    def wait(action: Any) -> Any:
        sleep(seconds)
        return action

    return gymnasium.wrappers.TransformAction(env, wait, None)


def replay_update(arguments: argparse.Namespace) -> None:
    """Times SAC's update alone, with its sampling, and gives the rate of the products that it needs."""
    with one_core():
        _print_update(CASES["sac_half_cheetah"], threads=1)
    _print_update(CASES["sac_half_cheetah"], threads=2)


def _print_update(case: Case, threads: int) -> None:
    from stable_baselines3.common.logger import Logger

    from research.algorithms.building import build_model, take_fast_path
    from research.config.compose import compose_config
    from research.envs.adapter import Sb3Adapter
    from research.envs.stack import training_stack

    config = compose_config([*_overrides(case), f"train.threads={threads}"], None)
    model: Any = build_model(config, Sb3Adapter(training_stack(config)))
    model.set_logger(Logger(None, []))
    take_fast_path(model, config)
    learner = model.learn(20).fast_path.learner
    times = []
    for _ in range(200):
        started = perf_counter()
        learner.start([model.tau])
        learner.finish()
        times.append(perf_counter() - started)

    def n_weights(network: Any) -> int:
        return sum(part.numel() for part in network.parameters() if part.dim() == 2)

    # The actor goes forward twice and the critics three times. Backward, each finds deltas and gradients,
    # and the critics deltas once more. Only that last pass needs the deltas of any inputs: the actions'.
    actor, critics = n_weights(model.actor), n_weights(model.critic)
    n_actions = model.action_space.shape[0]
    first = model.actor.latent_pi[0].weight.numel()
    unneeded = first + model.critic.n_critics * (2 * first + n_actions * case.layers[0])
    operations = 2 * model.batch_size * (4 * actor + 6 * critics - unneeded)
    seconds = median(times)
    gflops = operations / seconds / 1e9
    print(f"SAC's update on {threads} thread(s): {1e3 * seconds:.2f} ms, {gflops:.0f} GFLOPS")
