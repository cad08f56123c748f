"""Writes a run's policy into a file. Torch takes seconds to load, so bad input is refused first."""

from pathlib import Path

from research.config.parse import parse_config
from research.config.schemas.commands import ExportRequest
from research.errors import UserError, require_extra
from research.paths import user_path
from research.runs.files import replacing
from research.runs.locks import output_locked
from research.runs.sources import Source


def write_export(source: Source, folders: list[str], request: ExportRequest) -> tuple[Path, str]:
    """The file, and a few words on what it takes and how it was checked. `folders` hold modules."""
    if source.run is None:
        raise UserError(f"{source.label} is a zip. Train from it with init_from=, and export that run.")
    is_zip = request.target == "sb3"
    for module in () if is_zip else ("onnx", "onnxruntime"):
        require_extra(module, "export", f"target={request.target}")
    usual = source.home / f"policy-{request.target}.{'zip' if is_zip else 'onnx'}"
    out = user_path(request.out or usual)
    if out.is_dir():
        raise UserError(f"out={out} exists. Name a new file.")
    import_paths = [*folders, *source.values["import_paths"]]
    config = parse_config(source.values | {"device": "cpu", "import_paths": import_paths})
    with output_locked(out):
        if out.exists() and not request.overwrite:
            raise UserError(f"out={out} exists. Name a new file, or add overwrite=true.")

        from research.exporting.targets import exported

        content, account = exported(request.target, source, config)
        with replacing(out) as file:
            file.write(content)
    return out, account
