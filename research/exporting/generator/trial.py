"""Lets a generator's script make levels in Godot, and plays each of its episodes again in Python.

Python's own environment, wrappers and network are given the actions that the script's scores lead to. They
must show the same features and scores at every step, and end at the same step with the same level.
"""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv

from research.core.contract import Wrapper, batch_of, wrappers_of
from research.core.errors import RunError
from research.core.rows import Array, Info
from research.core.traits import ends_of
from research.envs.stack import evaluation_stack
from research.exporting.checking import TOLERANCE
from research.exporting.decisions import decide
from research.exporting.gdscript.trial import answers_from_godot
from research.exporting.generator.attempts import draws_for
from research.exporting.generator.editing import Editing
from research.exporting.generator.script import Attempts
from research.pcgrl.representations import Cellular
from research.pcgrl.rules import rules_of
from research.playing.saved_policy import SavedPolicy
from research.playing.wrapper_effects import custom_wrappers, name_of

_CHECK = Path(__file__).with_name("check.gd")


@dataclass(frozen=True)
class Question:
    """The arguments of one call of `generate`. A size is [width, height], and pins are rows."""

    seed: int
    options: Mapping[str, Any] = field(default_factory=dict)


def levels_from_godot(godot: str, script: str, questions: Sequence[Question]) -> list[dict[str, Any]]:
    """What `generate` returns for each question, with its `seconds` and its `episodes`.

    After half a minute, the remaining questions are left out.
    """
    asked = json.dumps([vars(question) for question in questions])
    files = {"generator.gd": script, "check.gd": _CHECK.read_text("utf-8"), "questions.json": asked}
    return answers_from_godot(godot, files)


def require_same_episodes(
    policy: SavedPolicy, attempts: Attempts, question: Question, level: Mapping[str, Any]
) -> None:
    """Holds the episodes that made a level in Godot to Python's."""
    options = question.options
    size = options.get("size") or np.shape(options.get("pins", 0))[::-1]
    policy = policy.changed(dict(zip(("env.width", "env.height"), size, strict=False)))
    stack = evaluation_stack(policy.config, 1, policy.player.learned)
    for number, episode in enumerate(level["episodes"]):
        difference = _Replay(stack, attempts, question, number).difference_from(episode, policy.player.policy)
        if difference:
            custom = " or ".join(map(name_of, custom_wrappers(stack)))
            cause = f" The script lacks whatever {custom} does to an episode." if custom else ""
            raise RunError(
                f"In Godot, attempt {number + 1} for the seed {question.seed} differs from Python's in "
                f"{difference}.{cause} Nothing was written."
            )
    if not level["error"]:
        route = rules_of(stack).problem.solution(np.array(level["map"], np.uint8))
        if list(map(tuple, level["route"])) != route:
            raise RunError(f"In Godot, the route for the seed {question.seed} differs. Nothing was written.")


class _Replay:
    """Plays one of Godot's attempts again in Python, on a stack with one slot."""

    def __init__(self, stack: VectorEnv, attempts: Attempts, question: Question, number: int) -> None:
        self._stack = stack
        self._attempts = attempts
        self._draws = draws_for(question.seed % 2**64, number)
        targets = question.options.get("targets", {})
        self._persists = False
        options: Info = {}
        if "pins" in question.options:
            options["pins"] = np.array([question.options["pins"]])
        if isinstance(attempts, Editing):
            self._persists = bool(targets) and not attempts.goals.has_wrapper
            options["ends_on_success"] = np.array([not self._persists])
            targets = attempts.goals.drawn(self._draws) | targets
        self._targets = {name: ends_of(target) for name, target in targets.items()}
        options |= {name: np.array([ends], float) for name, ends in self._targets.items()}
        batch: Any = batch_of(stack)
        batch.seeds[0] = question.seed % 2**64
        batch.episodes[0] = number
        self._observations, self._info = stack.reset(options=options)

    def difference_from(self, episode: Mapping[str, Any], network: Any) -> str | None:
        """Plays the episode. Returns the first thing in which Godot's differs, if there is one."""
        features = _numbers(episode["features"]).reshape(-1, *self._observations.shape[1:])
        scores = _numbers(episode["scores"]).reshape(len(features), -1)
        seen = self._normalised(features)
        for step in range(len(features)):
            if not np.allclose(seen[step], self._observations[0], TOLERANCE, TOLERANCE):
                return f"the features of step {step + 1}"
            if self._ends_after(scores[step]) != (step == len(features) - 1):
                return f"whether it ends at step {step + 1}"
        with torch.no_grad():
            wanted = decide(network, torch.from_numpy(seen), [], [])[0]
        metrics = self._info["metrics"]
        agreements = {
            "the policy's scores": np.allclose(scores, wanted, TOLERANCE, TOLERANCE),
            "its level": self._info["map"].ravel().tolist() == episode["cells"],
            "its statistics": [metrics[name][0] for name in rules_of(self._stack).goals] == episode["stats"],
            "whether it is playable": metrics["playable"][0] == episode["playable"],
        }
        return next((name for name, agrees in agreements.items() if not agrees), None)

    def _normalised(self, features: Array) -> Array:
        """The features as the policy sees them. In the script, a normaliser is part of the network."""
        rows = torch.from_numpy(features.astype(np.float32))
        for wrapper in reversed(list(wrappers_of(self._stack))):
            if isinstance(wrapper, Wrapper) and (function := wrapper.tensor_function()):
                rows = function(rows)
        return rows.numpy()

    def _ends_after(self, scores: Array) -> bool:
        """Takes the step that the scores lead to."""
        rules = rules_of(self._stack)
        choose = partial(self._attempts.policy.choose, draws=self._draws)
        if self._attempts.takes_masks:
            scores = np.where(self._info["action_mask"][0], scores, -inf)
        if isinstance(rules.representation, Cellular):
            action: Any = list(map(choose, scores.reshape(-1, len(rules.tiles))))
        else:
            action = choose(scores)
        self._observations, _, terminated, truncated, self._info = self._stack.step(np.array([action]))
        metrics = self._info["metrics"]
        if self._persists and metrics["success"][0] and metrics["playable"][0]:
            goals = {name: (goal.low, goal.high) for name, goal in rules.goals.items() if goal.low < inf}
            if all(low <= metrics[name][0] <= high for name, (low, high) in (goals | self._targets).items()):
                return True
        return bool(terminated[0] or truncated[0])


def _numbers(text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), "<f8")
