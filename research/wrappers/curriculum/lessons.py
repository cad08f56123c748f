"""Sets the game's parameters lesson by lesson, and moves on when a lesson's score is reached."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, floor, isfinite, isnan, nan
from statistics import fmean
from typing import Annotated, Any

import numpy as np
from gymnasium.vector import VectorEnv
from pydantic import AfterValidator, Field, with_config

from research.core.contract import (
    ResetResult,
    State,
    StepResult,
    Wrapper,
    WrapperOptions,
    game_steps,
    new_games,
)
from research.core.errors import UserError, choose, suggest
from research.core.options import Count, Real, Text, option
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info
from research.core.traits import TaskSpace, checked_target
from research.wrappers.curriculum.task_box import EpisodeDraws, reset_with_tasks, traits_with_teacher
from research.wrappers.render_monitor import episode_metrics

# The score of a lesson that ends after so many steps of training, however well it goes.
STEPS = "steps"
MAX_EPISODES = 100_000
WHERE = "wrappers.lessons"
# A game may report a score in only some of its episodes, so it gets this many to show them all.
EPISODES_TO_SHOW_SCORES = 20


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and isfinite(value)


def _value_or_range(value: Any) -> Any:
    if isinstance(value, bool | str) or _is_number(value):
        return value
    if not (isinstance(value, list | tuple) and len(value) == 2 and all(map(_is_number, value))):
        raise ValueError("It should be one value, or [low, high]")
    if value[0] > value[1]:
        raise ValueError("It falls. Put the lower end first")
    return list(value)


@with_config(extra="forbid")
@dataclass(frozen=True)
class Lesson:
    parameters: dict[str, Annotated[Any, AfterValidator(_value_or_range)]] = field(default_factory=dict)
    name: Text | None = None
    # It is passed when the mean `score` of its latest `episodes` is `reach` or more.
    score: str = "return"
    reach: Real | None = None
    episodes: Annotated[Count, Field(le=MAX_EPISODES)] = 100


def parameters_by_lesson(lessons: Sequence[Lesson]) -> list[dict[str, Any]]:
    """Each lesson's parameters. A lesson keeps what it leaves out from the one before."""
    tables = [lessons[0].parameters]
    for number, lesson in enumerate(lessons[1:], start=2):
        for name in lesson.parameters.keys() - tables[0].keys():
            raise UserError(f"wrappers.lessons: lesson {number} sets {name}, so the first has to set it too.")
        tables.append(tables[-1] | lesson.parameters)
    return tables


@dataclass(frozen=True)
class Options(WrapperOptions):
    stages: Annotated[list[Lesson], Field(max_length=1000)] = option(
        "The lessons in order, each with parameters, a value to reach, and maybe a name, score and episodes"
    )
    whole_numbers: bool = option("Draw only whole numbers from a range")
    evaluate: Text | None = option(
        "The lesson that evaluation plays, by its name or its number from 1; null takes the last"
    )

    def __post_init__(self) -> None:
        for number, lesson in enumerate(self.stages[:-1], start=1):
            if lesson.reach is None:
                raise UserError(f"{WHERE}: lesson {number} would never end. Give it a value to reach.")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return Lessons(env, self)

    def evaluated_index(self) -> int:
        if self.evaluate is None:
            return len(self.stages) - 1
        indices = {str(index + 1): index for index in range(len(self.stages))}
        indices |= {lesson.name: index for index, lesson in enumerate(self.stages) if lesson.name}
        return indices[choose(f"{WHERE}.evaluate", self.evaluate, indices)]


