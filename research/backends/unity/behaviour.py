"""The agents that share a behaviour. Their ids come and go, so each gets a row for one episode."""

import io
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image

from research.backends.shared.engines.protos import float_bytes
from research.backends.shared.opponents import default_actions
from research.backends.shared.worlds.game import AgentGroup, GroupResult
from research.backends.shared.worlds.layout import MAX_VALUES, Layout, checked_shape
from research.backends.unity.schema import PNG
from research.core.errors import UserError
from research.core.rows import Array, Observations, put_rows, take_rows
from research.core.spaces.special import EntityList

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SIZE_AT = 16  # Where a PNG has its width and height.
_CHUNK_FRAME = 12  # The length, type and checksum around a chunk.
# What an axis of a sensor is.
_PLAIN = 1
_SPATIAL = 2
_VARIABLE_LENGTH = 4
# The package that moved the channels to the front.
_CHANNELS_FIRST_SINCE = 3
# During the survey, which counts the agents, none has a row.
NO_ROW = -1


class Sensor:
    """Decodes one sensor's observations.

    A grid is given with its channels last, whichever way it came. A camera's values are bytes.
    """

    def __init__(self, first: Any, package_version: str, entity_lists: bool) -> None:
        self.name = first.name
        self.shape = checked_shape(first.shape)
        self.size = prod(self.shape)
        self.channels_first = len(self.shape) == 3 and _has_channels_first(first, package_version)
        self._shown = self.shape[1:] + self.shape[:1] if self.channels_first else self.shape
        # Other grids may have any range, and only a name tells them from a camera that does not compress.
        camera = re.search("^$|camera|render|visual", self.name, re.IGNORECASE)
        self._is_picture = len(self.shape) == 3 and (
            first.compression_type == PNG or bool(camera and _in_unit_range(self.values([first])))
        )
        self.space: spaces.Box = spaces.Box(-np.inf, np.inf, self._shown)
        if self._is_picture:
            self.space = spaces.Box(0, 255, self._shown, np.uint8)
        elif entity_lists and tuple(first.dimension_properties) == (_VARIABLE_LENGTH, _PLAIN):
            self.space = EntityList(*self.shape)

    def values(self, observations: Sequence[Any]) -> Array:
        """Returns the observations as floats, in the game's order of axes."""
        rows = np.frombuffer(b"".join(map(self._bytes, observations)), "<f4").reshape(
            len(observations), *self.shape
        )
        if not np.isfinite(rows).all():
            raise ValueError(f"the sensor {self.name!r} gives a NaN or an infinity")
        return rows

    def read(self, observations: Sequence[Any]) -> Array:
        rows = self.values(observations)
        rows = rows.transpose(0, 2, 3, 1) if self.channels_first else rows
        if not self._is_picture:
            return rows
        if not _in_unit_range(rows):
            raise ValueError(
                f"the camera {self.name!r} gives values outside [0, 1]. If it is none, rename it"
            )
        return np.rint(255 * rows).astype(np.uint8)

    def _bytes(self, observation: Any) -> bytes:
        floats = observation.float_data
        if len(floats.data) == self.size:
            return float_bytes(floats, self.size)
        if observation.compression_type != PNG or len(self.shape) != 3:
            raise ValueError(
                f"the sensor {self.name!r} gives {len(floats.data)} values, but its first had the shape "
                f"{self.shape}. All agents of a behaviour need the same sensors"
            )
        image = self._decoded(observation.compressed_data, list(observation.compressed_channel_mapping))
        return (image.transpose(2, 0, 1) if self.channels_first else image).tobytes()

    def _decoded(self, data: bytes, mapping: list[int]) -> Array:
        height, width, channels = self._shown
        n_planes = len(mapping) or 3 * -(-channels // 3)
        if n_planes * height * width > 3 * MAX_VALUES:
            raise ValueError(f"the sensor {self.name!r} maps {n_planes:,} planes, which is too many")
        files = [file for _, file in zip(range(n_planes // 3), _png_files(data), strict=False)]
        if 3 * len(files) != n_planes:
            raise ValueError(
                f"the sensor {self.name!r} needs {n_planes} planes, but has {len(files)} PNG files"
            )
        planes = np.concatenate([self._pixels(file) for file in files], axis=2).astype(np.float32) / 255
        targets = np.array(mapping or ([0, 0, 0] if channels == 1 else range(channels)))
        if set(targets.tolist()) - {-1} != set(range(channels)):
            raise ValueError(f"the channel mapping of {self.name!r} does not fill its {channels} channels")
        return np.stack(
            [planes[..., np.flatnonzero(targets == channel)].mean(axis=2) for channel in range(channels)],
            axis=2,
        )

    def _pixels(self, file: bytes) -> Array:
        # The size is compared first, since a small file can hold a huge picture.
        if (size := _png_size(file)) != self._shown[:2]:
            raise ValueError(
                f"the sensor {self.name!r} of the shape {self.shape} sent a {size[1]}x{size[0]} PNG"
            )
        try:
            return np.asarray(Image.open(io.BytesIO(file), formats=["PNG"]).convert("RGB"))
        except (OSError, SyntaxError):
            raise ValueError(f"a PNG of the sensor {self.name!r} is damaged") from None


def _in_unit_range(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _has_channels_first(first: Any, package_version: str) -> bool:
    shape = tuple(first.shape)
    properties = tuple(first.dimension_properties)
    if properties in ((_PLAIN, _SPATIAL, _SPATIAL), (_SPATIAL, _SPATIAL, _PLAIN)):
        return properties[0] == _PLAIN
    if first.compression_type == PNG and shape[1:] != shape[:2]:
        return _png_size(first.compressed_data) == shape[1:]
    major = package_version.partition(".")[0]
    return major.isdigit() and int(major) >= _CHANNELS_FIRST_SINCE


def _png_size(file: bytes) -> tuple[int, int]:
    if not file.startswith(_SIGNATURE) or len(file) < _SIZE_AT + 8:
        raise ValueError("a compressed observation is not a PNG")
    width, height = struct.unpack_from(">II", file, _SIZE_AT)
    return height, width


def _png_files(data: bytes) -> Iterator[bytes]:
    """Walks the chunks, since the signature can also occur inside one."""
    start = 0
    place = len(_SIGNATURE)
    while place + _CHUNK_FRAME <= len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, place)
        place += _CHUNK_FRAME + length
        if chunk_type == b"IEND":
            yield data[start:place]
            start = place
            place = place + len(_SIGNATURE)


def action_sizes(parameters: Any) -> tuple[int, list[int]]:
    """The number of continuous actions, and the size of each discrete branch."""
    spec = parameters.action_spec
    old = list(parameters.vector_action_size_deprecated)
    if spec.num_continuous_actions or spec.discrete_branch_sizes:
        return spec.num_continuous_actions, list(spec.discrete_branch_sizes)
    return (old[0], []) if parameters.vector_action_space_type_deprecated else (0, old)


def _group_infos(rows: Sequence[int], entries: Sequence[Any]) -> dict[int, Mapping[str, Any]]:
    """Makes the infos of the agents that are in a group. Unity tells nothing else about an agent."""
    return {
        row: {"group_id": entry.group_id, "group_reward": entry.group_reward}
        for row, entry in zip(rows, entries, strict=True)
        if entry.group_id
    }


class Behaviour:
    """The agents of one Unity behaviour, with the row that each has for its episode."""

    def __init__(
        self,
        parameters: Any,
        first: Any,
        package_version: str,
        group_rewards: bool,
        *,
        entity_lists: bool = True,
        takes_masks: bool = False,
    ) -> None:
        self.name = parameters.brain_name
        self._group_rewards = group_rewards
        self._n_sensors = len(first.observations)
        sensors = (Sensor(observation, package_version, entity_lists) for observation in first.observations)
        self.sensors = {index: sensor for index, sensor in enumerate(sensors) if sensor.size}
        n_continuous, branches = action_sizes(parameters)
        (self._n_options,) = checked_shape([sum(branches)])
        actions: dict[str, spaces.Space] = {}
        if n_continuous:
            actions["continuous"] = spaces.Box(-1, 1, checked_shape([n_continuous]))
        if branches:
            if min(branches) < 1:
                raise ValueError(f"{self.name} has a discrete branch without options")
            actions["discrete"] = spaces.MultiDiscrete(branches)
        observations = {f"obs_{index}": sensor.space for index, sensor in self.sensors.items()}
        self.layout = Layout("Unity", observations, actions, tuple(actions))
        self.n_rows = self.most_agents = 0
        # In a mix, `answer` takes the highest legal score, so a policy need not know of the masks.
        self._shows_masks = takes_masks or not self.layout.is_continuous
        self._masked = False
        self.forget()

    @property
    def agent_group(self) -> AgentGroup:
        return AgentGroup(
            self.n_rows, self.layout.observation_space, self.layout.action_space, layout=self.layout
        )

    def forget(self) -> None:
        self._rows: dict[int, int] = {}
        # By the id that had it last, so that an agent whose id lasts also keeps its row.
        self._free: dict[object, int] = {object(): row for row in range(self.n_rows)}
        # After a reset, a row's first reward may be left over from the episode that was interrupted.
        self._was_used = np.zeros(self.n_rows, bool)
        self._asking = np.zeros(0, np.int64)
        self._allowed: Array | None = None

    def take(self, entries: Sequence[Any]) -> GroupResult:
        result = GroupResult.blank(self.layout.observation_space, self.n_rows)
        decisions = []
        for entry in entries:
            if entry.done:
                self._end(result, entry)
            else:
                decisions.append(entry)
        self._asking = rows = np.array([self._row_of(entry.id) for entry in decisions], np.int64)
        self.most_agents = max(self.most_agents, len(self._rows))
        self._allowed = self.allowed(decisions)
        self._masked |= self._allowed is not None and self._shows_masks
        if len(seated := np.flatnonzero(rows != NO_ROW)):
            entries = [decisions[index] for index in seated.tolist()]
            rows = rows[seated]
            result.deciding[rows] = True
            put_rows(result.observations, rows, self.observations_of(entries))
            rewards = self._rewards(entries)
            result.rewards[rows] += np.where(result.ended[rows], 0, rewards)
            result.early_rewards = np.zeros(self.n_rows)
            result.early_rewards[rows] = np.where(self._was_used[rows], rewards, 0)
            self._was_used[rows] = True
            result.infos = _group_infos(rows.tolist(), entries) | result.infos
        if self._masked:
            result.masks = np.ones((self.n_rows, self._n_options), bool)
            result.masks[self._asking[seated]] = True if self._allowed is None else self._allowed[seated]
        return result

    def allowed(self, entries: Sequence[Any]) -> Array | None:
        """Returns the agents' action masks, or None if nothing is forbidden.

        Unity's masks mark what is forbidden.
        """
        masks = [entry.action_mask[:] for entry in entries] if self._n_options else []
        if not any(map(any, masks)):
            return None
        return ~np.array(
            [mask if len(mask) == self._n_options else [False] * self._n_options for mask in masks]
        )

    def answer(self, actions: Array | None, agent_actions: Any) -> None:
        """Fills in an action for each agent that asks, in their order. In the survey, they get defaults."""
        if not len(self._asking):
            return
        if actions is None:
            chosen = default_actions(self.layout.action_space, self._allowed, len(self._asking))
        else:
            chosen = actions[self._asking]
        parts = self.layout.split(chosen, self._allowed)
        lists: list[Any] = [
            parts[name].tolist() if name in parts else [[]] * len(chosen)
            for name in ("continuous", "discrete")
        ]
        add = agent_actions[self.name].value.add
        for numbers, choices in zip(*lists, strict=True):
            add(
                vector_actions_deprecated=numbers + choices,
                continuous_actions=numbers,
                discrete_actions=choices,
            )

    def _end(self, result: GroupResult, entry: Any) -> None:
        if (row := self._rows.pop(entry.id, NO_ROW)) != NO_ROW:
            self._free[entry.id] = row
            result.ended[row] = True
            result.timed_out[row] = entry.max_step_reached
            result.rewards[row] = self._rewards([entry])[0]
            result.last[row] = take_rows(self.observations_of([entry]), 0)
            result.infos |= _group_infos([row], [entry])

    def _row_of(self, agent: int) -> int:
        if agent not in self._rows:
            last_owner = agent if agent in self._free else next(iter(self._free), None)
            self._rows[agent] = self._free.pop(last_owner, NO_ROW)
            if self._rows[agent] == NO_ROW and self.n_rows:
                raise UserError(
                    f"{self.name} has more agents at times than its {self.n_rows} slots, and the rest could "
                    "not be played. Set env.max_agents to the most that it ever has at once."
                )
        return self._rows[agent]

    def _rewards(self, entries: Sequence[Any]) -> list[float]:
        if self._group_rewards:
            return [entry.reward + entry.group_reward for entry in entries]
        return [entry.reward for entry in entries]

    def observations_of(self, entries: Sequence[Any]) -> Observations:
        given = [entry.observations for entry in entries]
        if set(map(len, given)) != {self._n_sensors}:
            raise ValueError(
                f"the agents of {self.name} have different sensors. Give them different behaviour names"
            )
        return self.layout.joined(
            {
                f"obs_{index}": sensor.read([row[index] for row in given])
                for index, sensor in self.sensors.items()
            }
        )
