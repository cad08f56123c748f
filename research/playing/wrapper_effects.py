"""Finds out what a run's custom wrappers do between the game and the policy, by watching them at work."""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from enum import StrEnum
from functools import partial
from itertools import count
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorActionWrapper, VectorEnv, VectorObservationWrapper, VectorWrapper

from research.backends.shared.backend import EnvWrapper
from research.compute.kernels import is_ours
from research.config.schemas.vec import Batched, Dummy
from research.core.contract import wrappers_of
from research.envs.state import label_of
from research.playing.episodes import play_episodes
from research.playing.players import shown_stack
from research.playing.saved_policy import SavedPolicy

EPISODES = 32
STEPS = 500


class Effect(StrEnum):
    """Something that a wrapper does, and that an export without it would lack."""

    OBSERVATIONS = "replaces observations"
    ACTIONS = "changes actions"
    STEPS = "steps the game by itself"


class WrapperEffects:
    """What each watched wrapper was seen to do. One that only pays rewards or ends episodes does nothing."""

    def __init__(self) -> None:
        # By `name_of`, or for `env.wrappers` by a name like that.
        self.seen: dict[str, set[Effect]] = defaultdict(set)
        # Why the watching ended early.
        self.failure: str | None = None

    def watch_stack(self, stack: VectorEnv) -> None:
        for wrapper in custom_wrappers(stack):
            self._watch(name_of(wrapper), wrapper, wrapper.env)

    def watched(self, wrap: EnvWrapper, env: gymnasium.Env) -> gymnasium.Env:
        """Applies a member of `env.wrappers`."""
        wrapper = wrap(env)
        self._watch(f"{type(wrapper).__name__} in env.wrappers", wrapper, env)
        return wrapper

    def attempt(self, play: Callable[[], None]) -> None:
        try:
            play()
        except Exception as error:  # A user's game or wrapper can fail in any way where it is not at home.
            self.failure = f"{type(error).__name__}: {' '.join(str(error).split())}"

    def _watch(self, name: str, outer: Any, inner: Any) -> None:
        effects = self.seen[name]
        if isinstance(outer, gymnasium.ObservationWrapper | VectorObservationWrapper):
            effects.add(Effect.OBSERVATIONS)
        if isinstance(outer, gymnasium.ActionWrapper | VectorActionWrapper):
            effects.add(Effect.ACTIONS)
        border = _Border(effects)
        for method in ("reset", "step"):
            setattr(inner, method, partial(border.call_inner, method, getattr(inner, method)))
            setattr(outer, method, partial(border.call_outer, method, getattr(outer, method)))


class _Border:
    """Compares each call of a wrapper with the calls that it makes below."""

    def __init__(self, effects: set[Effect]) -> None:
        self._effects = effects
        self._action: Any = None
        self._calls: list[str] = []
        self._observation = self._observation_as_given = None

    def call_outer(self, name: str, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._action = deepcopy([*args, *kwargs.values()]) if name == "step" else None
        self._calls = []
        result = method(*args, **kwargs)
        if self._calls != [name]:
            self._effects.add(Effect.STEPS)
        # A new array counts even where it is equal, since a clip or a filter may bite only in rare states.
        if result[0] is not self._observation or not _are_equal(result[0], self._observation_as_given):
            self._effects.add(Effect.OBSERVATIONS)
        return result

    def call_inner(self, name: str, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        is_passed_on = name == "step" and self._action is not None
        if is_passed_on and not _are_equal([*args, *kwargs.values()], self._action):
            self._effects.add(Effect.ACTIONS)
        self._calls.append(name)
        result = method(*args, **kwargs)
        self._observation = result[0]
        self._observation_as_given = deepcopy(result[0])
        return result


def custom_wrappers(stack: VectorEnv) -> list[VectorWrapper]:
    return [wrapper for wrapper in wrappers_of(stack) if not is_ours(type(wrapper))]


def name_of(wrapper: VectorWrapper) -> str:
    return f"{type(wrapper).__name__} in wrappers.{label_of(wrapper)}"


def effects_in_play(policy: SavedPolicy) -> WrapperEffects:
    """Watches the custom wrappers as the policy plays.

    An engine is not started, and made-up steps take its place.
    """
    config = policy.config
    shown = shown_stack(policy.source, config)
    if not config.env.can_be_probed or not (config.env_wrappers or custom_wrappers(shown)):
        return effects_without_game(shown)
    effects = WrapperEffects()
    watched = replace(
        config,
        # A worker process would keep what it sees to itself.
        vec=config.vec if isinstance(config.vec, Batched) else Dummy(n_envs=1),
        env_wrappers=tuple(partial(effects.watched, wrap) for wrap in config.env_wrappers),
    )

    def play() -> None:
        evaluator = policy.evaluator(deterministic=False)
        steps = count(1)
        with evaluator.opened(watched, policy.player, EPISODES, 0) as (stack, seed):
            effects.watch_stack(stack)
            actor = evaluator.actor_of(policy.player, stack)
            play_episodes(stack, actor, EPISODES, seed, quiet=True, watcher=lambda *_: next(steps) >= STEPS)

    effects.attempt(play)
    return effects


def effects_without_game(stack: VectorEnv) -> WrapperEffects:
    """Watches the custom wrappers on made-up steps.

    `stack` is that of a `Preprocessor`, and is of no use afterwards.
    """
    effects = WrapperEffects()
    feed: Any = stack.unwrapped

    def play() -> None:
        observations = deepcopy(feed.observation_space)
        actions = deepcopy(stack.action_space)
        observations.seed(0)
        actions.seed(0)
        feed.activate(np.arange(feed.num_envs))
        feed.observations = observations.sample()
        stack.reset(options={"reset_mask": feed.active})
        for _ in range(STEPS):
            feed.observations = observations.sample()
            stack.step(actions.sample())

    if custom_wrappers(stack):
        effects.watch_stack(stack)
        effects.attempt(play)
    return effects


def _are_equal(one: Any, other: Any) -> bool:
    try:
        np.testing.assert_equal(one, other)
    except AssertionError:
        return False
    return True
