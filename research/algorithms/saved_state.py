"""An SB3 algorithm's state beside its weights, as arrays and JSON values, and back."""

import random
from operator import attrgetter

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from research.algorithms.part_state import PartState
from research.algorithms.replay import ActiveReplay
from research.algorithms.rollouts import BatchedRollouts
from research.algorithms.sb3_private import (
    get_lstm_states,
    get_progress,
    last_step,
    names_kept_elsewhere,
    set_last_original,
    set_last_step,
    set_lstm_states,
    set_recent_episodes,
    torch_parts,
)
from research.algorithms.weights import to_arrays, to_tensors
from research.core.contract import State
from research.envs.vec_normalize import view_of
from research.runs.zip_statistics import ZIP_KEY
from research.tracking.recorder import numbers_among


def custom_state_of(model: BaseAlgorithm) -> PartState:
    """What a user's class adds to the state of SB3's."""
    return PartState(model, names_kept_elsewhere(model) | _aliases(model) | {ZIP_KEY})


def get_learner(model: BaseAlgorithm, custom: PartState | None) -> State:
    """All that training needs besides the weights and the environments."""
    holders, variables = torch_parts(model)
    state = {
        "attributes": get_progress(model),
        "optimisers": {name: attrgetter(name)(model).state_dict() for name in holders},
        "variables": {name: attrgetter(name)(model) for name in variables},
        "lstm": get_lstm_states(model),
        "episodes": list(model.ep_info_buffer or ()),
        "unlogged": numbers_among(model.logger.name_to_value),
        "unlogged_counts": dict(model.logger.name_to_count),
        "random": _get_generators(model),
    }
    if isinstance(model, ActiveReplay):
        state["replay"] = model.replay_state.get()
        state["noise"] = model.noise_drifts
        state["due_updates"] = model.due_updates
    if (normalizer := view_of(model.env)) is not None:
        state["raw_observations"] = normalizer.old_obs
    if isinstance(model, BatchedRollouts) and model.slot_memory is not None:
        state["memory"] = model.slot_memory.rows
    state = to_arrays(state)
    if custom is not None:
        state["own"] = custom.get()
    return state


def set_learner(model: BaseAlgorithm, state: State, custom: PartState | None) -> list[str]:
    """Returns the attributes of custom parts that start afresh."""
    lost = custom.set(state["own"], model.device) if custom is not None else []
    for name, value in state["attributes"].items():
        setattr(model, name, value)
    for name, holder in state["optimisers"].items():
        attrgetter(name)(model).load_state_dict(to_tensors(holder))
    for name, value in state["variables"].items():
        attrgetter(name)(model).data.copy_(to_tensors(value))
    if state["lstm"] is not None:
        set_lstm_states(model, to_tensors(state["lstm"], model.device))
    if isinstance(model, BatchedRollouts) and model.slot_memory is not None:
        model.slot_memory.rows[:] = state["memory"]
    set_recent_episodes(model, state["episodes"])
    for name, value in state["unlogged"].items():
        model.logger.record(name, value)
    model.logger.name_to_count.update(state["unlogged_counts"])
    observations = last_step(model)[0]
    if (normalizer := view_of(model.env)) is not None and observations is not None:
        normalizer.set_observations(observations, state.get("raw_observations"))
        set_last_original(model, normalizer.get_original_obs())
    if isinstance(model, ActiveReplay):
        lost += model.replay_state.set(state["replay"])
        model.noise_drifts = state.get("noise", [])
        model.due_updates = list(state.get("due_updates", []))
    set_generators(model, state["random"])
    return lost


def begin_new_episodes(model: BaseAlgorithm) -> None:
    """Makes the next call of `learn` reset the environments."""
    set_last_step(model, None, None)
    if isinstance(model, ActiveReplay):
        model.replay_state.cut_episodes()
        model.noise_drifts = []


def set_generators(model: BaseAlgorithm, state: State) -> None:
    torch.set_rng_state(to_tensors(state["torch"]))
    if state["device"] is not None and model.device.type != "cpu":
        torch.get_device_module(model.device).set_rng_state(to_tensors(state["device"]), model.device)
    np.random.set_state(state["numpy"])
    if state["python"] is not None:
        random.setstate(state["python"])
    model.action_space.np_random.bit_generator.state = state["actions"]


def _get_generators(model: BaseAlgorithm) -> State:
    on_device = None
    if model.device.type != "cpu":
        on_device = torch.get_device_module(model.device).get_rng_state(model.device)
    return {
        "torch": torch.get_rng_state(),
        "device": on_device,
        "numpy": np.random.get_state(legacy=False),
        "python": random.getstate(),
        "actions": model.action_space.np_random.bit_generator.state,
    }


def _aliases(model: BaseAlgorithm) -> set[str]:
    """The attributes that only give parts of the policy a second name, as SAC's `actor` does."""
    parts = {id(part) for part in (*model.policy.modules(), *model.policy.buffers())}
    return {
        name
        for name, value in vars(model).items()
        if id(value) in parts or (isinstance(value, list) and value and id(value[0]) in parts)
    }
