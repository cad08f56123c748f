"""Keeps the values of environment variables out of everything that is stored.

Where a config reads one, its plain values hold the reference `${oc.env:NAME}`, and list the key under
`from_env` with a fingerprint. Only `parse_config` fills the variables in, and only into the typed options.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from hashlib import pbkdf2_hmac
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from omegaconf.resolvers import oc

from research.config.folders import built_in_names
from research.config.hydra_private import resolved, resolvers_replaced
from research.config.values import before_interpolation, escaped, is_among, map_texts, texts_in
from research.core.errors import UserError, keep_secret

# A variable with such a name may change at any time, and has no fingerprint.
_CREDENTIAL = re.compile(r".*(TOKEN|KEY|SECRET|PASSWORD)", re.IGNORECASE)
# Such a value is a setting, like the seed that a cluster hands to a job, and is stored itself.
_NUMBER_OR_FLAG = re.compile(r"-?\d{1,10}(\.\d+)?(e[-+]?\d+)?|true|false|null", re.IGNORECASE)
# A run is opened and reported by these, so they are stored themselves too.
_STRUCTURE = ("train", "vec", "env.train", "eval.metric", "search.pruner")
_VARIABLE = re.compile(r"(?<!\\)(?:\\\\)*\$\{oc\.env:([^,}]+)")
_PLACEHOLDER = re.compile(r"<reference ([0-9]+) of a variable>")
# Hiding a shorter value in messages would garble them.
_SHORTEST_HIDDEN = 6


def as_dict_config(values: Mapping[str, Any]) -> DictConfig:
    """Plain values as the config that Python users get. Its references resolve when they are read."""
    config = OmegaConf.create(with_live_references(escaped(values), values))
    OmegaConf.set_struct(config, True)
    return config


def plain_values(config: DictConfig) -> dict[str, Any]:
    """The plain values of such a config."""
    if not isinstance(config, DictConfig):
        raise UserError(f"Expected the config that load_config gives, not a {type(config).__name__}.")
    return with_references({str(key): resolved(config, key) for key in config}, config)


def with_references(
    values: Mapping[str, Any],
    config: DictConfig,
    environment: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> dict[str, Any]:
    """Puts references into the resolved `values` of `config`, wherever they hold what a variable gave.

    `environment` sets the variables that the config defines itself.
    """
    tracer = _Tracer()
    references = {}

    def trace(real: Any, *path: Any) -> None:
        tracer.credentials.clear()
        try:
            marked = resolved(config, *path)
        except UserError:  # A placeholder has gone into a key, or into the user's resolver.
            marked = None
        if repr(marked) == repr(real):
            return
        key = ".".join(map(str, path))
        if isinstance(real, dict) and not isinstance(marked, str):
            for name, item in real.items():
                trace(item, *path, name)
        elif not _is_structure(key, real):
            references[key] = real, map_texts(marked, tracer.written), sorted(tracer.credentials)

    with resolvers_replaced({"oc.env": tracer.env, "oc.decode": tracer.decode}), environment():
        for name, value in values.items():
            trace(value, name)
    kept = {}
    for key, (real, written, credentials) in references.items():
        if _variables_in(written) and _gives(written, real):
            kept[key] = written
        elif credentials:
            raise UserError(
                f"{key} is computed from {credentials[0]}, and cannot be stored without it. "
                f"Hand ${{oc.env:{credentials[0]}}} to your code as it is."
            )
    if not kept:
        return dict(values)
    return _replaced(values, kept) | {"from_env": {key: _fingerprint(text) for key, text in kept.items()}}


def with_variables(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values with each reference filled in. They are not to be stored."""
    filled = {}
    for key, written in references_in(values).items():
        try:
            filled[key] = _filled_in(written)
        except OmegaConfBaseException:
            missing = [name for name in _variables_in(written) if name not in os.environ]
            fault = f"needs the environment variable {missing[0]}" if missing else "cannot be resolved"
            raise UserError(f"{key}={written} {fault}. Set it as it was for training.") from None
    return _replaced(values, filled)


def without_variables(
    parsed: Mapping[str, Any], real: Mapping[str, Any], values: Mapping[str, Any], may_change: Collection[str]
) -> dict[str, Any]:
    """Puts the references of `values` back into what was `parsed` from their `real` form.

    A variable that has changed is refused, unless its key is among those that `may_change`.
    """
    kept = {}
    fingerprints = {}
    for key, written in references_in(values).items():
        fingerprint = None if is_among(key, may_change) else values["from_env"][key]
        if fingerprint not in (None, _fingerprint(written)):
            raise UserError(
                f"{key}={written} now has another value than the run began with. Set the variable back, "
                f"or add incidental=[{key}] if that makes no difference to the run."
            )
        # A kind's value may have been laid over the shared one.
        places = {key, re.sub(r"^kinds\..+?\.(?=(algo|policy)\.)", "", key)}
        for place, value in _at(real, places).items():
            if repr(value) == repr(_filled_in(written)):
                kept[place] = written
                fingerprints[place] = fingerprint
    present = {key: fingerprints[key] for key in _at(parsed, kept)}
    return _replaced(parsed, kept) | {"from_env": present}


