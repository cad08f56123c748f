"""An ML-Agents trainer config, as of its release 1.0 and later."""

import re
from collections.abc import Mapping
from typing import Any

from research.core.errors import UserError, choose
from research.migrating.mlagents_behaviour import Behaviour, read_behaviour, read_self_play
from research.migrating.settings import Experiment, Settings
from research.wrappers.curriculum.lessons import STEPS

_SAMPLERS = ("constant", "uniform", "gaussian", "multirangeuniform")
# ML-Agents wants a mean above its threshold. At 0, one that merely reaches it would pass with no reward.
_JUST_ABOVE_0 = 1e-9
_LESSONS_DIFFER = (
    "the game restarts with each episode's parameters, whatever require_reset says; a lesson by reward is "
    "passed once the plain mean of its last min_lesson_length episodes reaches the threshold"
)
_REASONS = {
    "keep_checkpoints": "a run keeps its two latest checkpoints and its best",
    "checkpoint_interval": "checkpoints go by train.checkpoint_seconds",
    "even_checkpoints": "checkpoints go by train.checkpoint_seconds",
    "checkpoint_settings": "a run's folder is hydra.run.dir, and resume= continues it",
    "threaded": "the game waits for each update",
    "shared_critic": "the actor and the critic have layers of their own",
    "deterministic": "training samples its actions, and eval.deterministic decides for scores",
    "vis_encode_type": "the discriminator has the policy's encoder",
    "normalize": "the discriminator sees what the policy sees",
    "use_vail": "the discriminator has no bottleneck",
    "init_path": "ML-Agents' weights do not load here",
    "save_replay_buffer": "a checkpoint always holds the replay buffer",
    "initial_elo": "ratings come from tournaments",
    "samples_per_update": "cloning takes up to a rollout's worth of steps",
    "num_epoch": "cloning takes one pass",
    "min_lesson_length": "this lesson goes by steps alone",
    "seed": "samplers are seeded from the run's seed",
}


