"""One level design environment with Gymnasium's ordinary interface: a batch of one."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from research.contract import Info, Observations, ResetResult, State, columns, take_rows
from research.pcgrl.engine import Engine
from research.pcgrl.rules import make_rules


class PcgrlEnv(gymnasium.Env):
    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 12}  # type: ignore[misc]

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self._engine = Engine(make_rules(**options), n_envs=1)
        self.render_mode = render_mode
        self.metadata = {k: v for k, v in self._engine.metadata.items() if k != "autoreset_mode"}  # type: ignore[misc]
        self.observation_space = self._engine.single_observation_space
        self.action_space = self._engine.single_action_space
        self.max_changes, self.max_iterations = self._engine.max_changes, self._engine.max_iterations

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        super().reset(seed=seed)
        observations, info = self._engine.reset(
            seed=None if seed is None else [seed % 2**64],
            options={name: [value] for name, value in (options or {}).items()},
        )
        return take_rows(observations, 0), _first_row(info)

    def step(self, action: Any) -> tuple[Observations, float, bool, bool, Info]:
        observations, rewards, terminated, truncated, info = self._engine.step(np.asarray(action)[None])
        return (
            take_rows(observations, 0),
            rewards.item(),
            terminated.item(),
            truncated.item(),
            _first_row(info),
        )

    def render(self) -> Any:
        return self._engine.render_slot(0) if self.render_mode == "rgb_array" else None

    def get_state(self) -> State | None:
        return self._engine.get_state()

    def set_state(self, state: State) -> None:
        self._engine.set_state(state)

    def close(self) -> None:
        self._engine.close()


def _first_row(info: Info) -> Info:
    metrics = {name: values.item() for name, values in columns(info["metrics"]).items()}
    return {"map": info["map"][0], "metrics": metrics}
