"""What a config says of its network before torch is loaded: how it reads pictures, its fit and its size."""

from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.config.custom_parts import CustomPolicy
from research.config.parse import Config
from research.config.schemas import algo, policy
from research.core.errors import UserError
from research.core.rows import parts_of
from research.core.spaces.special import MixedBox

# SB3's convolutions for a part of a dict need sides of this length.
SMALLEST_IMAGE = 36
KERNEL = 3
# The shortest side that each of ML-Agents' encoders takes.
_SMALLEST_SIDES = {"resnet": 15, "nature_cnn": 36, "simple": 20, "match3": 5, "fully_connected": 1}
_OBSERVATIONS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def is_grid(space: spaces.Space) -> bool:
    """Whether a space has the three axes of a picture, whatever its values."""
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
    if isinstance(options, CustomPolicy):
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


def shrunk(side: int, strides: list[int]) -> int:
    """The side of an image after unpadded convolutions."""
    for stride in strides:
        side = (side - KERNEL) // stride + 1
    return side


def network_size(config: Config, stack: VectorEnv) -> tuple[int, int]:
    """Roughly how many values a forward pass holds for each sample, and how many weights there are."""
    space = stack.single_observation_space
    network = config.policy
    if not all(isinstance(part, _OBSERVATIONS) for part in parts_of(space).values()):
        raise UserError(
            f"{config.choice('env')} gives observations in {space}. Give it arrays with env.wrappers."
        )
    inputs = spaces.flatdim(space)
    outputs = spaces.flatdim(stack.single_action_space)
    if isinstance(network, CustomPolicy):
        return inputs + outputs, 0  # Only building it tells more.
    if isinstance(network, policy.MlAgents):
        for part in filter(is_grid, parts_of(space).values()):
            _require_encodable(part, network)
    if isinstance(network, policy.Mlp):
        layers = network.net_arch
        both = (layers.pi, layers.vf) if isinstance(layers, policy.Apart) else (layers, layers)
        activations = inputs + sum(sum(hidden) + outputs for hidden in both)
        return activations, sum(a * b for hidden in both for a, b in pairwise([inputs, *hidden, outputs]))

    height, width = _image_size(config, space)
    if isinstance(network, policy.Cnn):
        _require_large_enough(height, width, network.strides, "policy.strides", other_reading(space, network))
        sizes = [inputs] + [
            filters * shrunk(height, network.strides[:depth]) * shrunk(width, network.strides[:depth])
            for depth, filters in enumerate(network.filters, start=1)
        ]
        return sum(sizes) + outputs, (sizes[-1] + outputs) * network.features

    assert isinstance(network, policy.FullyConv | policy.Nca | policy.PerCell)
    if type(config.algo) not in (algo.Ppo, algo.A2c, algo.OnPolicy):
        raise UserError(
            f"{config.choice('policy')} does not work with {config.choice('algo')}. Use algo=ppo or a2c."
        )
    actions = stack.single_action_space
    widths = list(network.net_arch if isinstance(network, policy.PerCell) else network.filters)
    if isinstance(network, policy.Nca):
        if not isinstance(actions, spaces.MultiDiscrete) or len(actions.nvec) != height * width:
            raise UserError(
                "policy=nca rewrites every cell. Use env.representation=cellular, or another policy."
            )
        widths.append(network.features)
    elif not isinstance(actions, spaces.Discrete) or outputs % (height * width):
        raise UserError(
            f"{config.choice('policy')} needs actions for each cell. Use env.representation=wide, "
            "or policy=cnn."
        )
    elif isinstance(network, policy.FullyConv):
        _require_large_enough(height, width, network.value_strides, "policy.value_strides")
    elif inputs < outputs:
        raise UserError(
            "policy=per_cell needs a channel for each tile. "
            "Use level_features, or set wrappers.one_hot.split_binary=true."
        )
    kernel = 2 * network.reach + 1 if isinstance(network, policy.Nca) else KERNEL
    return inputs + outputs + height * width * sum(widths), kernel**2 * sum(size * size for size in widths)


def _image_size(config: Config, space: spaces.Space) -> tuple[int, int]:
    if not is_grid(space):
        given = f"have the shape {space.shape}" if space.shape else f"are a {type(space).__name__}"
        raise UserError(
            f"{config.choice('policy')} needs images, but the observations {given}. "
            "Use policy=mlp or, for PCGRL, the one_hot wrapper."
        )
    return planes_shape(space, config.policy)[1:]


def _require_encodable(picture: spaces.Space, options: policy.MlAgents) -> None:
    _, height, width = planes_shape(picture, options)
    fitting = [name for name, side in _SMALLEST_SIDES.items() if side <= min(height, width)]
    if options.visual_encoder not in fitting:
        raise UserError(
            f"A {width}x{height} picture is too small for policy.visual_encoder={options.visual_encoder}. "
            f"Set it to {' or '.join(fitting)}."
        )


def _require_large_enough(height: int, width: int, strides: list[int], key: str, advice: str = "") -> None:
    if shrunk(min(height, width), strides) < 1:
        raise UserError(
            f"{key}={strides} shrinks a {width}x{height} image to nothing. "
            f"Use fewer or smaller strides.{advice}"
        )


def is_custom_class(options: policy.Policy) -> bool:
    """Whether the whole policy is the user's, and not only its features extractor."""
    return isinstance(options, CustomPolicy) and not options.is_extractor


def memory_size(config: Config) -> int:
    size = config.policy.memory if isinstance(config.policy, policy.Extensible) else None
    if size and not isinstance(config.algo, algo.Ppo | algo.MaskablePpo):
        raise UserError(
            f"{config.choice('algo')} cannot learn with policy.memory. Use algo=ppo or maskable_ppo."
        )
    return size or 0


def has_joint_actions(config: Config, actions: spaces.Space) -> bool:
    """Whether numbers and choices are each drawn by their distribution, and not all as noisy scores."""
    options = config.policy
    if not isinstance(actions, MixedBox) or not isinstance(options, policy.Extensible) or options.format_1:
        return False
    if isinstance(config.algo, algo.MaskablePpo):
        return True
    # A custom policy may make a distribution of its own.
    is_able = isinstance(config.algo, algo.Ppo | algo.A2c) and not config.algo.use_sde
    return is_able and not is_custom_class(options)
