"""python -m research.dashboard entity=NAME [project=NAME]"""

from research.config.commands import read_command
from research.config.schemas.commands import DashboardOptions
from research.core.errors import RunError, UserError, reported_briefly, require_extra
from research.tracking.wandb_account import workspace

__all__: list[str] = []


def main() -> None:
    command = read_command(
        "dashboard", "Creates the dashboard in a W&B project. This needs W&B's server.", DashboardOptions
    )
    require_extra("wandb_workspaces", "dashboard", "research.dashboard")
    import wandb

    if not wandb.login(prompt=False, verify=False):
        raise UserError("research.dashboard needs `wandb login` or WANDB_API_KEY.")
    view = workspace(command.entity, command.project, command.name)
    try:
        view.save()
    except Exception as error:  # W&B's errors share no base class.
        raise RunError(
            f"W&B did not take the dashboard: {' '.join(str(error).split())[:300]}\n"
            f"Check that {command.entity}/{command.project} exists. Its first online or synced run makes it."
        ) from None
    print(f"Dashboard: {view.url}")


if __name__ == "__main__":
    with reported_briefly():
        main()
