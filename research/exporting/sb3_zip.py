"""`target=sb3`: a zip that SB3 loads without this package."""

import io
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import is_dataclass, replace
from types import ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from research.algorithms.building import build_model
from research.algorithms.global_state import own_randomness
from research.algorithms.zips import policy_in_zip
from research.config.schemas.schedule import Schedule
from research.envs.adapter import Sb3Adapter
from research.envs.preprocessor import Preprocessor
from research.evaluation.actors import PolicyActor
from research.exporting.checking import ROWS, STEPS, require_agreement
from research.exporting.pipeline import Pipeline, draw_masks
from research.masks import branch_sizes
from research.policies.fit import outermost_extractors
from research.rows import WHOLE, parts_of
from research.runs.user_code import user_modules


def export_zip(pipeline: Pipeline) -> tuple[bytes, int]:
    """The file, and how many decisions it was checked on."""
    player = pipeline.player
    functions = [function for wrapper in pipeline.wrappers if (function := wrapper.tensor_function())]
    starts = {
        name: value.start for name, value in vars(player.config.algo).items() if isinstance(value, Schedule)
    }
    config = replace(player.config, algo=replace(player.config.algo, **starts), wrappers={})
    space = _declared(pipeline.observation_space) if functions else pipeline.observation_space
    shown = Preprocessor({}, space, pipeline.action_space, 2, pipeline.traits).stack
    with own_randomness(player.policy.device, 0):
        model = build_model(config, Sb3Adapter(shown))
        model.policy.load_state_dict(player.policy.state_dict())
        model.num_timesteps, model.policy_kwargs = player.steps, _plain(model.policy_kwargs)
        if functions:
            model.policy_class = _standardising(model.policy_class, functions)
        file = _saved(model, [sys.modules["research"], *user_modules(config.values).values()])
        return file.getvalue(), _check(pipeline, file)


def _saved(model: BaseAlgorithm, modules: list[ModuleType]) -> io.BytesIO:
    """The classes from `modules` go into the zip whole, so that loading it needs none of those."""
    file = io.BytesIO()
    with ExitStack() as registered:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        model.save(file)
    return file


def _declared(space: spaces.Space) -> spaces.Space:
    """SB3 would scale and transpose a picture before it is standardised."""
    parts = {
        key: spaces.Box(0, 255, part.shape) if is_image_space(part) else part
        for key, part in parts_of(space).items()
    }
    return parts[WHOLE] if WHOLE in parts else spaces.Dict(parts, sort_keys=False)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return SimpleNamespace(**vars(value)) if is_dataclass(value) else value


def _standardising(policy_class: Any, functions: list[Callable[[Any], Any]]) -> Any:
    def standardise(module: BaseFeaturesExtractor, arguments: tuple) -> tuple:
        (observations,) = arguments
        for function in functions:
            observations = function(observations)
        return (observations,)

    class StandardisingPolicy(policy_class):
        standardises = True

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            for extractor in dict.fromkeys(outermost_extractors(self)):
                extractor.register_forward_pre_hook(standardise)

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
