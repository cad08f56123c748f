"""Changing parts of a JSON or XML text, so that every other character stays as its author saved it."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from research.pcgrl.level_files.legend import BYTE_ORDER_MARK

Json = dict[str, Any]
Span = tuple[int, int]

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_JSON_TOKEN = re.compile(_STRING + "|[{}]")
_JSON_KEY = re.compile(rf"[\s,]*({_STRING})\s*:\s*")
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_XML_TOKEN = re.compile(
    rf"""<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|<![^>]*>|(?P<tag><(?:{_QUOTED}|[^'">])*>)""", re.DOTALL
)
_XML_ATTRIBUTE = re.compile(rf"([^\s=]+)\s*=\s*({_QUOTED})")


class Splice(NamedTuple):
    """`text` takes the place of what lies from `start` to `end`."""

    start: int
    end: int
    text: str


def spliced(text: str, splices: Iterable[Splice], span: Span | None = None) -> str:
    """The text, or a span of it, with the splices made."""
    position, end = span or (0, len(text))
    pieces = []
    for splice in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [text[position : splice.start], splice.text]
        position = splice.end
    return "".join([*pieces, text[position:end]])


def with_words(text: str, word: str, changes: dict[int, str]) -> str:
    """The text with some matches of the pattern `word` replaced. They are counted from 0."""
    matches = enumerate(re.finditer(word, text))
    return spliced(text, [Splice(*match.span(), changes[n]) for n, match in matches if n in changes])


class JsonText:
    """A parsed JSON text that knows where each of its objects stands."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._objects: list[Json] = []
        self.root = json.loads(text.removeprefix(BYTE_ORDER_MARK), object_hook=self._noted)

    def span(self, node: Json) -> Span:
        return self._spans[id(node)]

    def value_span(self, node: Json, key: str) -> Span:
        spans = {}
        position = self.span(node)[0] + 1
        while member := _JSON_KEY.match(self.text, position):
            _, position = json.JSONDecoder().raw_decode(self.text, member.end())
            spans[json.loads(member[1])] = member.end(), position
        return spans[key]

    def setting(self, node: Json, key: str, value: Any) -> Splice:
        return self._putting(node, key, json.dumps(value, ensure_ascii=False))

    def relisting(self, node: Json, key: str, removed: Sequence[Json], added: Sequence[str]) -> list[Splice]:
        """Takes objects out of the list under `key`, and appends the texts of others."""
        gone = set(map(id, removed))
        items = node.get(key, [])
        if len(gone) == len(items):
            return [self._putting(node, key, f"[{', '.join(added)}]")] if gone or added else []
        spans = list(map(self.span, items))
        first_kept = next(number for number, item in enumerate(items) if id(item) not in gone)
        splices = [Splice(spans[0][0], spans[first_kept][0], "")]
        for number in range(first_kept + 1, len(items)):
            if id(items[number]) in gone:
                splices.append(Splice(spans[number - 1][1], spans[number][1], ""))
        start, end = spans[-1]
        gap = _space_before(self.text, start)
        return [*splices, Splice(end, end, "".join(f",{gap}{text}" for text in added))]

    def _putting(self, node: Json, key: str, text: str) -> Splice:
        if key in node:
            return Splice(*self.value_span(node, key), text)
        inside = self.span(node)[0] + 1
        return Splice(inside, inside, f'"{key}":{text},')

    def _noted(self, node: Json) -> Json:
        self._objects.append(node)
        return node

    @cached_property
    def _spans(self) -> dict[int, Span]:
        # The parser has noted the objects in the order in which they end.
        objects = iter(self._objects)
        starts = []
        spans = {}
        for token in _JSON_TOKEN.finditer(self.text):
            if token[0] == "{":
                starts.append(token.start())
            elif token[0] == "}":
                spans[id(next(objects))] = starts.pop(), token.end()
        return spans


class XmlText:
    """A parsed XML text that knows where each of its elements stands."""

    def __init__(self, text: str) -> None:
        if "<!ENTITY" in text:
            raise ValueError("it declares XML entities, which can expand without bound")
        self.text = text
        self.root = ElementTree.fromstring(text.removeprefix(BYTE_ORDER_MARK).lstrip())

    def span(self, node: Element) -> Span:
        opening, closing = self._tags[node]
        return opening.start(), closing.end()

    def body(self, node: Element) -> Span:
        """What lies between the two tags of an element that has both."""
        opening, closing = self._tags[node]
        return opening.end(), closing.start()

    def setting(self, node: Element, key: str, value: float) -> Splice:
        opening, _ = self._tags[node]
        for attribute in _XML_ATTRIBUTE.finditer(self.text, *opening.span()):
            if attribute[1] == key:
                return Splice(attribute.start(2) + 1, attribute.end(2) - 1, str(value))
        end = opening.start() + len(opening[0].rstrip("/> \t\r\n"))
        return Splice(end, end, f' {key}="{value}"')

    def relisting(
        self, node: Element, key: str, removed: Sequence[Element], added: Sequence[str]
    ) -> list[Splice]:
        """Takes children out of an element, and appends the texts of others. Only JSON needs the `key`."""
        spans = map(self.span, removed)
        splices = [Splice(start - len(_space_before(self.text, start)), end, "") for start, end in spans]
        if not added:
            return splices
        if len(node):
            start, end = self.span(node[-1])
            gap = _space_before(self.text, start)
            return [*splices, Splice(end, end, "".join(gap + text for text in added))]
        opening, closing = self._tags[node]
        gap = _space_before(self.text, opening.start())
        lines = "".join(f"{gap} {text}" for text in added)
        if opening is closing:
            return [Splice(opening.end() - len("/>"), opening.end(), f">{lines}{gap}</{node.tag}>")]
        return [Splice(opening.end(), opening.end(), lines)]

    @cached_property
    def _tags(self) -> dict[Element, tuple[re.Match[str], re.Match[str]]]:
        """Each element's opening and closing tag, which may be the same."""
        elements = self.root.iter()
        unclosed: list[tuple[Element, re.Match[str]]] = []
        tags = {}
        for token in _XML_TOKEN.finditer(self.text):
            if token["tag"] is None:
                continue
            if not token[0].startswith("</"):
                unclosed.append((next(elements), token))
            if token[0].startswith("</") or token[0].endswith("/>"):
                element, opening = unclosed.pop()
                tags[element] = opening, token
        return tags


def _space_before(text: str, position: int) -> str:
    start = position
    while start and text[start - 1].isspace():
        start -= 1
    return text[start:position]
