"""python -m research.export run=RUN_DIR target=NAME out=FILE"""

from dataclasses import replace

from research.config.commands import read_play_command
from research.config.schemas.commands import ExportOptions
from research.core.errors import reported_briefly
from research.exporting.writing import named_for_kind, write_export
from research.runs.sources import find_policy
from research.system.files import user_path

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command("export", "Writes a run's policy for use elsewhere.", ExportOptions)
    # A zip is refused before it is loaded.
    source = find_policy(command.run, "run", replace(command, trust_zip=True), command.checkpoint)
    for chosen in source.chosen(command.kind).values():
        request = command
        if command.out and chosen.kind and not command.kind:
            request = replace(command, out=str(named_for_kind(user_path(command.out), chosen.kind)))
        out, account = write_export(chosen, changes, request)
        print(f"Wrote {out}\n{account}")


if __name__ == "__main__":
    with reported_briefly():
        main()
