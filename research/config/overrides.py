"""Command-line overrides. They follow Hydra's grammar, except that a path needs no quotes and a key no +."""

import json
import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from research.config.config_file import (
    BUDGETS,
    MAX_DEPTH,
    MAX_VALUES,
    as_replacing,
    bracket_depth,
    read_config_file,
    replaced_budgets,
)
from research.config.folders import LIST_GROUPS, PLAIN_SECTIONS, SINGLE_GROUPS, Folders
from research.config.hydra_private import brief
from research.config.values import is_among, leaves
from research.core.errors import UserError, choose, require_extra

# The keys whose value is text, even where it looks like a number, a list or a sweep.
VERBATIM_KEYS = {
    *("run", "runs", "out", "resume", "init_from", "start", "pins", "record", "file", "imitation.demos"),
    *("env.executable", "env.project", "env.scene", "env.movie", "env.train", "wrappers.own_levels.folder"),
    *("hydra.run.dir", "hydra.sweep.dir", "style", "reference"),
}
MAX_LENGTH = 5 * MAX_VALUES


def quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


def parse_override(line: str) -> Override:
    if not isinstance(line, str):
        raise UserError(f"{line!r} is not an override. Pass each as a text of its own, as in 'seed=1'.")
    key, equals, value = line.partition("=")
    if not equals and not line.startswith("~"):
        raise UserError(f"{line!r} is not an override. Write KEY=VALUE, without spaces around the =.")
    if len(line) > MAX_LENGTH or bracket_depth(line) + key.count(".") > MAX_DEPTH:
        raise UserError(f"{key[:80]} has more than {MAX_LENGTH:,} characters or {MAX_DEPTH} levels.")
    try:
        return OverridesParser.create().parse_override(
            f"{key}={quoted(value)}" if _is_bare_text(key, value) else line
        )
    except HydraException as error:
        advice = "Put text with brackets, = or letters beyond ASCII in quotes, as in \"KEY='a (b)'\""
        if not key.isascii():
            advice = "Hydra takes only ASCII letters in a key here, so set it in a file"
        shown = line if line.isprintable() else repr(line)
        raise UserError(
            f"{shown} cannot be read: {brief(error) or 'an unexpected sign'}. {advice}."
        ) from None


def _is_bare_text(key: str, value: str) -> bool:
    """Whether the value is text that was typed without quotes."""
    if value.lower() in ("", "null", "true", "false") or value[0] in "'\"":
        return False
    if key.lstrip("+") in VERBATIM_KEYS:
        return not (key == "runs" and value.startswith("["))
    # Hydra's grammar has no letters beyond ASCII. Outside a list or a sweep, they can only be text.
    return not value.isascii() and not set(value) & set(",[]{}")


def single_value(override: Override) -> Any:
    if override.is_sweep_override():
        raise UserError(
            f"{override.input_line} has several values. Write numbers without commas (1e6 or 1_000_000) "
            "and lists in [brackets]; training sweeps with -m."
        )
    return override.value()


def as_override(key: str, value: Any) -> str:
    """The override that sets `key` to a plain value."""
    return f"{key}={_as_typed(value)}"


