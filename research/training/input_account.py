"""Tells the user how a run reads its game's observations and actions."""

from gymnasium.vector import VectorEnv

from research.config.parse import Config
from research.contract import traits_of
from research.conversion import Conversion
from research.policies.pictures import picture_account


def print_input_account(config: Config, stack: VectorEnv) -> None:
    traits, space = traits_of(stack), stack.single_observation_space
    conversion = traits.find(Conversion)
    lines = conversion.account() if conversion else []
    # A picture that a wrapper has drawn, and described, leaves no doubt.
    is_described = traits.tile_channels is not None and traits.tile_channels.shape == space.shape
    if not is_described:
        lines = lines + picture_account(space, config.policy)
    for line in lines:
        print(line)
