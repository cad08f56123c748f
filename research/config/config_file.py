"""Reads one config file, within the limit on a config's size, and prepares its values for merging."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from research.core.errors import UserError

MAX_VALUES = 20_000
MAX_BYTES = 1_000_000
MAX_DEPTH = 32
TOO_LARGE = (
    f"is over the limit of {MAX_VALUES:,} values, {MAX_BYTES:,} bytes and {MAX_DEPTH} levels, "
    "counting what it repeats"
)
BUDGETS = ("steps", "minutes")
# Hydra itself misses a header behind a byte-order mark, another comment or `---`.
_HEADER = re.compile(r"^[ \t]*#[ \t]*@package[ \t]+(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class ConfigFile:
    # What its `# @package` header says.
    package: str | None
    # They are not resolved yet, and all who read the file share them.
    values: dict[Any, Any]


def read_config_file(path: Path) -> ConfigFile:
    with path.open("rb") as file:
        return _parsed(path, file.read(MAX_BYTES + 1))


@lru_cache(maxsize=256)  # A sweep reads each file for every job.
def _parsed(path: Path, content: bytes) -> ConfigFile:
    try:
        text = content.decode("utf-8-sig", "ignore" if len(content) > MAX_BYTES else "strict")
        is_too_large = len(content) > MAX_BYTES or _is_too_large(text)
        values = {} if is_too_large else OmegaConf.to_container(OmegaConf.load(io.StringIO(text)))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8. Save it with that encoding.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line} is not valid YAML: {error.problem}.") from None
    except Exception as error:  # PyYAML and OmegaConf let out errors of many classes.
        raise UserError(f"{path} cannot be read: {' '.join(str(error).split()[:30])}") from None
    if is_too_large:
        raise UserError(f"{path} {TOO_LARGE}.")
    if not isinstance(values, dict):
        raise UserError(f"{path} holds a list, but a config file holds `KEY: VALUE` lines.")
    header = _HEADER.search(text)
    return ConfigFile(header[1] if header else None, values)


def _is_too_large(text: str) -> bool:
    """Counts the parser's events, so that nothing is built before its size is known."""
    total = 0
    sizes: dict[str | None, int] = {}  # By anchor
    open_nodes: list[tuple[str | None, int]] = []  # Each anchor, and the total before it
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth = len(open_nodes)
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
            sizes[event.anchor] = MAX_VALUES  # An alias inside it would repeat it without end.
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            depth += bracket_depth(event.value) if "${" in event.value else 0
            total += 1
        if total > MAX_VALUES or depth > MAX_DEPTH:
            return True
    return False


def bracket_depth(text: str) -> int:
    """How deeply brackets nest. The parsers of overrides and interpolations take minutes over deep ones."""
    return max(accumulate((sign in "[{(") - (sign in ")}]") for sign in text), default=0)


def as_replacing(place: tuple[Any, ...], value: Any) -> Any:
    """Spells out what is given at `place`, so that merging it replaces what it is meant to replace."""
    if len(place) == 3 and place[0] == "kinds" and isinstance(value, str):
        # As a section it survives the options that are merged into it later.
        return {"name": value, "_target_": None}
    if not isinstance(value, dict) or len(place) > 2:
        return value
    if place == ("train",):
        return dict.fromkeys(replaced_budgets(value)) | value
    if place == ("policy", "net_arch"):
        # A dict cannot replace a list in a merge, but a list that holds it can.
        return [value]
    return {name: as_replacing((*place, name), item) for name, item in value.items()}


def replaced_budgets(given: Mapping[Any, Any]) -> list[str]:
    """The inherited budget that goes, when the user has `given` these options of `train`."""
    is_budget_given = any(given.get(unit) is not None for unit in BUDGETS)
    return [unit for unit in BUDGETS if is_budget_given and unit not in given]
