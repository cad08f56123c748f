"""The W&B dashboard, as code."""

from typing import Any

# By section, the metric of each line plot. A run that lacks one is left out of that plot.
CURVES = {
    "Evaluation": ["eval/mean_reward", "eval/success_rate", "eval/win", "eval/mean_ep_length"],
    "Training episodes": [
        "rollout/ep_rew_mean",
        "rollout/success_rate",
        "rollout/win",
        "rollout/ep_len_mean",
    ],
    "Levels": ["eval/playable", "eval/diversity"],
    "Optimisation": [
        "train/value_loss",
        "train/entropy_loss",
        "train/approx_kl",
        "train/clip_fraction",
        "train/explained_variance",
        "train/learning_rate",
    ],
    "Speed": ["time/fps"],
}
MEDIA = ["media/levels", "media/episode", "media/control", "media/curriculum"]
STEP_AXIS = "step"


def workspace(entity: str, project: str, name: str) -> Any:
    """Seeds of one setting are drawn as one line, with their range as a band."""
    # It is an extra.
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports import v2 as panels

    def section(title: str, own: list[Any]) -> Any:
        return workspaces.Section(name=title, panels=own, is_open=True)

    sections = [
        section(title, [panels.LinePlot(title=metric, x=STEP_AXIS, y=[metric]) for metric in metrics])
        for title, metrics in CURVES.items()
    ]
    sections.insert(1, section("Samples", [panels.MediaBrowser(media_keys=[key]) for key in MEDIA]))
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=name,
        sections=sections,
        settings=workspaces.WorkspaceSettings(x_axis=STEP_AXIS),
        runset_settings=workspaces.RunsetSettings(groupby=[workspaces.Metric("Group")]),
    )
