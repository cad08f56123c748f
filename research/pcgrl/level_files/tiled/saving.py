"""Writing what was painted into a map's own text."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any
from xml.sax.saxutils import quoteattr

from research.pcgrl.level_files.splicing import Splice, spliced
from research.pcgrl.level_files.tiled.canvas import Canvas, Layer, MapObject
from research.pcgrl.level_files.tiled.nodes import Node, attributes
from research.pcgrl.level_files.tiled.painting import Painting

_PLACEMENT = ("x", "y", "width", "height", "rotation")
_DECIMALS = 4


def saved(painting: Painting) -> str:
    """The map's text, in which only what was painted differs."""
    splices = [*_tile_splices(painting), *_ObjectWriter(painting).splices()]
    return spliced(painting.canvas.file.source.text, splices)


def _tile_splices(painting: Painting) -> Iterator[Splice]:
    canvas = painting.canvas
    new_size = None if painting.size == canvas.size else painting.size
    layers = canvas.layers_of("tilelayer")
    for layer in layers:
        if new_size or layer in painting.changes:
            down, across = canvas.shift(layer)
            changes = painting.changes.get(layer, {}).items()
            own = {(row - down, column - across): gid for (row, column), gid in changes}
            yield from canvas.data(layer).splices(own, new_size)
    if new_size:
        for node in (canvas.file.root, *(layer.raw for layer in layers)):
            yield canvas.file.source.setting(node, "width", new_size[1])
            yield canvas.file.source.setting(node, "height", new_size[0])


class _ObjectWriter:
    def __init__(self, painting: Painting) -> None:
        self._painting = painting
        self._canvas: Canvas = painting.canvas
        self._source = self._canvas.file.source
        self._root = self._canvas.file.root
        layers = self._canvas.layers_of("objectgroup")
        objects = [raw for layer in layers for raw in self._canvas.raw_objects(layer)]
        self._first_id = self._unused_id("nextobjectid", objects)
        self._ids = count(self._first_id)

    def splices(self) -> Iterator[Splice]:
        for layer in self._painting.changed_object_layers():
            yield from self._new_layer(layer) if layer.raw is None else self._changed_layer(layer)
        if (next_id := next(self._ids)) > self._first_id:
            yield self._source.setting(self._root, "nextobjectid", next_id)

    def _unused_id(self, key: str, nodes: list[Node]) -> int:
        used = (int(attributes(node).get("id", 0)) for node in nodes)
        return max(int(attributes(self._root).get(key, 1)), max(used, default=0) + 1)

    def _changed_layer(self, layer: Layer) -> Iterator[Splice]:
        originals = {id(thing.raw): thing for thing in self._canvas.objects(layer)}
        removed = dict(originals)
        added = []
        for thing in self._painting.objects(layer):
            if thing.raw is None:
                added.append(self._text_of(thing))
                continue
            original = originals[id(thing.raw)]
            values = {
                key: getattr(thing, key)
                for key in _PLACEMENT
                if getattr(thing, key) != getattr(original, key)
            }
            splices = [self._source.setting(thing.raw, key, _number(value)) for key, value in values.items()]
            if thing.id is None:
                splices.append(self._source.setting(thing.raw, "id", next(self._ids)))
                added.append(spliced(self._source.text, splices, self._source.span(thing.raw)))
            else:
                del removed[id(thing.raw)]
                yield from splices
        yield from self._source.relisting(
            layer.raw, "objects", [thing.raw for thing in removed.values()], added
        )

    def _new_layer(self, layer: Layer) -> Iterator[Splice]:
        number = self._unused_id("nextlayerid", [other.raw for other in self._canvas.layers])
        texts = list(map(self._text_of, self._painting.objects(layer)))
        if self._canvas.file.is_xml:
            newline = "\r\n" if "\r\n" in self._source.text else "\n"
            lines = [f'<objectgroup id="{number}" name="{layer.full_name}">', *(f" {text}" for text in texts)]
            text = f"{newline} ".join([*lines, "</objectgroup>"])
        else:
            header = {"id": number, "name": layer.full_name, "type": layer.type, "x": 0, "y": 0}
            shown = {"opacity": 1, "visible": True, "draworder": "topdown"}
            text = json.dumps(header | shown | {"objects": list(map(json.loads, texts))}, ensure_ascii=False)
        yield from self._source.relisting(self._root, "layers", [], [text])
        yield self._source.setting(self._root, "nextlayerid", number + 1)

    def _text_of(self, thing: MapObject) -> str:
        """An object that is no copy of another."""
        values: dict[str, Any] = {"id": next(self._ids), "type": thing.class_name}
        if thing.tile is not None:
            values["gid"] = self._canvas.tilesets.gid_of(thing.tile)
        values |= {key: _number(getattr(thing, key)) for key in ("x", "y", "width", "height")}
        if not self._canvas.file.is_xml:
            return json.dumps(values | {"name": "", "rotation": 0, "visible": True}, ensure_ascii=False)
        return f"<object {' '.join(f'{key}={quoteattr(str(value))}' for key, value in values.items())}/>"


def _number(value: float) -> float:
    rounded = round(value, _DECIMALS)
    return int(rounded) if rounded == int(rounded) else rounded
