"""Writes a run's policy into a file. Torch takes seconds to load, so bad input is refused first."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from research.backends.shared.backend import LEVEL_GENERATORS
from research.config.schemas.commands import ExportRequest
from research.config.values import is_among
from research.core.errors import UserError, require_extra
from research.exporting.result import Export
from research.playing.saved_policy import SavedPolicy
from research.runs.sources import Source
from research.system.files import replacing, user_path
from research.system.locks import output_locked

_SUFFIXES = {"sb3": "zip", "gdscript": "gd", "gdscript_generator": "gd", "csharp": "cs"}
_SCRIPTS = ("gdscript", "csharp")
# Where and against whom the levels of skill are measured may change.
_PLAYING = ("env", "eval", "versus")
_MAKES_NO_LEVELS = (
    "holds only the generator's network, and cannot make levels. To make them in Godot, "
    "use target=gdscript_generator."
)


def write_export(source: Source, changes: Mapping[str, Any], request: ExportRequest) -> tuple[Path, str]:
    """Exports a policy. Returns the file, and a few words on what it takes and how it was checked.

    `changes` are config values by dotted key, such as the `import_paths`.
    """
    _require_exportable(source, changes, request)
    suffix = _SUFFIXES.get(request.target, "onnx")
    for module in ("onnx", "onnxruntime") if suffix == "onnx" else ():
        require_extra(module, "export", f"target={request.target}")
    usual = source.home / f"policy-{request.target}.{suffix}"
    out = user_path(request.out or named_for_kind(usual, source.kind))
    if out.is_dir():
        raise UserError(f"out={out} exists. Name a new file.")
    policy = SavedPolicy(source, {"device": "cpu", "import_paths": [], **changes})
    with output_locked(out):
        if out.exists() and not request.overwrite:
            raise UserError(f"out={out} exists. Name a new file, or add overwrite=true.")
        export = _export(policy, request, out)
        if out.name.lower() in (node.name for node in export.nodes):
            raise UserError(f"out={out} is the name of the node that goes with it. Name another file.")
        with replacing(out) as file:
            file.write(export.content)
        lines = [export.account, *(_write_node(node, out) for node in export.nodes), export.usage]
    if _is_generator(source) and request.target != "gdscript_generator":
        lines.append(f"It {_MAKES_NO_LEVELS}")
    return out, "\n".join(filter(None, lines))


def named_for_kind(path: Path, kind: str) -> Path:
    """Turns `policy.gd` into `policy-KIND.gd`, without the signs that a file's name cannot hold."""
    if not kind or not path.name:
        return path
    plain = re.sub(r"[^-\w]", "_", kind)
    return path.with_stem(f"{path.stem}-{plain}")


def _require_exportable(source: Source, changes: Mapping[str, Any], request: ExportRequest) -> None:
    target = request.target
    if source.run is None:
        raise UserError(f"{source.label} is a zip. Train from it with init_from=, and export that run.")
    for key in changes.keys() - {"import_paths"}:
        if not (request.skills and is_among(key, _PLAYING)):
            raise UserError(f"{key} cannot be changed. A policy is exported as it was trained.")
    if request.skills and _is_generator(source):
        raise UserError(f"skills=true is for players, and {source.label} makes levels.")
    if request.skills and target not in _SCRIPTS:
        raise UserError(f"skills=true needs target=gdscript or target=csharp, and not target={target}.")
    if target in _SCRIPTS and _is_generator(source) and not request.without_wrappers:
        raise UserError(
            f"target={target} {_MAKES_NO_LEVELS} For the network alone, add without_wrappers=true."
        )


def _is_generator(source: Source) -> bool:
    return source.values["env"].get("name") in LEVEL_GENERATORS


def _export(policy: SavedPolicy, request: ExportRequest, out: Path) -> Export:
    if request.target == "gdscript_generator":
        from research.exporting.generator.export import export_generator

        return export_generator(policy, request, out)
    from research.exporting.targets import exported

    return exported(policy, request, out)


def _write_node(node: Path, script: Path) -> str:
    """Copies a node's script beside an export, unless one is there. Returns a line that says which."""
    copy = script.with_name(node.name)
    if not copy.exists():
        with replacing(copy) as file:
            file.write(node.read_bytes())
        return f"Wrote {copy}"
    if copy.read_text("utf-8-sig", "replace") == node.read_text("utf-8"):
        return f"Kept {copy}"
    return f"Kept {copy}, which differs from the present one. To get that, delete it and export again."
