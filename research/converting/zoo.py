"""One entry of RL Zoo's hyperparameters. What it leaves out takes SB3's default, as it does there."""

import re
from inspect import signature
from pkgutil import resolve_name
from typing import Any

from research.config.schemas import algo
from research.converting.literals import Code, is_plain, read_literal
from research.converting.settings import Experiment, Settings
from research.errors import UserError
from research.options import option_names

# SB3's network for each algorithm.
NETWORKS = {
    "ppo": ([64, 64], "tanh"),
    "a2c": ([64, 64], "tanh"),
    "dqn": ([64, 64], "relu"),
    "qrdqn": ([64, 64], "relu"),
    "sac": ([256, 256], "relu"),
    "tqc": ([256, 256], "relu"),
    "td3": ([400, 300], "relu"),
}
# The Zoo imports these by itself. Here the id names its module.
_MODULES = {
    r"^MiniGrid-": "minigrid",
    r"Bullet\w*Env-": "pybullet_envs_gymnasium",
    r"^Fetch": "gymnasium_robotics",
}
_ENTRIES_FOR_MANY = ("default", "atari")
_REASONS = {
    "replay_buffer_class": "the replay buffer is SB3's plain one",
    "replay_buffer_kwargs": "the replay buffer is SB3's plain one",
    "callback": "list it under callbacks, as docs/extending.md shows",
}


def convert_zoo(entry: Settings, name: str, algorithm: str) -> Experiment:
    experiment = Experiment(f"{algorithm}_{name}", {})
    network = _literal_section(entry, "policy_kwargs")
    options = _algorithm(entry, network, algorithm)
    experiment.values = {
        "env": _game(entry, name, experiment.remarks),
        "vec": {"name": "dummy", "n_envs": entry.count("n_envs", 1)},
        "wrappers": _wrappers(entry, options["gamma"]),
        "algo": options,
        "policy": _policy(entry, network, algorithm),
        "train": {"steps": entry.count("n_timesteps")},
    }
    experiment.dropped = list(entry.left_over(_REASONS))
    return experiment


def _literal_section(entry: Settings, key: str) -> Settings:
    given = entry.peek(key)
    values = read_literal(given) if isinstance(given, str) else given
    if isinstance(values, Code):
        entry.drop(key, "it is code, and not plain values")
        values = None
    return entry.adopt(key, Settings(values, entry.place(key)))


def _game(entry: Settings, name: str, remarks: list[str]) -> dict[str, Any]:
    game: dict[str, Any] = {"name": "gymnasium"}
    if name in _ENTRIES_FOR_MANY:
        game["id"] = "ale_py:PongNoFrameskip-v4" if name == "atari" else "Pendulum-v1"
        remarks.append(f"This entry is for many games. Set env.id to yours, in place of {game['id']}.")
    else:
        module = next((module for pattern, module in _MODULES.items() if re.search(pattern, name)), None)
        game["id"] = f"{module}:{name}" if module else name
    arguments = _literal_section(entry, "env_kwargs")
    if plain := {key: arguments.take(key) for key in arguments if is_plain(arguments.peek(key))}:
        game["kwargs"] = plain
    if "env_wrapper" in entry:
        listed = entry.take("env_wrapper")
        game["wrappers"] = [
            _game_wrapper(entry, own) for own in (listed if isinstance(listed, list) else [listed])
        ]
        packages = {wrapper["_target_"].partition(".")[0] for wrapper in game["wrappers"]}
        if foreign := sorted(packages - {"gymnasium", "stable_baselines3"}):
            remarks.append(f"env.wrappers need the package {' and '.join(foreign)}.")
    return game


def _game_wrapper(entry: Settings, given: Any) -> dict[str, Any]:
    path, arguments = (
        next(iter(given.items())) if isinstance(given, dict) and len(given) == 1 else (given, None)
    )
    if not isinstance(path, str) or not isinstance(arguments, dict | None):
        raise UserError(f"{entry.place('env_wrapper')} should list classes, but it has {given!r:.60}.")
    # Gymnasium has moved its wrappers between modules, and always offers them at the top.
    path = re.sub(r"^gym(?:nasium)?\.wrappers\.(?:\w+\.)?", "gymnasium.wrappers.", path)
    return {"_target_": path} | {key: value for key, value in (arguments or {}).items() if key != "_target_"}


