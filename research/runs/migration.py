"""Reads what earlier run formats stored as if the present one had. docs/runs.md lists the formats."""

from collections import Counter
from collections.abc import Collection, Mapping
from copy import deepcopy
from types import NoneType
from typing import Any

from research.backends.shared.worlds.layout import Layout
from research.config.cleanup import replays
from research.config.folders import built_in_names, with_built_in_defaults
from research.core.contract import MONITOR_LABEL, UNLABELLED, State
from research.core.spaces.special import MixedBox

FORMAT = 3

# Format 1 named a wrapper's state after its class, and these networks' layers as the code then did.
_CLASS_NAMES = {
    "alp_gmm": "AlpGmm",
    "conditional_reward": "ConditionalReward",
    "elite_bootstrap": "EliteBootstrap",
    "frame_stack": "FrameStack",
    "max_step": "MaxStep",
    "normalize": "Normalize",
    "uniform_targets": "UniformTargets",
}
_LAYER_NAMES = {"think": "trunk", "choose": "policy_head", "judge": "value_head", "perceive": "convolutions"}
_CELL_POLICIES = ("per_cell", "nca")
# Format 1 let these change in any environment's section.
_ONCE_INCIDENTAL = ("port", "window", "connect_timeout", "timeout", "relaunches", "godot")
_FORMAT_1_OPTIONS = {"joint_actions": False, "entity_lists": False, "tile_channels": "last", "unseen": True}
# Our options that lie among the arguments of a custom game, with their types.
_PETTINGZOO_OPTIONS = {"train": (str, list, NoneType), "others": (dict,)}
_SINGLE_GAME_OPTIONS = {"wrappers": (str, list, dict)}
_BATCH_BACKENDS = ("simulator", "vecenv", "godot_rl")
_MOST_CELLS = 256 * 256
# These never reached a game that ran in its editor.
_LAUNCH_DEFAULTS: dict[str, dict[str, Any]] = {
    "godot": {"arguments": {}, "speedup": None},
    "unity": {"arguments": []},
    "unreal": {"arguments": [], "map": None},
}
# Until `train.fast_path` came, the algorithms with a replay buffer had these defaults in the place of SB3's.
_REPLAY_DEFAULTS = {"buffer_size": 100_000, "learning_starts": 1000}
_QRDQN_DEFAULTS = {"exploration_fraction": 0.1, "exploration_final_eps": 0.05}
_MLP_DEFAULTS = {"net_arch": [64, 64], "activation": "tanh"}


def format_of_config(values: Mapping[str, Any]) -> int:
    """The format of a stored config whose summary does not say it."""
    if "trust_run" in values:
        return 3
    return 2 if "callbacks" in values else 1


def upgraded_config(
    values: dict[str, Any], stored_format: int, layout: Layout | None = None
) -> dict[str, Any]:
    """A stored config as it would be stored now.

    Options that it lacks take their defaults, so that it compares equal with a new one like it.
    `layout` is that of the run's engine.
    """
    values = deepcopy(values)
    if stored_format < 2:
        _keep_format_1_behaviour(values)
        if layout is not None:
            _keep_flat_spaces(values, layout)
    if stored_format < 3:
        _mark_format_1_behaviour(values)
        _upgrade_engine_options(values, layout)
        _keep_long_episodes(values["env"])
        _keep_games_arguments(values["env"], stored_format)
    if "fast_path" not in values.get("train", {}):
        _keep_replay_behaviour(values)
    sections = [(group, values.get(group)) for group in ("algo", "policy", "env")]
    sections += [("wrappers", section) for section in values.get("wrappers", {}).values()]
    for group, section in sections:
        if (
            isinstance(section, dict)
            and "_target_" not in section
            and section.get("name") in built_in_names(group)
        ):
            section |= with_built_in_defaults(group, section["name"], section)
    return values


def parts_stored_in(stored_format: int, wanted: Collection[str]) -> set[str]:
    """The parts of a checkpoint that have to be read to give the `wanted` ones."""
    parts = set(wanted)
    if stored_format < 2:
        parts.discard("callbacks")
        if "opponents" in parts:
            parts.add("wrappers")
    else:
        parts.add("format")
    return parts


def upgraded_checkpoint(parts: State, values: Mapping[str, Any]) -> State:
    """The parts of an earlier format's checkpoint, as they are stored now. `values` are its run's config."""
    if "format" not in parts:
        parts = _checkpoint_from_format_1(parts, values)
    return parts


