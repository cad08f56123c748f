"""Writes a run's policy into a file. Torch takes seconds to load, so bad input is refused first."""

import re
from pathlib import Path

from research.config.schemas.commands import ExportRequest
from research.core.errors import UserError, require_extra
from research.playing.saved_policy import SavedPolicy
from research.runs.sources import Source
from research.system.files import replacing, user_path
from research.system.locks import output_locked

_SUFFIXES = {"sb3": "zip", "gdscript": "gd"}
_DRIVER = Path(__file__).with_name("gdscript") / "policy_driver.gd"


def write_export(source: Source, folders: list[str], request: ExportRequest) -> tuple[Path, str]:
    """Exports a policy.

    Returns the file, and a few words on what it takes and how it was checked. `folders` hold modules.
    """
    if source.run is None:
        raise UserError(f"{source.label} is a zip. Train from it with init_from=, and export that run.")
    suffix = _SUFFIXES.get(request.target, "onnx")
    for module in ("onnx", "onnxruntime") if suffix == "onnx" else ():
        require_extra(module, "export", f"target={request.target}")
    usual = source.home / f"policy-{request.target}.{suffix}"
    out = user_path(request.out or named_for_kind(usual, source.kind))
    if out.is_dir():
        raise UserError(f"out={out} exists. Name a new file.")
    if out.name == _DRIVER.name:
        raise UserError(f"out={out} is the name of the node that drives a policy. Name another file.")
    policy = SavedPolicy(source, {"device": "cpu", "import_paths": folders})
    with output_locked(out):
        if out.exists() and not request.overwrite:
            raise UserError(f"out={out} exists. Name a new file, or add overwrite=true.")

        from research.exporting.targets import exported

        content, account = exported(policy, request)
        with replacing(out) as file:
            file.write(content)
        if request.target == "gdscript" and source.values["env"].get("name") == "godot":
            account += _write_driver(out, source.kind)
    return out, account


def named_for_kind(path: Path, kind: str) -> Path:
    """Turns `policy.gd` into `policy-KIND.gd`, without the signs that a file's name cannot hold."""
    if not kind or not path.name:
        return path
    plain = re.sub(r"[^-\w]", "_", kind)
    return path.with_stem(f"{path.stem}-{plain}")


def _write_driver(script: Path, kind: str) -> str:
    """Writes the driver beside a script, unless one is there. Returns what to do with the two files."""
    driver = script.with_name(_DRIVER.name)
    is_new = not driver.exists()
    remark = ""
    if is_new:
        with replacing(driver) as file:
            file.write(_DRIVER.read_bytes())
    elif driver.read_text("utf-8-sig", "replace") != _DRIVER.read_text("utf-8"):
        remark = ", which differs from the present driver. To get that one, delete it and export again."
    naming = f" Each kind has its own Node: set this one's Policy Name to {kind}." if kind else ""
    return (
        f"\n{'Wrote' if is_new else 'Kept'} {driver}{remark}\n"
        f"Put both files anywhere in your Godot project. Add a Node to the scene, attach {driver.name} "
        f"to it, and drag {script.name} onto its Policy.{naming}"
    )
