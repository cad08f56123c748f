"""From the numbers in a map to the tiles of its tilesets, and from those to what a level calls them."""

from dataclasses import dataclass, replace
from pathlib import Path

from pytiled_parser import Tileset

from research.errors import UserError
from research.pcgrl.level_files.tiled.documents import Node, attributes, children, linked_document
from research.pcgrl.level_files.tiled.parts import parse_tileset

# The top four bits of a global id say how the tile is flipped and rotated.
GID_BITS = 0x0FFF_FFFF


@dataclass(frozen=True)
class Tile:
    tileset: Tileset
    id: int
    # True in a map's first tileset if none of its tiles has a class: its places are then tile ids.
    goes_by_place: bool

    @property
    def word(self) -> str | None:
        """What the level calls it, if anything."""
        if self.goes_by_place:
            return str(self.id)
        described = (self.tileset.tiles or {}).get(self.id)
        if described is None or not described.class_:
            return None
        return str(described.class_)

    def __str__(self) -> str:
        return f"tile {self.id} of tileset {self.tileset.name!r}"


class Tilesets:
    """The tilesets of one map or template. Each is opened on first use, so an unused one may be missing."""

    def __init__(self, path: Path, document: Node) -> None:
        self._path = path
        entries = children(document, "tileset", "tilesets")
        if isinstance(document, dict) and "tileset" in document:
            entries = [document["tileset"]]
        self._entries = {int(attributes(entry)["firstgid"]): entry for entry in entries}
        self._opened: dict[int, tuple[Tileset, bool]] = {}

    def tile(self, gid: int) -> Tile:
        gid &= GID_BITS
        earlier = [first_gid for first_gid in self._entries if first_gid <= gid]
        if not earlier:
            raise UserError(f"{self._path} uses tile number {gid}, which is in none of its tilesets.")
        first_gid = max(earlier)
        if first_gid not in self._opened:
            self._opened[first_gid] = self._open(first_gid)
        tileset, goes_by_place = self._opened[first_gid]
        return Tile(tileset, gid - first_gid, goes_by_place)

    def adopt(self, tile: Tile) -> Tile:
        """A template's tile goes by its place only if its tileset is also this map's first."""
        if not tile.goes_by_place:
            return tile
        is_first = bool(self._entries) and self.tile(min(self._entries)).tileset == tile.tileset
        return replace(tile, goes_by_place=is_first)

    def _open(self, first_gid: int) -> tuple[Tileset, bool]:
        entry = self._entries[first_gid]
        source = attributes(entry).get("source")
        if source is None:
            tileset = parse_tileset(entry)
        else:
            with linked_document(self._path.parent / source, "tileset", self._path) as document:
                tileset = parse_tileset(document)
        has_classes = any(tile.class_ for tile in (tileset.tiles or {}).values())
        return tileset, first_gid == min(self._entries) and not has_classes
