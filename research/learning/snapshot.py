"""An SB3 algorithm's state as arrays and JSON values, and back."""

from collections import deque
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.base_class import BaseAlgorithm

from research.contract import State, put_rows
from research.errors import UserError

# Each algorithm has some of these.
_ATTRIBUTES = (
    "num_timesteps",
    "_n_updates",
    "_episode_num",
    "_n_calls",
    "exploration_rate",
    "_current_progress_remaining",
    "_last_obs",
    "_last_episode_starts",
)
_REPLAY_ARRAYS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


def _converted(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _converted(item, kind, convert) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_converted(item, kind, convert) for item in value)
    return convert(value) if isinstance(value, kind) else value


def to_arrays(value: Any) -> Any:
    return _converted(value, torch.Tensor, lambda tensor: tensor.detach().cpu().numpy())


def to_tensors(value: Any, device: torch.device | str = "cpu") -> Any:
    return _converted(value, np.ndarray, lambda array: torch.from_numpy(array).to(device))


def get_weights(model: BaseAlgorithm) -> State:
    return to_arrays(model.policy.state_dict())


def set_weights(model: BaseAlgorithm, weights: State, source: str, *, acting_only: bool = False) -> None:
    """`source` names the option that the weights came through.

    With `acting_only` the value head is left out, since it may depend on a map size that the actor does not.
    """
    if acting_only:
        weights = weights | {
            name: w for name, w in get_weights(model).items() if name.startswith("value_net.")
        }
    own = {name: tuple(tensor.shape) for name, tensor in model.policy.state_dict().items()}
    given = {name: array.shape for name, array in weights.items()}
    for name in own | given:
        if own.get(name) != given.get(name):
            raise UserError(
                f"{source} has another network: its {name} is {given.get(name, 'absent')}, "
                f"here {own.get(name, 'absent')}.\nKeep its algo, policy, wrappers, problem and map size."
            )
    model.policy.load_state_dict(to_tensors(weights))


def get_learner(model: Any) -> State:
    """All that training needs besides the weights and the environments."""
    holders, variables = model._get_torch_save_params()
    state = {
        "attributes": {name: getattr(model, name) for name in _ATTRIBUTES if hasattr(model, name)},
        "optimisers": {name: attrgetter(name)(model).state_dict() for name in holders if "optimizer" in name},
        "variables": {name: getattr(model, name) for name in variables},
        "lstm": getattr(model, "_last_lstm_states", None),
        "episodes": list(model.ep_info_buffer),
        "unlogged": dict(model.logger.name_to_value),
        "random": {
            "torch": torch.get_rng_state(),
            "device": _device_random(model).get_rng_state(model.device)
            if model.device.type != "cpu"
            else None,
            "numpy": np.random.get_state(legacy=False),
            "actions": model.action_space.np_random.bit_generator.state,
        },
    }
    if (replay := getattr(model, "replay_buffer", None)) is not None:
        arrays = {name: getattr(replay, name) for name in _REPLAY_ARRAYS}
        filled = _converted(arrays, np.ndarray, lambda array: array[: replay.size()])
        state["replay"] = {"pos": replay.pos, "full": replay.full, "arrays": filled}
    return to_arrays(state)


def set_learner(model: Any, state: State) -> None:
    for name, value in state["attributes"].items():
        setattr(model, name, value)
    for name, optimiser in state["optimisers"].items():
        attrgetter(name)(model).load_state_dict(to_tensors(optimiser))
    for name, value in state["variables"].items():
        getattr(model, name).data.copy_(to_tensors(value))
    if state["lstm"] is not None:
        model._last_lstm_states = RNNStates(*to_tensors(state["lstm"], model.device))
    model.ep_info_buffer = deque(state["episodes"], maxlen=model._stats_window_size)
    model.ep_success_buffer = deque(maxlen=model._stats_window_size)
    for name, value in state["unlogged"].items():
        model.logger.record(name, value)
    if "replay" in state:
        replay = model.replay_buffer
        replay.pos, replay.full = state["replay"]["pos"], state["replay"]["full"]
        for name, rows in state["replay"]["arrays"].items():
            put_rows(getattr(replay, name), slice(replay.size()), rows)

    random = state["random"]
    torch.set_rng_state(to_tensors(random["torch"]))
    if random["device"] is not None and model.device.type != "cpu":
        _device_random(model).set_rng_state(to_tensors(random["device"]), model.device)
    np.random.set_state(random["numpy"])
    model.action_space.np_random.bit_generator.state = random["actions"]


def _device_random(model: BaseAlgorithm) -> Any:
    return torch.get_device_module(model.device)
