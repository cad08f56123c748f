"""Runs a script in Godot, and holds its actions to the policy's."""

import json
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from research.core.errors import RunError
from research.core.rows import Array
from research.exporting.flat import FlatDecision, Script
from research.exporting.trial import Answers, Trial, printed_by

_PROJECT = "config_version=5\n[debug]\nfile_logging/enable_file_logging.pc=false\n"
_CHECK = Path(__file__).with_name("check.gd")


def try_in_godot(godot: str, text: str, script: Script) -> float:
    """Holds the script's `text` to the policy. Returns the median seconds of a decision."""
    trial = Trial(script)
    decision = script.decision
    episodes = [
        [
            {"observation": _as_given(numbers, decision), "mask": mask.tolist()}
            for numbers, mask in zip(observations, masks, strict=True)
        ]
        for observations, masks in zip(trial.observations, trial.masks, strict=True)
    ]
    files = {"policy.gd": text, "check.gd": _CHECK.read_text("utf-8"), "questions.json": json.dumps(episodes)}
    answers = answers_from_godot(godot, files)
    by_level = [
        Answers(_flat(level["usual"], decision), _flat(level["best"], decision))
        for level in answers["levels"]
    ]
    trial.judge(by_level, "Godot")
    return median(answers["microseconds"]) / 1e6


def answers_from_godot(godot: str, files: Mapping[str, str]) -> Any:
    """Runs `check.gd` in a project of these files, by name. Returns what it wrote to `answers.json`."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        project = Path(folder)
        for name, text in {"project.godot": _PROJECT, **files}.items():
            (project / name).write_text(text, "utf-8")
        said = printed_by([godot, "--headless", "--path", folder, "--script", "res://check.gd"], project)
        file = project / "answers.json"
        if not file.exists():
            raise RunError(
                f"{godot} could not run the script. Such scripts are tested on Godot 4.6. "
                f"Nothing was written.{said}"
            )
        return json.loads(file.read_bytes())


def _as_given(numbers: Array, decision: FlatDecision) -> Any:
    if decision.layout is None:
        return numbers.tolist()
    parts = np.split(numbers, np.cumsum(decision.observation_sizes)[:-1])
    return {name: part.tolist() for (name,), part in zip(decision.observation_parts, parts, strict=True)}


def _flat(actions: list[Any], decision: FlatDecision) -> Array:
    if decision.layout:
        actions = [np.hstack([action[name] for name in decision.layout.actions]) for action in actions]
    return np.array(actions, float).reshape(len(actions), -1)
