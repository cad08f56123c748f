"""One entry of RL Zoo's hyperparameters. What it leaves out takes SB3's default, as it does there."""

import re
from inspect import signature
from pkgutil import resolve_name
from typing import Any, NamedTuple

from research.config.schemas import algo
from research.core.errors import UserError, choose
from research.core.options import option_names
from research.migrating.settings import Code, Experiment, Settings, is_plain, read_literal


class _Algorithm(NamedTuple):
    """Our name for one of the Zoo's algorithms, and the network that SB3 gives it."""

    name: str
    activation: str
    layers: Any
    layers_after_cnn: Any


_CROSSQ_LAYERS = {"pi": [256, 256], "qf": [1024, 1024]}
ALGORITHMS = {
    "ppo": _Algorithm("ppo", "tanh", [64, 64], []),
    "ppo_lstm": _Algorithm("recurrent_ppo", "tanh", [64, 64], []),
    "a2c": _Algorithm("a2c", "tanh", [64, 64], []),
    "dqn": _Algorithm("dqn", "relu", [64, 64], []),
    "qrdqn": _Algorithm("qrdqn", "relu", [64, 64], []),
    "sac": _Algorithm("sac", "relu", [256, 256], [256, 256]),
    "tqc": _Algorithm("tqc", "relu", [256, 256], [256, 256]),
    "td3": _Algorithm("td3", "relu", [400, 300], [256, 256]),
    "crossq": _Algorithm("crossq", "relu", _CROSSQ_LAYERS, _CROSSQ_LAYERS),
}
# The Zoo imports these by itself. Here the id names its module.
_MODULES = {
    r"^ALE/|NoFrameskip-v|Deterministic-v": "ale_py",
    r"^(MiniGrid|BabyAI)-": "minigrid",
    r"Bullet\w*Env-": "pybullet_envs_gymnasium",
    r"^Fetch": "gymnasium_robotics",
    r"^Panda": "panda_gym",
    r"^(exit|highway|intersection|merge|parking|racetrack|roundabout)-": "highway_env",
    r"^donkey-": "gym_donkeycar",
    r"^RocketLander-": "rocket_lander_gym",
    r"NoVel-v": "rl_zoo3.import_envs",
}
# The Zoo scores their games with sampled actions.
_SAMPLED = ("ale_py", "minigrid")
_ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
# The emulator ends a game after this many frames.
_LONGEST_ATARI_GAME = 108_000
_TF_RMSPROP = "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike"
_TORCH_EPS = 1e-8
# Options of ours that the entry gives in another form.
_READ_APART = (
    *("action_noise", "train_freq", "policy_kwargs", "stats_window_size", "use_rms_prop", "rms_prop_eps"),
    *("replay_buffer_class", "replay_buffer_kwargs", "rollout_buffer_class", "rollout_buffer_kwargs"),
)
# The arguments of SB3's policies that options of `policy` stand for.
_OF_POLICY = (
    "net_arch",
    "ortho_init",
    "log_std_init",
    "activation_fn",
    "optimizer_class",
    "optimizer_kwargs",
)
_REASONS = {
    "callback": "list it under callbacks, as docs/extending.md shows",
    "vec_env_wrapper": "wrappers of a whole batch are Gymnasium's here, as docs/extending.md shows",
}


def convert_zoo(entries: dict[str, Any], name: str, algorithm: str) -> Experiment:
    """Converts one entry of an RL Zoo file.

    `name` is an entry or, as in the Zoo, an Atari game that takes the entry `atari`.
    """
    if name not in entries and "atari" in entries and _module_of(name) == "ale_py":
        entry = Settings(entries["atari"], "atari")
    else:
        name = choose("name", name, entries)
        entry = Settings(entries[name], name)
    experiment = Experiment(f"{algorithm}_{name}", {})
    network = _literal_section(entry, "policy_kwargs")
    options = _algorithm(entry, network, ALGORITHMS[algorithm].name)
    is_q_learning = issubclass(algo.SCHEMAS[options["name"]], algo.EpsilonGreedy)
    examples = {"atari": "PongNoFrameskip-v4", "default": "CartPole-v1" if is_q_learning else "Pendulum-v1"}
    game = _game(entry, examples.get(name, name), experiment.remarks)
    if name in examples:
        experiment.remarks.append(
            f"This entry is for many games. Set env.id to yours, in place of {game['id']}."
        )

    module = game["id"].rpartition(":")[0]
    evaluation: dict[str, Any] = {"deterministic": module not in _SAMPLED}
    if module == "ale_py":
        evaluation["max_steps"] = _LONGEST_ATARI_GAME
    if is_q_learning and module in _SAMPLED:
        experiment.dropped.append("Evaluation: it takes the best action, where the Zoo's keeps exploring")
    experiment.values = {
        "env": game,
        "vec": {"name": "dummy", "n_envs": entry.count("n_envs", 1)},
        "wrappers": _wrappers(entry, options["gamma"]),
        "algo": options,
        "policy": _policy(entry, network, ALGORITHMS[algorithm])
        | _optimizer(entry, network, options["name"]),
        "train": {"steps": entry.count("n_timesteps")},
        "eval": evaluation,
    }
    experiment.dropped += entry.left_over(_REASONS)
    return experiment


