"""The gym-pcgrl package or a fork of it, on the old `gym` interface."""

from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from research.backends.shared.backend import ENV_WRAPPERS, SingleBackend
from research.core.contract import ResetResult
from research.core.errors import UserError, import_named, suggest
from research.core.options import Count, Defines, Fraction, OneOrMore, option
from research.core.rows import Info

NEEDS = "It needs gym==0.23.1 and numpy==2.2.6, and its checkout in import_paths=[...]."


@dataclass(frozen=True)
class Options(SingleBackend):
    package: str = option("The module that registers the environments")
    problem: str = option("A problem that the package has")
    representation: str = option("A representation that the package has", defines=Defines.METHOD)
    width: Count | None = option("Columns of the map; null takes the problem's own")
    height: Count | None = option("Rows of the map; null takes the problem's own")
    change_percentage: Fraction = option("The budget of changes, as a fraction of the cells")
    parameters: dict[str, Any] = option("Further arguments for its adjust_param")
    crop_size: Count | None = option(
        "Side of the window around the cursor; null takes twice the map's longer side", defines=Defines.METHOD
    )
    wrappers: Annotated[list[Any], OneOrMore] = option(ENV_WRAPPERS)

    def make_single(self) -> gymnasium.Env:
        try:
            gym = import_module("gym")
            import_named("env.package", self.package)
        except (ImportError, UserError) as error:
            raise UserError(f"env=gym_pcgrl cannot start: {str(error).splitlines()[0]}\n{NEEDS}") from None
        known = {name.lower(): name for name in getattr(gym.envs.registry, "env_specs", gym.envs.registry)}
        if (wanted := f"{self.problem}-{self.representation}-v0".lower()) not in known:
            raise UserError(f"{self.package} has no {wanted}. {suggest(wanted, known)}")
        env = gym.make(known[wanted]).unwrapped
        size = {name: side for name in ("width", "height") if (side := getattr(self, name))}
        # It works out the budget before it takes the size, so the budget has to come second.
        env.adjust_param(**size, **self.parameters)
        env.adjust_param(change_percentage=self.change_percentage)
        return OldPcgrl(env, self.crop_size)


class OldPcgrl(gymnasium.Env):
    """A gym-pcgrl environment as Gymnasium's, with the published observation. Its step limit truncates."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}  # type: ignore[misc]
    render_mode = "rgb_array"

    def __init__(self, env: Any, crop_size: int | None) -> None:
        self._env = env
        self._tiles = env.get_num_tiles()
        self._height, self._width = shape = env.observation_space["map"].shape
        self._window = (crop_size or 2 * max(shape)) if "pos" in env.observation_space.spaces else None
        image = (self._window, self._window) if self._window else shape
        self.observation_space = spaces.Box(0, 1, (*image, 1 if self._tiles == 2 else self._tiles), np.uint8)
        if not self._window:
            self.action_space = spaces.Discrete(self._height * self._width * self._tiles)
        elif hasattr(env.action_space, "nvec"):
            self.action_space = spaces.MultiDiscrete(env.action_space.nvec)
        else:
            self.action_space = spaces.Discrete(env.action_space.n)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        if seed is not None:
            self._env.seed(seed)
        return self._image(self._env.reset()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if not self._window:
            y, x, tile = np.unravel_index(action, (self._height, self._width, self._tiles))
            action = [x, y, tile]
        observation, reward, done, info = self._env.step(action)
        budget_left = info.get("changes", 0) < info.get("max_changes", np.inf)
        timed_out = bool(
            done and budget_left and info.get("iterations", 0) >= info.get("max_iterations", np.inf)
        )
        metrics = {
            name: float(value)
            for name, value in info.items()
            if isinstance(value, int | float | np.number) and not name.startswith("max_")
        }
        return (
            self._image(observation),
            float(reward),
            bool(done) and not timed_out,
            timed_out,
            {**info, "metrics": metrics},
        )

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self if hasattr(self, name) else self._env, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Callbacks mean the package's environment, which this one only translates."""
        if force or hasattr(self._env, name):
            setattr(self._env, name, value)
            return True
        return False

    def render(self) -> Any:
        return np.asarray(self._env.render("rgb_array"))

    def close(self) -> None:
        self._env.close()

    def _image(self, observation: Info) -> Any:
        tiles = observation["map"]
        if self._window:
            x, y = map(int, observation["pos"])
            padded = np.pad(tiles, self._window // 2, constant_values=self._env.get_border_tile())
            tiles = padded[y : y + self._window, x : x + self._window]
        return (
            tiles[..., None].astype(np.uint8)
            if self._tiles == 2
            else np.eye(self._tiles, dtype=np.uint8)[tiles]
        )
