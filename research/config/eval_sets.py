"""`eval.sets`: further evaluations, each of which is the run's config with some changes.

A set is stored as nested sections, however it was typed: `{env: gymnasium, env.id: X}` becomes
`{env: {name: gymnasium, id: X}}`.
"""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from research.config.folders import built_in_names, with_built_in_defaults
from research.config.schemas import schema_of
from research.config.values import is_among, leaves
from research.core.errors import UserError, choose, refusals_prefixed, suggest

# The name of the evaluation in the run's own config. It adds nothing to the names of scores.
UNCHANGED = ""
_GROUPS = ("env", "vec")
_SECTIONS = (*_GROUPS, "wrappers")
_EVAL_KEYS = [
    f"eval.{name}"
    for name in ("episodes", "final_episodes", "deterministic", "opponent", "max_steps", "seed")
]
_NAME = re.compile(r"[\w-]+")


def score_of_set(score: str, set_name: str) -> str:
    """The name of a set's score, such as `held_out/return`."""
    return f"{set_name}/{score}" if set_name else score


def about_set(set_name: str) -> AbstractContextManager[None]:
    """Says which set a refusal is about."""
    return refusals_prefixed(f"eval.sets.{set_name}: " if set_name else "")


def checked_sets(given: Any) -> dict[str, dict[str, Any]]:
    """The sets in their stored form. Only the keys are checked here. Null takes a set away, or all."""
    if not isinstance(given, Mapping | None):
        raise UserError("eval.sets holds sets by name. Write 'eval.sets.NAME={KEY: VALUE}'.")
    sets = {}
    for name, changes in (given or {}).items():
        if not _NAME.fullmatch(str(name)):
            raise UserError(
                f"eval.sets: {name!r} cannot name a set. Use letters, digits, _ and -, "
                "as in 'eval.sets.held_out={KEY: VALUE}'."
            )
        if changes is not None:
            with about_set(str(name)):
                sets[str(name)] = _checked_changes(changes)
    return sets


def _checked_changes(changes: Any) -> dict[str, Any]:
    if not isinstance(changes, Mapping):
        raise UserError(f"A set holds changes, not {changes!r}. Write them as {{KEY: VALUE}}.")
    nested: dict[str, Any] = {}
    for key, value in changes.items():
        if key in _GROUPS and isinstance(value, str):
            value = {"name": value}
        nested = _merged(nested, _nested({key: value}))
    for section, values in nested.items():
        is_section = isinstance(values, Mapping)
        if section in _SECTIONS and not is_section:
            raise UserError(f"{section} cannot be replaced whole. Set its options, as in {section}.KEY.")
        for key in [f"{section}.{name}" for name in values] if is_section else [section]:
            if key == "env.train" or (section not in _SECTIONS and key not in _EVAL_KEYS):
                raise UserError(f"A set cannot change {key}. {suggest(key, [*_SECTIONS, *_EVAL_KEYS])}")
    for label, options in nested.get("wrappers", {}).items():
        if not isinstance(options, Mapping | None):
            raise UserError(f"wrappers.{label} is a section. Set its options, or null to leave it out.")
    if nested.get("eval", {}).get("final_episodes") == 0:
        raise UserError(
            "eval.final_episodes=0 would leave it without a score. To leave it out, set it to null."
        )
    return nested


def _nested(node: Mapping[Any, Any]) -> dict[Any, Any]:
    """Turns dotted keys into sections."""
    result: dict[Any, Any] = {}
    for key, value in node.items():
        *parents, last = key.split(".") if isinstance(key, str) else [key]
        value = {last: _nested(value) if isinstance(value, Mapping) else value}
        for parent in reversed(parents):
            value = {parent: value}
        result = _merged(result, value)
    return result


def _merged(values: Mapping[Any, Any], changes: Mapping[Any, Any]) -> dict[Any, Any]:
    result = dict(values)
    for key, value in changes.items():
        are_sections = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = _merged(result[key], value) if are_sections else value
    return result


def values_of_set(values: Mapping[str, Any], set_name: str) -> dict[str, Any]:
    """The plain config in which a set is played. It has no sets itself."""
    changes = _checked_changes(values["eval"]["sets"][set_name])
    for group in _GROUPS:
        if name := changes.get(group, {}).pop("name", None):
            values = with_choice(values, group, name)
    if "_target_" in changes.get("env", {}) and "_target_" not in values["env"]:
        values = {**values, "env": {}}
    changed = _merged(values, changes)
    wrappers = {label: options for label, options in changed["wrappers"].items() if options is not None}
    return changed | {
        "wrappers": wrappers,
        "eval": changed["eval"] | {"sets": {}, "metric": None},
        "from_env": _references(values.get("from_env", {}), set_name, changes),
    }


def _references(from_env: Mapping[str, Any], set_name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The `from_env` of a set: the run's keys that it leaves alone, and its own."""
    prefix = f"eval.sets.{set_name}."
    replaced = [key for key, _ in leaves(changes)]
    return {
        key.removeprefix(prefix): mark
        for key, mark in from_env.items()
        if key.startswith(prefix) or not any(is_among(other, [key]) for other in replaced)
    }


def with_choice(values: Mapping[str, Any], group: str, name: Any) -> dict[str, Any]:
    """A config with another built-in `env` or `vec`, which keeps the options that both have.

    A backend that cannot take the config's `vec` brings its own.
    """
    name = choose(group, str(name), built_in_names(group))
    if values[group].get("name") == name:
        return dict(values)
    section = with_built_in_defaults(group, name, {})
    shared = {key: value for key, value in values[group].items() if key in section}
    changed = {**values, group: {"name": name, **section, **shared}}
    if group == "vec":
        return changed
    schema: Any = schema_of(group, name)
    return (
        changed if values["vec"].get("name") in schema.vecs else with_choice(changed, "vec", schema.vecs[0])
    )
