"""The global ids of a tile layer, from and to each of Tiled's encodings."""

import base64
import gzip
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import compress
from typing import Any

import numpy as np
import zstandard

from research.core.rows import Array
from research.pcgrl.level_files.document import Cell
from research.pcgrl.level_files.legend import MAX_BYTES, MAX_MEGABYTES
from research.pcgrl.level_files.splicing import Splice, with_words
from research.pcgrl.level_files.tiled.nodes import Node, TiledFile, attributes, child, children
from research.pcgrl.level_files.tiled.tilesets import GID_BITS

CHUNK_SIDE = 16
MAX_TILES_OF_A_LAYER = 512**2
_GID = "<u4"
_NUMBER = r"[^\s,\[\]]+"
_ELEMENT = r"<tile\b[^>]*>(?:\s*</tile>)?"
_PACKERS: dict[str, Any] = {
    "zlib": zlib.compress,
    "gzip": partial(gzip.compress, mtime=0),
    "zstd": zstandard.compress,
}


class Unpacker:
    """Unpacks a map's layers within one shared limit."""

    def __init__(self) -> None:
        self._bytes_left = MAX_BYTES

    def unpacked(self, packed: bytes, compression: str) -> bytes:
        try:
            unpacked = _unpack(packed, compression, self._bytes_left + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
            raise ValueError(f"a layer's {compression} data is damaged ({error})") from None
        if len(unpacked) > self._bytes_left:
            raise ValueError(f"its layers unpack to over {MAX_MEGABYTES} MB, which is too large for a level")
        self._bytes_left -= len(unpacked)
        return unpacked


def _unpack(packed: bytes, compression: str, most_bytes: int) -> bytes:
    if compression == "zlib":
        return zlib.decompressobj().decompress(packed, most_bytes)
    if compression == "gzip":
        return gzip.GzipFile(fileobj=BytesIO(packed)).read(most_bytes)
    if compression == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(packed).read(most_bytes)
    raise ValueError(f"the compression {compression!r} is none of zlib, gzip and zstd")


@dataclass(frozen=True)
class Block:
    """A rectangle of global ids: a whole layer, or one chunk of an infinite one."""

    node: Node
    top: int
    left: int
    gids: Array


class TileData:
    """The data of one tile layer. Its cells count from the layer's own corner."""

    def __init__(self, file: TiledFile, layer: Node, size: Cell | None, unpacker: Unpacker) -> None:
        """`size` is the map's, or None if that is infinite."""
        self._file = file
        self._layer = layer
        self._node = child(layer, "data") if file.is_xml else layer
        if self._node is None:
            raise KeyError("data")
        values = attributes(self._node)
        self._encoding = values.get("encoding") or ("xml" if file.is_xml else "csv")
        self._compression = values.get("compression")
        self._unpacker = unpacker
        chunks = children(self._node, "chunk", "chunks")
        self.is_chunked = bool(chunks) or (size is None and not self._content(self._node))
        self.blocks = []
        for chunk in chunks:
            top, left, height, width = (int(attributes(chunk)[key]) for key in ("y", "x", "height", "width"))
            self.blocks.append(Block(chunk, top, left, self._decoded(chunk, height, width)))
        if not self.is_chunked:
            sides = attributes(file.root) | attributes(layer)
            height, width = size or (int(sides["height"]), int(sides["width"]))
            self.blocks = [Block(self._node, 0, 0, self._decoded(self._node, height, width))]

    def splices(self, changes: Mapping[Cell, int], size: Cell | None) -> list[Splice]:
        """What puts global ids into cells. A `size` is the new one of a finite map."""
        splices = []
        rows, columns = np.array(list(changes), int).reshape(-1, 2).T
        new_gids = np.array(list(changes.values()), _GID)
        is_homeless = new_gids != 0
        for block in self.blocks:
            gids = block.gids.copy()
            if size is not None and not self.is_chunked:
                gids = np.pad(gids, [(0, side) for side in size])[: size[0], : size[1]]
            down, across = rows - block.top, columns - block.left
            inside = (down >= 0) & (down < gids.shape[0]) & (across >= 0) & (across < gids.shape[1])
            gids[down[inside], across[inside]] = new_gids[inside]
            is_homeless &= ~inside
            if not np.array_equal(gids, block.gids):
                splices.append(self._rewritten(block, gids))
        if self.is_chunked:
            splices += self._further_chunks(changes, compress(changes, is_homeless))
        return splices

    def _content(self, node: Any) -> Any:
        if not self._file.is_xml:
            return node.get("data")
        if self._encoding == "xml":
            return [tile.get("gid", 0) for tile in node.findall("tile")]
        return (node.text or "").strip()

    def _decoded(self, node: Node, height: int, width: int) -> Array:
        content = self._content(node)
        if content is None:
            raise KeyError("data")
        if self._encoding == "base64":
            data = base64.b64decode(content)
            gids = np.frombuffer(
                self._unpacker.unpacked(data, self._compression) if self._compression else data, _GID
            )
        else:
            words = content.replace(",", " ").split() if isinstance(content, str) else content
            gids = np.array(list(map(int, words)), _GID)
        if min(height, width) < 0 or gids.size != height * width:
            name = attributes(self._layer).get("name", "")
            raise ValueError(f"the data of layer {name!r} does not fill {width}x{height} cells")
        return gids.reshape(height, width)

    def _rewritten(self, block: Block, gids: Array) -> Splice:
        source = self._file.source
        start, end = source.body(block.node) if self._file.is_xml else source.value_span(block.node, "data")
        old = source.text[start:end]
        if self._encoding == "base64" or gids.shape != block.gids.shape:
            return Splice(start, end, old.replace(old.strip(), self._encoded(gids)))
        changed = np.flatnonzero(gids != block.gids).tolist()
        words = {place: self._word(gids.flat[place]) for place in changed}
        return Splice(start, end, with_words(old, _ELEMENT if self._encoding == "xml" else _NUMBER, words))

    def _word(self, gid: int) -> str:
        if self._encoding != "xml":
            return str(gid)
        return f'<tile gid="{gid}"/>' if gid else "<tile/>"

    def _encoded(self, gids: Array) -> str:
        """A block's data, as it stands in the file."""
        if self._encoding == "base64":
            data = _PACKERS[self._compression](gids.tobytes()) if self._compression else gids.tobytes()
            text = base64.b64encode(data).decode()
            return text if self._file.is_xml else f'"{text}"'
        if not self._file.is_xml:
            return json.dumps(gids.ravel().tolist())
        comma = "," if self._encoding == "csv" else ""
        newline = "\r\n" if "\r\n" in self._file.source.text else "\n"
        return (comma + newline).join(comma.join(map(self._word, row)) for row in gids.tolist())

    def _further_chunks(self, changes: Mapping[Cell, int], homeless: Iterable[Cell]) -> list[Splice]:
        """Adds chunks for the cells that lie in none."""
        corners = sorted({(row - row % CHUNK_SIDE, column - column % CHUNK_SIDE) for row, column in homeless})
        if not corners:
            return []
        # Chunks of another size may overlap the new ones, which have to agree with them.
        cells = {**self.cells(), **changes}
        texts = []
        for top, left in corners:
            gids = np.zeros((CHUNK_SIDE, CHUNK_SIDE), _GID)
            for row, column in np.ndindex(gids.shape):
                gids[row, column] = cells.get((top + row, left + column), 0)
            box = {"x": left, "y": top, "width": CHUNK_SIDE, "height": CHUNK_SIDE}
            if self._file.is_xml:
                head = " ".join(f'{key}="{value}"' for key, value in box.items())
                texts.append(f"<chunk {head}>{self._encoded(gids)}</chunk>")
            else:
                texts.append(json.dumps({"data": json.loads(self._encoded(gids)), **box}))
        return [*self._file.source.relisting(self._node, "chunks", [], texts), *self._new_bounds(corners)]

    def _new_bounds(self, corners: list[Cell]) -> list[Splice]:
        """In JSON, a layer also says which rectangle its chunks lie in."""
        if "startx" not in attributes(self._layer):
            return []
        starts = np.array([*corners, *((block.top, block.left) for block in self.blocks)])
        sizes = np.array(
            [(CHUNK_SIDE, CHUNK_SIDE)] * len(corners) + [block.gids.shape for block in self.blocks]
        )
        first = starts.min(axis=0)
        bounds = [*first.tolist(), *((starts + sizes).max(axis=0) - first).tolist()]
        keys = ("starty", "startx", "height", "width")
        return [
            self._file.source.setting(self._layer, key, value)
            for key, value in zip(keys, bounds, strict=True)
        ]

    def cells(self) -> dict[Cell, int]:
        """The global id in each cell that has one."""
        cells: dict[Cell, int] = {}
        for block in self.blocks:
            rows, columns = np.nonzero(block.gids & GID_BITS)
            places = zip((rows + block.top).tolist(), (columns + block.left).tolist(), strict=True)
            cells.update(zip(places, block.gids[rows, columns].tolist(), strict=True))
            if len(cells) > MAX_TILES_OF_A_LAYER:
                raise ValueError("a layer has too many tiles for a level")
        return cells