def _as_typed(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_as_typed(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    if isinstance(value, str):
        is_word = re.fullmatch(r"[A-Za-z_][\w/.-]*", value, re.ASCII)
        is_keyword = value.lower() in ("null", "true", "false", "nan", "inf")
        return value if is_word and not is_keyword else quoted(value)
    return repr(value) if isinstance(value, float) else json.dumps(value)


def search_path_overrides(lines: Iterable[str]) -> list[str]:
    """The last override of `hydra.searchpath`, if there is one."""
    return [line for line in lines if parse_override(line).key_or_group == "hydra.searchpath"][-1:]


def for_hydra(lines: Sequence[str], folders: Folders) -> list[str]:
    """Checks one job's overrides, and spells them as Hydra wants them."""
    groups = folders.groups()
    overrides = [part for line in lines for part in _by_option(parse_override(line))]
    require_none_undone(overrides, groups)
    last = {override.key_or_group: override for override in overrides}
    budgets = {unit: last[f"train.{unit}"].value() for unit in BUDGETS if f"train.{unit}" in last}
    spelled = [f"train.{unit}=null" for unit in replaced_budgets(budgets)]
    for override in overrides:
        key = override.key_or_group
        if override.is_delete() or override.package:
            spelled.append(str(override.input_line))
        elif key not in groups and not override.is_hydra_override():
            spelled.append(_setting(override))
        # Hydra would refuse a group that is added twice, and would take the first search path.
        elif override is last[key] or key not in (*groups, "hydra.searchpath"):
            spelled.append(_choice(override, folders) if key in groups else _for_hydras_section(override))
    return spelled


def _by_option(override: Override) -> list[Override]:
    """Splits `train={steps:5}` into its options, so that resuming lays only those over the stored ones."""
    key = override.key_or_group
    value = single_value(override)
    if override.is_delete():
        # A budget that is missing would take its default.
        is_budget = key in (f"train.{unit}" for unit in BUDGETS)
        return [parse_override(f"{key}=null") if is_budget else override]
    if key in PLAIN_SECTIONS and isinstance(value, dict):
        return [parse_override(as_override(f"{key}.{name}", item)) for name, item in value.items()]
    return [override]


def _setting(override: Override) -> str:
    """With `++`, Hydra takes any key, and leaves it to the schemas to refuse one and name the nearest."""
    key = override.key_or_group
    value = override.value()
    if key in ("policy.net_arch.pi", "policy.net_arch.vf", "policy.net_arch.qf"):
        raise UserError(f"{key} cannot be set alone. Write policy.net_arch={{pi:[...],vf:[...]}}.")
    if repr(replacing := as_replacing(tuple(key.split(".")), value)) != repr(value):
        return f"++{as_override(key, replacing)}"
    return f"++{str(override.input_line).lstrip('+')}"


def _choice(override: Override, folders: Folders) -> str:
    """A group's override, with each name spelled as its file is."""
    group = override.key_or_group
    value = override.value()
    left, _, typed = str(override.input_line).partition("=")
    if isinstance(value, dict):
        raise UserError(f"{group}= takes a file's name. Set its options one by one, as in {group}.KEY=VALUE.")
    if not isinstance(value, list):
        # Hydra reads a name such as 1e3 or nan as a number.
        value = [] if value is None else [value if isinstance(value, str) else typed]
    choices = folders.choices(group)
    for path in (root / group / f"{name}.yml" for root in folders.roots for name in value):
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long.)
            raise UserError(f"{path} is not read by Hydra. Rename it to {path.stem}.yaml.")
    names = [choose(group, str(name).removesuffix(".yaml"), choices) for name in value]
    if len(set(names)) < len(names):
        raise UserError(f"{override.input_line} names a choice twice. List each once.")
    if group in LIST_GROUPS:
        return as_override(group, names)
    if len(names) != 1:
        raise UserError(f"{group} takes one choice. Choose from: {', '.join(choices)}.")
    if group == "experiment" and read_config_file(choices[names[0]]).package is None:
        raise missing_header(choices[names[0]], "_global_")
    # Hydra wants a + on exactly the groups that have no default. Of the user's files, only the user knows.
    if group in SINGLE_GROUPS:
        left = group
    elif group in ("experiment", "search") and not folders.has_custom_primary:
        left = f"+{group}"
    return as_override(left, names[0])


def missing_header(file: object, package: str) -> UserError:
    return UserError(f"{file} lacks its header. Make `# @package {package}` its first line.")


def _for_hydras_section(override: Override) -> str:
    key = override.key_or_group
    value = str(override.value())
    if is_among(key, ("hydra.runtime", "hydra.overrides")):
        raise UserError(f"{key} is filled in by Hydra, and cannot be set.")
    if key == "hydra/launcher" and value in ("joblib", "slurm", "submitit_slurm", "submitit_local"):
        plugin = "joblib" if value == "joblib" else "submitit"
        require_extra(f"hydra_plugins.hydra_{plugin}_launcher", "sweeps", f"hydra/launcher={value}")
    return str(override.input_line)


def require_none_undone(overrides: Sequence[Override], groups: Collection[str]) -> None:
    """Refuses an override that a later one would wipe out. A key that is repeated takes its last value."""
    earlier: dict[str, tuple[Any, Override]] = {}
    for override in overrides:
        key = override.key_or_group
        is_choice = key in groups
        for place, value in [(key, None)] if is_choice else _values_set_by(override):
            for other, (other_value, first) in earlier.items():
                if is_choice or other in groups:
                    is_undone = other == key and key in LIST_GROUPS and first.is_add() and override.is_add()
                elif first.key_or_group == key:
                    is_undone = False
                elif place.startswith(f"{other}."):
                    is_undone = other_value is not None and not isinstance(other_value, list)
                else:
                    is_undone = other.startswith(f"{place}.")
                if is_undone and not first.is_delete():
                    raise UserError(
                        f"{override.input_line} would undo {first.input_line}. "
                        "Give one of them, or put both into one value."
                    )
            earlier[place] = value, override


def _values_set_by(override: Override) -> list[tuple[str, Any]]:
    """The keys that an override sets. A table is merged into what is there, so only its leaves count."""
    key = override.key_or_group
    return list(leaves({key: as_replacing(tuple(key.split(".")), override.value())}))
