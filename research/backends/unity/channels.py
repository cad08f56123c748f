"""Unity's side channels, which travel with each exchange."""

import struct
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias
from uuid import UUID
from zlib import crc32

from pydantic import AfterValidator

from research.core.errors import UserError

ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400")
STATISTICS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
PROPERTIES = UUID("60ccf7d0-4f7e-11ea-b238-784f4387d1f7")
_SAMPLERS = ("uniform", "gaussian", "ranges")
_LATEST = 1
_SUM = 2
# A frame begins with its channel and the length of its payload.
_HEADER = struct.Struct("<16si")
MAX_NAMES = 256
MAX_UNREAD = 1024


def _sampler_bytes(sampler: dict[str, Any]) -> bytes:
    # Beside its seed it has one entry, and the unpacking refuses any other number.
    ((distribution, values),) = [(str(key).lower(), value) for key, value in sampler.items() if key != "seed"]
    if distribution == "ranges":
        ends = [end for low, high in values for end in (low, high)]
        return struct.pack(f"<ii{len(ends)}f", _SAMPLERS.index(distribution), len(ends), *ends)
    return struct.pack("<i2f", _SAMPLERS.index(distribution), *values)


def _checked(value: Any) -> Any:
    try:
        if isinstance(value, dict):
            _sampler_bytes(value)
        else:
            struct.pack("<f", value)
    except (ValueError, TypeError, OverflowError, struct.error):
        raise ValueError(
            "It should be a number, {uniform: [low, high]}, "
            "{gaussian: [mean, deviation]} or {ranges: [[low, high]]}"
        ) from None
    if isinstance(value, dict):
        try:
            struct.pack("<i", value.get("seed", 0))
        except struct.error:
            raise ValueError("Its seed should be a whole number that fits 32 bits") from None
    return value


Parameter: TypeAlias = Annotated[Any, AfterValidator(_checked)]


class Channels:
    """Unity's side channels.

    What is set goes out with the next step or reset, and again to a game that is launched anew.
    """

    def __init__(self) -> None:
        # The latest values of the game's float properties.
        self.properties: dict[str, float] = {}
        # The latest frames on channels of the game's own, as (UUID, payload).
        self.unread: deque[tuple[UUID, bytes]] = deque(maxlen=MAX_UNREAD)
        # Each makes its frame from the game's seed.
        self._settings: dict[object, Callable[[int], bytes]] = {}
        self._unsent: dict[object, Callable[[int], bytes]] = {}
        self._totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])

    def set_engine(
        self,
        *,
        resolution: tuple[int, int] | None = None,
        quality_level: int | None = None,
        time_scale: float | None = None,
        target_frame_rate: int | None = None,
        capture_frame_rate: int | None = None,
    ) -> None:
        # Unity knows each setting by its place here.
        settings: list[tuple[str, Any]] = [
            ("2i", resolution),
            ("i", quality_level),
            ("f", time_scale),
            ("i", target_frame_rate),
            ("i", capture_frame_rate),
        ]
        for setting, (form, value) in enumerate(settings):
            if value is not None:
                numbers = value if form == "2i" else [value]
                self._keep(ENGINE, setting, struct.pack(f"<i{form}", setting, *numbers))

    def set_parameter(self, name: str, value: Any) -> None:
        """Sets an environment parameter to a number, or to a sampler as in `env.parameters`."""
        key = _text(name)
        if not isinstance(_checked(value), dict):
            self._keep(PARAMETERS, name, key + struct.pack("<if", 0, value))
            return

        def frame(seed: int) -> bytes:
            sampler_seed = value.get("seed", crc32(key, seed) >> 1)
            return _frame(PARAMETERS, key + struct.pack("<ii", 1, sampler_seed) + _sampler_bytes(value))

        self._settings[PARAMETERS, name] = self._unsent[PARAMETERS, name] = frame

    def set_property(self, name: str, value: float) -> None:
        self.properties[name] = value
        self._keep(PROPERTIES, name, _text(name) + struct.pack("<f", value))

    def send(self, channel: UUID, payload: bytes) -> None:
        """Sends a message, once, on one of the game's custom channels."""
        self._unsent[object()] = lambda seed: _frame(channel, payload)

    def take_statistics(self) -> dict[str, float]:
        """Returns what the game has recorded since the last call, summed up as it asked."""
        statistics = {name: total / count for name, (total, count) in self._totals.items()}
        self._totals.clear()
        return statistics

    def start_over(self) -> None:
        self._unsent = self._settings | self._unsent

    def outgoing(self, seed: int) -> bytes:
        frames = self._unsent.values()
        self._unsent = {}
        return b"".join(frame(seed) for frame in frames)

    def take_in(self, data: bytes) -> None:
        start = 0
        while start < len(data):
            channel, length = _HEADER.unpack_from(data, start)
            start += _HEADER.size
            payload = data[start : start + length]
            start += length
            if len(payload) != length:
                raise ValueError("a side channel's frame is cut off")
            self._take_frame(UUID(bytes_le=channel), payload)

    def _take_frame(self, channel: UUID, payload: bytes) -> None:
        if channel not in (STATISTICS, PROPERTIES):
            self.unread.append((channel, payload))
            return
        end = 4 + struct.unpack_from("<I", payload)[0]
        name = payload[4:end].decode("ascii", "replace")
        (value,) = struct.unpack_from("<f", payload, end)
        if channel == PROPERTIES:
            self.properties[name] = value
        elif name in self._totals or len(self._totals) < MAX_NAMES:
            (aggregation,) = struct.unpack_from("<i", payload, end + 4)
            total, count = self._totals[name]
            total = value if aggregation == _LATEST else total + value
            self._totals[name] = [total, 1 if aggregation in (_LATEST, _SUM) else count + 1]

    def _keep(self, channel: UUID, key: object, payload: bytes) -> None:
        self._settings[channel, key] = self._unsent[channel, key] = lambda seed: _frame(channel, payload)


def _frame(channel: UUID, payload: bytes) -> bytes:
    return _HEADER.pack(channel.bytes_le, len(payload)) + payload


def _text(name: str) -> bytes:
    if not name.isascii():
        raise UserError(f"Unity cannot take the name {name!r}. Use only ASCII letters.")
    return struct.pack("<i", len(name)) + name.encode()
