"""Every private name of SB3 and its modules that this project reads or writes.

Elsewhere, subclasses only override the hooks in `OVERRIDDEN`. A test holds SB3 to all of these names, and
pyproject.toml holds it to the minor version that was tested.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from cloudpickle import cloudpickle
from gymnasium import spaces
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env.patch_gym import _convert_space
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from research.core.contract import State
from research.core.rows import Array, Info, Observations

OVERRIDDEN = (
    "_build",
    "_get_action_dist_from_latent",
    "_get_samples",
    "_init_callback",
    "_on_rollout_start",
    "_on_step",
    "_on_training_start",
    "_setup_learn",
    "_setup_model",
    "_store_transition",
)
# Each algorithm has some of these. A checkpoint stores them by these names.
_PROGRESS = (
    "num_timesteps",
    "_n_updates",
    "_episode_num",
    "_n_calls",
    "exploration_rate",
    "_current_progress_remaining",
    "_last_obs",
    "_last_original_obs",
    "_last_episode_starts",
)
# Saved in other ways, or set anew by each call of `learn`.
_NOT_THE_USERS = (*_PROGRESS, "_last_lstm_states", "_total_timesteps", "_num_timesteps_at_start", "_logger")


def gymnasium_space(space: Any) -> spaces.Space:
    """Converts a space of `gym`, as an old zip holds them, to Gymnasium's."""
    return _convert_space(space)


def last_step(model: BaseAlgorithm) -> tuple[Observations, Any]:
    """What the slots are to act on, and which of them begin an episode."""
    return model._last_obs, model._last_episode_starts


def set_last_step(model: BaseAlgorithm, observations: Observations, episode_starts: Array | None) -> None:
    """Sets what the slots are to act on. With no observations, the next `learn` resets the environments."""
    model._last_obs = observations
    model._last_episode_starts = episode_starts


def set_last_original(model: BaseAlgorithm, observations: Observations) -> None:
    """Sets what a replay buffer under `VecNormalize` takes as the next transition's start."""
    model._last_original_obs = observations


def begin_hindsight_episodes(buffer: Any, rows: list[int]) -> None:
    """Tells a `HerReplayBuffer` where each slot's episode in progress began."""
    buffer._current_ep_start[:] = rows


def has_hooks(policy: BasePolicy) -> bool:
    """Whether anyone has asked torch to be told of a module's passes or gradients."""
    layers = [
        (part._forward_hooks, part._forward_pre_hooks, part._backward_hooks, part._backward_pre_hooks)
        for part in policy.modules()
    ]
    return any(map(any, layers)) or has_gradient_hooks(policy.parameters())


def has_gradient_hooks(parameters: Iterable[Tensor]) -> bool:
    return any(parameter._backward_hooks for parameter in parameters)


def marks_of_modules(modules: Iterable[Module]) -> list[Any]:
    """What each module is made of, and whether it has hooks. Torch's public ways take five times as long."""
    return [
        (
            *part._modules.values(),
            *map(id, part._parameters.values()),
            bool(part._forward_hooks or part._forward_pre_hooks),
            bool(part._backward_hooks or part._backward_pre_hooks),
        )
        for part in modules
    ]


def has_step_hooks(optimiser: Optimizer) -> bool:
    """Whether anyone is told of an optimiser's steps. Torch's schedulers are, by replacing `step`."""
    hooks = optimiser._optimizer_step_pre_hooks or optimiser._optimizer_step_post_hooks
    return bool(hooks) or "step" in vars(optimiser)


def begin_update(model: BaseAlgorithm) -> float:
    """Sets the learning rate. Returns the share of training that is left, which other schedules take."""
    model._update_learning_rate(model.policy.optimizer)
    return model._current_progress_remaining


def set_learning_rates(model: BaseAlgorithm, optimisers: list[Optimizer]) -> None:
    model._update_learning_rate(optimisers)


def n_updates(model: BaseAlgorithm) -> int:
    return model._n_updates


def count_update(model: BaseAlgorithm, count: int = 1) -> None:
    model._n_updates += count
    model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")


def get_progress(model: BaseAlgorithm) -> State:
    return {name: getattr(model, name) for name in _PROGRESS if hasattr(model, name)}


def get_lstm_states(model: BaseAlgorithm) -> Any:
    return getattr(model, "_last_lstm_states", None)


def set_lstm_states(model: Any, states: Any) -> None:
    model._last_lstm_states = RNNStates(*states)


def set_recent_episodes(model: BaseAlgorithm, episodes: Iterable[Info]) -> None:
    model.ep_info_buffer = deque(episodes, maxlen=model._stats_window_size)
    model.ep_success_buffer = deque(maxlen=model._stats_window_size)


def torch_parts(model: BaseAlgorithm) -> tuple[list[str], list[str]]:
    """The dotted names of what has a `state_dict`, beside the policy, and the names of lone tensors."""
    holders, variables = model._get_torch_save_params()
    return [name for name in holders if name != "policy"], variables


def names_kept_elsewhere(model: BaseAlgorithm) -> set[str]:
    """The attributes that a search for a user's own state passes over."""
    holders, variables = model._get_torch_save_params()
    public = ("ep_info_buffer", "ep_success_buffer", "start_time", "policy_kwargs")
    buffers = ("replay_buffer", "replay_buffer_kwargs", "rollout_buffer", "rollout_buffer_kwargs")
    return {*_NOT_THE_USERS, *public, *buffers, *holders, *variables}


def leave_out_of_zips(model: Any, *names: str) -> None:
    """Keeps `model.save` from pickling these attributes, since SB3 alone could then not load the zip."""
    excluded = [*model._excluded_save_params(), *names, "_excluded_save_params"]
    model._excluded_save_params = excluded.copy


def forget_pickled_classes() -> None:
    """Makes cloudpickle, which writes SB3's zips, load the classes in those as new ones."""
    cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS.clear()
    cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()


def follow_progress(model: Any, progress: Callable[[], float]) -> None:
    """Makes the model's schedules follow `progress()`, the share of training that is left."""

    def update(num_timesteps: int, total_timesteps: int) -> None:
        model._current_progress_remaining = progress()

    model._update_current_progress_remaining = update
    leave_out_of_zips(model, "_update_current_progress_remaining")


def best_actions(policy: BasePolicy, observations: Any) -> Tensor:
    """What `predict` computes, from tensors and before it rescales."""
    return policy._predict(observations, deterministic=True)


def overrides_prediction(policy: BasePolicy, base: type[BasePolicy]) -> bool:
    return type(policy)._predict is not base._predict
