"""Reads one of the user's YAML files. Its size is checked first, since aliases can multiply it."""

import io
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from research.core.errors import UserError

MAX_BYTES = 1_000_000
MAX_VALUES = 20_000
MAX_DEPTH = 32

_HEADER = re.compile(r"^[ \t]*#[ \t]*@package[ \t]+(\S+)", re.MULTILINE)
_SCALAR_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "null", "binary")}
_COLLECTION_TAGS = {"tag:yaml.org,2002:map", "tag:yaml.org,2002:seq"}


@dataclass(frozen=True)
class ConfigFile:
    text: str
    # Not yet resolved. All who read the file share them.
    values: dict[Any, Any]

    @property
    def package(self) -> str | None:
        """Hydra itself misses a `# @package` header behind a byte-order mark, another comment or `---`."""
        header = _HEADER.search(self.text)
        return header[1] if header else None


def read_config_file(path: Path) -> ConfigFile:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes. Keep data in a file of its own.")
    return _parsed(path, content)


@lru_cache(maxsize=256)  # A sweep reads each file for every job.
def _parsed(path: Path, content: bytes) -> ConfigFile:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8. Save it with that encoding.") from None
    try:
        _check_structure(text)
        values = OmegaConf.to_container(OmegaConf.load(io.StringIO(text)))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        reason = ", ".join(filter(None, (error.context, error.problem)))
        raise UserError(f"{path}{line} is not valid YAML: {reason}.") from None
    except OmegaConfBaseException as error:
        raise UserError(f"{path}: {error.full_key or 'a key'}: {str(error).splitlines()[0]}") from None
    except UserError as error:
        raise UserError(f"{path}, {error}") from None
    except RecursionError:
        raise UserError(f"{path} has an interpolation that is nested too deeply.") from None
    except (yaml.YAMLError, ValueError) as error:  # PyYAML lets out the errors of int() and float().
        raise UserError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from None
    assert isinstance(values, dict)
    return ConfigFile(text, values)


def bracket_depth(text: str) -> int:
    """The parsers of overrides and interpolations take minutes over deep brackets."""
    return max(accumulate((sign in "[{(") - (sign in ")}]") for sign in text), default=0)


@dataclass
class _Extent:
    """Of a node, with its aliases written out."""

    anchor: str | None
    values: int = 1
    depth: int = 0


def _check_structure(text: str) -> None:
    """Follows the parser's events, so nothing is built yet."""
    anchors: dict[str | None, _Extent] = {}
    open_nodes: list[_Extent] = []
    total = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        assert event.start_mark is not None
        where = f"line {event.start_mark.line + 1}"
        if isinstance(event, yaml.CollectionEndEvent):
            node = open_nodes.pop()
        elif isinstance(event, yaml.NodeEvent):
            _check_node(event, open_nodes, where)
            is_alias = isinstance(event, yaml.AliasEvent)
            node = anchors.get(event.anchor, _Extent(None)) if is_alias else _Extent(event.anchor)
            anchors[node.anchor] = node
            total += node.values
        else:
            continue
        if total > MAX_VALUES:
            raise UserError(f"{where}: it has more than {MAX_VALUES:,} values, counting what aliases repeat.")
        if len(open_nodes) + node.depth > MAX_DEPTH:
            raise UserError(f"{where}: it is nested more than {MAX_DEPTH} levels deep.")
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append(node)
        elif open_nodes:
            open_nodes[-1].values += node.values
            open_nodes[-1].depth = max(open_nodes[-1].depth, node.depth + 1)


def _check_node(event: yaml.NodeEvent, parents: list[_Extent], where: str) -> None:
    if isinstance(event, yaml.AliasEvent):
        if any(parent.anchor == event.anchor for parent in parents):
            raise UserError(f"{where}: the alias *{event.anchor} stands inside what it repeats.")
        return
    is_scalar, is_empty = False, False
    if isinstance(event, yaml.ScalarEvent):
        is_scalar, is_empty = True, event.value == "" and event.style is None
        if "${" in event.value and bracket_depth(event.value) > MAX_DEPTH:
            raise UserError(f"{where}: an interpolation is nested more than {MAX_DEPTH} levels deep.")
    if not (parents or is_empty or isinstance(event, yaml.MappingStartEvent)):
        found = "a single value" if is_scalar else "a list"
        raise UserError(f"{where}: it holds {found}, but a config file holds `KEY: VALUE` lines.")
    assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
    if event.tag is not None and not _fits_tag(event):
        tag = event.tag.replace("tag:yaml.org,2002:", "!!")
        raise UserError(f"{where}: the tag {tag} cannot be used here. Remove it, or put the text in quotes.")


def _fits_tag(event: yaml.ScalarEvent | yaml.CollectionStartEvent) -> bool:
    if not isinstance(event, yaml.ScalarEvent):
        return event.tag in _COLLECTION_TAGS
    if event.tag == "tag:yaml.org,2002:bool":
        return event.value.lower() in yaml.SafeLoader.bool_values
    return event.tag == "tag:yaml.org,2002:str" or (
        event.tag in _SCALAR_TAGS and bool(event.value.strip("+-_"))
    )