def _literal_section(entry: Settings, key: str) -> Settings:
    given = entry.peek(key)
    values = read_literal(given) if isinstance(given, str) else given
    if isinstance(values, Code):
        entry.drop(key, "it is code, and not plain values")
        values = None
    return entry.adopt(key, Settings(values, entry.place(key)))


def _module_of(game_id: str) -> str | None:
    return next((module for pattern, module in _MODULES.items() if re.search(pattern, game_id)), None)


def _game(entry: Settings, game_id: str, remarks: list[str]) -> dict[str, Any]:
    listed = entry.take("env_wrapper", [])
    wrappers = [_game_wrapper(entry, given) for given in (listed if isinstance(listed, list) else [listed])]
    paths = [wrapper["_target_"] for wrapper in wrappers]
    module = _module_of(game_id) or ("ale_py" if _ATARI_WRAPPER in paths else None)
    game: dict[str, Any] = {
        "name": "gymnasium",
        "id": f"{module}:{game_id}" if module and ":" not in game_id else game_id,
    }
    arguments = _literal_section(entry, "env_kwargs")
    if plain := {key: arguments.take(key) for key in arguments if is_plain(arguments.peek(key))}:
        game["kwargs"] = plain
    if wrappers:
        game["wrappers"] = wrappers
    packages = {path.partition(".")[0] for path in [*paths, *filter(None, [module])]}
    if _ATARI_WRAPPER in paths:
        packages.add("opencv-python")
    if foreign := sorted(packages - {"gymnasium", "stable_baselines3", "sb3_contrib"}):
        remarks.append(f"The game and its wrappers need {' and '.join(foreign)}.")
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
    if entry.take("normalize", False) is not False:
        wrappers["normalize"] = _normalize(entry, gamma)
    if "frame_stack" in entry:
        wrappers["frame_stack"] = {"name": "frame_stack", "frames": entry.count("frame_stack"), "axis": None}
    return wrappers


def _normalize(entry: Settings, gamma: float) -> dict[str, Any]:
    given = Settings(None, "") if entry.peek("normalize") is True else _literal_section(entry, "normalize")
    observations = given.flag("norm_obs", True)
    rewards = given.flag("norm_reward", True)
    clip_obs = given.number("clip_obs", 10.0)
    clip_reward = given.number("clip_reward", 10.0)
    if observations and rewards and clip_obs != clip_reward:
        given.differs("clip_reward", "rewards are clipped like observations")
    given.accept("epsilon", 1e-8)
    given.accept("training", True)
    discount = given.number("gamma", 0.99)
    return {
        "name": "normalize",
        "observations": observations,
        "rewards": rewards,
        "clip": clip_obs if observations else clip_reward,
        "gamma": gamma if "gamma" in entry else discount,
    }


def _algorithm(entry: Settings, network: Settings, name: str) -> dict[str, Any]:
    schema = algo.SCHEMAS[name]
    sb3_class = resolve_name(schema.sb3_class)
    defaults = _defaults_of(sb3_class)
    policy_defaults = _defaults_of(next(iter(sb3_class.policy_aliases.values())))
    options: dict[str, Any] = {"name": name}
    for option in option_names(schema):
        if key := schema.for_policy.get(option):
            if is_plain(network.peek(key)):
                options[option] = network.take(key, policy_defaults[key])
        elif option in defaults and option not in _READ_APART:
            options[option] = _scheduled(entry.take(option, defaults[option]))
    if isinstance(schedule := options.get("clip_range_vf"), dict):
        options["clip_range_vf"] = schedule["start"]
        entry.drop("clip_range_vf", "it stays at its first value")
    if issubclass(schema, algo.OffPolicy):
        options["train_freq"] = _steps_between_updates(entry, defaults["train_freq"])
        options |= _replay_buffer(entry)
    if issubclass(schema, algo.Continuous):
        options["action_noise"] = entry.number("noise_std") if "noise_type" in entry else None
        options["action_noise_type"] = str(entry.take("noise_type", "normal")).strip()
    further = policy_defaults.keys() - {*_OF_POLICY, *schema.for_policy.values(), "use_sde"}
    flags = [key for key in network if key in further and isinstance(network.peek(key), int | float)]
    if flags:
        options["policy_kwargs"] = {key: network.take(key) for key in flags}
    # We leave SB3's other arguments at their defaults.
    for section, usual in ((entry, defaults), (network, policy_defaults)):
        for key, value in usual.items():
            section.accept(key, value)
    return options


