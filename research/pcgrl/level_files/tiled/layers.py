"""Walking through a map's layers and groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from research.pcgrl.level_files.tiled.documents import Node, layer_kind, sublayers
from research.pcgrl.level_files.tiled.parts import parse_layer_header


@dataclass(frozen=True)
class MapLayer:
    """A layer with what it inherits from the groups around it. Its offset is in pixels."""

    raw: Node
    names: tuple[str, ...] = ()
    visible: bool = True
    opacity: float = 1
    offset_x: float = 0
    offset_y: float = 0

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def full_name(self) -> str:
        return "/".join(self.names)


def walk_layers(parent: MapLayer, ignored: Sequence[str] = ()) -> Iterator[MapLayer]:
    """Every layer and group within `parent`, from the bottom up."""
    for raw in sublayers(parent.raw):
        header = parse_layer_header(raw)
        layer = MapLayer(
            raw,
            names=(*parent.names, header.name),
            visible=parent.visible and header.visible,
            opacity=parent.opacity * header.opacity,
            offset_x=parent.offset_x + header.offset.x,
            offset_y=parent.offset_y + header.offset.y,
        )
        if layer.name in ignored or layer.full_name in ignored:
            continue
        yield layer
        if layer_kind(raw) == "group":
            yield from walk_layers(layer, ignored)