def references_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are references, by dotted key. Each is as a config file would hold it."""
    listed = values.get("from_env")
    return _at(values, listed) if isinstance(listed, Mapping) else {}


def with_live_references(written: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """The escaped form `written` of plain `values`, with their references left for OmegaConf to resolve."""
    live = _replaced(written, references_in(values))
    live.pop("from_env", None)
    return live


class _Tracer:
    """Resolvers that give a placeholder for a variable, so that its way through a config can be seen."""

    def __init__(self) -> None:
        self.credentials: set[str] = set()
        self._references: list[str] = []
        self._inherited = {(name.upper(), value) for name, value in os.environ.items()}

    def env(self, name: str, *default: Any) -> str | None:
        value = os.environ.get(name)
        is_credential = _CREDENTIAL.fullmatch(name)
        # What `hydra.job.env_set` gives is part of the config, and no later command would find it.
        is_inherited = value is not None and (name.upper(), value) in self._inherited
        if not is_inherited or (_NUMBER_OR_FLAG.fullmatch(str(value)) and not is_credential):
            return oc.env(name, *default)
        _hide(name)
        if is_credential:
            self.credentials.add(name)
        defaults = ["null" if text is None else text or "''" for text in default]
        plain = [text for text in defaults if re.fullmatch(r"[\w./-]+|''", str(text), re.ASCII)]
        return self._placeholder(f"${{oc.env:{','.join([name, *map(str, plain)])}}}")

    def decode(self, text: str | None, _parent_: Any, _node_: Any) -> Any:
        if isinstance(text, str) and _PLACEHOLDER.fullmatch(text):
            return self._placeholder(f"${{oc.decode:{self.written(text)}}}")
        return oc.decode(text, _parent_, _node_)

    def written(self, marked: str) -> str:
        """The text for a config file, with a reference for each placeholder."""
        *pairs, last = _PLACEHOLDER.split(escaped(marked))
        texts = map(before_interpolation, pairs[::2])
        references = [self._references[int(number)] for number in pairs[1::2]]
        return "".join(text + reference for text, reference in zip(texts, references, strict=True)) + last

    def _placeholder(self, reference: str) -> str:
        self._references.append(reference)
        return f"<reference {len(self._references) - 1} of a variable>"


def _is_structure(key: str, value: Any) -> bool:
    *parents, name = parts = key.split(".")
    if parts[:2] == ["eval", "sets"]:  # A key in a set means what it does outside.
        return len(parts) <= 3 or _is_structure(".".join(parts[3:]), value)
    if not parents:
        return name != "init_from"
    if name == "name":
        group = parents[-1] if parents[0] == "kinds" else parents[0]
        return str(value).lower() in built_in_names(group)
    return name == "_target_" or is_among(key, _STRUCTURE)


def _variables_in(written: Any) -> list[str]:
    return [name for _, text in texts_in(written) for name in _VARIABLE.findall(text)]


def _filled_in(written: Any) -> Any:
    for name in _variables_in(written):
        _hide(name)
    filled: Any = OmegaConf.to_container(OmegaConf.create([written]), resolve=True)
    return filled[0]


def _gives(written: Any, real: Any) -> bool:
    try:
        return repr(_filled_in(written)) == repr(real)
    except OmegaConfBaseException:
        return False


def _hide(name: str) -> None:
    if len(value := os.environ.get(name, "")) >= _SHORTEST_HIDDEN:
        keep_secret(value, f"${{oc.env:{name}}}")


def _fingerprint(written: Any) -> str | None:
    names = [name for name in _variables_in(written) if not _CREDENTIAL.fullmatch(name)]
    return _digest(ascii([(name, os.environ.get(name)) for name in names])) if names else None


@cache
def _digest(text: str) -> str:
    """A slow hash of 24 bits, which shows a change and is of little use for guessing a value."""
    return pbkdf2_hmac("sha256", text.encode(), b"from_env", 100_000, dklen=3).hex()


def _at(node: Mapping[Any, Any], keys: Collection[str], prefix: str = "") -> dict[str, Any]:
    """The values at those of the dotted keys that are there. A name may have dots in it."""
    found = {}
    for name, value in node.items() if keys else ():
        if (key := f"{prefix}{name}") in keys:
            found[key] = value
        elif isinstance(value, Mapping):
            found |= _at(value, keys, f"{key}.")
    return found


def _replaced(node: Mapping[Any, Any], by_key: Mapping[str, Any], prefix: str = "") -> dict[Any, Any]:
    result = dict(node)
    for name, value in node.items() if by_key else ():
        if (key := f"{prefix}{name}") in by_key:
            result[name] = by_key[key]
        elif isinstance(value, Mapping):
            result[name] = _replaced(value, by_key, f"{key}.")
    return result
