"""Made-up episodes on which a script in any language is held to the policy."""

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from research.backends.shared.engines.process import GameLog, GameProcess
from research.core.rows import Array
from research.evaluation.handicap import NO_HANDICAP, Handicap, Handicapped
from research.exporting.checking import ROWS, STEPS, Pairs, require_agreement, require_same_spread
from research.exporting.flat import FlatDecision, Script, ScriptedLevel
from research.exporting.pipeline import draw_masks

DEADLINE_SECONDS = 300
SHOWN_LINES = 8


class Answers(NamedTuple):
    """A script's flat actions at one level, with a row for each step, episode by episode."""

    # Those that a game gets.
    usual: Array
    # Its most likely ones, without a handicap.
    best: Array


class Trial:
    """Made-up episodes, and the judging of a script's answers to them."""

    def __init__(self, script: Script) -> None:
        self._script = script
        decision = script.decision
        generator = np.random.default_rng(1)
        self._steps = []
        for _ in range(STEPS):
            observations = decision.network.pipeline.draw_observations(generator, ROWS)
            masks = draw_masks(generator, decision.mask_sizes, ROWS) if decision.mask_sizes else None
            self._steps.append((observations, masks))
        # Both have an axis for the episodes, one for their steps, and one for the numbers.
        self.observations = np.stack([decision.flat_observations(seen) for seen, _ in self._steps], axis=1)
        no_masks = np.zeros((ROWS, 0), bool)
        self.masks = np.stack([no_masks if masks is None else masks for _, masks in self._steps], axis=1)

    def judge(self, by_level: Sequence[Answers], runner: str) -> None:
        """Holds the script to the policy. One without skills has the answers of a single level."""
        levels = self._script.levels or [ScriptedLevel(0, NO_HANDICAP)]
        for answers, (network, handicap) in zip(by_level, levels, strict=True):
            self._judge(self._script.decisions[network], handicap, answers, runner)

    def try_in_torch(self) -> None:
        """Checks the functions from which the script is translated."""
        for decision in self._script.decisions:
            best = []
            sampled = []
            for observations, masks in zip(self.observations, self.masks, strict=True):
                memory = torch.zeros(1, decision.network.memory_size)
                for numbers, mask in zip(observations, masks, strict=True):
                    allowed = torch.tensor(mask[None]).float()
                    with torch.no_grad():
                        one, other, memory = decision(torch.tensor(numbers[None]), allowed, memory)
                    best.append(one.numpy())
                    sampled.append(other.numpy())
            usual = best if self._script.deterministic else sampled
            self._judge(decision, NO_HANDICAP, Answers(np.array(usual), np.array(best)), "torch")

    def _judge(self, decision: FlatDecision, handicap: Handicap, answers: Answers, runner: str) -> None:
        deterministic = self._script.deterministic
        best = self._pairs(decision, NO_HANDICAP, answers.best, deterministic=True)
        require_agreement(best, runner)
        usual = self._pairs(decision, handicap, answers.usual, deterministic=deterministic)
        if deterministic and handicap == NO_HANDICAP:
            require_agreement(usual, runner)
        else:
            require_same_spread(usual, best, runner)

    def _pairs(
        self, decision: FlatDecision, handicap: Handicap, actions: Array, *, deterministic: bool
    ) -> Pairs:
        pipeline = decision.network.pipeline
        reference = pipeline.reference(ROWS, deterministic=deterministic)
        actor = Handicapped(
            lambda observations, masks, _, beginning: reference(observations, masks, beginning[0]),
            handicap,
            pipeline.action_space,
            ROWS,
            seed=0,
        )
        pairs = []
        for step, (observations, masks) in enumerate(self._steps):
            chosen = actor(observations, masks, np.arange(ROWS), np.full(ROWS, step == 0))
            wanted = decision.expected(chosen, masks)
            ends = np.cumsum([prod(rows.shape[1:]) for rows in wanted.values()])
            given = np.split(actions[step::STEPS], ends[:-1], axis=1)
            pairs.append((dict(zip(wanted, given, strict=True)), wanted))
        return pairs


def printed_by(command: Sequence[str], folder: Path) -> str:
    """Runs a program to its end or to a deadline. Returns its first lines, as the end of a message."""
    output: list[str] = []
    GameProcess(command, GameLog(folder / "check.log", output.append)).run_to_end(DEADLINE_SECONDS)
    return "".join(f"\n  {line}" for line in output[:SHOWN_LINES] if line)
