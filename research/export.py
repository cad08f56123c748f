"""python -m research.export run=RUN_DIR target=NAME out=FILE"""

from research.config.commands import read_play_command
from research.config.schemas.commands import ExportOptions
from research.errors import UserError, reported_briefly
from research.exporting.writing import write_export
from research.runs.sources import find_policy

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command("export", "Writes a run's policy for use elsewhere.", ExportOptions)
    folders = changes.pop("import_paths", [])
    if changes:
        raise UserError(f"{next(iter(changes))} cannot be changed. A policy is exported as it was trained.")
    source = find_policy(command.run, "run", trust_zip=True, best=command.checkpoint == "best")
    out, account = write_export(source, folders, command)
    print(f"Wrote {out}\n{account}")


if __name__ == "__main__":
    with reported_briefly():
        main()
