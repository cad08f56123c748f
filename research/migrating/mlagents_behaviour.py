"""One behaviour of an ML-Agents trainer config. What it leaves out takes ML-Agents' default."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil, isclose
from typing import Any

from research.migrating.settings import Settings

_SHAPES = ("linear", "constant")
# Where ML-Agents' linear schedules end, even if they begin lower.
_LAST_RATE = 0.0
_LAST_BETA = 1e-5
_LAST_EPSILON = 0.1
# ML-Agents clips no gradients, and none reaches this norm.
_NO_CLIPPING = 1e30
_ADAM_EPS = 1e-8
_USUAL_GAMMA = 0.99
_MAX_LAYERS = 64
_MAX_OPPONENTS = 20
_NORMAL_CLIP = 5.0
_ENCODERS = ("simple", "nature_cnn", "resnet", "match3", "fully_connected")
# The rewards for novelty, with their usual learning rates. Of both, the first is converted.
_NOVELTY_RATES = {"rnd": 1e-4, "curiosity": 3e-4}


@dataclass
class Behaviour:
    """The sections of our config that one behaviour decides."""

    steps: int
    log_every: int
    algo: dict[str, Any]
    policy: dict[str, Any]
    normalize: dict[str, Any] | None
    imitation: dict[str, Any] | None
    exploration: dict[str, Any] | None


def read_behaviour(given: Settings, n_learning: float) -> Behaviour:
    """Converts one behaviour's settings.

    `n_learning` is how many of its agents learn from an average step of the game.
    """
    trainer = given.choice("trainer_type", "ppo", ("ppo", "sac", "poca"))
    signals = given.section("reward_signals")
    network = given.section("network_settings")
    algo = _sac(given) if trainer == "sac" else _ppo(given, n_learning)
    if trainer == "poca":
        given.drop("trainer_type", "it trains by PPO, on each agent's reward plus the group's")
    given.accept("threaded", False)

    strength = _extrinsic_strength(signals)
    others = [name for name in ("gail", *_NOVELTY_RATES) if name in signals]
    if trainer == "sac" and "gail" in others:
        others.remove("gail")
    if not (strength or others):
        signals.differs("extrinsic", "the game's reward counts in full, since no other would be left")
    leading = signals.section(others[0] if others and not strength else "extrinsic")
    algo["gamma"] = leading.number("gamma", _USUAL_GAMMA)

    steps = given.count("max_steps", 500_000)
    return Behaviour(
        steps=steps,
        log_every=given.count("summary_freq", 50_000),
        algo=algo,
        policy=_policy(network, algo),
        normalize=_normalize(network.flag("normalize", False), strength or 1.0),
        imitation=_imitation(given, algo, steps),
        exploration=_exploration(signals, algo),
    )


def read_self_play(given: Settings) -> dict[str, Any]:
    """Converts `self_play` into the section `versus`.

    Each of its opponents has the same share of the episodes.
    """
    ratio = given.number("play_against_latest_model_ratio", 0.5)
    share = Fraction(min(1, max(0, ratio))).limit_denominator(_MAX_OPPONENTS)
    if not isclose(share, ratio):
        given.drop("play_against_latest_model_ratio", f"it is rounded to {share}")
    given.differs("swap_steps", "opponents take turns by episodes, and the pool's is drawn for each rollout")
    given.differs(
        "team_change", "a behaviour keeps its team, and several behaviours learn by turns or at once"
    )
    return {
        "opponents": ["current"] * share.numerator + ["pool"] * (share.denominator - share.numerator),
        "pool_size": given.count("window", 10),
        "pool_every": given.count("save_steps", 20_000),
    }


def _scheduled(given: Settings, key: str, default: float, end: float, usual_shape: str) -> Any:
    start = given.number(key, default)
    shape = given.choice(
        f"{key}_schedule", given.choice("learning_rate_schedule", usual_shape, _SHAPES), _SHAPES
    )
    return {"start": start, "end": end} if shape == "linear" else start


def _ppo(behaviour: Settings, n_learning: float) -> dict[str, Any]:
    given = behaviour.section("hyperparameters")
    given.accept("shared_critic", False)
    behaviour.differs(
        "time_horizon",
        "advantages are also cut at the end of each rollout, where ML-Agents lets a trajectory run on",
    )
    return {
        "name": "ppo",
        "mlagents_loss": True,
        "learning_rate": _scheduled(given, "learning_rate", 3e-4, _LAST_RATE, "linear"),
        "ent_coef": _scheduled(given, "beta", 5e-3, _LAST_BETA, "linear"),
        "clip_range": _scheduled(given, "epsilon", 0.2, _LAST_EPSILON, "linear"),
        "gae_lambda": given.number("lambd", 0.95),
        "time_horizon": behaviour.count("time_horizon", 64),
        "n_steps": max(2, ceil(given.count("buffer_size", 10_240) / n_learning)),
        "batch_size": given.count("batch_size", 1024),
        "n_epochs": given.count("num_epoch", 3),
        "max_grad_norm": _NO_CLIPPING,
    }


def _sac(behaviour: Settings) -> dict[str, Any]:
    behaviour.differs(
        "trainer_type",
        "SB3's SAC has no value network, starts from torch's weights, and acts at random until it learns",
    )
    given = behaviour.section("hyperparameters")
    # These change nothing in a SAC that learns from the game's reward alone.
    behaviour.take("time_horizon")
    given.take("reward_signal_steps_per_update")
    given.accept("save_replay_buffer", True)

    wanted = max(given.number("steps_per_update", 1), 1e-3)
    train_freq = max(1, round(wanted))
    gradient_steps = max(1, round(1 / wanted))
    if not isclose(train_freq / gradient_steps, wanted):
        given.differs("steps_per_update", f"it is rounded to {train_freq / gradient_steps:.3g}")
    batch_size = given.count("batch_size", 128)
    return {
        "name": "sac",
        "learning_rate": _scheduled(given, "learning_rate", 3e-4, _LAST_RATE, "constant"),
        "buffer_size": given.count("buffer_size", 50_000),
        "learning_starts": max(batch_size, given.count("buffer_init_steps", 0)),
        "batch_size": batch_size,
        "tau": given.number("tau", 0.005),
        "ent_coef": f"auto_{given.number('init_entcoef', 1.0)}",
        "train_freq": train_freq,
        "gradient_steps": gradient_steps,
    }


def _extrinsic_strength(signals: Settings) -> float:
    """The weight of the game's reward. A list of signals that leaves that reward out switches it off."""
    if "extrinsic" not in signals and any(name in signals for name in signals):
        return 0.0
    extrinsic = signals.section("extrinsic")
    extrinsic.take("network_settings")  # ML-Agents does not read it either.
    return extrinsic.number("strength", 1.0)


