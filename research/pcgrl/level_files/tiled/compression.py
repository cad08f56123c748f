"""Unpacking layer data within a limit, which pytiled-parser does not have."""

import base64
import gzip
import zlib
from io import BytesIO

import zstandard

from research.pcgrl.level_files.limits import MAX_BYTES, MAX_MEGABYTES


class Unpacker:
    """One map's layers share the limit, since many small ones add up."""

    def __init__(self) -> None:
        self._bytes_left = MAX_BYTES

    def uncompressed(self, data: str, compression: str) -> str:
        """Takes and returns base64."""
        try:
            unpacked = _unpack(base64.b64decode(data), compression, self._bytes_left + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
            raise ValueError(f"a layer's {compression} data is damaged ({error})") from None
        self._bytes_left -= len(unpacked)
        if self._bytes_left < 0:
            raise ValueError(f"its layers unpack to over {MAX_MEGABYTES} MB, which is too large for a level")
        return base64.b64encode(unpacked).decode()


def _unpack(packed: bytes, compression: str, most_bytes: int) -> bytes:
    if compression == "zlib":
        return zlib.decompressobj().decompress(packed, most_bytes)
    if compression == "gzip":
        return gzip.GzipFile(fileobj=BytesIO(packed)).read(most_bytes)
    if compression == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(packed).read(most_bytes)
    raise ValueError(f"the compression {compression!r} is none of zlib, gzip and zstd")