def _checkpoint_from_format_1(parts: State, values: Mapping[str, Any]) -> State:
    parts = {**parts, "callbacks": {}}
    env = values["env"]
    is_duel = env.get("name") == "duel" or env.get("_target_", "").startswith("research.games.duel.")
    if is_duel and parts.get("backend"):
        _rename_duel_generators(parts["backend"]["game"])
    if "policy" in parts:
        parts["policy"] = _upgraded_weights(parts["policy"], values)
    if "wrappers" in parts:
        parts["wrappers"] = _by_label(parts["wrappers"], values)
    if "opponents" in parts:
        parts["opponents"] = _upgraded_opponents(parts["opponents"], parts["wrappers"], values)
    if "learner" in parts:
        learner = parts["learner"]
        parts["learner"] = {**learner, "unlogged_counts": {}, "random": {**learner["random"], "python": None}}
    if "ranking" in parts:
        options = values["eval"]
        same_as_now = {name: options[name] for name in ("deterministic", "max_steps", "seed")}
        parts["ranking"] = {**same_as_now, "count": options["episodes"], **parts["ranking"]}
    return parts


def _rename_duel_generators(game: State | list[State]) -> None:
    """Renames the duel's random generators. Under vec=dummy and subproc, each slot has a state."""
    for tables in game if isinstance(game, list) else [game]:
        tables["generators"] = tables.pop("streams")


def _upgraded_weights(weights: State, values: Mapping[str, Any]) -> State:
    """Weights with their layers named as they are now."""
    if values["policy"].get("name") not in _CELL_POLICIES:
        return weights
    return {
        ".".join(_LAYER_NAMES.get(part, part) for part in name.split(".")): array
        for name, array in weights.items()
    }


def _keep_format_1_behaviour(values: dict[str, Any]) -> None:
    env = values["env"]
    network = values.get("policy", {})
    if "_target_" in env:
        values.setdefault("incidental", [f"env.{name}" for name in _ONCE_INCIDENTAL if name in env])
    if env.get("name") == "vecenv" and "env_path" in env:
        values.setdefault("path_keys", ["env.env_path"])
    has_custom_wrapper = any("_target_" in node for node in values.get("wrappers", {}).values())
    if network.get("name") in _CELL_POLICIES and has_custom_wrapper:
        network["format_1"] = True
    for node in values.get("wrappers", {}).values():
        if node.get("name") == "alp_gmm":
            node.setdefault("score", "return_per_step")
            node.setdefault("rescale", False)
    _keep_unseen_targets(list(values.get("wrappers", {}).values()))


def _mark_format_1_behaviour(values: dict[str, Any]) -> None:
    """Replaces the options by which format 2 asked for the behaviour of format 1."""
    sections = [values["policy"], values["env"], *values.get("wrappers", {}).values()]
    sections += [kind["policy"] for kind in values.get("kinds", {}).values() if "policy" in kind]
    for section in sections:
        is_custom = "_target_" in section
        for name, old_value in _FORMAT_1_OPTIONS.items():
            # A custom part's keys are its arguments, but for the one that we read ourselves.
            is_ours = not is_custom or (name == "joint_actions" and section is not values["env"])
            if is_ours and section.pop(name, None) == old_value:
                section["format_1"] = True


def _keep_replay_behaviour(values: dict[str, Any]) -> None:
    """Keeps the pace and the defaults that an algorithm with a replay buffer had, also a single kind's."""
    shared = values.get("algo", {})
    _mark_replay(shared)
    for groups in values.get("kinds", {}).values():
        algorithm = groups.get("algo", {})
        network = groups.get("policy", {})
        if replays(name := algorithm.get("name")):
            defaults = _REPLAY_DEFAULTS | (_QRDQN_DEFAULTS if name == "qrdqn" else {})
            _fill_in(algorithm, defaults, shared)
        if network.get("name") == "mlp" and values["policy"].get("name") != "mlp":
            _fill_in(network, _MLP_DEFAULTS, values["policy"])
        _mark_replay(algorithm)


def _mark_replay(algorithm: dict[str, Any]) -> None:
    # Only importing a custom class would tell whether it has a buffer. Parsing drops the mark if it has none.
    if "_target_" in algorithm or replays(algorithm.get("name")):
        algorithm["format_1"] = True
    if "_target_" not in algorithm:
        start = algorithm.pop("initial_temperature", 1)
        if start != 1 and algorithm.get("temperature") is None:
            algorithm["ent_coef"] = f"auto_{start}"