def _layers(network: Settings, usual_units: int = 128) -> list[int]:
    """The widths of a network's layers. ML-Agents builds one even for `num_layers: 0`."""
    n_layers = max(1, network.count("num_layers", 2, most=_MAX_LAYERS))
    return [network.count("hidden_units", usual_units)] * n_layers


def _policy(network: Settings, algo: dict[str, Any]) -> dict[str, Any]:
    layers = _layers(network)
    policy: dict[str, Any] = {
        "name": "mlagents",
        "net_arch": layers,
        "visual_encoder": network.choice("vis_encode_type", "simple", _ENCODERS),
        "visual_features": layers[0],
        "optimizer_kwargs": {"eps": _ADAM_EPS},
    }
    network.accept("deterministic", False)
    if network.choice("goal_conditioning_type", "hyper", ("hyper", "none")) == "hyper":
        network.differs("goal_conditioning_type", "a goal sensor, if there is one, is read like any other")
    if algo["name"] == "sac":
        network.drop("memory", "only PPO has memory here")
    elif "memory" in network:
        network.differs("memory", "one GRU before the layers stands in for the LSTMs after them")
        memory = network.section("memory")
        # That size counts both halves of an LSTM's state.
        policy["memory"] = memory.count("memory_size", 128) // 2
        policy["memory_steps"] = memory.count("sequence_length", 64)
    return policy


def _normalize(observations: bool, reward_scale: float) -> dict[str, Any] | None:
    if not observations and reward_scale == 1:
        return None
    return {
        "name": "normalize",
        "observations": observations,
        "pictures": False,
        "clip": _NORMAL_CLIP,
        "rewards": False,
        "reward_scale": reward_scale,
    }


