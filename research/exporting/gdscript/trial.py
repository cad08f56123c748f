"""Runs a script in Godot, and holds its actions to the policy's."""

import json
import shutil
from math import prod
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from research.backends.shared.engines.process import GameLog, GameProcess
from research.core.errors import RunError
from research.core.rows import Array
from research.exporting.checking import DECISIONS, ROWS, STEPS, Pairs, require_agreement, require_same_spread
from research.exporting.gdscript.script import FlatDecision
from research.exporting.pipeline import draw_masks

DEADLINE_SECONDS = 300
_PROJECT = "config_version=5\n[debug]\nfile_logging/enable_file_logging.pc=false\n"


def try_in_godot(godot: str, script: str, decision: FlatDecision, *, deterministic: bool) -> float:
    """Returns the median seconds of a decision."""
    trial = _Trial(decision)
    episodes = [
        [{"observation": _as_given(numbers, decision), "mask": mask} for numbers, mask in episode]
        for episode in trial.episodes
    ]
    answers = _answers(godot, script, episodes)
    trial.judge(answers["best"], answers["usual"], "Godot", deterministic=deterministic)
    return median(answers["microseconds"][:DECISIONS]) / 1e6


def try_in_torch(decision: FlatDecision, *, deterministic: bool) -> None:
    """Checks the function from which the script is translated."""
    trial = _Trial(decision)
    best = []
    sampled = []
    for episode in trial.episodes:
        memory = torch.zeros(1, decision.network.memory_size)
        for numbers, mask in episode:
            with torch.no_grad():
                one, other, memory = decision(
                    torch.tensor(numbers[None]), torch.tensor([mask]).float(), memory
                )
            best.append(one.tolist())
            sampled.append(other.tolist())
    trial.judge(best, best if deterministic else sampled, "torch", deterministic=deterministic)


class _Trial:
    """Made-up episodes, each a list of flat observations with their masks."""

    def __init__(self, decision: FlatDecision) -> None:
        self._decision = decision
        generator = np.random.default_rng(1)
        self._steps = []
        self.episodes: list[list[tuple[Array, list[bool]]]] = [[] for _ in range(ROWS)]
        for _ in range(STEPS):
            observations = decision.network.pipeline.draw_observations(generator, ROWS)
            masks = draw_masks(generator, decision.mask_sizes, ROWS) if decision.mask_sizes else None
            self._steps.append((observations, masks))
            for row, numbers in enumerate(decision.flat_observations(observations)):
                self.episodes[row].append((numbers, [] if masks is None else masks[row].tolist()))

    def judge(self, best: list[Any], usual: list[Any], runner: str, *, deterministic: bool) -> None:
        """Holds the script's actions to the policy's.

        Both lists have one for each step, episode by episode. A game gets the `usual` ones.
        """
        best_pairs = self._pairs(best, deterministic=True)
        require_agreement(best_pairs, runner)
        if deterministic:
            require_agreement(self._pairs(usual, deterministic=True), runner)
        else:
            require_same_spread(self._pairs(usual, deterministic=False), best_pairs, runner)

    def _pairs(self, actions: list[Any], *, deterministic: bool) -> Pairs:
        reference = self._decision.network.pipeline.reference(ROWS, deterministic=deterministic)
        pairs = []
        for step, (observations, masks) in enumerate(self._steps):
            wanted = self._decision.expected(reference(observations, masks, step == 0))
            pairs.append((_parts(actions[step::STEPS], wanted), wanted))
        return pairs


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
    if answers is None or None in answers["usual"] + answers["best"]:
        said = "\n  ".join(output[:8])
        raise RunError(
            f"{godot} could not run the script. Such scripts are tested on Godot 4.6. "
            f"Nothing was written.\n  {said}"
        )
    return answers
