"""Reads command-line overrides as people type them."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import fields
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from research.config.config_file import MAX_DEPTH, bracket_depth
from research.config.folders import LIST_GROUPS, Folders, built_in_names, with_built_in_defaults
from research.config.output_dirs import leaves
from research.config.parse import SECTIONS, schema_of
from research.config.references import is_among
from research.config.source import BUDGETS, as_mergeable, as_replacing, replaced_budgets
from research.config.texts import with_real_paths_escaped
from research.core.errors import UserError, choose, require_extra

# A path is text even where it looks like a number, a list or a sweep.
_PATH_KEYS = ("run", "out", "resume", "init_from", "start", "pins", "record", "file", "imitation.demos")
_WORD = re.compile(r"""(?P<quoted>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|(?:\$\{[^}]*\}|[^,\[\]{}'"])+|.""")
MAX_LENGTH = 100_000


def quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


def parse_override(line: str, *, in_sweep: bool = False) -> Override:
    if not isinstance(line, str):
        raise UserError(f"{line!r} is not an override. Pass each as a text of its own, as in 'seed=1'.")
    _require_within_limits(line)
    key, equals, _ = line.partition("=")
    if not equals and not line.startswith("~"):
        raise UserError(f"{line!r} is not an override. Write KEY=VALUE, without spaces around the =.")
    reasons = []
    for spelling in _spellings(line, in_sweep=in_sweep):
        try:
            return OverridesParser.create().parse_overrides([spelling])[0]
        except HydraException as error:
            reasons.append(str(error).removeprefix(f"Error parsing override '{spelling}'").strip())
        except RecursionError:
            reasons.append("it is nested too deeply")
    reason = reasons[0].splitlines()[0]
    if not key.isascii():
        reason = "Hydra takes only ASCII letters in a key here, so set it in a file"
    raise UserError(f"{line if line.isprintable() else repr(line)} cannot be read: {reason}.")


def _spellings(line: str, *, in_sweep: bool) -> list[str]:
    """The ways to hand the line to Hydra's parser. The first that it can read counts."""
    key, _, value = line.partition("=")
    as_text = f"{key}={quoted(value)}"
    if _is_bare_path(key, value):
        return [as_text]
    if value[:1] in "[{'\"":
        return [line, _with_words_quoted(line)]
    # Hydra's grammar refuses brackets and non-ASCII letters in text that is not quoted.
    return [line, _with_words_quoted(line), as_text] if in_sweep else [line, as_text]


def _is_bare_path(key: str, value: str) -> bool:
    """Whether the value is a path, or other verbatim text, that was typed without quotes."""
    if value in ("", "null") or value[0] in "'\"":
        return False
    if key in ("hydra.run.dir", "hydra.sweep.dir"):
        return "${" not in value
    if key == "runs":
        return not value.startswith("[")
    key = key.lstrip("+")
    # A user's game may have a flag named like an engine's option, as in env.train=false.
    if key.startswith("env.") and value.lower() in ("true", "false"):
        return False
    return _is_verbatim(key)


def _with_words_quoted(line: str) -> str:
    """Quotes each word of a list, a table or a sweep that has a letter beyond ASCII."""
    key, equals, value = line.partition("=")
    brackets: list[str] = []

    def respell(match: re.Match[str]) -> str:
        word = match[0]
        if word in ("[", "{"):
            brackets.append(word)
        elif word in ("]", "}") and brackets:
            brackets.pop()
        if word.isascii() or match["quoted"]:
            return word
        name, colon, text = word.partition(":") if brackets[-1:] == ["{"] else ("", "", word)
        return f"{name}{colon}{quoted(text.strip())}"

    return key + equals + _WORD.sub(respell, value)


def _require_within_limits(line: str) -> None:
    key = line.partition("=")[0][:80]
    if len(line) > MAX_LENGTH:
        raise UserError(f"{key} is longer than {MAX_LENGTH:,} characters. Set it in a file.")
    if bracket_depth(line) + key.count(".") > MAX_DEPTH:
        raise UserError(f"{key} is nested more than {MAX_DEPTH} levels deep.")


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
    """Checks and respells one job's overrides for Hydra. With `force`, Hydra accepts any key."""
    groups, tidy = folders.groups(), []
    overrides = [part for line in lines for part in _by_option(parse_override(line))]
    require_none_undone(overrides, groups)
    for override in [*_budgets_replaced_by(overrides), *overrides]:
        key, line, value = override.key_or_group, str(override.input_line), override.value()
        if "${" in line and (literal := with_real_paths_escaped(value)) != value:
            line = as_override(line.partition("=")[0], literal)
        if is_among(key, ("hydra.runtime", "hydra.overrides")):
            raise UserError(f"{key} is filled in by Hydra, and cannot be set.")
        if key == "hydra/launcher":
            _require_launcher(str(value))
        if override.is_delete() or override.is_hydra_override() or override.package:
            tidy.append(line)
        elif key in groups:
            tidy.append(_tidy_choice(override, folders))
        elif is_among(key, ["kinds"]) and (whole := as_replacing(tuple(key.split(".")), value)) != value:
            tidy.append(f"++{as_override(key, with_real_paths_escaped(whole))}")
        elif key == "policy.net_arch" and isinstance(value, dict):
            tidy.append(f"++{as_override(key, as_mergeable(value))}")
        elif key in ("policy.net_arch.pi", "policy.net_arch.vf", "policy.net_arch.qf"):
            raise UserError(f"{key} cannot be set alone. Write policy.net_arch={{pi:[...],vf:[...]}}.")
        else:
            # Keys three deep include those of open tables, such as env.weights.regions.
            may_be_new = force or line.startswith("+") or key.count(".") > 1
            tidy.append(f"++{line.lstrip('+')}" if may_be_new else line)
    return tidy


def _by_option(override: Override) -> list[Override]:
    """Splits `train={steps:5}` into its options, so that resuming lays only those over the stored ones."""
    key, value = override.key_or_group, override.value()
    if override.is_delete():
        # A budget that is missing would take its default.
        is_budget = key in (f"train.{unit}" for unit in BUDGETS)
        return [parse_override(f"{key}=null") if is_budget else override]
    if key in SECTIONS and isinstance(value, dict):
        return [parse_override(as_override(f"{key}.{name}", item)) for name, item in value.items()]
    return [override]


def _budgets_replaced_by(overrides: Sequence[Override]) -> list[Override]:
    """The override that clears an inherited budget, if the other one is given."""
    typed = {override.key_or_group: override.value() for override in overrides}
    given = {unit: typed[f"train.{unit}"] for unit in BUDGETS if f"train.{unit}" in typed}
    return [parse_override(f"train.{unit}=null") for unit in replaced_budgets(given)]


def require_none_undone(overrides: Sequence[Override], groups: Collection[str] = ()) -> None:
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
    """A table is merged into what is there, and so sets only its own keys."""
    key = override.key_or_group
    return list(leaves({key: as_replacing(tuple(key.split(".")), override.value())}))


def _require_launcher(name: str) -> None:
    for word, plugin in (("joblib", "joblib"), ("slurm", "submitit"), ("submitit", "submitit")):
        if word in name:
            require_extra(f"hydra_plugins.hydra_{plugin}_launcher", "sweeps", f"hydra/launcher={name}")


def _tidy_choice(override: Override, folders: Folders) -> str:
    group = override.key_or_group
    # Hydra wants a + on exactly the groups that have no default.
    prefix = "" if group not in ("experiment", "search") and group in Folders().groups() else "+"
    wanted, choices = _names_in(override), folders.choices(group)
    for path in (folders.user / group).rglob("*.yml") if folders.user else ():
        if path.stem in wanted:
            raise UserError(f"{path} is not read by Hydra. Rename it to {path.stem}.yaml.")
    names = [choose(group, name.removesuffix(".yaml"), choices) for name in wanted]
    if len(set(names)) < len(names):
        raise UserError(f"{override.input_line} names a choice twice. List each once.")
    if group in LIST_GROUPS:
        return as_override(group, names)
    if len(names) != 1:
        raise UserError(f"{group} takes one choice. Choose from: {', '.join(choices)}.")
    return as_override(f"{prefix}{group}", names[0])


def _names_in(override: Override) -> list[str]:
    """As they were typed, although Hydra reads 1e3 or nan as a number."""
    value = override.value()
    if value is None:
        return []
    if isinstance(value, dict):
        group = override.key_or_group
        raise UserError(f"{group}= takes a file's name. Set its options one by one, as in {group}.KEY=VALUE.")
    names = value if isinstance(value, list) else [value]
    typed = str(override.input_line).partition("=")[2].strip("[] ").split(",")
    if len(typed) != len(names):
        return [str(name) for name in names]
    return [name if isinstance(name, str) else word.strip() for name, word in zip(names, typed, strict=True)]


def as_override(key: str, value: Any) -> str:
    return f"{key}={_typed(value)}"


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_typed(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    if isinstance(value, str):
        is_word = re.fullmatch(r"[A-Za-z_][\w/.-]*", value, re.ASCII)
        is_keyword = value.lower() in ("null", "true", "false", "nan", "inf")
        return value if is_word and not is_keyword else quoted(value)
    return repr(value) if isinstance(value, float) else json.dumps(value)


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
    if isinstance(listed := result.get("from_env"), dict):  # What is set here is no reference.
        result["from_env"] = {other: mark for other, mark in listed.items() if not is_among(other, [key])}
    return result
