"""Who plays in a playtest: the policy, a clumsy copy of it, and an explorer that is paid for new places."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import ceil, inf, log
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import create_empty_array
from stable_baselines3.common.logger import Logger

from research.algorithms.building import build_model, build_policy, take_fast_path
from research.algorithms.global_state import optimisers_without_compiler, unvalidated_distributions
from research.algorithms.weights import get_weights, set_weights
from research.backends.shared.opponents import RandomPlayer
from research.config.parse import Config, parse_config
from research.config.schemas.algo import MaskablePpo
from research.config.schemas.exploration import Counts
from research.core.contract import Actor
from research.core.masks import branch_sizes
from research.core.rows import Array, Observations, take_rows
from research.core.spaces.special import MixedBox
from research.envs.adapter import Sb3Adapter
from research.playing.players import Player
from research.playtesting.games.positions import COORDINATES
from research.playtesting.games.survey import Scale, lengths_of
from research.playtesting.games.trails import Path, Role, Tracer
from research.system.progress import Progress
from research.training.exploration.bonus import NoveltyBonus

# A slip holds one random action for some steps. With these values, about a quarter of all steps are slips'.
SLIP_CHANCE = 0.03
SHORTEST_SLIP, LONGEST_SLIP = 2, 32
# An explorer whose last steps were all shorter than this share of a stride slips sooner.
SLOW_STEPS, SLOW_SHARE, SLIP_CHANCE_IF_SLOW = 4, 0.2, 0.25
# The explorer lingers for so many steps after a reward that is so many spreads above the usual one.
LINGERING_STEPS = 30
NOTABLE_SPREADS = 3
# The explorer moves on as places become known, so it is kept at this many stages of its learning.
N_STAGES = 20
# Off tiles, it is paid for squares of so many cells, which its network can tell apart.
BONUS_CELLS = 3
ROLLOUT_STEPS = 2048
SHORTEST_ROLLOUT = 32
N_MINIBATCHES = 8
_LEARNING = {"learning_rate": 1e-3, "gamma": 0.99, "n_epochs": 3, "ent_coef": 0.02}
_BONUS = {"name": "counts", "weight": 0.15, "scope": "episode", "first_only": True, "game_reward_weight": 0}
RARE_PLACE_WEIGHT = 2
# The run's network is kept if it is one of these, which were chosen for its pictures.
_NETWORKS_FOR_PICTURES = ("cnn", "mlagents")
# Its type stubs lack the functions that exchange the global generator.
_NUMPY_RANDOM: Any = np.random


class Script(NamedTuple):
    """Who does what in a session. Each array has an entry for each episode."""

    roles: Array
    # An index into the cast's actors, of which the first is the policy.
    actors: Array
    # For how many steps the policy plays first.
    led_steps: Array
    # After a higher reward than this, the player lingers.
    notable_reward: float
    # A shorter move than this is slow.
    slow_move: float

    @classmethod
    def for_policy(cls, count: int) -> "Script":
        """The policy plays `count` episodes, and the clumsy player half as many."""
        roles = np.repeat([Role.POLICY, Role.CLUMSY], [count, count // 2])
        return cls(roles, np.zeros(len(roles), int), np.zeros(len(roles)), inf, 0)

    @classmethod
    def for_explorer(cls, paths: Sequence[Path], scale: Scale, seed: int) -> "Script":
        """The explorer's stages play in turn, twice as many episodes as the policy has `paths`.

        In every other episode the policy leads it part of the way, since it may not get that far by itself.
        """
        count = 2 * len(paths)
        usual_steps = np.median([len(path) for path in paths])
        led_steps = np.random.default_rng(seed).uniform(0, usual_steps, count) * (np.arange(count) % 2)
        rewards = np.concatenate([np.diff(path.totals, prepend=0) for path in paths])
        usual = np.median(rewards)
        spread = max(np.quantile(abs(rewards - usual), 0.9), 1e-6 * abs(usual))
        actors = 1 + np.arange(count) * N_STAGES // count
        notable = usual + NOTABLE_SPREADS * spread
        return cls(np.full(count, Role.EXPLORER), actors, led_steps, notable, SLOW_SHARE * scale.stride)


class Cast:
    """An actor that hands each episode to one of several actors, lets some slip, and keeps every action."""

    def __init__(self, tracer: Tracer, actors: Sequence[Actor], script: Script, seed: int) -> None:
        self.actions: list[Array] = []
        self._tracer = tracer
        self._actors = actors
        self._script = script
        self._slips = _Slips(tracer.single_action_space, tracer.slips, seed)
        self._randomness = _PrivateRandomness(seed)
        # For each slot: the steps of its episode, how many slow ones it has just made, and its last position.
        self._n_steps, self._n_slow = np.zeros((2, tracer.num_envs), int)
        self._positions = tracer.positions.copy()

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        script = self._script
        numbers = np.minimum(self._tracer.numbers[slots], len(script.roles) - 1)
        self._n_steps[slots] = np.where(beginning, 0, self._n_steps[slots] + 1)
        is_led = self._n_steps[slots] < script.led_steps[numbers]
        choosers = np.where(is_led, 0, script.actors[numbers])
        actions: Any = create_empty_array(self._tracer.single_action_space, len(slots))
        with self._randomness.in_force():
            for index in np.unique(choosers).tolist():
                rows = np.flatnonzero(choosers == index)
                their_masks = None if masks is None else masks[rows]
                seen = take_rows(observations, rows)
                actions[rows] = self._actors[index](seen, their_masks, slots[rows], beginning[rows])
        may_slip = (script.roles[numbers] != Role.POLICY) & ~is_led & ~beginning
        was_paid = self._tracer.rewards[slots] > script.notable_reward
        self._slips.override(actions, masks, slots, self._slip_chances(slots) * may_slip, was_paid)
        self.actions.append(actions)
        return actions

    def _slip_chances(self, slots: Array) -> Array:
        positions = self._tracer.positions[slots]
        is_slow = lengths_of(positions - self._positions[slots]) < self._script.slow_move
        self._positions[slots] = positions
        self._n_slow[slots] = (self._n_slow[slots] + 1) * is_slow
        return np.where(self._n_slow[slots] >= SLOW_STEPS, SLIP_CHANCE_IF_SLOW, SLIP_CHANCE)


class _PrivateRandomness:
    """Global generators for the players alone.

    A game or an opponent that draws from the usual ones then gets the same numbers in a replay.
    """

    def __init__(self, seed: int) -> None:
        self._numpy: Any = np.random.PCG64(seed)
        self._torch = torch.Generator().manual_seed(seed).get_state()

    @contextmanager
    def in_force(self) -> Iterator[None]:
        usual_numpy = np.random.get_state(legacy=False)
        usual_generator = _NUMPY_RANDOM.get_bit_generator()
        usual_torch = torch.get_rng_state()
        _NUMPY_RANDOM.set_bit_generator(self._numpy)
        torch.set_rng_state(self._torch)
        try:
            yield
        finally:
            self._torch = torch.get_rng_state()
            torch.set_rng_state(usual_torch)
            _NUMPY_RANDOM.set_bit_generator(usual_generator)
            np.random.set_state(usual_numpy)  # It holds a spare normal number, which the change has dropped.


class _Slips:
    """Replaces some actions by random ones.

    A slip holds one for some steps, which shows whether the agent can get away. Lingering draws one at each
    step, which keeps the agent near a reward, and shows whether that is paid again.
    """

    def __init__(self, space: spaces.Space, current: Array, seed: int) -> None:
        """It keeps the number of each slot's slip in `current`, from 1, or else 0."""
        self._current = current
        self._space: Any = space
        self._random = RandomPlayer(space, seed)
        self._held: Any = create_empty_array(space, len(current))
        # The steps that are left of each slot's slip, and of its lingering.
        self._slipping, self._lingering = np.zeros((2, len(current)), int)
        self._n_slips = 0

    def override(
        self, actions: Array, masks: Array | None, slots: Array, chances: Array, was_paid: Array
    ) -> None:
        """Changes `actions` in place. A slot whose chance of slipping is 0 keeps its own."""
        generator = self._random.generator
        may_slip = chances > 0
        lingering = np.where(was_paid, LINGERING_STEPS, self._lingering[slots]) * may_slip
        is_free = may_slip & (lingering == 0)
        slipping = self._slipping[slots] * is_free
        starts = is_free & (slipping == 0) & (generator.random(len(slots)) < chances)
        count = int(starts.sum())
        slipping[starts] = np.exp(generator.uniform(log(SHORTEST_SLIP), log(LONGEST_SLIP), count)).round()
        self._current[slots[starts]] = self._n_slips + 1 + np.arange(count)
        self._current[slots[slipping == 0]] = 0
        self._n_slips += count

        is_random = slipping + lingering > 0
        redrawn = is_random & (starts | (lingering > 0) | ~self._are_legal(self._held[slots], masks))
        if redrawn.any():
            their_masks = None if masks is None else masks[redrawn]
            self._held[slots[redrawn]] = self._random(None, their_masks, slots[redrawn], starts[redrawn])
        actions[is_random] = self._held[slots[is_random]]
        self._slipping[slots] = np.maximum(slipping - 1, 0)
        self._lingering[slots] = np.maximum(lingering - 1, 0)

    def _are_legal(self, actions: Array, masks: Array | None) -> Array:
        if masks is None:
            return np.ones(len(actions), bool)
        if isinstance(self._space, MixedBox):
            return np.all(self._space.within_masks(actions, masks) == actions, axis=1)
        firsts = np.cumsum([0, *branch_sizes(self._space)[:-1]])
        allowed = np.take_along_axis(masks, firsts + actions.reshape(len(actions), -1), axis=1)
        return np.logical_and.reduce(allowed, axis=1)