def _wrappers(entry: Settings, gamma: float) -> dict[str, Any]:
    wrappers = {}
    if entry.take("normalize"):
        given = (
            Settings(None, "") if entry.peek("normalize") is True else _literal_section(entry, "normalize")
        )
        wrappers["normalize"] = {
            "name": "normalize",
            "observations": given.flag("norm_obs", True),
            "rewards": given.flag("norm_reward", True),
            "clip": given.number("clip_obs", 10.0),
            "gamma": given.number("gamma", gamma),
        }
    if "frame_stack" in entry:
        wrappers["frame_stack"] = {"name": "frame_stack", "frames": entry.count("frame_stack")}
    return wrappers


def _algorithm(entry: Settings, network: Settings, algorithm: str) -> dict[str, Any]:
    schema = algo.SCHEMAS[algorithm]
    parameters = signature(resolve_name(schema.sb3_class)).parameters
    options: dict[str, Any] = {"name": algorithm}
    for option in option_names(schema):
        key = schema.renamed.get(option, option)
        if option in schema.for_policy and option in network:
            options[option] = network.count(option)
        elif key in parameters and option not in ("action_noise", "temperature", "train_freq"):
            options[option] = _scheduled(entry.take(key, parameters[key].default))
    if issubclass(schema, algo.OffPolicy):
        options["train_freq"] = _steps_between_updates(entry, parameters["train_freq"].default)
    if issubclass(schema, algo.Sac):
        weight = entry.take("ent_coef", "auto")
        options["temperature"] = None if str(weight).startswith("auto") else entry.number("ent_coef")
        if str(weight).startswith("auto_"):
            entry.drop("ent_coef", "the temperature is learned from 1")
    if issubclass(schema, algo.Td3):
        options["action_noise"] = entry.number("noise_std", 0.0)
        if entry.take("noise_type", "normal") != "normal":
            entry.drop("noise_type", "the noise is normal")
    return options


def _scheduled(value: Any) -> Any:
    """`lin_X` falls from X to 0."""
    start = read_literal(value[4:]) if isinstance(value, str) and value.startswith("lin_") else None
    if type(start) in (int, float):
        return {"start": start, "end": 0.0}
    return int(value) if isinstance(value, float) and value > 1 and value.is_integer() else value


def _steps_between_updates(entry: Settings, default: Any) -> Any:
    match entry.take("train_freq", default):
        case [count, "step"] | (int() as count):
            return count
    entry.drop("train_freq", "updates come every so many steps, and here after each")
    return 1


def _policy(entry: Settings, network: Settings, algorithm: str) -> dict[str, Any]:
    layers, activation = NETWORKS[algorithm]
    policy: dict[str, Any] = {"name": "mlp"}
    kind = entry.take("policy", "MlpPolicy")
    if kind == "CnnPolicy":
        policy = {"_target_": "stable_baselines3.common.torch_layers.NatureCNN"}
        layers = layers if issubclass(algo.SCHEMAS[algorithm], algo.Sac) else []
    elif kind not in ("MlpPolicy", "MultiInputPolicy"):
        entry.drop("policy", "name your class in policy._target_")
    policy |= {"net_arch": layers, "activation": activation}
    for key in ("net_arch", "ortho_init", "log_std_init", "optimizer_kwargs"):
        if key in network and is_plain(network.peek(key)):
            policy[key] = network.take(key)
    for key, option, module in (
        ("activation_fn", "activation", "nn"),
        ("optimizer_class", "optimizer", "optim"),
    ):
        if named := re.fullmatch(rf"(?:th\.|torch\.)?{module}\.(\w+)", str(network.peek(key))):
            network.take(key)
            policy[option] = named[1].lower()
    return policy
