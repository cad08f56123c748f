"""A Gymnasium `VectorEnv` as a game, under any of its three ways of resetting."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from research.backends.vecenv.foreign import ForeignGame
from research.backends.vector.inspection import Inspector
from research.backends.vector.results import RESET, STEP, unpacked
from research.backends.worlds.game import AGENTS, Actions, GroupResult, GroupResults
from research.errors import UserError
from research.masks import find_mask
from research.rows import Array, Info, Observations, columns, copy_rows, put_rows, take_rows

_OLD_INTERFACE = (
    "The old gym interface had no info from reset, and done in place of terminated and truncated."
)


class GymnasiumGame(ForeignGame):
    # Gymnasium gives all slots the same options.
    takes_options = False

    def __init__(self, envs: VectorEnv, inspector: Inspector | None) -> None:
        super().__init__(envs, envs.single_observation_space, envs.single_action_space, inspector)
        self._mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if self._mode == AutoresetMode.NEXT_STEP:
            self.may_idle = True
            self.idle_reason = "its autoreset_mode is NEXT_STEP, which spends a step on each reset"

    def restart(self, seeds: Mapping[int, int | None], options: Mapping[int, Info]) -> list[GroupResults]:
        observations, info = self._reset(seed=seeds[0])
        return self.opening(self.shown(observations), self._masks(observations, info))

    def advance(self, actions: Mapping[int, Actions]) -> list[GroupResults | None]:
        conversion, chosen = self.conversion.actions, actions[0][AGENTS]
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
        if len(rows := ended.nonzero()[0]):
            self._end_episodes(result, rows, info)
        return [{AGENTS: result}]

    def render(self) -> Array | None:
        return self.envs.render()[0] if self.envs.render_mode == "rgb_array" else None

    def _reset(self, **arguments: Any) -> tuple[Any, Info]:
        return unpacked(self.envs.reset(**arguments), RESET, f"{self.name}.reset", _OLD_INTERFACE)

    def _end_episodes(self, result: GroupResult, rows: Array, info: Info) -> None:
        if self._mode == AutoresetMode.SAME_STEP:
            if "final_obs" not in info:
                raise UserError(f"{self.name} resets in the same step, but gives no info['final_obs'].")
            result.last = {row: self.shown_one(_rows_of(info["final_obs"], row)) for row in rows.tolist()}
            result.metrics = self._metrics(info.get("final_info", {}))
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
        table: dict[str, Any] = {**info, **info.get("metrics", {})}
        return {
            "success" if name == "is_success" else name: np.where(table.get(f"_{name}", True), values, np.nan)
            for name, values in columns(table).items()
            if isinstance(values, np.ndarray) and values.shape == (self.size,) and values.dtype.kind in "fiub"
        }


def _rows_of(batch: Any, rows: Array | int) -> Any:
    """The other rows need hold no observation, and so are never converted."""
    if isinstance(batch, dict):
        return {key: _rows_of(part, rows) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_rows_of(part, rows) for part in batch)
    return batch[rows]
