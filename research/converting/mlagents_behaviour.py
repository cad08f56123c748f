"""One behaviour of an ML-Agents trainer config. What it leaves out takes ML-Agents' default."""

from dataclasses import dataclass
from typing import Any

from research.converting.settings import Settings

# Where ML-Agents' linear schedules end.
_LAST_RATE, _LAST_BETA, _LAST_EPSILON = 0.0, 1e-5, 0.1
_MAX_LAYERS = 64
_NORMAL_CLIP = 5.0


@dataclass
class Behaviour:
    """Each part is a section of our config."""

    steps: int
    log_every: int
    algo: dict[str, Any]
    policy: dict[str, Any]
    normalize: dict[str, Any] | None
    versus: dict[str, Any] | None
    imitation: dict[str, Any] | None


def read_behaviour(given: Settings, n_agents: int) -> Behaviour:
    trainer = given.choice("trainer_type", "ppo", ("ppo", "sac", "poca"))
    if trainer == "poca":
        given.drop("trainer_type", "it trains by PPO, with the group's reward added to each agent's")
    signals = given.section("reward_signals")
    leading = signals.section("gail" if "gail" in signals and "extrinsic" not in signals else "extrinsic")
    gamma = leading.number("gamma", 0.99)
    read_algorithm = _sac if trainer == "sac" else _ppo
    algo = read_algorithm(given.section("hyperparameters"), n_agents) | {"gamma": gamma}
    steps, network = given.count("max_steps", 500_000), given.section("network_settings")
    return Behaviour(
        steps,
        given.count("summary_freq", 50_000),
        algo,
        _policy(network, algo),
        _normalize(
            network.flag("normalize", False), signals.section("extrinsic").number("strength", 1.0), gamma
        ),
        _versus(given.section("self_play")) if "self_play" in given else None,
        _imitation(given, algo, steps),
    )


def _scheduled(given: Settings, key: str, default: float, end: float, usual_shape: str) -> Any:
    start, shapes = given.number(key, default), ("linear", "constant")
    shape = given.choice(
        f"{key}_schedule", given.choice("learning_rate_schedule", usual_shape, shapes), shapes
    )
    return {"start": start, "end": min(start, end)} if shape == "linear" else start


def _ppo(given: Settings, n_agents: int) -> dict[str, Any]:
    return {
        "name": "ppo",
        "learning_rate": _scheduled(given, "learning_rate", 3e-4, _LAST_RATE, "linear"),
        "ent_coef": _scheduled(given, "beta", 5e-3, _LAST_BETA, "linear"),
        "clip_range": _scheduled(given, "epsilon", 0.2, _LAST_EPSILON, "linear"),
        "gae_lambda": given.number("lambd", 0.95),
        "n_steps": max(2, round(given.count("buffer_size", 10_240) / n_agents)),
        "batch_size": given.count("batch_size", 1024),
        "n_epochs": given.count("num_epoch", 3),
    }


def _sac(given: Settings, n_agents: int) -> dict[str, Any]:
    # There it counts each agent's steps, and here those of the whole game.
    steps_per_update = max(given.number("steps_per_update", 1), 1e-3) / n_agents
    return {
        "name": "sac",
        "learning_rate": _scheduled(given, "learning_rate", 3e-4, _LAST_RATE, "constant"),
        "buffer_size": given.count("buffer_size", 50_000),
        "learning_starts": given.count("buffer_init_steps", 0),
        "batch_size": given.count("batch_size", 128),
        "tau": given.number("tau", 0.005),
        "train_freq": max(1, round(steps_per_update)),
        "gradient_steps": max(1, round(1 / steps_per_update)),
    }


def _layers(network: Settings) -> list[int]:
    return [network.count("hidden_units", 128)] * network.count("num_layers", 2, most=_MAX_LAYERS)