class Lessons(Wrapper):
    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        if not options.stages or not options.stages[0].parameters:
            raise UserError(
                f"{WHERE}.stages needs lessons with parameters, as in "
                "[{parameters: {size: 3}, reach: 0.8}, {parameters: {size: [3, 9]}}]."
            )
        self.traits = traits_with_teacher(env, WHERE)
        self._options = options
        self._lessons = options.stages
        self._parameters = [
            _checked(given, self.traits.tasks, options) for given in parameters_by_lesson(options.stages)
        ]
        self._evaluated = options.evaluated_index()
        self._draws = EpisodeDraws(self.num_envs)
        self._n_passed = self._steps = self._n_episodes = 0
        # Those of the present lesson's latest episodes.
        self._scores: deque[float] = deque(maxlen=self._lessons[0].episodes)
        self._score_names = dict.fromkeys([STEPS])
        self._returns = np.zeros(self.num_envs)
        # Of each slot's episode: its length, and how many lessons were passed when it began.
        self._lengths, self._begun_in = np.zeros((2, self.num_envs), np.int64)
        self._last_info: Info = {}
        # How many of the latest episodes, without a break, were of the last lesson.
        self._n_in_last_lesson = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        if "reset_mask" in (options or {}):
            slots = new_games(self._last_info, slots)
            # Episodes count here, since a wrapper further out may have cut them off.
            had_episode = (self._lengths > 0) | self._last_info.get("unplayed", False)
            if self.training:
                self._count_episodes(slots[had_episode[slots]])
        self._returns[slots] = self._lengths[slots] = 0
        self._begun_in[slots] = self._n_passed
        self._draws.begin_episodes(slots, seed)
        return reset_with_tasks(self, self._tasks(slots), seed, options)

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._returns += info.get("raw_reward", rewards)
        self._lengths += game_steps(info)
        self._steps += int(info["active"].sum()) if "active" in info else self.num_envs
        self._last_info = info
        return observations, rewards, terminated, truncated, info

    def n_ranked_episodes(self) -> float:
        return self._n_in_last_lesson

    def logged(self) -> dict[str, float]:
        return {"lesson": self._index + 1, "passed": self._n_passed}

    def get_state(self) -> State:
        return {
            "counts": (self._n_passed, self._steps, self._n_episodes),
            "scores": list(self._scores),
            "score_names": list(self._score_names),
            "episodes": (self._returns.copy(), self._lengths.copy(), self._begun_in.copy()),
            "in_last_lesson": self._n_in_last_lesson,
            "draws": self._draws.get_state(),
        }

    def set_state(self, state: State) -> None:
        self._n_passed, self._steps, self._n_episodes = state["counts"]
        self._scores = deque(state["scores"], self._lessons[self._index].episodes)
        self._score_names = dict.fromkeys(state["score_names"])
        self._returns[:], self._lengths[:], self._begun_in[:] = state["episodes"]
        self._n_in_last_lesson = state.get("in_last_lesson", 0)  # Formats 1 and 2 did not count them.
        self._draws.set_state(state["draws"])

    @property
    def _index(self) -> int:
        """The index of the lesson in which episodes begin now."""
        return min(self._n_passed, len(self._lessons) - 1) if self.training else self._evaluated

    def _tasks(self, slots: Array) -> Info:
        tasks = {}
        for name, value in self._parameters[self._index].items():
            if not isinstance(value, list):
                tasks[name] = np.full(self.num_envs, value)
                continue
            low, high = value
            draws = np.zeros(self.num_envs)
            draws[slots] = self._draws.uniform(slots, 1)[:, 0]
            if self._options.whole_numbers:
                tasks[name] = low + (draws * (high - low + 1)).astype(int)
            else:
                tasks[name] = low + draws * (high - low)
        return tasks

    def _count_episodes(self, slots: Array) -> None:
        all_in_last_lesson = (self._begun_in[slots] >= len(self._lessons) - 1).all()
        self._n_in_last_lesson = self._n_in_last_lesson + len(slots) if all_in_last_lesson else 0
        if not len(slots) or self._n_passed == len(self._lessons):
            return
        scores = {"return": self._returns, "length": self._lengths, **episode_metrics(self._last_info)}
        self._require_known_scores(scores, len(slots))
        lesson = self._lessons[self._index]
        values = scores.get(lesson.score, np.full(self.num_envs, nan))
        scores = values[slots[self._begun_in[slots] == self._n_passed]].astype(float).tolist()
        self._scores.extend(value for value in scores if not isnan(value))
        if self._is_passed(lesson):
            self._n_passed += 1
            self._scores = deque(maxlen=self._lessons[self._index].episodes)
            name = f" ({lesson.name})" if lesson.name else ""
            print(f"Passed lesson {self._n_passed}{name} of {len(self._lessons)} at step {self._steps:,}.")

    def _is_passed(self, lesson: Lesson) -> bool:
        if lesson.reach is None:
            return False
        if lesson.score == STEPS:
            return self._steps >= lesson.reach
        return len(self._scores) == lesson.episodes and fmean(self._scores) >= lesson.reach

    def _require_known_scores(self, scores: Info, n_episodes: int) -> None:
        """Refuses an unknown score, in later lessons too, so that a run does not fail after hours."""
        self._score_names |= dict.fromkeys(scores)
        self._n_episodes += n_episodes
        if self._n_episodes < EPISODES_TO_SHOW_SCORES:
            return
        for number, lesson in enumerate(self._lessons, start=1):
            if lesson.score not in self._score_names:
                raise UserError(
                    f"{WHERE}: lesson {number} goes by {lesson.score!r}, which the game's episodes do not "
                    f"have. {suggest(lesson.score, self._score_names)}"
                )


def _checked(parameters: dict[str, Any], known: TaskSpace | None, options: Options) -> dict[str, Any]:
    """Parameters under the game's names for them, with whole ends where only such numbers are drawn."""
    if known is not None and not known.limits:
        raise UserError(f"{WHERE}: the game takes no {next(iter(parameters))}. {known.advice}")
    checked = {}
    for name, value in parameters.items():
        if known is not None and isinstance(value, str):
            raise UserError(f"{WHERE}: {name}={value} should be a number, or [low, high].")
        if known is not None:
            name = checked_target(known.limits, f"{WHERE}.parameters", name, value)
        if options.whole_numbers and isinstance(value, list):
            if ceil(value[0]) > floor(value[1]):
                raise UserError(f"{WHERE}: {name}={value} holds no whole number.")
            value = [ceil(value[0]), floor(value[1])]
        checked[name] = value
    return checked
