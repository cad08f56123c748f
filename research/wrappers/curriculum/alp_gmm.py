"""Lets one ALP-GMM teacher choose the tasks of all slots."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from gymnasium.vector import VectorEnv
from pydantic import Field

from research.core.contract import Drawing, ResetResult, State, StepResult, Wrapper, games_over, new_games
from research.core.errors import RunError, suggest
from research.core.options import Count, Fraction, Whole, option
from research.core.reset_options import reset_slots, slots_given, with_defaults
from research.core.rows import Array, Info, numeric_columns
from research.wrappers.curriculum import uniform_targets
from research.wrappers.curriculum.task_box import TaskBox, TaskOptions
from research.wrappers.curriculum.teacher import MAX_COMPONENTS, Teacher


@dataclass(frozen=True)
class Options(TaskOptions):
    score: str | None = option(
        "What an episode is judged by: return, return_per_step, or one of its metrics. "
        "null takes closeness under conditional_reward, and else return_per_step"
    )
    refit_every: Count = option("The fewest episodes between two fits")
    refit_steps: Whole = option(
        "The fewest steps between two fits, which bounds their cost; the reference's is 0"
    )
    fit_size: Annotated[Count, Field(ge=MAX_COMPONENTS, le=5000)] = option(
        "How many of the latest episodes a fit sees"
    )
    history: Count | None = option(
        "Episodes kept to measure progress against; null keeps all, as the reference does"
    )
    uniform_share: Fraction = option("The share of tasks that are drawn uniformly")
    rescale: bool = option(
        "Give each side of the box, and the progress, the same weight; the reference does not"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return AlpGmm(env, self)


class AlpGmm(Wrapper):
    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self.box = TaskBox(env, options, "alp_gmm")
        self.traits = self.box.traits
        self.teacher = Teacher(
            self.box.low,
            self.box.high,
            options.fit_size,
            options.history,
            options.uniform_share,
            options.rescale,
        )
        self._options = options
        self._tasks = np.zeros((self.num_envs, len(self.box.names)))
        self._returns = np.zeros(self.num_envs)
        self._lengths = np.zeros(self.num_envs, np.int64)
        self._steps_since_fit = 0
        self._last_info: Info = {}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        options = options or {}
        if "reset_mask" in options:  # A game keeps its task over a lost life.
            slots = new_games(self._last_info, slots)
        if seed is not None:
            self.teacher.seed(seed)
        self._tasks[slots] = self.box.settled(self.teacher.draw(len(slots)))
        for column, name in enumerate(self.box.names):
            if name in options:  # What the caller asks for comes first.
                given = slots_given(options, name, slots)
                self._tasks[given, column] = np.asarray(options[name])[given]
        self._returns[slots] = self._lengths[slots] = 0
        observations, info = self.env.reset(
            seed=seed, options=with_defaults(options, self.box.as_options(self._tasks))
        )
        if "task" in info:  # Agents that share a game share one of their tasks.
            self._tasks[slots] = np.column_stack([info["task"][name][slots] for name in self.box.names])
        return observations, info

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._returns += info.get("raw_reward", rewards)
        self._lengths += info.get("active", 1)
        self._steps_since_fit += int(info["active"].sum()) if "active" in info else self.num_envs
        self._last_info = info
        had_episode = info.get("active", True) | info.get("unplayed", False)
        if len(slots := np.flatnonzero(games_over(terminated | truncated, info) & had_episode)):
            self.teacher.report(self._tasks[slots], self._scores(slots, info))
            enough_episodes = self.teacher.reports_since_fit >= self._options.refit_every
            if enough_episodes and self._steps_since_fit >= self._options.refit_steps:
                self.teacher.fit()
                self._steps_since_fit = 0
        return observations, rewards, terminated, truncated, info

    def for_evaluation(self) -> VectorEnv:
        options = self._options
        uniform = uniform_targets.Options(
            options.box, options.whole_numbers, redraw_chance=0, format_1=options.format_1
        )
        return uniform.wrap(self.env)

    def pictures(self) -> dict[str, Drawing]:
        from research.wrappers.curriculum.teacher import save_curriculum

        return {"curriculum": partial(save_curriculum, self.teacher, self.box.names)}

    def get_state(self) -> State:
        return {
            "teacher": self.teacher.get_state(),
            "episodes": (self._tasks.copy(), self._returns.copy(), self._lengths.copy()),
            "steps_since_fit": self._steps_since_fit,
        }

    def set_state(self, state: State) -> None:
        self.teacher.set_state(state["teacher"])
        self._tasks[:], self._returns[:], self._lengths[:] = state["episodes"]
        self._steps_since_fit = state["steps_since_fit"]

    def _scores(self, slots: Array, info: Info) -> Array:
        scores = {
            **numeric_columns(info.get("metrics", {})),
            "return": self._returns,
            "return_per_step": self._returns / np.maximum(self._lengths, 1),
        }
        name = self._options.score or (self.traits.tasks and self.traits.tasks.score) or "return_per_step"
        if name not in scores:
            raise RunError(f"wrappers.alp_gmm.score: episodes have no {name!r}. {suggest(name, scores)}")
        if np.isnan(values := scores[name][slots].astype(float)).any():
            raise RunError(f"wrappers.alp_gmm.score: an episode ended without a number as its {name!r}.")
        return values
