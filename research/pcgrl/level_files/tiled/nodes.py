"""Opening Tiled's files, and looking into them whichever of its two formats they are in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from research.core.errors import UserError
from research.pcgrl.level_files.legend import BYTE_ORDER_MARK
from research.pcgrl.level_files.links import Files
from research.pcgrl.level_files.splicing import JsonText, XmlText

Node = Element | dict[str, Any]

_XML_LAYER_TYPES = ("layer", "objectgroup", "imagelayer", "group")
_SIGNS_OF_DAMAGE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    ParseError,
    RuntimeError,
    TypeError,
    ValueError,
)
_PROPERTY_TYPES = {"int": int, "object": int, "float": float, "bool": lambda word: word == "true"}


class TiledFile:
    """A file that should be a `map`, a `tileset` or a `template`."""

    def __init__(self, files: Files, name: str, expected: str) -> None:
        self.files = files
        self.name = name
        self.path = files.path_of(name)
        self._expected = expected
        text = files.text(name, expected)
        self.is_xml = text.removeprefix(BYTE_ORDER_MARK).lstrip().startswith("<")
        with self.refusing_damage():
            # Its methods take the nodes of its own format.
            self.source: Any = XmlText(text) if self.is_xml else JsonText(text)
            self.root: Node = self.source.root
            if not isinstance(self.root, Element | dict):
                raise ValueError("it holds no JSON object")
            found = self.root.tag if isinstance(self.root, Element) else self.root.get("type", expected)
            if found != expected:
                raise ValueError(f"it is a {found}")

    @contextmanager
    def refusing_damage(self) -> Iterator[None]:
        """Refuses the file for whatever error its reader runs into."""
        try:
            yield
        except UserError:
            raise
        except _SIGNS_OF_DAMAGE as error:
            notation = "XML" if self.is_xml else "JSON"
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise UserError(
                f"{self.path} is not a Tiled {notation} {self._expected}: {cause:.200}. "
                f"Choose a {self._expected} as Tiled saved it."
            ) from None


def attributes(node: Node) -> dict[str, Any]:
    return node.attrib if isinstance(node, Element) else node


def children(node: Node, xml_path: str, json_key: str) -> list[Node]:
    if isinstance(node, Element):
        return list(node.findall(xml_path))
    return list(node.get(json_key) or ())


def child(node: Node, name: str) -> Any:
    """The element or the value of that name within a node, or None."""
    return node.find(name) if isinstance(node, Element) else node.get(name)


def is_on(value: Any) -> bool:
    return value not in (None, False, "0", "false")


def class_of(values: dict[str, Any]) -> str:
    """The class among a node's attributes. Only Tiled 1.9 saved it under that name."""
    return str(values.get("class") or values.get("type") or "")


def properties_of(node: Node) -> dict[str, Any]:
    """A node's custom properties, by name."""
    if not isinstance(node, Element):
        return {entry["name"]: entry.get("value") for entry in node.get("properties", ())}
    properties: dict[str, Any] = {}
    for entry in node.findall("properties/property"):
        value_type = entry.get("type", "string")
        parse: Any = _PROPERTY_TYPES.get(value_type, str)
        value = properties_of(entry) if value_type == "class" else parse(entry.get("value", entry.text or ""))
        properties[entry.attrib["name"]] = value
    return properties


def image_of(node: Node) -> tuple[str, str | None] | None:
    """The path of a node's picture, and the colour that is transparent in it."""
    image = child(node, "image")
    if isinstance(image, Element):
        return (image.attrib["source"], image.get("trans")) if image.get("source") else None
    return (image, node.get("transparentcolor")) if image else None


def sublayers(node: Node) -> list[Node]:
    """The layers directly in a map or a group, from the bottom up."""
    if isinstance(node, Element):
        return [element for element in node if element.tag in _XML_LAYER_TYPES]
    return list(node.get("layers", ()))


def type_of_layer(layer: Node) -> str:
    """A layer's type by its JSON name: `tilelayer`, `objectgroup`, `imagelayer` or `group`."""
    if isinstance(layer, Element):
        return "tilelayer" if layer.tag == "layer" else layer.tag
    return str(layer["type"])
