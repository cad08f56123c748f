"""python -m research.sync runs=DIR [dry_run=true]"""

from research.config.commands import read_command
from research.config.schemas.commands import Sync
from research.core.errors import reported_briefly
from research.system.files import user_path
from research.tracking.wandb_account import sync_runs

__all__: list[str] = []


def main() -> None:
    command = read_command("sync", "Uploads offline runs to W&B. This needs W&B's server.", Sync)
    folders = [user_path(folder) for folder in command.runs]
    sync_runs(folders, dry_run=command.dry_run, timeout=command.timeout)


if __name__ == "__main__":
    with reported_briefly():
        main()
