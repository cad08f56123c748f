"""A recording as the policy sees it: through the run's wrappers, as they are at the moment."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import create_empty_array

from research.config.parse import Config
from research.core.contract import Wrapper, batch_of, wrappers_of
from research.core.errors import UserError
from research.core.rows import Array, Observations, put_rows, take_rows
from research.envs.preprocessor import Preprocessor
from research.envs.state import learned_states, load_learned
from research.policies.size import memory_size
from research.recordings.reading import read_recordings
from research.runs.spaces import GameSpaces

# Where nothing looks back at earlier steps, episodes are cut into pieces of at most this many.
LONGEST_PIECE = 1000
# The pieces that pass through the wrappers side by side.
PIECES_AT_ONCE = 32


@dataclass(frozen=True)
class Steps:
    """The steps of some pieces of a recording, laid end to end."""

    observations: Observations
    actions: Array
    masks: Array | None
    lengths: Array

    def in_order_of_time(self) -> Iterator[tuple[Array, Array]]:
        """For each step from the pieces' start, those that last so long, and their rows."""
        starts = np.cumsum(self.lengths) - self.lengths
        for step in range(self.lengths.max()):
            pieces = np.flatnonzero(self.lengths > step)
            yield pieces, starts[pieces] + step


class Demonstrations:
    def __init__(self, config: Config, stack: VectorEnv) -> None:
        options = config.imitation
        game = GameSpaces.of(stack)
        assert options is not None and options.demos is not None
        if stack.single_action_space != game.action:
            raise UserError("A wrapper changes the actions, so the policy cannot imitate the recorded ones.")
        self.recording = read_recordings(options.demos, game, options.action_repeat)
        self._stack = stack
        self._preprocessor = Preprocessor(
            config.wrappers, game.observation, game.action, PIECES_AT_ONCE, batch_of(stack).traits
        )
        episodes = np.random.default_rng(config.run.seed).permutation(self.recording.episodes)
        self.n_held_out = min(ceil(options.held_out * len(episodes)), len(episodes) - 1)
        longest = len(self.recording.actions) if _looks_back(config) else LONGEST_PIECE
        # Each piece is a first row, the row after the last, and a stride.
        self.held_out = _pieces(episodes[: self.n_held_out], longest)
        self.training = _pieces(episodes[self.n_held_out :], longest)
        self.n_training_steps = int(_lengths(self.training).sum())

    def teach_wrappers(self) -> None:
        """Gives a normaliser the recordings' statistics, since it has seen nothing before training."""
        shown = self._preprocessor.stack
        learning = [layer for layer in wrappers_of(shown) if isinstance(layer, Wrapper) and layer.learns]
        if not learned_states(self._stack):
            return
        load_learned(shown, learned_states(self._stack))
        for layer in learning:
            layer.training = True
        for pieces in in_groups(self.training):
            self._wrapped(self._as_recorded(pieces))
        load_learned(self._stack, learned_states(shown), in_play=True)
        for layer in learning:
            layer.training = False

    def steps_of(self, pieces: Array) -> Iterator[Steps]:
        """Yields the steps of a few pieces at a time, so that they never take much memory."""
        return map(self.steps_of_group, in_groups(pieces))

    def steps_of_group(self, pieces: Array) -> Steps:
        load_learned(self._preprocessor.stack, learned_states(self._stack))
        return self._wrapped(self._as_recorded(pieces))

    def draw(self, n_steps: int) -> Array:
        """Pieces for training, in a random order: enough for so many steps, or else all."""
        pieces = np.random.permutation(self.training)
        return pieces[: np.searchsorted(np.cumsum(_lengths(pieces)), n_steps) + 1]

    def _as_recorded(self, pieces: Array) -> Steps:
        rows = np.concatenate([np.arange(*piece) for piece in pieces])
        recording = self.recording
        masks = None if recording.masks is None else recording.masks[rows]
        return Steps(
            take_rows(recording.observations, rows), recording.actions[rows], masks, _lengths(pieces)
        )

    def _wrapped(self, steps: Steps) -> Steps:
        stack = self._preprocessor.stack
        if stack is stack.unwrapped:
            return steps
        seen = create_empty_array(stack.single_observation_space, len(steps.actions))
        for step, (pieces, rows) in enumerate(steps.in_order_of_time()):
            beginning = np.full(len(pieces), step == 0)
            put_rows(seen, rows, self._preprocessor(take_rows(steps.observations, rows), pieces, beginning))
        return Steps(seen, steps.actions, steps.masks, steps.lengths)


def _looks_back(config: Config) -> bool:
    """Whether what the policy does at a step may depend on the earlier ones."""
    wrappers = config.values["wrappers"].values()
    return bool(memory_size(config)) or any(
        "_target_" in node or node["name"] == "frame_stack" for node in wrappers
    )


def _pieces(episodes: Array, longest: int) -> Array:
    """Cuts the recording into pieces.

    An episode that was sampled several times in each step gives a piece for each of those samples.
    """
    pieces = [
        (first, min(first + longest * stride, end), stride)
        for start, end, stride in episodes.tolist()
        for offset in range(stride)
        for first in range(start + offset, end, longest * stride)
    ]
    return np.array(pieces, np.int64).reshape(-1, 3)


def _lengths(pieces: Array) -> Array:
    first, end, stride = pieces.T
    return (end - first + stride - 1) // stride


def in_groups(pieces: Array) -> list[Array]:
    """Splits pieces into groups that each take little memory."""
    by_steps = ceil(_lengths(pieces).sum() / (LONGEST_PIECE * PIECES_AT_ONCE))
    return np.array_split(pieces, min(len(pieces), max(ceil(len(pieces) / PIECES_AT_ONCE), by_steps)))
