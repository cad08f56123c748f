"""`target=sb3`: a zip that SB3 loads without this package."""

import io
import sys
from dataclasses import is_dataclass, replace
from types import SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from research.config.schemas.schedule import Schedule
from research.contract import WHOLE, parts_of
from research.envs.adapter import Sb3Adapter
from research.envs.relay import Relay
from research.exporting.checking import ROWS, STEPS, require_agreement
from research.exporting.network import standardised, statistics_of
from research.exporting.pipeline import Pipeline, draw_masks
from research.learning.algorithms import build_model
from research.learning.playing import PolicyActor
from research.learning.zips import policy_in_zip
from research.masks import branch_sizes

# What this project's subclasses of the algorithms add.
_OWN = ["rollout_buffer_class", "_choices", "_may_idle"]


def export_zip(pipeline: Pipeline) -> tuple[bytes, int]:
    """The file, and how many decisions it was checked on."""
    player, statistics = pipeline.player, [statistics_of(wrapper) for wrapper in pipeline.wrappers]
    starts = {
        name: value.start for name, value in vars(player.config.algo).items() if isinstance(value, Schedule)
    }
    config = replace(player.config, algo=replace(player.config.algo, **starts), wrappers={})
    shown = Relay(config, _declared(pipeline.observation_space, statistics), pipeline.action_space, 2).stack
    model = build_model(config, Sb3Adapter(shown))
    model.policy.load_state_dict(player.policy.state_dict())
    model.num_timesteps, model.policy_kwargs = player.steps, _plain(model.policy_kwargs)
    if statistics:
        model.policy_class = _standardising(model.policy_class, statistics)

    file, package = io.BytesIO(), sys.modules["research"]
    cloudpickle.register_pickle_by_value(package)
    try:
        model.save(file, exclude=_OWN)
    finally:
        cloudpickle.unregister_pickle_by_value(package)
    return file.getvalue(), _check(pipeline, file)


def _declared(space: spaces.Space, statistics: list[dict]) -> spaces.Space:
    """SB3 would scale and transpose a picture before it is standardised."""
    parts = {
        key: spaces.Box(0, 255, part.shape) if is_image_space(part) and statistics else part
        for key, part in parts_of(space).items()
    }
    return parts[WHOLE] if WHOLE in parts else spaces.Dict(parts, sort_keys=False)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return SimpleNamespace(**vars(value)) if is_dataclass(value) else value


def _standardising(policy_class: Any, statistics: list[dict]) -> Any:
    def standardise(module: BaseFeaturesExtractor, arguments: tuple) -> tuple:
        parts = parts_of(arguments[0])
        for stage in statistics:
            parts = standardised(parts, stage)
        return (parts.get(WHOLE, parts),)

    class StandardisingPolicy(policy_class):
        standardises = True

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            for module in self.modules():
                if isinstance(module, BaseFeaturesExtractor) and not module._forward_pre_hooks:
                    module.register_forward_pre_hook(standardise)

    return StandardisingPolicy


def _check(pipeline: Pipeline, file: io.BytesIO) -> int:
    file.seek(0)
    loaded = PolicyActor(policy_in_zip(file, "cpu")[0], ROWS, deterministic=True)
    reference = pipeline.reference(ROWS)
    generator, pairs = np.random.default_rng(0), []
    for step in range(STEPS):
        observations = pipeline.draw_observations(generator, ROWS)
        masks = draw_masks(generator, branch_sizes(pipeline.action_space), ROWS) if pipeline.masked else None
        actions = loaded(observations, masks, np.arange(ROWS), np.full(ROWS, step == 0))
        pairs.append(({WHOLE: actions}, {WHOLE: reference(observations, masks, step == 0)}))
    return require_agreement(pairs, "SB3")
