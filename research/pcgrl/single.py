"""One level design environment with Gymnasium's ordinary interface: a batch of one."""

from typing import Any, ClassVar

import numpy as np

from research.core.contract import DescribedEnv, ResetResult, State
from research.core.rows import Info, Observations, columns, take_rows
from research.pcgrl.rules import make_rules
from research.pcgrl.style.batch import make_batch


def _of_the_batch(name: str) -> Any:
    """An attribute that is the batch's, so that a callback which sets it reaches the game."""
    return property(
        lambda env: getattr(env._batch, name), lambda env, value: setattr(env._batch, name, value)
    )


class PcgrlEnv(DescribedEnv):
    """One level design environment. It takes the options of `env=pcgrl`."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 12}  # type: ignore[misc]
    max_changes = _of_the_batch("max_changes")
    max_iterations = _of_the_batch("max_iterations")
    steps_per_cell = _of_the_batch("steps_per_cell")

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self._batch = make_batch(make_rules(**options), n_envs=1)
        self.render_mode = render_mode
        self.traits = self._batch.traits
        self.observation_space = self._batch.single_observation_space
        self.action_space = self._batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        super().reset(seed=seed)
        observations, info = self._batch.reset(
            seed=None if seed is None else [seed % 2**64],
            options={name: [value] for name, value in (options or {}).items()},
        )
        return take_rows(observations, 0), _first_row(info)

    def step(self, action: Any) -> tuple[Observations, float, bool, bool, Info]:
        observations, rewards, terminated, truncated, info = self._batch.step(np.asarray(action)[None])
        return (
            take_rows(observations, 0),
            rewards.item(),
            terminated.item(),
            truncated.item(),
            _first_row(info),
        )

    def render(self) -> Any:
        return self._batch.render_slot(0) if self.render_mode == "rgb_array" else None

    def get_state(self) -> State | None:
        return self._batch.get_state()

    def set_state(self, state: State) -> None:
        self._batch.set_state(state)

    def close(self) -> None:
        self._batch.close()


def _first_row(info: Info) -> Info:
    metrics = {name: values.item() for name, values in columns(info["metrics"]).items()}
    return {"map": info["map"][0], "metrics": metrics}
