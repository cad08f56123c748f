"""python -m research.export run=RUN_DIR target=NAME out=FILE"""

from pathlib import Path

from research.config.commands import read_play_command
from research.config.parse import parse_config
from research.config.schemas.commands import Export
from research.errors import UserError, reported_briefly, require_extra
from research.runs.files import replacing
from research.runs.sources import find_policy

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command("export", "Writes a run's policy for use elsewhere.", Export)
    folders = changes.pop("import_paths", [])
    if changes:
        raise UserError(f"{next(iter(changes))} cannot be changed. A policy is exported as it was trained.")
    source = find_policy(command.run, "run", trust_zip=True, best=command.checkpoint == "best")
    if source.run is None:
        raise UserError(f"run={command.run} is a zip. Train from it with init_from=, and export that run.")
    if command.target != "sb3":
        for module in ("onnx", "onnxruntime"):
            require_extra(module, "export", f"target={command.target}")
    usual = source.home / f"policy-{command.target}.{'zip' if command.target == 'sb3' else 'onnx'}"
    if (out := Path(command.out or usual).expanduser()).is_dir() or (out.exists() and not command.overwrite):
        raise UserError(
            f"out={out} exists. Name a new file{'' if out.is_dir() else ', or add overwrite=true'}."
        )
    values = source.run.read_config()
    config = parse_config(values | {"device": "cpu", "import_paths": [*folders, *values["import_paths"]]})

    # Torch takes seconds to load, so bad input is refused first.
    from research.exporting.targets import exported

    content, account = exported(command.target, source, config)
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as file:
        file.write(content)
    print(f"Wrote {out}\n{account}")


if __name__ == "__main__":
    with reported_briefly():
        main()