def _policy(network: Settings, algo: dict[str, Any]) -> dict[str, Any]:
    policy: dict[str, Any] = {"name": "mlp", "net_arch": _layers(network), "activation": "silu"}
    if algo["name"] == "sac":
        network.drop("memory", "only PPO has memory here")
    elif "memory" in network:
        memory = network.section("memory")
        # That size counts both halves of an LSTM's state.
        policy["memory"] = memory.count("memory_size", 128) // 2
        policy["memory_steps"] = memory.count("sequence_length", 64)
    return policy


def _normalize(observations: bool, reward_scale: float, gamma: float) -> dict[str, Any] | None:
    if not observations and reward_scale in (0, 1):
        return None
    scaling = {"rewards": False, "reward_scale": reward_scale or 1.0, "gamma": gamma}
    return {"name": "normalize", "observations": observations, "clip": _NORMAL_CLIP, **scaling}


def _versus(given: Settings) -> dict[str, Any]:
    share = given.number("play_against_latest_model_ratio", 0.5)
    n_current = min(4, max(0, round(4 * share)))
    if n_current != 4 * share:
        given.drop("play_against_latest_model_ratio", f"it is rounded to {n_current / 4}")
    players = {0: ["pool"], 2: ["current", "pool"], 4: ["current"]}
    return {
        "opponents": players.get(n_current, ["current"] * n_current + ["pool"] * (4 - n_current)),
        "pool_size": given.count("window", 10),
        "pool_every": given.count("save_steps", 20_000),
    }


def _imitation(given: Settings, algo: dict[str, Any], steps: int) -> dict[str, Any] | None:
    signals = given.section("reward_signals")
    if algo["name"] == "sac":
        given.drop("behavioral_cloning", "only PPO imitates here")
        signals.drop("gail", "only PPO imitates here")
    if algo["name"] == "sac" or not ("behavioral_cloning" in given or "gail" in signals):
        if signals.section("extrinsic").peek("strength") == 0:
            signals.section("extrinsic").drop("strength", "there would be no reward left")
        return None
    rate = (
        algo["learning_rate"]["start"] if isinstance(algo["learning_rate"], dict) else algo["learning_rate"]
    )
    # ML-Agents clones only while it trains, and on all episodes.
    options = {
        "name": "bc",
        "epochs": 0,
        "held_out": 0.0,
        "batch_size": algo["batch_size"],
        "learning_rate": rate,
    }
    if "gail" in signals:
        options |= _gail(signals, algo["gamma"])
    if "behavioral_cloning" in given:
        cloning = given.section("behavioral_cloning")
        if options.setdefault("demos", cloning.take("demo_path")) != cloning.peek("demo_path"):
            cloning.drop("demo_path", "cloning takes GAIL's recordings")
        fading_steps = cloning.count("steps", 0)
        if not 0 < fading_steps <= steps:
            cloning.drop("steps", "cloning fades over the whole run")
        options |= {
            "batch_size": cloning.count("batch_size", algo["batch_size"]),
            "cloning_weight": cloning.number("strength", 1.0) * rate / (options["learning_rate"] or 1),
            "fade": fading_steps / steps if 0 < fading_steps <= steps else 1.0,
        }
    return options


def _gail(signals: Settings, gamma: float) -> dict[str, Any]:
    given = signals.section("gail")
    if given.number("gamma", gamma) != gamma:
        given.drop("gamma", "all rewards share one discount")
    if given.flag("use_vail", False):
        given.drop("use_vail", "the discriminator has a gradient penalty instead")
    has_own_reward = "extrinsic" in signals and signals.section("extrinsic").peek("strength") != 0
    return {
        "name": "gail",
        "demos": given.take("demo_path"),
        "learning_rate": given.number("learning_rate", 3e-4),
        "reward_weight": given.number("strength", 1.0),
        "game_reward_weight": float(has_own_reward),
        "net_arch": _layers(given.section("network_settings")),
        "use_actions": given.flag("use_actions", False),
    }
