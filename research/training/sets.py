"""A run's `eval.sets`: the check that its policies can be played in each, and the plot of their scores."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv

from research.config.eval_sets import UNCHANGED, about_set, score_of_set
from research.config.parse import Config
from research.config.schemas.vec import Dummy, Subproc
from research.core.errors import UserError
from research.core.rows import parts_of
from research.envs.stack import evaluation_stacks
from research.envs.state import learned_states
from research.runs.metrics import metric_name
from research.runs.spaces import GameSpaces
from research.runs.stored_config import config_of_set


@dataclass(frozen=True)
class Surroundings:
    """What one kind of agent meets in a stack."""

    game: GameSpaces
    # The same as the policy gets them, through the wrappers.
    shown: GameSpaces
    # The labels of the wrappers whose state a policy relies on.
    learning: frozenset[str]

    @classmethod
    def of(cls, stack: VectorEnv) -> "Surroundings":
        game = GameSpaces.of(stack)
        shown = GameSpaces(stack.single_observation_space, stack.single_action_space, game.layout)
        return cls(game, shown, frozenset(learned_states(stack)))

    def require_like(self, training: "Surroundings") -> None:
        """Refuses surroundings in which a policy from `training` cannot play."""
        shown = self.shown
        if _shapes(shown.observation) == _shapes(training.shown.observation):
            shown = replace(shown, observation=training.shown.observation)
        if difference := training.shown.difference(shown):
            raise UserError(f"Its spaces differ from the run's, which trains on a game {difference}")
        for label in sorted(self.learning - training.learning):
            raise UserError(f"wrappers.{label} has a state that training does not give it. Leave it out.")


def _shapes(space: Any) -> dict[Any, Any]:
    """The parts of an observation space, without the bounds of real numbers, which no network reads."""
    return {
        key: part.shape if isinstance(part, Box) and np.issubdtype(part.dtype, np.floating) else part
        for key, part in parts_of(space).items()
    }


def surroundings_of_sets(config: Config, names: Iterable[str]) -> dict[str, dict[str, Surroundings]]:
    """Opens each of those sets for a moment. Returns what it holds for each kind of agent."""
    found = {}
    for name in names:
        with about_set(name):
            found[name] = _surroundings(config_of_set(config, name))
    return found


def _surroundings(config: Config) -> dict[str, Surroundings]:
    if config.env.can_be_probed and isinstance(config.vec, Subproc):
        config = replace(config, vec=Dummy(n_envs=1))
    # Several kinds meet an opponent one at a time, and have the same spaces without one.
    spec: dict[str, Any] = {"opponents": ()} if config.env.trains_by_kind() else {}
    with ExitStack() as cleanup:
        stacks = evaluation_stacks(config, 1, defaultdict(lambda: None), **spec)
        for stack in stacks.values():
            cleanup.enter_context(closing(stack))
        return {kind: Surroundings.of(stack) for kind, stack in stacks.items()}


def require_sets_fit(sets: Mapping[str, Mapping[str, Surroundings]], kind: str, stack: VectorEnv) -> None:
    """Refuses a set that cannot be played by the policy which one kind of agent learns in `stack`."""
    for name, by_kind in sets.items():
        with about_set(name):
            if name == kind:
                raise UserError(
                    "A kind of agent has the same name, and logs its scores under it. Rename the set."
                )
            if kind not in by_kind:
                raise UserError("Its game has other kinds of agent than the run's.")
            by_kind[kind].require_like(Surroundings.of(stack))


@dataclass(frozen=True)
class SetCurves:
    """One score over a run's steps, in its own config and in each set."""

    score: str
    # By label, the means by step.
    lines: dict[str, dict[int, float]]

    def save(self, path: Path) -> None:
        from matplotlib import style
        from matplotlib.figure import Figure
        from matplotlib.ticker import EngFormatter

        figure = Figure(figsize=(6, 3.6), layout="constrained")
        panel = figure.subplots()
        panel.set_prop_cycle(style.library["tableau-colorblind10"]["axes.prop_cycle"])
        drawn = [
            panel.plot(list(means), list(means.values()), "o-", ms=4)[0] for means in self.lines.values()
        ]
        panel.set(title="Each evaluation's mean", xlabel="steps", xlim=(0, None))
        panel.set_ylabel(self.score, parse_math=False)
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.grid(alpha=0.3)
        panel.legend(drawn, list(self.lines))
        figure.savefig(path, dpi=110)


def curves_of_sets(config: Config, rows: Sequence[Mapping[str, Any]]) -> SetCurves | None:
    """The curves of the score that ranks a run's policies, if its metrics have that for several sets."""
    prefix, _, rest = config.best_metric.partition("/")
    score = rest if prefix in config.eval.sets else config.best_metric
    lines = {}
    for name in (UNCHANGED, *config.eval.sets):
        metric = metric_name("eval", score_of_set(score, name))
        if means := {row["step"]: row[metric] for row in rows if row.get(metric) is not None}:
            lines[name or "as in training"] = means
    return SetCurves(score, lines) if len(lines) > 1 else None
