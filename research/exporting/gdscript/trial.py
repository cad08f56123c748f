"""Runs a script in Godot, and holds its actions to the policy's."""

import json
import shutil
from math import prod
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from research.backends.engines.log import GameLog
from research.backends.engines.process import GameProcess
from research.errors import RunError
from research.exporting.checking import ROWS, STEPS, require_agreement
from research.exporting.gdscript.decision import FlatDecision
from research.exporting.pipeline import draw_masks
from research.rows import Array

DEADLINE_SECONDS = 300
_PROJECT = "config_version=5\n[debug]\nfile_logging/enable_file_logging.pc=false\n"


def try_in_godot(godot: str, script: str, decision: FlatDecision) -> tuple[int, float]:
    """Returns how many decisions agreed, and the median seconds of one."""
    pipeline, generator = decision.network.pipeline, np.random.default_rng(1)
    reference = pipeline.reference(ROWS)
    episodes: list[list[dict[str, Any]]] = [[] for _ in range(ROWS)]
    wanted = []
    for step in range(STEPS):
        observations = pipeline.draw_observations(generator, ROWS)
        masks = draw_masks(generator, decision.mask_sizes, ROWS) if decision.mask_sizes else None
        wanted.append(decision.expected(reference(observations, masks, step == 0)))
        for row, numbers in enumerate(decision.flat_observations(observations)):
            mask = [] if masks is None else masks[row].tolist()
            episodes[row].append({"observation": _as_given(numbers, decision), "mask": mask})

    answers = _answers(godot, script, episodes)
    given = [_parts(answers["actions"][step::STEPS], wanted[step]) for step in range(STEPS)]
    n_decisions = require_agreement(list(zip(given, wanted, strict=True)), "Godot")
    return n_decisions, median(answers["microseconds"]) / 1e6


def _as_given(numbers: Array, decision: FlatDecision) -> Any:
    if decision.layout is None:
        return numbers.tolist()
    parts = np.split(numbers, np.cumsum(decision.observation_sizes)[:-1])
    return {name: part.tolist() for (name,), part in zip(decision.observation_parts, parts, strict=True)}


def _parts(actions: list[Any], wanted: dict[str, Array]) -> dict[str, Array]:
    if isinstance(actions[0], dict):
        return {name: np.array([action[name] for action in actions]) for name in wanted}
    ends = np.cumsum([prod(rows.shape[1:]) for rows in wanted.values()])
    columns = np.split(np.array(actions).reshape(len(actions), -1), ends[:-1], axis=1)
    return dict(zip(wanted, columns, strict=True))


def _answers(godot: str, script: str, episodes: list[Any]) -> dict[str, list[Any]]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        project = Path(folder)
        (project / "project.godot").write_text(_PROJECT, "utf-8")
        (project / "policy.gd").write_text(script, "utf-8")
        (project / "questions.json").write_text(json.dumps(episodes), "utf-8")
        shutil.copyfile(Path(__file__).with_name("check.gd"), project / "check.gd")
        output: list[str] = []
        command = [godot, "--headless", "--path", folder, "--script", "res://check.gd"]
        GameProcess(command, GameLog(project / "check.log", output.append)).run_to_end(DEADLINE_SECONDS)
        file = project / "answers.json"
        answers = json.loads(file.read_bytes()) if file.exists() else None
    if answers is None or None in answers["actions"]:
        said = "\n  ".join(output[:8])
        raise RunError(
            f"{godot} could not run the script. Such scripts are tested on Godot 4.6. "
            f"Nothing was written.\n  {said}"
        )
    return answers
