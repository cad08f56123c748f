"""python -m research.report runs=DIR out=DIR [metric=NAME] [style=FILE] [reference=FILE]"""

from rich import print as show

from research.config.commands import read_command
from research.config.schemas.commands import ReportOptions
from research.core.errors import reported_briefly, warn
from research.system.files import user_path
from research.system.locks import output_folder_locked

__all__: list[str] = []


def main() -> None:
    command = read_command("report", "Compares methods on tasks: a page, tables and figures.", ReportOptions)
    # These take seconds to load, so the options are checked first.
    from research.reporting import page, tables
    from research.reporting.comparison import Comparison
    from research.reporting.frames import Report

    comparison = Comparison(command)
    report = Report(comparison)
    folders = [user_path(folder) for folder in command.runs]
    out = user_path(command.out) if command.out else folders[0] / "report"
    with output_folder_locked(out):
        page.require_no_foreign_files(out)
        page.write_report(comparison, report, out, " and ".join(folder.resolve().name for folder in folders))
    show(tables.terminal_table(tables.results_grid(comparison)))
    if len(comparison.normalised_tasks) > 1:
        show(tables.terminal_table(tables.aggregates_grid(comparison, report)))
    for note in comparison.notes:
        warn(note)
    print(f"Report: {out / page.PAGE}")


if __name__ == "__main__":
    with reported_briefly():
        main()