def read_parameters(given: Settings, steps: Mapping[str, int]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Converts constants, samplers and curricula into `env.parameters` and wrappers.

    `steps` are each behaviour's budget. Each curriculum moves on by itself, so it gets a wrapper of its own.
    """
    parameters = {}
    wrappers = {}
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
    """Converts a constant or a sampler into a value of `env.parameters`."""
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


# Of the game and the engine: their key, and ours under `env`.
_ENV_KEYS = {
    "env_settings": {
        "env_path": "executable",
        "env_args": "arguments",
        "num_areas": "num_areas",
        "timeout_wait": "timeout",
        "max_lifetime_restarts": "relaunches",
    },
    "engine_settings": {name: name for name in ("time_scale", "capture_frame_rate", "quality_level")},
}
_USUAL_QUALITY = 5
_USUAL_PORT = 5005
_USUAL_SIDE = 84


def convert_mlagents(values: dict[Any, Any], only: str | None, n_agents: int) -> Experiment:
    """Converts an ML-Agents trainer config.

    `only` names the one behaviour to train. `n_agents` of each play in one instance of the game.
    """
    given = Settings(values, "")
    env = _game(given)
    sections = _behaviours(given)
    n_rivals = sum("self_play" in section for section in sections.values())
    if only:
        sections = _chosen(given, sections, only)
    versus = _versus(sections, n_rivals)
    n_learning = n_agents * env.get("instances", 1) * _learning_share(versus, len(sections))
    behaviours = {name: read_behaviour(section, n_learning) for name, section in sections.items()}
    first_name, first = next(iter(behaviours.items()))
    steps = {name: behaviour.steps for name, behaviour in behaviours.items()}
    parameters, wrappers = read_parameters(given.section("environment_parameters"), steps)
    if parameters:
        env["parameters"] = parameters
    if first.normalize:
        wrappers["normalize"] = first.normalize | {"gamma": first.algo["gamma"]}

    experiment = Experiment("_".join(behaviours), {"env": env, "vec": {"name": "batched"}})
    experiment.values |= {
        "wrappers": wrappers,
        "algo": first.algo,
        "policy": first.policy,
        "train": {"steps": sum(steps.values()), "log_every": first.log_every},
    }
    if (seed := given.section("env_settings").number("seed", -1)) >= 0:
        experiment.values["seed"] = seed
    if device := given.section("torch_settings").take("device"):
        experiment.values["device"] = device
    given.accept("debug", False)
    if versus:
        experiment.values["versus"] = versus
    if len(behaviours) > 1:
        env["train"] = list(behaviours)
        experiment.values["kinds"] = _kinds(behaviours, experiment.dropped)
    elif versus or only:
        env["train"] = f"{first_name}?team=0" if versus else first_name
    if first.imitation and len(behaviours) == 1:
        experiment.values["imitation"] = first.imitation
    if first.exploration:
        experiment.values["exploration"] = first.exploration
    experiment.dropped += given.left_over(_REASONS)
    experiment.remarks = _remarks(list(behaviours.values()), n_agents)
    if "default_settings" in given and len(given.peek("behaviors") or ()) and not only:
        experiment.remarks.append(
            "Only the behaviours that are named train. List any others under behaviors."
        )
    return experiment


def _game(given: Settings) -> dict[str, Any]:
    launching = given.section("env_settings")
    engine = given.section("engine_settings")
    env: dict[str, Any] = {
        "name": "unity",
        "window": not engine.flag("no_graphics", False),
        "quality_level": _USUAL_QUALITY,
    }
    for name, keys in _ENV_KEYS.items():
        section = given.section(name)
        env |= {ours: section.take(theirs) for theirs, ours in keys.items() if theirs in section}
    port = launching.count("base_port", _USUAL_PORT)
    if "executable" in env:
        env["instances"] = max(1, launching.count("num_envs", 1))
        if port != _USUAL_PORT:  # Otherwise free ones are taken. The editor has its own in both.
            env["port"] = port
    elif launching.count("num_envs", 1) != 1:
        launching.drop("num_envs", "without env_path there is only the editor")
    if "width" in engine or "height" in engine:
        env["resolution"] = [engine.count("width", _USUAL_SIDE), engine.count("height", _USUAL_SIDE)]
    engine.accept("target_frame_rate", -1)
    engine.accept("no_graphics_monitor", False)
    return env


def _behaviours(given: Settings) -> dict[str, Settings]:
    """Each behaviour's settings, over the file's `default_settings`."""
    listed = given.section("behaviors")
    if not (list(listed) or "default_settings" in given):
        raise UserError("behaviors is empty.")
    defaults = _completed(given.take("default_settings")) if "default_settings" in given else {}
    return {
        name: listed.adopt(name, Settings(_merged(defaults, listed.peek(name) or {}), listed.place(name)))
        for name in list(listed) or ["default"]
    }


def _completed(defaults: Any) -> dict[Any, Any]:
    """Fills in `default_settings` as ML-Agents does before it lays a behaviour over them.

    These values then stay.
    """
    given = Settings(defaults, "default_settings")
    filled: dict[str, Any] = {}
    if "reward_signals" not in given:
        filled["reward_signals"] = {"extrinsic": {}}
    if given.peek("trainer_type") != "sac":
        shape = given.section("hyperparameters").take("learning_rate_schedule", "linear")
        filled["hyperparameters"] = {"beta_schedule": shape, "epsilon_schedule": shape}
    return _merged(filled, defaults)


def _merged(defaults: Any, values: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(values, dict)):
        return values
    return defaults | {key: _merged(defaults.get(key), value) for key, value in values.items()}


def _chosen(given: Settings, sections: dict[str, Settings], only: str) -> dict[str, Settings]:
    """The one behaviour that `name=` asks for. Where the file has only defaults, any name takes those."""
    listed = given.section("behaviors")
    if not list(listed):
        return {only: sections["default"]}
    chosen = choose("name", only, list(sections))
    for name in sections.keys() - {chosen}:
        listed.drop(name, f"name={only} was asked for")
    return {chosen: sections[chosen]}


def _versus(sections: dict[str, Settings], n_rivals: int) -> dict[str, Any] | None:
    """The first behaviour's self-play, which all share. `n_rivals` behaviours of the file have some."""
    (first_name, first), *others = sections.items()
    if n_rivals > 1 and not others:
        first.drop("self_play", "the other team is another behaviour, so leave out name=")
        return None
    versus = read_self_play(first.section("self_play")) if "self_play" in first else None
    for _, section in others:
        if versus != (read_self_play(section.section("self_play")) if "self_play" in section else None):
            section.differs("self_play", f"all kinds share what {first_name} has")
    return versus


def _learning_share(versus: dict[str, Any] | None, n_behaviours: int) -> float:
    """The share of a behaviour's agents that learn from an average step."""
    if versus is None:
        return 1.0
    if n_behaviours == 1:
        return 0.5  # One of its two teams.
    together = versus["opponents"].count("current") / len(versus["opponents"])
    return together + (1 - together) / n_behaviours


def _kinds(behaviours: dict[str, Behaviour], dropped: list[str]) -> dict[str, Any]:
    """Makes the section `kinds` of what differs from the first behaviour.

    What cannot differ by kind goes to `dropped`.
    """
    first_name, first = next(iter(behaviours.items()))
    kinds = {}
    for name, behaviour in behaviours.items():
        if (behaviour.algo, behaviour.policy) != (first.algo, first.policy):
            kinds[name] = {"algo": dict(behaviour.algo), "policy": {"memory": None, **behaviour.policy}}
            if behaviour.algo["name"] == first.algo["name"]:
                del kinds[name]["algo"]["name"]  # So that algo=maskable_ppo reaches this kind too.
        if behaviour.imitation:
            dropped.append(f"behaviors.{name}, cloning and GAIL: they need one learner, as with name={name}")
        for part, what in (
            ("steps", "max_steps"),
            ("log_every", "summary_freq"),
            ("normalize", "normalize and strength"),
            ("exploration", "curiosity and rnd"),
        ):
            if getattr(behaviour, part) != getattr(first, part):
                how = "one budget, the sum of theirs" if part == "steps" else f"what {first_name} has"
                dropped.append(f"behaviors.{name}, {what}: all kinds share {how}")
    return kinds


def _remarks(behaviours: list[Behaviour], n_agents: int) -> list[str]:
    remarks = [
        f"Updates are timed for {n_agents} agents of a behaviour in one instance, all teams together. "
        "If yours differ, convert with agents=N.",
        "A Buffer Sensor, if there is one, gets an attention encoder that is not ML-Agents'.",
    ]
    algorithms = {behaviour.algo["name"] for behaviour in behaviours}
    if "ppo" in algorithms:
        remarks.append("If the game masks actions, add algo=maskable_ppo.")
    if "sac" in algorithms:
        remarks.append("SAC needs some continuous action here. For choices alone, convert a PPO config.")
    return remarks
