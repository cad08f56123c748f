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
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from research.algorithms.building import build_model
from research.algorithms.global_state import isolated_randomness
from research.algorithms.sb3_private import forget_pickled_classes
from research.algorithms.weights import policy_in_zip
from research.config.schemas.algo import Schedule
from research.core.errors import UserError
from research.core.masks import branch_sizes
from research.core.rows import WHOLE, parts_of
from research.core.spaces.conversion import Conversion
from research.core.spaces.leaves import label_of, taken_apart
from research.envs.adapter import Sb3Adapter
from research.envs.preprocessor import Preprocessor
from research.envs.vec_normalize import statistics_for_zip
from research.exporting.checking import ROWS, STEPS, require_agreement
from research.exporting.pipeline import Pipeline, draw_masks
from research.policies.fit import outermost_extractors
from research.runs.user_code import user_modules
from research.runs.zip_statistics import ZIP_KEY
from research.wrappers.normalize import Normalize


def export_zip(pipeline: Pipeline) -> bytes:
    """Makes and checks a zip. It holds the policy's class, and so samples as that does."""
    player = pipeline.player
    if secret := next(
        (key for key in player.config.values.get("from_env", ()) if key.startswith(("policy.", "algo."))),
        None,
    ):
        raise UserError(
            f"A zip would hold the value that {secret} takes from the environment. Try target=onnx."
        )
    functions = [function for wrapper in pipeline.wrappers if (function := wrapper.tensor_function())]
    starts: dict[str, Any] = {
        name: value.start for name, value in vars(player.config.algo).items() if isinstance(value, Schedule)
    }
    config = replace(player.config, algo=replace(player.config.algo, **starts), wrappers={})
    space = (
        _declared(pipeline.observation_space, player.policy.observation_space)
        if functions
        else pipeline.observation_space
    )
    shown = Preprocessor({}, space, pipeline.action_space, 2, pipeline.traits).stack
    with isolated_randomness(player.policy.device, 0):
        model = build_model(config, Sb3Adapter(shown))
        model.policy.load_state_dict(player.policy.state_dict())
        model.num_timesteps = player.steps
        model.policy_kwargs = _plain(model.policy_kwargs)
        if functions:
            model.policy_class = _standardising(model.policy_class, functions)
            # `init_from` can take over the statistics of a lone normaliser.
            first, *others = pipeline.wrappers
            lone = first if isinstance(first, Normalize) and not others else None
            setattr(model, ZIP_KEY, statistics_for_zip(lone, in_policy=True) if lone else None)
        if pipeline.conversion.changes_spaces:
            learns_by_predict = isinstance(model, OffPolicyAlgorithm)
            model.policy_class = _converting(model.policy_class, pipeline.conversion, learns_by_predict)
        file = _saved(model, [sys.modules["research"], *user_modules(config.values).values()])
        _check(pipeline, file)
        return file.getvalue()


def _saved(model: BaseAlgorithm, modules: list[ModuleType]) -> io.BytesIO:
    """Saves a model.

    The classes from `modules` go into the zip whole, so that loading it needs none of those.
    """
    file = io.BytesIO()
    with ExitStack() as registered:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        model.save(file)
    # Loading the zip here would otherwise replace the methods of the live classes with their copies.
    forget_pickled_classes()
    return file


def _declared(space: spaces.Space, trained: spaces.Space) -> spaces.Space:
    """Orders the parts of `space` as the network joins them, which `trained` shows."""
    parts = {key: parts_of(space)[key] for key in parts_of(trained)}
    for key, part in parts.items():
        # SB3 would scale and transpose it before it is standardised.
        if is_image_space(part) and not is_image_space(parts_of(trained)[key]):
            parts[key] = spaces.Box(0, 255, part.shape)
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


def _converting(policy_class: Any, game: Conversion, learns_by_predict: bool) -> Any:
    """Subclasses a policy to predict in the game's spaces.

    SB3 cannot build a network for those, so the zip declares the converted ones.
    """

    class ConvertingPolicy(policy_class):
        conversion: Conversion | None = game

        def predict(
            self,
            observation: Any,
            state: Any = None,
            episode_start: Any = None,
            deterministic: bool = False,
            action_masks: Any = None,
        ) -> tuple[Any, Any]:
            conversion = self.conversion
            given = (state, episode_start, deterministic)
            if conversion is None:
                return self._predict_masked(observation, *given, action_masks)
            if conversion.observations.is_plain:  # SB3 also takes a picture with its channels moved.
                actions, state = self._predict_masked(observation, *given, action_masks)
            else:
                question = conversion.question(observation, action_masks)
                actions, state = self._predict_masked(question.observations, *given, question.masks)
                actions = actions[0] if question.n_rows is None else actions
            return conversion.actions.of_any(actions), state

        def set_training_mode(self, mode: bool) -> None:
            if mode and learns_by_predict and self.conversion is not None:
                raise RuntimeError(
                    "This policy predicts in the game's own spaces. To train it further, in a game that is "
                    "wrapped to the model's spaces, first set model.policy.conversion = None."
                )
            super().set_training_mode(mode)

        def _predict_masked(self, *arguments: Any) -> tuple[Any, Any]:
            """Calls SB3's `predict`. The last argument is the masks, which only a maskable policy takes."""
            is_maskable = isinstance(self, MaskableActorCriticPolicy)
            taken = arguments if is_maskable else arguments[:-1]
            return super().predict(*taken)

    return ConvertingPolicy


def _check(pipeline: Pipeline, file: io.BytesIO) -> None:
    file.seek(0)
    loaded: Any = policy_in_zip(file, "cpu")[0]
    reference = pipeline.reference(ROWS, deterministic=True)
    conversion = pipeline.actions
    generator = np.random.default_rng(0)
    pairs = []
    state = None
    for step in range(STEPS):
        observations = pipeline.draw_observations(generator, ROWS)
        masks = draw_masks(generator, branch_sizes(pipeline.action_space), ROWS) if pipeline.masked else None
        masking = {} if masks is None else {"action_masks": masks}
        beginning = np.full(ROWS, step == 0)
        actions, state = loaded.predict(observations, state, beginning, deterministic=True, **masking)
        given = taken_apart(conversion.game_space, actions, "the action")
        wanted = conversion.leaf_rows(reference(observations, masks, step == 0))
        given_by_name, wanted_by_name = (
            {label_of("action", place): values for place, values in rows.items()} for rows in (given, wanted)
        )
        pairs.append((given_by_name, wanted_by_name))
    require_agreement(pairs, "SB3")
