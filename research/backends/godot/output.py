"""Reads what a Godot game prints: its script errors, and why it cannot be trained."""

import re
from collections.abc import Sequence
from time import monotonic

from research.backends.engines.link import NO_DISPLAY

_ERROR = "SCRIPT ERROR:"
# The addon prints the first as its Sync node starts and, in training mode, the second right afterwards.
_SYNC_STARTS, _SYNC_CONNECTS = "physics ticks ", "Waiting for one second"
PATIENCE_SECONDS = 5
_NO_WINDOW = "Unable to create DisplayServer"
_NO_MODEL = re.compile(r"Onnx Model Path set on|has no onnx model path set|ONNXInference\.cs")
_NO_LOADER = re.compile(r"No loader found for resource: (res://.*\.cs)\b")
_SET_TRAINING = "Set its Control Mode to Training, or name the training scene in env.scene."


class GodotOutput:
    def __init__(self, failed_assets: Sequence[str]) -> None:
        self._failed_assets = failed_assets
        # What makes waiting for it pointless.
        self._fatal: str | None = None
        self._error: str | None = None
        # The first sign of why it might not connect.
        self._cause: str | None = None
        self._sync_started_at: float | None = None
        self._connects = False

    def read(self, line: str) -> str | None:
        """Returns a script error once the next line, which holds its place, has come."""
        error, self._error = self._error, None
        if line.startswith(_ERROR):
            self._error = line.removeprefix(_ERROR).strip()
        elif line.startswith("ERROR") and (missed := self._missed_asset(line)):
            self._error = self._fatal = missed
        if not self._connects:
            self._read_start(line)
        if error and (place := line.strip()).startswith("at: "):
            return f"{error} At {place.removeprefix('at: ')}"
        return error

    def obstacle(self) -> str | None:
        if self._fatal:
            return self._fatal
        if self._connects or self._sync_started_at is None:
            return None
        if monotonic() < self._sync_started_at + PATIENCE_SECONDS:
            return None
        return (
            self._cause
            or f"Its Sync node has nobody to train, as in human or inference mode. {_SET_TRAINING}"
        )

    def _missed_asset(self, line: str) -> str | None:
        asset = next((asset for asset in self._failed_assets if asset in line), None)
        return asset and f"It needs {asset}, which Godot could not import. import.log says why."

    def _read_start(self, line: str) -> None:
        if _NO_WINDOW in line:
            self._fatal = NO_DISPLAY
        elif line.startswith(_SYNC_CONNECTS):
            self._connects = True
        elif line.startswith(_SYNC_STARTS):
            self._sync_started_at = monotonic()
        elif self._cause is None:
            self._cause = _cause_in(line)


def _cause_in(line: str) -> str | None:
    if _NO_MODEL.search(line):
        return f"Its Sync node, or a controller, is in inference mode. {_SET_TRAINING}"
    if script := _NO_LOADER.search(line):
        return (
            f"It is a C# project, and this Godot cannot load {script[1]}. "
            "Name Godot's .NET build in env.godot, and build the project in its editor once."
        )
    return None