def _defaults_of(sb3_class: type) -> dict[str, Any]:
    parameters = signature(sb3_class).parameters.values()
    return {entry.name: entry.default for entry in parameters if entry.default is not entry.empty}


def _replay_buffer(entry: Settings) -> dict[str, Any]:
    if "replay_buffer_class" in entry and entry.peek("replay_buffer_class") != "HerReplayBuffer":
        entry.drop("replay_buffer_class", "name your class in algo.replay_buffer_class")
        entry.drop("replay_buffer_kwargs", "they are for that class")
        return {}
    given = _literal_section(entry, "replay_buffer_kwargs")
    return {
        "replay_buffer_class": entry.take("replay_buffer_class") and "her",
        "replay_buffer_kwargs": {key: given.take(key) for key in given if is_plain(given.peek(key))},
    }


def _scheduled(value: Any) -> Any:
    """Converts a value that may be a schedule. `lin_X` falls from X to 0."""
    start = read_literal(value[4:]) if isinstance(value, str) and value.startswith("lin_") else None
    if type(start) in (int, float):
        return {"start": start, "end": 0.0}
    return int(value) if isinstance(value, float) and value > 1 and value.is_integer() else value


def _steps_between_updates(entry: Settings, default: Any) -> Any:
    """Converts `train_freq`. The Zoo counts steps of all environments at once, and we each one's."""
    given = entry.take("train_freq", default)
    match given:
        case [int() as count, "step"] | (int() as count):
            return count * entry.count("n_envs", 1)
    return given


def _policy(entry: Settings, network: Settings, algorithm: _Algorithm) -> dict[str, Any]:
    policy: dict[str, Any] = {"name": "mlp", "net_arch": algorithm.layers}
    alias = re.fullmatch("(Mlp|MultiInput|Cnn)(?:Lstm)?Policy", str(entry.take("policy", "MlpPolicy")))
    if not alias:
        entry.drop("policy", "name your class in policy._target_")
    elif alias[1] == "Cnn":
        policy = {
            "_target_": "stable_baselines3.common.torch_layers.NatureCNN",
            "net_arch": algorithm.layers_after_cnn,
        }
    for key in ("net_arch", "ortho_init", "log_std_init"):
        if key in network and is_plain(network.peek(key)):
            policy[key] = network.take(key)
    if isinstance(layers := policy["net_arch"], dict) and "qf" not in layers:
        policy["net_arch"] = {"pi": [], "vf": []} | layers  # SB3 gives no layers to one that is left out.
    policy["activation"] = _torch_name(network, "activation_fn", "nn") or algorithm.activation
    return policy


def _optimizer(entry: Settings, network: Settings, algorithm: str) -> dict[str, Any]:
    """The options of `policy` for the optimiser that SB3 would build. Without any, ours is that one."""
    arguments = network.take("optimizer_kwargs") if is_plain(network.peek("optimizer_kwargs")) else None
    optimizer = _torch_name(network, "optimizer_class", "optim")
    if str(network.peek("optimizer_class")) == "RMSpropTFLike":
        network.take("optimizer_class")
        optimizer = _TF_RMSPROP
    # Unless a class is named, these two replace the arguments too.
    if optimizer is None and algorithm == "a2c" and entry.flag("use_rms_prop", True):
        return {"optimizer": "rmsprop", "optimizer_kwargs": {"eps": entry.number("rms_prop_eps", 1e-5)}}
    if optimizer is None and algorithm == "qrdqn":
        return {}
    optimizer = optimizer or "adam"
    has_usual_eps = optimizer == "adam" and arguments is None and algorithm != "qrdqn"
    if has_usual_eps:
        return {"optimizer": optimizer} if algorithm == "a2c" else {}
    if not isinstance(arguments, dict | None):
        raise UserError(f"{network.place('optimizer_kwargs')} should be a dict, but it is {arguments!r:.60}.")
    eps = {"eps": _TORCH_EPS} if optimizer in ("adam", "rmsprop") else {}
    return {"optimizer": optimizer, "optimizer_kwargs": eps | (arguments or {})}


def _torch_name(network: Settings, key: str, module: str) -> str | None:
    """Our name for the class in torch's `module` that the key holds."""
    named = re.fullmatch(rf"(?:th\.|torch\.)?{module}\.(\w+)", str(network.peek(key)))
    if not named:
        return None
    network.take(key)
    return named[1].lower()
