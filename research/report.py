"""python -m research.report runs=DIR out=DIR [metric=NAME]"""

from research.config.commands import read_command
from research.config.schemas.commands import ReportOptions
from research.core.errors import reported_briefly
from research.reporting.discovery import find_runs
from research.reporting.page import PAGE, require_no_foreign_files
from research.system.files import user_path
from research.system.locks import output_folder_locked

__all__: list[str] = []


def main() -> None:
    command = read_command("report", "Compares runs: a page, tables and figures.", ReportOptions)
    folders = [user_path(folder) for folder in command.runs]
    runs = find_runs(folders)
    out = user_path(command.out) if command.out else folders[0] / "report"
    with output_folder_locked(out):
        require_no_foreign_files(out)

        # These take seconds to load, so bad input is refused first.
        from rich import print as show

        from research.reporting.comparison import Comparison
        from research.reporting.page import write_report
        from research.reporting.tables import results_table

        comparison = Comparison(runs, command.metric, lower_is_better=command.lower_is_better)
        write_report(comparison, out, " and ".join(folder.resolve().name for folder in folders))
    show(results_table(comparison))
    print(f"Report: {out / PAGE}")


if __name__ == "__main__":
    with reported_briefly():
        main()
