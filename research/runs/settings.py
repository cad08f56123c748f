"""What makes two runs one setting: their config, without the seed and what cannot affect the result.

A setting is a task, which is the game and how it is scored, and a method, which is how that is learned.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import Field, fields
from hashlib import sha256
from typing import Any, TypeAlias

from research.config.folders import SINGLE_GROUPS, built_in_names
from research.config.schemas import SECTIONS, schema_of
from research.config.schemas.run import RunOptions
from research.config.values import OUTPUT_DIR, leaves, moved_to
from research.core.options import Defines, Role

# The sections in which every option has that role.
_WHOLE_SECTIONS = {Role.INCIDENTAL: ("logger", "wrappers.render_monitor"), Role.CHANGEABLE: ("eval",)}
# These say how often and how closely a policy is measured, which changes neither it nor the game.
_MEASURING = ("eval.every", "eval.episodes", "eval.final_episodes", "eval.metric", "eval.sets")
# Any other key defines the method, unless its schema says otherwise. The longest match counts.
_DEFINES = {
    "env": Defines.TASK,
    # Scores are counted below a game's wrappers, but a time limit ends the game.
    "env.wrappers": Defines.METHOD,
    "env.wrappers.TimeLimit": Defines.TASK,
    "eval.opponent": Defines.TASK,
    "eval.max_steps": Defines.TASK,
    "versus.team_size": Defines.TASK,
}
# The groups of which a method has one choice. Each one's key holds the name of its built-in or class.
CHOICES = ("algo", "policy", "exploration", "imitation", "vec")
# Values by dotted key, as text. A list of parts, such as `wrappers`, holds their names in order.
Keys: TypeAlias = dict[str, str | tuple[str, ...]]


def options_of(values: Mapping[str, Any]) -> list[tuple[str, Field]]:
    """The options that the schemas of a config declare, each with its dotted key."""
    schemas: dict[str, type] = {"": RunOptions} | {f"{name}.": schema for name, schema in SECTIONS.items()}
    parts = [(group, group, values.get(group) or {}) for group in SINGLE_GROUPS]
    parts += [("wrappers", f"wrappers.{label}", node) for label, node in values.get("wrappers", {}).items()]
    for group, where, node in parts:
        name = str(node.get("name")).lower()
        # A user's class may have an argument called `name`.
        if name in built_in_names(group) and (group == "env" or "_target_" not in node):
            schemas[f"{where}."] = schema_of(group, name)
    return [(prefix + entry.name, entry) for prefix, schema in schemas.items() for entry in fields(schema)]


def changeable_keys(values: Mapping[str, Any]) -> list[str]:
    """The keys that may differ when a run is continued."""
    return [*keys_with_role(values, Role.INCIDENTAL), *keys_with_role(values, Role.CHANGEABLE)]


def keys_with_role(values: Mapping[str, Any], role: Role) -> list[str]:
    """The dotted keys of a config that their schemas give that role."""
    keys = [key for key, entry in options_of(values) if entry.metadata["role"] is role]
    if role is Role.INCIDENTAL:
        keys += values.get("incidental") or []
    return [*keys, *_WHOLE_SECTIONS[role]]


def flat_keys(values: Mapping[str, Any], left_out: Collection[str]) -> dict[str, Any]:
    """The values by dotted key, and the order of the wrappers. A run's own directory has one name in all."""
    values = moved_to(values, OUTPUT_DIR)
    order = [label for label in values.get("wrappers") or () if f"wrappers.{label}" not in left_out]
    flat = {"wrappers": order, **dict(_leaves(values, left_out))}
    # The same reference to an environment variable may have stood for different values.
    marks = values.get("from_env", {})
    return flat | {key: f"{flat[key]} #{mark[:6]}" for key, mark in marks.items() if mark and key in flat}


def setting_of(values: Mapping[str, Any]) -> dict[str, Any]:
    # The number of threads changes the rounding, as a seed changes the draws.
    return flat_keys(values, {*keys_with_role(values, Role.INCIDENTAL), "seed", "train.threads", *_MEASURING})


def setting_id(values: Mapping[str, Any]) -> str:
    return sha256(json.dumps(setting_of(values), sort_keys=True, default=str).encode()).hexdigest()


def task_and_method(
    values: Mapping[str, Any], moved: Mapping[str, Defines] | None = None
) -> tuple[Keys, Keys]:
    """Splits a config's setting in two. `moved` holds the keys or sections that the user has placed."""
    declared = {key: entry.metadata.get("defines") for key, entry in options_of(values)}
    rule = _DEFINES | {key: defines for key, defines in declared.items() if defines}
    parts: dict[Defines, Keys] = {Defines.TASK: {}, Defines.METHOD: {}}
    for key, value in _keys_of(values).items():
        parts[_longest_match(key, moved or {}) or _longest_match(key, rule) or Defines.METHOD][key] = value
    return parts[Defines.TASK], parts[Defines.METHOD]


def last_word(target: str) -> str:
    """A class's name, without the path to it."""
    return re.split("[.:]", target)[-1]


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), default=str, ensure_ascii=False)


def _longest_match(key: str, rule: Mapping[str, Defines]) -> Defines | None:
    while key and key not in rule:
        key = key.rpartition(".")[0]
    return rule.get(key)


def _keys_of(values: Mapping[str, Any]) -> Keys:
    setting = setting_of(values)
    for group in CHOICES:
        if target := setting.pop(f"{group}._target_", None) or setting.pop(f"{group}.name", None):
            setting[group] = target
    if values["versus"].get("opponents"):
        setting["eval.opponent"] = setting.get("eval.opponent") or "random"
    lists = {"wrappers": setting["wrappers"], "callbacks": _labels(values.get("callbacks"))}
    if isinstance(members := setting.pop("env.wrappers", None), list):
        by_name = _by_class_name(members)
        setting |= leaves(by_name, "env.wrappers.")
        lists["env.wrappers"] = list(by_name)
    keys: Keys = {key: as_text(value) for key, value in setting.items()}
    return keys | {key: tuple(map(str, names)) for key, names in lists.items()}


def _labels(section: Any) -> list[Any]:
    return list(section) if isinstance(section, Mapping) else []


def _by_class_name(members: list[Any]) -> dict[str, Mapping[str, Any]]:
    """The members of `env.wrappers` by name, so that each one's arguments have keys."""
    by_name: dict[str, Mapping[str, Any]] = {}
    for member in members:
        options = member if isinstance(member, Mapping) else {"_target_": member}
        name = last_word(str(options.get("_target_")))
        while name in by_name:
            name += " again"
        by_name[name] = options
    return by_name


def _leaves(
    node: Mapping[str, Any], left_out: Collection[str], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        if (key := f"{prefix}{name}") not in left_out:
            yield from _leaves(value, left_out, f"{key}.") if isinstance(value, Mapping) else [(key, value)]