def train_explorer(stack: VectorEnv, config: Config, scale: Scale, steps: int, seed: int) -> list[Player]:
    """Trains PPO in a `Located` stack, paid only for new places. Returns it at several stages.

    It sees the game as the run's policy does, through wrappers that learn nothing more.
    """
    cell = scale.cell * (1 if scale.is_tiled else BONUS_CELLS)
    config = _explorer_config(config, stack.num_envs, cell, steps, seed)
    assert isinstance(config.exploration, Counts)
    # Alone, a bonus within episodes would pay for one long walk, and one for rare places for sitting still.
    in_run = replace(
        config.exploration, game_reward_weight=1, weight=RARE_PLACE_WEIGHT, scope="run", first_only=False
    )
    envs = Sb3Adapter(NoveltyBonus(NoveltyBonus(stack, config.exploration, seed), in_run, seed))
    stages = []
    with (
        unvalidated_distributions(),
        optimisers_without_compiler(),
        Progress("Training the explorer", steps, "steps") as progress,
    ):
        model = build_model(config, envs)
        model.set_logger(Logger(None, []))
        take_fast_path(model, config)
        envs.seed(seed)
        for stage in range(1, N_STAGES + 1):
            while model.num_timesteps < steps * stage / N_STAGES:
                model.learn(1, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
                progress.show(min(model.num_timesteps, steps))
            policy = build_policy(config, stack)
            set_weights(policy, get_weights(model.policy), "The explorer")
            stages.append(Player("The explorer", config, policy, None, model.num_timesteps, None))
    return stages


def _explorer_config(config: Config, n_slots: int, cell: float, steps: int, seed: int) -> Config:
    n_steps = max(SHORTEST_ROLLOUT, ROLLOUT_STEPS // n_slots)
    algo = {
        "name": "maskable_ppo" if isinstance(config.algo, MaskablePpo) else "ppo",
        "n_steps": n_steps,
        "batch_size": ceil(n_steps * n_slots / N_MINIBATCHES),
        **_LEARNING,
    }
    network = config.values["policy"]
    values = {key: value for key, value in config.values.items() if key not in ("imitation", "kinds")}
    values |= {
        "seed": seed % 2**32,
        "algo": algo,
        "policy": network if network.get("name") in _NETWORKS_FOR_PICTURES else {"name": "mlp"},
        "exploration": {**_BONUS, "info": [COORDINATES], "cell_size": cell},
        "callbacks": {},
        "logger": {},
        "train": {**values["train"], "steps": steps},
    }
    return parse_config(values)
