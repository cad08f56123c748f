"""Reads command-line overrides as people type them."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import fields
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from research.config.folders import LIST_GROUPS, Folders, built_in_names, with_built_in_defaults
from research.config.parse import schema_of
from research.config.source import as_mergeable
from research.errors import UserError, choose, require_extra

# A path is text even where it looks like a number, a list or a sweep.
_PATH_KEYS = ("run", "out", "resume", "init_from", "start", "pins")


def quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


def parse_override(line: str) -> Override:
    key, equals, value = line.partition("=")
    if not equals and not line.startswith("~"):
        raise UserError(f"{line!r} is not an override. Write KEY=VALUE, without spaces around the =.")
    as_text = f"{key}={quoted(value)}"
    is_folder = key in ("hydra.run.dir", "hydra.sweep.dir") and "${" not in value
    is_path = _is_verbatim(key.lstrip("+")) or is_folder or (key == "runs" and not value.startswith("["))
    if is_path and value not in ("", "null") and value[0] not in "'\"":
        spellings = [as_text]
    else:
        # Hydra's grammar refuses brackets and non-ASCII letters in text that is not quoted.
        spellings = [line] if value[:1] in "[{'\"" else [line, as_text]
    for spelling in spellings:
        try:
            return OverridesParser.create().parse_overrides([spelling])[0]
        except HydraException as error:
            reason = str(error).splitlines()[0]
    raise UserError(f"{line} cannot be read: {reason}.")


@cache
def _is_verbatim(key: str) -> bool:
    """The backend is not known yet, so any that has such an option counts. Only those are imported."""
    group, _, name = key.partition(".")
    if group != "env":
        return key in _PATH_KEYS
    backends = [
        backend for backend in built_in_names("env") if name in with_built_in_defaults("env", backend, {})
    ]
    options = (entry for backend in backends for entry in fields(schema_of("env", backend)))
    return any(entry.name == name and entry.metadata["verbatim"] for entry in options)


def tidy_overrides(lines: Iterable[str], folders: Folders, *, force: bool) -> list[str]:
    """Checks and respells overrides for Hydra.

    With `force`, Hydra accepts any key, which leaves it to the schemas to refuse one and name the nearest.
    """
    groups, tidy = folders.groups(), []
    for override in map(parse_override, lines):
        key, line = override.key_or_group, str(override.input_line)
        if key == "hydra/launcher":
            _require_launcher(str(override.value()))
        if override.is_delete() or override.is_hydra_override() or override.package:
            tidy.append(line)
        elif key in groups:
            tidy.append(_tidy_choice(override, folders))
        elif (
            key == "policy.net_arch"
            and not override.is_sweep_override()
            and isinstance(override.value(), dict)
        ):
            tidy.append(f"++{as_override(key, as_mergeable(override.value()))}")
        elif key in ("policy.net_arch.pi", "policy.net_arch.vf", "policy.net_arch.qf"):
            raise UserError(f"{key} cannot be set alone. Write policy.net_arch={{pi:[...],vf:[...]}}.")
        else:
            # Keys three deep include those of open tables, such as env.weights.regions.
            may_be_new = force or line.startswith("+") or key.count(".") > 1
            tidy.append(f"++{line.lstrip('+')}" if may_be_new else line)
    return tidy


def _require_launcher(name: str) -> None:
    for word, plugin in (("joblib", "joblib"), ("slurm", "submitit"), ("submitit", "submitit")):
        if word in name:
            require_extra(f"hydra_plugins.hydra_{plugin}_launcher", "sweeps", f"hydra/launcher={name}")


def _tidy_choice(override: Override, folders: Folders) -> str:
    group = override.key_or_group
    # Hydra wants a + on exactly the groups that have no default.
    prefix = "" if group not in ("experiment", "search") and group in Folders().groups() else "+"
    if override.is_sweep_override():
        return prefix + str(override.input_line).lstrip("+")
    value, choices = override.value(), folders.choices(group)
    wanted = value if isinstance(value, list) else [] if value is None else [value]
    for name in wanted:
        if folders.user and (path := folders.user / group / f"{name}.yml").is_file():
            raise UserError(f"{path} is not read by Hydra. Rename it to {name}.yaml.")
    names = [choose(group, str(name).removesuffix(".yaml"), choices) for name in wanted]
    if len(set(names)) < len(names):
        raise UserError(f"{override.input_line} names a choice twice. List each once.")
    if group in LIST_GROUPS:
        return f"{group}=[{','.join(names)}]"
    if len(names) != 1:
        raise UserError(f"{group} takes one choice. Choose from: {', '.join(choices)}.")
    return f"{prefix}{group}={names[0]}"


def as_override(key: str, value: Any) -> str:
    return f"{key}={_typed(value)}"


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_typed(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    if isinstance(value, str):
        return (
            value
            if value.isidentifier() and value.lower() not in ("null", "true", "false", "nan", "inf")
            else quoted(value)
        )
    return json.dumps(value)


def single_value(override: Override) -> Any:
    if override.is_sweep_override():
        raise UserError(
            f"{override.input_line} has several values. Write numbers without commas (1e6 or 1_000_000) "
            "and lists in [brackets]; training sweeps with -m."
        )
    return override.value()


def with_value(values: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A copy of `values` in which the dotted `key` holds `value`."""
    node = result = deepcopy(dict(values))
    *parents, last = key.split(".")
    for parent in parents:
        if not isinstance(node.get(parent), dict):
            node[parent] = {}
        node = node[parent]
    node[last] = value
    return result
