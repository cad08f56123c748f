"""A level file with the files that it refers to, on the disk or not, and the faults that a user can mend."""

import io
import os
import posixpath
from collections.abc import Callable, Mapping
from pathlib import Path, PureWindowsPath
from weakref import WeakValueDictionary

from PIL import Image

from research.core.errors import UserError
from research.pcgrl.level_files.legend import decoded, read_bytes

MAX_IMAGE_PIXELS = 8192**2
MAX_LINKED_MEGABYTES = 256
# Stands for a folder above an upload, whose name a browser does not tell.
_UNKNOWN_FOLDER = "maps"
# The pictures in use, by their files' contents. A zip's many maps have one copy of their tileset's.
_DECODED: WeakValueDictionary[bytes, Image.Image] = WeakValueDictionary()


class MissingFileError(UserError):
    """A level needs the file `name`."""

    name: str


class LayerError(UserError):
    """A level could be read without `layer`. `fault` is the message without the option for that."""

    layer: str
    fault: str


def layer_error(place: object, layer: str, fault: str, remedy: str) -> LayerError:
    said = f"{place}, layer {layer!r}: {fault}.\n{remedy}"
    option = layer if layer.isascii() and layer.isidentifier() else repr(layer)
    error = LayerError(f"{said}, or leave the layer out with ignore_layers=[{option}].")
    error.layer = layer
    error.fault = f"{said}."
    return error


class Files:
    """One file, and those that were found through it. Each goes by its path from the first one's folder."""

    def __init__(
        self,
        path: Path,
        content: bytes,
        find: Callable[[str], bytes | None],
        remedy: str = "Put that file back",
    ) -> None:
        self.path = path
        self.name = path.name
        self.found = {self.name: content}
        self._find = find
        self._remedy = remedy
        self._pictures: dict[str, Image.Image] = {}

    @classmethod
    def on_disk(cls, path: Path) -> "Files":
        def find(name: str) -> bytes | None:
            linked = _beside(path, name)
            return read_bytes(linked) if os.path.isfile(linked) else None  # noqa: PTH113 (It never raises.)

        return cls(path, read_bytes(path), find)

    def path_of(self, name: str) -> Path:
        return _beside(self.path, name)

    def content(self, name: str, what: str) -> bytes:
        """The content of a file that is needed as a `what`, such as a tileset."""
        if name not in self.found:
            content = self._find(name)
            if content is None:
                error = MissingFileError(
                    f"{self.path} needs the {what} {self.path_of(name)}, which is missing. {self._remedy}."
                )
                error.name = base_name(name)
                raise error
            if len(content) + sum(map(len, self.found.values())) > MAX_LINKED_MEGABYTES * 10**6:
                raise UserError(
                    f"The pictures of {self.path} take over {MAX_LINKED_MEGABYTES} MB. Use fewer."
                )
            self.found[name] = content
        return self.found[name]

    def text(self, name: str, what: str) -> str:
        content = self.content(name, what)
        if not content:
            raise UserError(f"{self.path_of(name)} is empty, and holds no {what}. Save it again.")
        return decoded(self.path_of(name), content)

    def picture(self, name: str) -> Image.Image:
        if name not in self._pictures:
            data = self.content(name, "picture")
            self._pictures[name] = _DECODED[data] = _DECODED.get(data) or _as_picture(
                self.path_of(name), data
            )
        return self._pictures[name]

    def laid_out(self, changed: Mapping[str, bytes]) -> tuple[str, dict[str, bytes]]:
        """The first file's path and all other files, from a folder within which every reference holds.

        Files that are named by an absolute path stay where they are.
        """
        every = {**self.found, **changed}
        del every[self.name]
        others = {name: data for name, data in every.items() if not PureWindowsPath(name).anchor}
        depth = max((name.split("/").count("..") for name in others), default=0)
        known = [part for part in self.path_of(".").parts if part not in ("..", self.path.anchor)]
        folders = [_UNKNOWN_FOLDER] * depth + known
        home = folders[len(folders) - depth :]
        placed = {posixpath.normpath("/".join([*home, name])): data for name, data in others.items()}
        return "/".join([*home, self.name]), placed


def linked(name: str, source: str) -> str:
    """The name of the file that the file `name` calls `source`."""
    source = source.replace("\\", "/")
    folder = "" if PureWindowsPath(source).anchor else posixpath.dirname(name)
    return posixpath.normpath(posixpath.join(folder, source))


def base_name(path: str) -> str:
    """A path's last part, by Windows' rules, which take both slashes."""
    return PureWindowsPath(path).name


def _beside(path: Path, name: str) -> Path:
    # Editors take `..` by the letter, and do not follow links.
    return Path(os.path.normpath(path.parent / name))


def _as_picture(path: Path, data: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(data))
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise UserError(f"{path} has over {MAX_IMAGE_PIXELS:,} pixels. Use a smaller picture.")
        return image.convert("RGBA")
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise UserError(f"{path} is not a picture that can be read. Save it as a PNG.") from None
