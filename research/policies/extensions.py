"""Whether a run's policy has memory and joint actions. It needs no torch, so it is quick."""

from gymnasium import spaces

from research.config.own_parts import OwnPolicy
from research.config.parse import Config
from research.config.schemas import algo, policy
from research.errors import UserError
from research.special_spaces import MixedBox


def is_own_class(options: policy.Policy) -> bool:
    """Whether the whole policy is the user's, and not only its features extractor."""
    return isinstance(options, OwnPolicy) and not options.is_extractor


def memory_size(config: Config) -> int:
    size = config.policy.memory if isinstance(config.policy, policy.Extensible) else None
    if size and not isinstance(config.algo, algo.Ppo | algo.MaskablePpo):
        raise UserError(
            f"{config.choice('algo')} cannot learn with policy.memory. Use algo=ppo or maskable_ppo."
        )
    return size or 0


def has_joint_actions(config: Config, actions: spaces.Space) -> bool:
    options, is_masked = config.policy, isinstance(config.algo, algo.MaskablePpo)
    if not isinstance(actions, MixedBox) or not isinstance(options, policy.Extensible):
        return False
    is_able = is_masked or (isinstance(config.algo, algo.Ppo | algo.A2c) and not config.algo.use_sde)
    if options.joint_actions and not is_able:
        raise UserError("policy.joint_actions needs algo=ppo, maskable_ppo or a2c, without algo.use_sde.")
    if options.joint_actions is False and is_masked:
        raise UserError("algo=maskable_ppo cannot mask scores. Leave out policy.joint_actions=false.")
    if options.joint_actions is not None:
        return options.joint_actions
    # A user's own policy may make its own distribution.
    return is_masked or (is_able and not is_own_class(options))