def _fill_in(section: dict[str, Any], defaults: Mapping[str, Any], shared: Mapping[str, Any]) -> None:
    """Writes out what a kind took from the `shared` section, or else from the `defaults` of its time."""
    for name, default in defaults.items():
        section.setdefault(name, shared.get(name, default))


def _upgrade_engine_options(values: dict[str, Any], layout: Layout | None) -> None:
    """Resets the options that had no effect in format 2, and gives those that it assumed."""
    env = values["env"]
    imitation = values.get("imitation") or {}
    if env.get("name") == "godot":
        env["stop_on_errors"] = True  # False was the default, and so was nobody's consent.
        if layout is not None and imitation.get("action_repeat", 0) is None:
            imitation["action_repeat"] = layout.action_repeat
    if not (env.get("executable") or env.get("project")):
        env |= _LAUNCH_DEFAULTS.get(env.get("name"), {})


def _keep_long_episodes(env: dict[str, Any]) -> None:
    """Lets only the budget of changes bound the episodes of a custom problem, as up to format 2."""
    is_custom = env.get("name") == "pcgrl" and any(mark in env["problem"] for mark in ".:")
    if is_custom and env["change_percentage"] != -1:
        env.setdefault("steps_per_cell", _MOST_CELLS)


def _keep_games_arguments(env: dict[str, Any], stored_format: int) -> None:
    """Moves to `_kwargs_` the arguments of a custom game that have the name of an option of ours.

    Format 1 had no such options. Format 2 went by the game's signature, so only a value's type tells.
    """
    if "_target_" not in env or env.get("name") in _BATCH_BACKENDS:
        return
    options: dict[str, Any] = _PETTINGZOO_OPTIONS if env.get("name") == "pettingzoo" else _SINGLE_GAME_OPTIONS
    for name, types in options.items():
        if name in env and (stored_format < 2 or not isinstance(env[name], types)):
            env.setdefault("_kwargs_", {})[name] = env.pop(name)


def _keep_flat_spaces(values: dict[str, Any], layout: Layout) -> None:
    """Marks a run that drew scores for the choices in a mix, or flattened Unity's lists of entities."""
    if isinstance(layout.action_space, MixedBox):
        values["policy"]["format_1"] = True
    if layout.engine == "Unity" and any(len(part.shape) == 2 for part in layout.observations.values()):
        values["env"]["format_1"] = True


def _keep_unseen_targets(wrappers: list[dict[str, Any]]) -> None:
    """Marks a teacher that drew targets for statistics in its box that were no controls."""
    rewards = [node for node in wrappers if node.get("name") == "conditional_reward"]
    controls = {name.lower() for node in rewards for name in node["controls"]}
    for node in wrappers:
        if node.get("name") in ("uniform_targets", "alp_gmm"):
            has_others = any(name.lower() not in controls for name in node["box"])
            if rewards and has_others:
                node["format_1"] = True


def _by_label(states: State, values: Mapping[str, Any]) -> State:
    """Wrappers' states by label. Format 1 had `CLASS.RANK`, counting from the inside."""
    left = dict(states)
    labelled = {}
    ranks = Counter[str]()
    monitors = [key for key in left if key.startswith("RenderMonitor.")]
    if monitors:
        labelled[MONITOR_LABEL] = left.pop(monitors[-1])
    for label, node in values["wrappers"].items():
        name = (
            node["_target_"].rpartition(".")[2] if "_target_" in node else _CLASS_NAMES.get(node["name"], "")
        )
        key = f"{name}.{ranks[name]}"
        ranks[name] += 1
        if key in left:
            labelled[label] = left.pop(key)
    # A function's name does not tell which class it makes.
    return labelled | {UNLABELLED: list(left.values())}


def _upgraded_opponents(opponents: State, wrappers: State, values: Mapping[str, Any]) -> State:
    pool = [
        {
            **member,
            "policy": _upgraded_weights(member["policy"], values),
            # The pool held no state of a user's wrapper, so its members take the learner's.
            "wrappers": wrappers | _by_label(member["wrappers"], values) | {UNLABELLED: wrappers[UNLABELLED]},
        }
        for member in opponents["pool"]
    ]
    # An opponent may have another run's wrappers. Its normaliser is loaded from its policy's checkpoint.
    actors = [
        ({UNLABELLED: [state for key, state in states.items() if not key.startswith("Normalize.")]}, memory)
        for states, memory in opponents["seats"]
    ]
    return {"pool": pool, "random": opponents["random"], "actors": actors}
