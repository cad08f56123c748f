"""Keeps a game's observations and actions from below the wrappers, and writes them into a recording."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import create_empty_array

from research.config.parse import Config
from research.core.contract import Actor, ResetResult, StepResult, Wrapper, WrapperOptions, wrappers_of
from research.core.errors import UserError
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info, Observations, copy_rows, put_rows, stack_rows, take_rows
from research.recordings.native import SUFFIX, write_episode, write_header
from research.recordings.recording import from_flat
from research.runs.spaces import GameSpaces
from research.system.files import user_path

# A game in which a person plays in a slot's place reports each of their actions as this metric.
PLAYED = "played/{}"


class GameView(Wrapper):
    """A wrapper that keeps each slot's latest observation and action, and changes nothing."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self.observations: Observations = create_empty_array(env.single_observation_space, self.num_envs)
        self.actions = np.zeros(0)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        put_rows(self.observations, slots, take_rows(observations, slots))
        return observations, info

    def step(self, actions: Array) -> StepResult:
        self.actions = actions
        result = self.env.step(actions)
        self.observations = copy_rows(result[0])
        return result

    def shown_to(self, actor: Actor) -> Actor:
        """Wraps an actor, so that it gets the game's observations in place of the wrappers'."""
        return lambda _, masks, slots, beginning: actor(
            take_rows(self.observations, slots), masks, slots, beginning
        )


class _Options(WrapperOptions):
    def wrap(self, env: VectorEnv) -> VectorEnv:
        return GameView(env)


def with_game_view(config: Config) -> Config:
    return replace(config, wrappers={"eval.game_view": _Options(), **config.wrappers})


def game_view_of(stack: VectorEnv) -> GameView:
    return next(layer for layer in wrappers_of(stack) if isinstance(layer, GameView))


def recording_path(given: str) -> Path:
    path = user_path(given)
    if path.suffix.lower() != SUFFIX:
        raise UserError(f"record={given} should end in {SUFFIX}.")
    if path.exists():
        raise UserError(f"record={given} exists. Name a new file; imitation.demos takes a whole folder.")
    return path


@contextmanager
def recorder_for(given: str | None, stack: VectorEnv) -> Iterator["EpisodeRecorder | None"]:
    """Opens a recorder for a stack that has a `GameView`.

    However the playing ends, the finished episodes are kept.
    """
    if given is None:
        yield None
        return
    path = recording_path(given)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        recorder = EpisodeRecorder(file, stack)
        try:
            yield recorder
        finally:
            file.close()
            if recorder.n_episodes:
                print(f"Recorded {recorder.n_episodes:,} episode(s) in {path}")
            else:
                path.unlink()
                print("No episode was finished, so nothing was recorded.")


class EpisodeRecorder:
    """Collects each slot's steps, and writes its episode when that ends."""

    def __init__(self, file: BinaryIO, stack: VectorEnv) -> None:
        self.n_episodes = 0
        self._file = file
        self._view = game_view_of(stack)
        self._game = GameSpaces.of(stack)
        # By slot, the observation, action and mask of each step.
        self._steps: dict[int, list[list[Any]]] = defaultdict(list)
        write_header(file, self._game)

    def note_decisions(self, slots: Array, beginning: Array, masks: Array | None) -> None:
        """Notes what the `slots` that have just chosen saw. The other arguments have a row for every slot."""
        for slot in slots.tolist():
            if beginning[slot]:
                self._steps[slot].clear()  # Its game may have crashed in the episode before.
            seen = take_rows(take_rows(self._view.observations, [slot]), 0)
            self._steps[slot].append([seen, None, None if masks is None else masks[slot].copy()])

    def note_step(self, info: Info) -> None:
        """Takes the actions as the game got them, which a wrapper may have changed."""
        for slot, steps in self._steps.items():
            if steps and steps[-1][1] is None:
                steps[-1][1] = self._action_of(slot, info.get("metrics", {}))

    def end_episodes(self, slots: Array) -> None:
        for slot in slots.tolist():
            observations, actions, masks = zip(*self._steps.pop(slot), strict=True)
            # A game may give its first mask in mid-episode.
            known = next((mask for mask in masks if mask is not None), None)
            if known is not None:
                known = np.array([np.ones_like(known) if mask is None else mask for mask in masks])
            write_episode(self._file, self._game, stack_rows(list(observations)), np.array(actions), known)
            self.n_episodes += 1

    def _action_of(self, slot: int, metrics: Info) -> Array:
        names = [PLAYED.format(name) for name in self._game.layout.actions] if self._game.layout else []
        played = np.array([[metrics[name][slot] if name in metrics else np.nan for name in names]])
        if names and not np.isnan(played).any():
            return from_flat(played, self._game)[0]
        return self._view.actions[slot].copy()
