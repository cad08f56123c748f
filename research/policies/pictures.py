"""Which axis of a picture holds its channels. It needs no torch, so it is quick."""

from typing import Any

import numpy as np
from gymnasium import spaces

from research.config.own_parts import OwnPolicy
from research.config.schemas import policy
from research.rows import parts_of

# SB3's convolutions for a part of a dict need sides of this length.
SMALLEST_IMAGE = 36


def is_grid(space: spaces.Space) -> bool:
    """Whether it has the three axes of a picture, whatever its values."""
    return isinstance(space, spaces.Box) and len(space.shape) == 3


def has_channels_first(space: Any, options: policy.Policy) -> bool:
    if isinstance(options, policy.Cnn | policy.MlAgents) and options.channels is not None:
        return options.channels == "first"
    # SB3 takes the shortest axis of a 0-255 image for its channels.
    return _is_bytes(space) and space.shape[0] == min(space.shape)


def planes_shape(space: Any, options: policy.Policy) -> tuple[int, int, int]:
    """The channels, the height and the width."""
    first, second, third = space.shape
    return (first, second, third) if has_channels_first(space, options) else (third, first, second)


def axes_to_planes(space: Any, options: policy.Policy) -> tuple[int, ...]:
    """The permutation that puts the channels first, in the batch that SB3 hands to a network."""
    was_moved = _is_bytes(space) and space.shape[0] != min(space.shape)
    received = (0, 3, 1, 2) if was_moved else (0, 1, 2, 3)
    wanted = (0, 1, 2, 3) if has_channels_first(space, options) else (0, 3, 1, 2)
    return tuple(map(received.index, wanted))


def other_reading(space: Any, options: policy.Policy) -> str:
    """Advice for a user whose pictures may have been read wrongly, if there is any."""
    if not isinstance(options, policy.Cnn | policy.MlAgents) or options.channels is not None:
        return ""
    other = "last" if has_channels_first(space, options) else "first"
    return f" If the channels come {other}, set policy.channels={other}."


def picture_account(space: spaces.Space, options: policy.Policy) -> list[str]:
    """A sentence for each picture that the network reads as planes."""
    lines = []
    for key, part in parts_of(space).items():
        if _is_read_as_planes(key, part, options):
            channels, height, width = planes_shape(part, options)
            side = "first" if has_channels_first(part, options) else "last"
            lines.append(
                f"The picture{f' {key!r}' if key else ''} of the shape {part.shape} is read as {channels} "
                f"channel{'s' if channels > 1 else ''}, {height} high and {width} wide "
                f"(channels {side}).{other_reading(part, options)}"
            )
    return lines


def _is_read_as_planes(key: str, space: Any, options: policy.Policy) -> bool:
    if isinstance(options, OwnPolicy):
        return _is_bytes(space)  # SB3 hands it anything else as it is.
    if isinstance(options, policy.MlAgents):
        return is_grid(space)
    if isinstance(options, policy.Mlp):
        return bool(key) and _is_bytes(space) and min(planes_shape(space, options)[1:]) >= SMALLEST_IMAGE
    return True


def _is_bytes(space: Any) -> bool:
    """What SB3 takes for an image, and so scales and transposes."""
    if not is_grid(space) or space.dtype != np.uint8:
        return False
    return bool((space.low == 0).all() and (space.high == 255).all())
