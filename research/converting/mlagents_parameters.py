"""ML-Agents' environment parameters: constants, samplers and curricula."""

import re
from collections.abc import Mapping
from typing import Any

from research.converting.settings import Settings
from research.wrappers.curriculum.lesson import STEPS

_SAMPLERS = ("constant", "uniform", "gaussian", "multirangeuniform")
# ML-Agents wants a mean above its threshold. At 0, one that merely reaches it would pass with no reward.
_JUST_ABOVE_0 = 1e-9
_LESSONS_DIFFER = (
    "the game restarts with each episode's parameters, whatever require_reset says; a lesson by reward is "
    "passed once the plain mean of its last min_lesson_length episodes reaches the threshold"
)


def read_parameters(given: Settings, steps: Mapping[str, int]) -> tuple[dict[str, Any], dict[str, Any]]:
    """`env.parameters`, and the wrappers. `steps` are each behaviour's budget.

    Each curriculum moves on by itself, so it gets a wrapper of its own.
    """
    parameters, wrappers = {}, {}
    for name in given:
        if isinstance(given.peek(name), dict) and "curriculum" in given.section(name):
            lessons = given.section(name).sections("curriculum")
            lessons[-1].take("completion_criteria")  # ML-Agents ignores the last lesson's too.
            if len(lessons) == 1:  # As ML-Agents writes a plain parameter into a run's configuration.yaml.
                lessons[0].take("name")
                parameters[name] = _sampler(lessons[0], "value")
                continue
            given.section(name).differs("curriculum", _LESSONS_DIFFER)
            label = "lessons_" + re.sub(r"\W", "_", name)
            stages = [_lesson(lesson, name, steps, is_last=lesson is lessons[-1]) for lesson in lessons]
            wrappers[label] = {"name": "lessons", "stages": stages}
        else:
            parameters[name] = _sampler(given, name)
    if len(wrappers) == 1:
        wrappers = {"lessons": next(iter(wrappers.values()))}
    return parameters, wrappers


def _sampler(given: Settings, key: str) -> Any:
    """In the form of `env.parameters`."""
    if not isinstance(given.peek(key), dict):
        return given.number(key)
    sampler = given.section(key)
    values = sampler.section("sampler_parameters")
    values.accept("seed", -1)
    match sampler.choice("sampler_type", "constant", _SAMPLERS):
        case "uniform":
            return {"uniform": [values.number("min_value", 0.0), values.number("max_value", 1.0)]}
        case "gaussian":
            return {"gaussian": [values.number("mean", 1.0), values.number("st_dev", 1.0)]}
        case "multirangeuniform":
            return {"ranges": values.take("intervals", [[0.0, 1.0]])}
    return values.number("value", 0.0)


def _lesson(given: Settings, parameter: str, steps: Mapping[str, int], *, is_last: bool) -> dict[str, Any]:
    lesson = {"name": given.take("name"), "parameters": {parameter: _value_or_range(given)}}
    if is_last:
        return lesson
    criteria = given.section("completion_criteria")
    first_behaviour, budget = next(iter(steps.items()))
    if criteria.take("behavior", first_behaviour) != first_behaviour:
        criteria.drop("behavior", f"lessons go by the first kind that is trained, {first_behaviour}")
    criteria.take("require_reset")
    criteria.take("signal_smoothing")
    threshold = criteria.number("threshold", 0.0)
    if criteria.choice("measure", "reward", ("reward", "progress")) == "reward":
        episodes = max(1, criteria.count("min_lesson_length", 0))
        return lesson | {"reach": threshold or _JUST_ABOVE_0, "episodes": episodes}
    criteria.accept("min_lesson_length", 0)
    return lesson | {"score": STEPS, "reach": round(threshold * budget)}


def _value_or_range(lesson: Settings) -> Any:
    match _sampler(lesson, "value"):
        case {"uniform": ends}:
            return ends
        case {"gaussian": [mean, deviation]}:
            ends = [mean - 3**0.5 * deviation, mean + 3**0.5 * deviation]
            lesson.drop("value", "a lesson draws uniformly, here with the same mean and deviation")
            return ends
        case {"ranges": [[low, _], *_] as ranges} if isinstance(ranges[-1], list) and ranges[-1]:
            lesson.drop(
                "value", "a lesson draws from one range, here from the first's start to the last's end"
            )
            return [low, ranges[-1][-1]]
        case value:
            return value
