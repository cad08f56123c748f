"""Opening Tiled's files, and looking into them whichever of its two formats they are in."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from research.core.errors import UserError
from research.pcgrl.level_files.legend import read_text

Node = Element | dict[str, Any]

_XML_LAYER_KINDS = ("layer", "objectgroup", "imagelayer", "group")
_SIGNS_OF_DAMAGE = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    ElementTree.ParseError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


@contextmanager
def refusing_damage(path: Path, text: str, expected: str) -> Iterator[None]:
    """Refuses a damaged file, which shows as whatever error pytiled-parser runs into."""
    try:
        yield
    except UserError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        notation = "XML" if _is_xml(text) else "JSON"
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise UserError(f"{path} is not a Tiled {notation} {expected}: {cause:.200}.") from None


def parse_document(text: str, expected: str) -> Node:
    """The root of a file that should be a `map`, a `tileset` or a `template`."""
    root: Node
    if _is_xml(text):
        if "<!ENTITY" in text:
            raise ValueError("it declares XML entities, which can expand without bound")
        root = ElementTree.fromstring(text.lstrip())
        found = root.tag
    else:
        root = json.loads(text)
        if not isinstance(root, dict):
            raise ValueError("it holds no JSON object")
        found = root.get("type", expected)
    if found != expected:
        raise ValueError(f"it is a {found}")
    return root


@contextmanager
def linked_document(path: Path, expected: str, needed_by: Path) -> Iterator[Node]:
    if not path.is_file():
        raise UserError(f"{needed_by} needs the {expected} {path}, which is missing. Put that file back.")
    text = read_text(path)
    with refusing_damage(path, text, expected):
        yield parse_document(text, expected)


def attributes(node: Node) -> dict[str, Any]:
    return node.attrib if isinstance(node, Element) else node


def children(node: Node, xml_tag: str, json_key: str) -> list[Node]:
    if isinstance(node, Element):
        return list(node.findall(xml_tag))
    return list(node.get(json_key, ()))


def child(node: Node, name: str) -> Node:
    found = node.find(name) if isinstance(node, Element) else node.get(name)
    if found is None:
        raise KeyError(name)
    return found


def sublayers(node: Node) -> list[Node]:
    """The layers directly in a map or a group, from the bottom up."""
    if isinstance(node, Element):
        return [element for element in node if element.tag in _XML_LAYER_KINDS]
    return list(node.get("layers", ()))


def type_of_layer(layer: Node) -> str:
    """A layer's type by its JSON name: `tilelayer`, `objectgroup`, `imagelayer` or `group`."""
    if isinstance(layer, Element):
        return "tilelayer" if layer.tag == "layer" else layer.tag
    return str(layer["type"])


def _is_xml(text: str) -> bool:
    return text.lstrip().startswith("<")