def _imitation(given: Settings, algo: dict[str, Any], steps: int) -> dict[str, Any] | None:
    signals = given.section("reward_signals")
    if algo["name"] == "sac":
        given.drop("behavioral_cloning", "only PPO imitates here")
        signals.drop("gail", "only PPO imitates here")
        return None
    if "behavioral_cloning" not in given and "gail" not in signals:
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
        given.differs(
            "behavioral_cloning",
            "each update is followed by one pass over up to a rollout's worth of recorded steps, "
            "and numbers are cloned by their likelihood",
        )
        cloning = given.section("behavioral_cloning")
        cloning.accept("samples_per_update", 0)
        if options.setdefault("demos", cloning.take("demo_path")) != cloning.peek("demo_path"):
            cloning.drop("demo_path", "cloning takes GAIL's recordings")
        fading_steps = cloning.count("steps", 0)
        options |= {
            "batch_size": cloning.count("batch_size", 0) or algo["batch_size"],
            "cloning_weight": cloning.number("strength", 1.0) * rate / (options["learning_rate"] or 1),
            "fade": fading_steps / steps if fading_steps and steps else None,
        }
    return options


def _gail(signals: Settings, gamma: float) -> dict[str, Any]:
    signals.differs(
        "gail",
        "the discriminator has other layers and another penalty, sees what the policy sees, and takes one "
        "pass over each rollout; one critic values all rewards",
    )
    given = signals.section("gail")
    _share_discount(given, gamma)
    given.accept("use_vail", False)
    # A bonus for novelty switches the game's reward off by itself.
    keeps_rewards = _extrinsic_strength(signals) != 0 or any(name in signals for name in _NOVELTY_RATES)
    return {
        "name": "gail",
        "demos": given.take("demo_path"),
        "learning_rate": given.number("learning_rate", 3e-4),
        "reward_weight": given.number("strength", 1.0),
        "game_reward_weight": float(keeps_rewards),
        "net_arch": _signal_layers(given),
        "use_actions": given.flag("use_actions", False),
    }


def _exploration(signals: Settings, algo: dict[str, Any]) -> dict[str, Any] | None:
    """Converts `rnd` or `curiosity` into the section `exploration`."""
    names = [name for name in _NOVELTY_RATES if name in signals]
    if not names:
        return None
    name, *unused = names
    for other in unused:
        signals.drop(other, f"there is one bonus for novelty, which {name} gives")
    how = (
        "a step pays strength times an error from 0 to 1, not the summed squares, so compare "
        "exploration/bonus with your earlier rewards; the predictor standardises its inputs, and learns "
        "from each step once; "
        "one critic values all rewards, and the bonus ends with the episode"
    )
    if name == "curiosity":
        how = f"it becomes RND, which pays for new observations and not for surprising outcomes; {how}"
    if algo["name"] == "sac":
        how += "; the replay buffer keeps the bonus that a step had when it was made"
    signals.differs(name, how)

    given = signals.section(name)
    _share_discount(given, algo["gamma"])
    layers = _signal_layers(given)
    network = given.section("network_settings")
    network.take("normalize")
    if network.peek("vis_encode_type") not in (None, "simple"):
        network.drop("vis_encode_type", "the predictor is an MLP, and sees pictures shrunk")
    network.take("memory")  # ML-Agents does not read it either.
    game_strength = _extrinsic_strength(signals)
    return {
        "name": "rnd",
        # `normalize` multiplies the bonus by the game's strength too.
        "weight": given.number("strength", 1.0) / (game_strength or 1),
        "game_reward_weight": float(game_strength != 0),
        "net_arch": layers,
        "learning_rate": given.number("learning_rate", _NOVELTY_RATES[name]),
        "batch_size": algo["batch_size"],
    }


def _share_discount(signal: Settings, gamma: float) -> None:
    if signal.number("gamma", _USUAL_GAMMA) != gamma:
        signal.differs("gamma", f"all rewards share the discount {gamma}")


def _signal_layers(signal: Settings) -> list[int]:
    """The widths of a reward signal's network."""
    # The older name for the width counts only without the newer section.
    usual_units = signal.count("encoding_size", 128)
    if "network_settings" in signal:
        usual_units = 128
    network = signal.section("network_settings")
    for key, usual in (
        ("normalize", False),
        ("vis_encode_type", "simple"),
        ("goal_conditioning_type", "hyper"),
        ("deterministic", False),
    ):
        network.accept(key, usual)
    return _layers(network, usual_units)
