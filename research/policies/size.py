"""Whether a network fits its environment, and how large it is. It needs no torch, so it is quick."""

from itertools import pairwise

from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.config.own_parts import OwnPolicy
from research.config.parse import Config
from research.config.schemas import algo, policy
from research.errors import UserError
from research.policies.pictures import is_grid, other_reading, planes_shape
from research.rows import parts_of

KERNEL = 3
# The shortest side that each of ML-Agents' encoders takes.
_SMALLEST_SIDES = {"resnet": 15, "nature_cnn": 36, "simple": 20, "match3": 5, "fully_connected": 1}
_OBSERVATIONS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def shrunk(side: int, strides: list[int]) -> int:
    """The side of an image after unpadded convolutions."""
    for stride in strides:
        side = (side - KERNEL) // stride + 1
    return side


def network_size(config: Config, stack: VectorEnv) -> tuple[int, int]:
    """Roughly how many values a forward pass holds for each sample, and how many weights there are."""
    space, network = stack.single_observation_space, config.policy
    if not all(isinstance(part, _OBSERVATIONS) for part in parts_of(space).values()):
        raise UserError(
            f"{config.choice('env')} gives observations in {space}. Give it arrays with env.wrappers."
        )
    inputs, outputs = spaces.flatdim(space), spaces.flatdim(stack.single_action_space)
    if isinstance(network, OwnPolicy):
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
