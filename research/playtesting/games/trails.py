"""The path and the rewards of each episode, and the wrapper that notes them."""

from dataclasses import dataclass
from enum import StrEnum
from zlib import crc32

import numpy as np
from gymnasium.vector import VectorEnv
from PIL import Image

from research.core.contract import ResetResult, StepResult, Wrapper, active_slots, new_games
from research.core.entries import entry_of
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info
from research.core.scenery import Scenery
from research.media.pictures import png_bytes
from research.playing.episode_rows import Row
from research.playtesting.games.positions import COORDINATES, MOST_AXES

# The columns of a tracer's notes.
_NUMBER, _TIME, _SLIP, _REWARD, _POSITION = range(5)


class Role(StrEnum):
    """Who played an episode."""

    POLICY = "policy"
    CLUMSY = "clumsy"
    EXPLORER = "explorer"


class Ending(StrEnum):
    WON = "won"
    FAILED = "failed"
    TIMED_OUT = "timed out"
    # The game does not say whether that was good.
    ENDED = "ended"


@dataclass(frozen=True)
class Path:
    """Where an agent was in one episode. Each array has a row for each step on which that is known."""

    steps: Array
    positions: Array
    # The return so far.
    totals: Array
    # The number of the slip whose random action led there, or 0.
    slips: Array

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, rows: slice | Array) -> "Path":
        return Path(self.steps[rows], self.positions[rows], self.totals[rows], self.slips[rows])


@dataclass(frozen=True, eq=False)
class Trail:
    """One episode of a playtest."""

    number: int
    role: Role
    ending: Ending
    # Empty where the game has only one.
    level: str
    path: Path
    row: Row

    @property
    def total(self) -> float:
        return self.row["return"]


@dataclass(frozen=True)
class Backdrop:
    """A level's picture as a PNG, and its size in cells."""

    png: bytes
    width: float
    height: float


class DivergedError(Exception):
    """A replay has departed from what was recorded."""


class Tracer(Wrapper):
    """Notes the positions and rewards of the first `count` episodes of a `Located` stack.

    It keeps a checksum of each step. Given those that are `expected`, it stops at the first that differs.
    """

    def __init__(
        self, env: VectorEnv, count: int, level_entry: str | None = None, expected: Array | None = None
    ) -> None:
        super().__init__(env)
        # Each slot's episode and slip, which whoever plays them keeps up to date.
        self.numbers = np.zeros(self.num_envs, int)
        self.slips = np.zeros(self.num_envs, int)
        # What each slot's latest step brought.
        self.rewards = np.zeros(self.num_envs)
        self.positions = np.zeros((self.num_envs, MOST_AXES))
        self.checks: list[int] = []
        self.levels: dict[int, str] = {}
        self.backdrops: dict[str, Backdrop] = {}
        self.timed_out = np.zeros(count, bool)
        self._count = count
        self._level_entry = level_entry
        self._expected = expected
        self._scenery = self.traits.find(Scenery) if expected is None else None
        self._notes: list[Array] = []
        self._n_axes = 1
        # An episode whose game crashed is played again, and its earlier notes do not count.
        self._begun_at = np.zeros(count, int)
        # A reset's episodes get their numbers only after it, so they are noted before the next step.
        self._beginnings: tuple[Array, Info] | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        self._beginnings = new_games(info, active_slots(info, slots)), info
        return observations, info

    def step(self, actions: Array) -> StepResult:
        if self._beginnings is not None:
            self._note_beginnings(*self._beginnings)
            self._beginnings = None
        result = _, rewards, terminated, truncated, info = self.env.step(actions)
        slots = self._counted(active_slots(info, np.arange(self.num_envs)))
        self.rewards[slots] = info.get("raw_reward", rewards)[slots]
        self._note(slots, info, self.rewards[slots], self.slips[slots])
        self.timed_out[self.numbers[slots]] = (truncated & ~terminated | info.get("cut_off", False))[slots]
        return result

    def paths(self) -> list[Path]:
        """The path of each episode. One in which the agent never had a turn is empty."""
        notes = np.concatenate(self._notes)
        notes = notes[notes[:, _TIME] >= self._begun_at[notes[:, _NUMBER].astype(int)]]
        notes = notes[np.argsort(notes[:, _NUMBER], kind="stable")]
        paths = []
        for rows in np.split(notes, np.searchsorted(notes[:, _NUMBER], np.arange(1, self._count))):
            positions = rows[:, _POSITION : _POSITION + self._n_axes]
            path = Path(np.arange(len(rows)), positions, rows[:, _REWARD].cumsum(), rows[:, _SLIP])
            paths.append(path[np.isfinite(positions).all(axis=1)])
        return paths

    def _counted(self, slots: Array) -> Array:
        return slots[self.numbers[slots] < self._count]

    def _note_beginnings(self, slots: Array, info: Info) -> None:
        slots = self._counted(slots)
        self._begun_at[self.numbers[slots]] = len(self._notes)
        self._note(slots, info, 0, 0)
        for slot in slots.tolist() if self._scenery else ():
            assert self._scenery is not None
            name = self.levels[self.numbers[slot]] = self._scenery.name(slot)
            if name not in self.backdrops:
                picture = Image.fromarray(self._scenery.picture(slot))
                width, height = np.divide(picture.size, self._scenery.cell_pixels).tolist()
                self.backdrops[name] = Backdrop(png_bytes(picture), width, height)

    def _note(self, slots: Array, info: Info, rewards: Array | int, slips: Array | int) -> None:
        coordinates = info[COORDINATES][slots]
        self._n_axes = max(self._n_axes, coordinates.shape[1])
        notes = np.full((len(slots), _POSITION + MOST_AXES), np.nan)
        notes[:, _NUMBER] = self.numbers[slots]
        notes[:, _TIME] = len(self._notes)
        notes[:, _SLIP] = slips
        notes[:, _REWARD] = rewards
        notes[:, _POSITION : _POSITION + coordinates.shape[1]] = coordinates
        self._notes.append(notes)
        self.positions[slots, : coordinates.shape[1]] = coordinates
        # With the masks in it, a replay stops before it would make an illegal move.
        masks = info["action_mask"][slots].tobytes() if "action_mask" in info else b""
        self._check(crc32(notes[:, _REWARD:].tobytes() + masks))
        if self._level_entry:
            self._note_levels(self._level_entry, slots, info)

    def _check(self, checksum: int) -> None:
        index = len(self.checks)
        if self._expected is not None and self._expected[index : index + 1].tolist() != [checksum]:
            raise DivergedError
        self.checks.append(checksum)

    def _note_levels(self, entry: str, slots: Array, info: Info) -> None:
        """Keeps the first name that each episode gives for its level."""
        unnamed = slots[[number not in self.levels for number in self.numbers[slots].tolist()]]
        for number, value in zip(self.numbers[unnamed].tolist(), entry_of(info, entry, unnamed), strict=True):
            if isinstance(value, float | np.ndarray):
                numbers = np.ravel(value)
                value = None if np.isnan(numbers).any() else " ".join(f"{each:.12g}" for each in numbers)
            if value is not None:
                self.levels[number] = str(value)
