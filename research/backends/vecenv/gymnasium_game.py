"""A Gymnasium `VectorEnv` as a game, under any of its three ways of resetting."""

from collections import UserDict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.vector.results import RESET, STEP, unpacked
from research.backends.shared.vector.scorekeeper import is_wrapped, unsaved_statistics
from research.backends.shared.worlds.game import AGENTS, Actions, GroupResult, GroupResults
from research.backends.vecenv.batch import (
    BatchScores,
    ForeignGame,
    counter_in_process,
    refuse_reward_wrappers,
)
from research.core.contract import require_all_slots, set_shared, wrappers_of
from research.core.errors import UserError
from research.core.masks import find_mask
from research.core.rows import Array, Info, Observations, copy_rows, numeric_columns, put_rows, take_rows

_OLD_INTERFACE = (
    "The old gym interface had no info from reset, and done in place of terminated and truncated."
)


class GymnasiumGame(ForeignGame):
    """A Gymnasium `VectorEnv` as one world."""

    # Gymnasium gives all slots the same options.
    takes_options = False

    def __init__(self, envs: VectorEnv, spec: EnvironmentSpec) -> None:
        super().__init__(envs, envs.single_observation_space, envs.single_action_space, spec)
        self._mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if self._mode == AutoresetMode.NEXT_STEP:
            self.may_idle = self.always_idles = True
            self.idle_reason = "its autoreset_mode is NEXT_STEP, which spends a step on each reset"

    def restart(self, seeds: Mapping[int, int | None], options: Mapping[int, Info]) -> list[GroupResults]:
        observations, info = self._reset(seed=None if seeds[0] is None else self.first_seed(seeds[0]))
        return self.opening(self.shown(observations), self._masks(observations, info))

    def advance(self, actions: Mapping[int, Actions]) -> list[GroupResults | None]:
        conversion = self.conversion.actions
        chosen = actions[0][AGENTS]
        stepped = self.envs.step(chosen.copy() if conversion.is_plain else conversion.of_batch(chosen))
        observations, rewards, terminated, truncated, info = unpacked(
            stepped, STEP, f"{self.name}.step", _OLD_INTERFACE
        )
        terminated = self.per_slot("terminations", terminated, bool)
        ended = terminated | self.per_slot("truncations", truncated, bool)
        deciding = ~ended if self._mode == AutoresetMode.NEXT_STEP else np.ones(self.size, bool)
        rewards = self.per_slot("rewards", rewards, float)
        result = GroupResult(self.shown(observations), deciding, rewards, ended, ended & ~terminated)
        result.masks = self._masks(observations, info)
        result.infos = {row: _RowInfo(info, row) for row in range(self.size)} if info else {}
        if len(rows := ended.nonzero()[0]):
            self._end_episodes(result, rows, info)
        results = self.with_whole_games(result)
        if self.lost_lives and self._mode == AutoresetMode.NEXT_STEP:
            raise UserError(
                f"A wrapper in {self.name} ends episodes while the game goes on, which cannot be followed "
                "under autoreset_mode NEXT_STEP. Make it with SAME_STEP, or use env=gymnasium."
            )
        return results

    def scores_below_wrappers(self, *, must_be_exact: bool) -> BatchScores | None:
        innermost = self._layers[-1]
        count = counter_in_process(innermost.envs) if isinstance(innermost, SyncVectorEnv) else None
        if must_be_exact and isinstance(innermost, AsyncVectorEnv):
            advice = "Make a SyncVectorEnv, or use env=gymnasium with env.wrappers and vec=subproc."
            refuse_reward_wrappers(innermost.call("__str__")[0], advice)
        return None if count is None and innermost is self.envs else BatchScores(innermost, "step", count)

    def refuse_observation_statistics(self) -> None:
        innermost = self._layers[-1]
        has_statistics = (
            any(isinstance(layer, wrappers.vector.NormalizeObservation) for layer in self._layers)
            or any(self.rows_wrapped(wrappers.NormalizeObservation, [0]))
            or (isinstance(innermost, AsyncVectorEnv) and any(innermost.call("has_wrapper_attr", "obs_rms")))
        )
        if has_statistics:
            raise unsaved_statistics("NormalizeObservation")

    def get_rows(self, name: str, rows: list[int]) -> list[Any]:
        layer = self._layer_with(name)
        if isinstance(layer, SyncVectorEnv):
            return [layer.envs[row].get_wrapper_attr(name) for row in rows]
        if isinstance(layer, AsyncVectorEnv):
            # An error in a worker would end it.
            if not all(layer.call("has_wrapper_attr", name)):
                raise AttributeError(f"The games of {self.name} have no attribute {name!r}.")
            values = layer.call("get_wrapper_attr", name)
            return [values[row] for row in rows]
        value = getattr(layer, name)
        return list(value[rows]) if self._has_rows(value) else [value] * len(rows)

    def set_rows(self, name: str, value: Any, rows: list[int]) -> None:
        layer = self._layer_with(name)
        if isinstance(layer, SyncVectorEnv):
            for row in rows:
                layer.envs[row].set_wrapper_attr(name, value)
        elif isinstance(layer, AsyncVectorEnv):
            values = [value] * self.size
            if len(set(rows)) < self.size:
                present = self.get_rows(name, list(range(self.size)))
                values = [value if row in rows else present[row] for row in range(self.size)]
            layer.set_attr(name, values)
        elif self._has_rows(getattr(layer, name, None)):
            getattr(layer, name)[rows] = value
        else:
            set_shared(layer, name, value, rows)

    def call_rows(self, name: str, rows: list[int], args: tuple, kwargs: dict[str, Any]) -> list[Any]:
        layer = self._layer_with(name)
        if isinstance(layer, SyncVectorEnv):
            return [layer.envs[row].get_wrapper_attr(name)(*args, **kwargs) for row in rows]
        if name != "compute_reward":  # HER asks one game for that, and it changes none.
            require_all_slots(layer, name, rows)
        if isinstance(layer, AsyncVectorEnv):
            answers = layer.call(name, *args, **kwargs)
            return [answers[row] for row in rows]
        return [getattr(layer, name)(*args, **kwargs)] * len(rows)

    def rows_wrapped(self, wrapper_class: type, rows: list[int]) -> list[bool]:
        if not isinstance(innermost := self._layers[-1], SyncVectorEnv):
            return super().rows_wrapped(wrapper_class, rows)
        return [is_wrapped(innermost.envs[row], wrapper_class) for row in rows]

    def render(self, world: int, agent: int) -> Array | None:
        return self.envs.render()[agent] if self.envs.render_mode == "rgb_array" else None

    @cached_property
    def _layers(self) -> list[VectorEnv]:
        """The environment's wrappers, outermost first, and then the batch inside them."""
        return [self.envs, *(wrapper.env for wrapper in wrappers_of(self.envs))]

    def _layer_with(self, name: str) -> VectorEnv:
        """The outermost wrapper that has the attribute, or else the batch inside them all."""
        return next((layer for layer in self._layers if hasattr(layer, name)), self._layers[-1])

    def _has_rows(self, value: Any) -> bool:
        return isinstance(value, np.ndarray) and value.shape[:1] == (self.size,)

    def _reset(self, **arguments: Any) -> tuple[Any, Info]:
        return unpacked(self.envs.reset(**arguments), RESET, f"{self.name}.reset", _OLD_INTERFACE)

    def _end_episodes(self, result: GroupResult, rows: Array, info: Info) -> None:
        if self._mode == AutoresetMode.SAME_STEP:
            if "final_obs" not in info:
                raise UserError(f"{self.name} resets in the same step, but gives no info['final_obs'].")
            result.last = {row: self.shown_one(_rows_of(info["final_obs"], row)) for row in rows.tolist()}
            result.metrics = self._metrics(info.get("final_info", {}))
            result.infos |= {row: _RowInfo(info.get("final_info", {}), row) for row in rows.tolist()}
            return
        result.last = {row: copy_rows(take_rows(result.observations, row)) for row in rows.tolist()}
        result.metrics = self._metrics(info)
        if self._mode == AutoresetMode.DISABLED:
            result.observations = copy_rows(result.observations)
            first, info = self._reset(options={"reset_mask": result.ended.copy()})
            put_rows(result.observations, rows, self.converted(_rows_of(first, rows)))
            if result.masks is not None and (masks := self._masks(first, info)) is not None:
                result.masks[rows] = masks[rows]

    def _masks(self, observations: Observations, info: Info) -> Array | None:
        given = (
            self.envs.action_masks() if hasattr(self.envs, "action_masks") else find_mask(observations, info)
        )
        return None if given is None else self.as_masks(given)

    def _metrics(self, info: Info) -> dict[str, Array]:
        nested = info.get("metrics")
        table = {**info, **nested} if isinstance(nested, dict) else info
        return {
            "success" if name == "is_success" else name: np.where(table.get(f"_{name}", True), values, np.nan)
            for name, values in numeric_columns(table).items()
            if len(values) == self.size
        }


class _RowInfo(UserDict[str, Any]):
    """One game's part of a batched info. It is taken out only if a callback looks at it."""

    def __init__(self, info: Info, row: int) -> None:
        self._info = info
        self._row = row

    @cached_property
    def data(self) -> Info:  # type: ignore[override]
        return _row_of_info(self._info, self._row)


def _row_of_info(info: Info, row: int) -> Info:
    """Takes one game's entries out of a batched info.

    An entry without a mask is for all games, and one without rows is the same for all.
    """
    entries = {}
    for name, values in info.items():
        is_mask = isinstance(name, str) and name.startswith("_") and name[1:] in info
        if is_mask or (f"_{name}" in info and not info[f"_{name}"][row]):
            continue
        if isinstance(values, dict):
            entries[name] = _row_of_info(values, row)
        else:
            has_rows = isinstance(values, np.ndarray) and values.ndim and len(values) > row
            entries[name] = values[row] if has_rows else values
    return entries


def _rows_of(batch: Any, rows: Array | int) -> Any:
    """Takes some rows of a nested batch. The others need hold no observation, and so are never converted."""
    if isinstance(batch, dict):
        return {key: _rows_of(part, rows) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_rows_of(part, rows) for part in batch)
    return batch[rows]
