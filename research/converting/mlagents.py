"""An ML-Agents trainer config, as of its release 1.0 and later."""

from typing import Any

from research.converting.mlagents_behaviour import Behaviour, read_behaviour
from research.converting.mlagents_parameters import read_parameters
from research.converting.settings import Experiment, Settings
from research.errors import UserError, choose

_REASONS = {
    "time_horizon": "returns are bootstrapped where a rollout ends",
    "keep_checkpoints": "a run keeps its two latest checkpoints and its best",
    "checkpoint_interval": "checkpoints go by train.checkpoint_seconds",
    "vis_encode_type": "a camera gets SB3's CNN",
    "normalize": "the discriminator sees what the policy sees",
    "curiosity": "there is no curiosity reward",
    "rnd": "there is no curiosity reward",
    "init_path": "ML-Agents' weights do not load here",
    "init_entcoef": "the temperature is learned from 1",
    "save_replay_buffer": "a checkpoint always holds the replay buffer",
    "team_change": "several kinds learn at once, and one behaviour plays both teams",
    "swap_steps": "the opponent is drawn anew for each rollout",
    "initial_elo": "ratings come from tournaments",
    "samples_per_update": "cloning takes up to a rollout's worth of steps",
    "signal_smoothing": "a lesson goes by the plain mean of its latest episodes",
    "min_lesson_length": "this lesson goes by steps",
    "require_reset": "the game restarts whenever it gets parameters",
}
# Of the game and the engine: their key, and ours under `env`.
_ENV_KEYS = {
    "env_settings": {"env_path": "executable", "env_args": "arguments", "num_areas": "num_areas"},
    "engine_settings": {name: name for name in ("time_scale", "capture_frame_rate", "quality_level")},
}


def convert_mlagents(values: dict[Any, Any], only: str | None, n_agents: int) -> Experiment:
    """`only` names the one behaviour to train. `n_agents` of each play in one instance of the game."""
    given = Settings(values, "")
    env = _game(given)
    n_agents *= env.get("instances", 1)
    sections = _behaviours(given, only)
    behaviours = {name: read_behaviour(section, n_agents) for name, section in sections.items()}
    first_name, first = next(iter(behaviours.items()))
    steps = {name: behaviour.steps for name, behaviour in behaviours.items()}
    parameters, lessons = read_parameters(given.section("environment_parameters"), steps)
    if parameters:
        env["parameters"] = parameters

    experiment = Experiment("_".join(behaviours), {"env": env, "vec": {"name": "batched"}})
    experiment.values |= {
        "wrappers": lessons | ({"normalize": first.normalize} if first.normalize else {}),
        "algo": first.algo,
        "policy": first.policy,
        "train": {"steps": sum(steps.values()), "log_every": first.log_every},
    }
    if (seed := given.section("env_settings").number("seed", -1)) >= 0:
        experiment.values["seed"] = seed
    if first.versus:
        experiment.values["versus"] = first.versus
    if len(behaviours) > 1:
        env["train"] = list(behaviours)
        experiment.values["kinds"] = _kinds(behaviours, experiment.dropped)
    elif first.versus or only:
        env["train"] = f"{first_name}?team=0" if first.versus else first_name
    if first.imitation and len(behaviours) == 1:
        experiment.values["imitation"] = first.imitation
    experiment.dropped += given.left_over(_REASONS)
    experiment.remarks = _remarks(list(behaviours.values()), n_agents)
    return experiment


def _game(given: Settings) -> dict[str, Any]:
    env: dict[str, Any] = {"name": "unity"}
    for name, keys in _ENV_KEYS.items():
        section = given.section(name)
        env |= {ours: section.take(theirs) for theirs, ours in keys.items() if theirs in section}
    launching, engine = given.section("env_settings"), given.section("engine_settings")
    if "executable" in env:
        env["instances"] = max(1, launching.count("num_envs", 1))
    else:
        launching.drop("num_envs", "without env_path there is only the editor")
    if "no_graphics" in engine:
        env["window"] = not engine.flag("no_graphics", False)
    if "width" in engine or "height" in engine:
        env["resolution"] = [engine.count("width", 84), engine.count("height", 84)]
    return env


def _behaviours(given: Settings, only: str | None) -> dict[str, Settings]:
    """Each over the file's `default_settings`."""
    listed, defaults = given.section("behaviors"), given.take("default_settings", {})
    names = list(listed)
    if only:
        names = [choose("name", only, names) if names else only]
    for name in listed:
        if name not in names:
            listed.drop(name, f"name={only} was asked for")
    if not (names or defaults):
        raise UserError("behaviors is empty.")
    return {
        name: listed.adopt(name, Settings(_merged(defaults, listed.peek(name) or {}), listed.place(name)))
        for name in names or ["default"]
    }


def _merged(defaults: Any, own: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(own, dict)):
        return own
    return defaults | {key: _merged(defaults.get(key), value) for key, value in own.items()}


def _kinds(behaviours: dict[str, Behaviour], dropped: list[str]) -> dict[str, Any]:
    """What differs from the first behaviour. What cannot differ by kind goes to `dropped`."""
    (first_name, first), kinds = next(iter(behaviours.items())), {}
    for name, own in behaviours.items():
        if (own.algo, own.policy) != (first.algo, first.policy):
            kinds[name] = {"algo": own.algo, "policy": {"memory": None, **own.policy}}
        if own.imitation:
            dropped.append(f"behaviors.{name}, cloning and GAIL: they need one learner, as with name={name}")
        for part, what in (
            ("steps", "max_steps"),
            ("log_every", "summary_freq"),
            ("normalize", "normalize and strength"),
            ("versus", "self_play"),
        ):
            if getattr(own, part) != getattr(first, part):
                how = "one budget, the sum of theirs" if part == "steps" else f"what {first_name} has"
                dropped.append(f"behaviors.{name}, {what}: all kinds share {how}")
    return kinds


def _remarks(behaviours: list[Behaviour], n_agents: int) -> list[str]:
    remarks = [f"The rhythm of updates is that of {n_agents} agents. If yours differ, convert with agents=N."]
    algorithms = {behaviour.algo["name"] for behaviour in behaviours}
    if "ppo" in algorithms:
        remarks.append("If the game masks actions, add algo=maskable_ppo.")
    if "sac" in algorithms:
        remarks.append("SAC needs some continuous action here. For choices alone, convert a PPO config.")
    return remarks
