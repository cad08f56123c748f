"""The activation and the optimiser that the config's `policy` names, as torch's classes."""

from types import ModuleType
from typing import Any

import torch
from torch import nn

from research.config.parse import Config
from research.config.schemas import algo
from research.config.target import parameter_names, takes_any
from research.errors import UserError, choose, import_named, suggest
from research.policies.extensions import is_own_class

_FUSED_OPTIMIZERS = (torch.optim.Adam, torch.optim.AdamW)


def activation_class(name: str) -> type:
    activation = _torch_class("policy.activation", name, nn.modules.activation, nn.Module)
    try:
        activation()
    except TypeError:
        raise UserError(
            f"policy.activation={name} needs arguments. Name a subclass that sets them."
        ) from None
    return activation


def optimizer_arguments(config: Config) -> dict[str, Any]:
    options = config.policy
    if not (options.optimizer or options.optimizer_kwargs):
        # A user's policy, or an algorithm that we do not know, may choose an optimiser that is not Adam.
        if is_own_class(options) or type(config.algo) not in algo.SCHEMAS.values():
            return {}
        return {"optimizer_kwargs": _usual_arguments(torch.optim.Adam, config.algo)}

    name = options.optimizer or ("rmsprop" if isinstance(config.algo, algo.A2c) else "adam")
    optimizer = _torch_class("policy.optimizer", name, torch.optim, torch.optim.Optimizer)
    if "lr" in options.optimizer_kwargs:
        raise UserError("policy.optimizer_kwargs.lr is set by the algorithm. Use algo.learning_rate.")
    known = parameter_names(optimizer)[2:]
    for key in options.optimizer_kwargs:
        if key not in known and not takes_any(optimizer):
            hint = suggest(key, known, "policy.optimizer_kwargs.")
            raise UserError(
                f"policy.optimizer_kwargs.{key} is not an argument of {optimizer.__name__}. {hint}"
            )
    arguments = _usual_arguments(optimizer, config.algo) | options.optimizer_kwargs
    try:
        optimizer([torch.zeros(1, 1, requires_grad=True)], lr=1e-3, **arguments)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"policy.optimizer_kwargs do not suit {optimizer.__name__}: {error}") from None
    return {"optimizer_class": optimizer, "optimizer_kwargs": arguments}


def _usual_arguments(optimizer: type, options: algo.Algo) -> dict[str, Any]:
    """SB3's `eps` for each algorithm, and the fast form of Adam."""
    arguments: dict[str, Any] = {"fused": True} if optimizer in _FUSED_OPTIMIZERS else {}
    if optimizer in (torch.optim.Adam, torch.optim.RMSprop) and isinstance(options, algo.OnPolicy):
        arguments["eps"] = 1e-5
    if optimizer is torch.optim.Adam and isinstance(options, algo.QrDqn):
        arguments["eps"] = 0.01 / options.batch_size
    return arguments


def _torch_class(key: str, name: str, module: ModuleType, base: type) -> Any:
    """`name` is one of `module`'s classes in any letter case, or `MODULE.CLASS`."""

    def is_fit(value: object) -> bool:
        return isinstance(value, type) and issubclass(value, base) and value is not base

    if "." not in name:
        known = {own.lower(): value for own, value in vars(module).items() if is_fit(value)}
        return known[choose(key, name, known)]
    named = import_named(key, name)
    if not is_fit(named):
        raise UserError(f"{key}={name} must be a subclass of torch's {base.__name__}.")
    return named
