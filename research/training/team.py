"""A run's learners as one: a lone learner, or one for each kind of agent."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from stable_baselines3.common.logger import KVWriter, Logger

from research.contract import State, Wrapper, wrappers_of
from research.envs.state import label_of
from research.evaluation.lockstep import Lockstep
from research.evaluation.players import Player, with_fellows
from research.runs.by_kind import metric_of_kind, packed, part_of, score_of_kind
from research.runs.recorder import Recorder
from research.training.learner import Learner
from research.training.self_play import learner_as_player
from research.training.signals import StopTraining

MOST_STEPS = sys.maxsize // 2


class Team:
    def __init__(self, learners: list[Learner], recorder: Recorder, folder: Path) -> None:
        self.learners, self.first = learners, learners[0]
        # It holds the run's next row of metrics.
        self.logger = Logger(str(folder), [recorder])
        self._by_kind = {learner.kind: learner for learner in learners if learner.kind is not None}
        for learner in learners:
            if learner.kind:
                learner.model.set_logger(Logger(str(folder), [_KindWriter(learner.kind, self.logger)]))
            else:
                learner.model.set_logger(self.logger)

    @property
    def steps(self) -> int:
        return sum(learner.model.num_timesteps for learner in self.learners)

    @property
    def stopped_by(self) -> str | None:
        return next((learner.stopped_by for learner in self.learners if learner.stopped_by), None)

    def learn(self, steps: float, on_start: Callable[[], None], after_update: Callable[[], None]) -> None:
        """`after_update` is called when a rollout starts, and may end training by raising `StopTraining`."""
        if not self._by_kind:
            self.first.learn(int(min(max(steps, 0), MOST_STEPS)), on_start, after_update)
            return
        updated: set[str] = set()

        def before_step() -> None:
            if updated:
                updated.clear()
                after_update()

        loops = {
            kind: partial(learner.learn, MOST_STEPS, on_start, partial(updated.add, kind))
            for kind, learner in self._by_kind.items()
        }
        Lockstep(learner.envs.stack for learner in self.learners).run(loops, before_step, StopTraining)

    def write_row(self) -> None:
        for learner in self._by_kind.values():
            learner.model.logger.dump()
        self.logger.dump(self.steps)

    def episode_means(self, *, ranked: bool = False) -> dict[str, float]:
        """Several kinds have each score under their own names, and its mean under the plain one.

        With `ranked`, only the episodes that may rank a policy count.
        """
        if not self._by_kind:
            return self.first.episode_means(ranked=ranked)
        by_kind = {kind: learner.episode_means(ranked=ranked) for kind, learner in self._by_kind.items()}
        first, *rest = by_kind.values()
        shared = [name for name in first if all(name in means for means in rest)]
        scores = {name: fmean(means[name] for means in by_kind.values()) for name in shared}
        for kind, means in by_kind.items():
            scores |= {score_of_kind(name, kind): mean for name, mean in means.items()}
        return scores

    @property
    def has_full_windows(self) -> bool:
        """Whether the ranked means rest on as many episodes as they ever will."""
        return all(
            (window := learner.model.ep_info_buffer) is not None
            and len(learner.ranked_episodes()) == window.maxlen
            for learner in self.learners
        )

    def logged_by_wrappers(self) -> dict[str, float]:
        row = {}
        for learner in self.learners:
            for wrapper in wrappers_of(learner.envs.stack):
                for name, value in wrapper.logged().items() if isinstance(wrapper, Wrapper) else ():
                    metric = f"{label_of(wrapper)}/{name}"
                    row[metric_of_kind(metric, learner.kind) if learner.kind else metric] = value
        return row

    def players(self) -> dict[str | None, Player]:
        """Each kind's policy as it is now."""
        return {each.kind: learner_as_player(each.config, each.model, each.envs) for each in self.learners}

    def player_of(self, learner: Learner) -> Player:
        """Its policy as it is now, beside the others'."""
        return with_fellows(learner.kind, self.players())

    def playing_parts(self) -> State:
        return self._joined(Learner.playing_parts)

    def resuming_parts(self) -> State:
        return self._joined(Learner.resuming_parts)

    def restore(self, checkpoint: State, source: str, fresh_seed: int) -> None:
        for learner in self.learners:
            parts = {
                name: part_of(stored, learner.kind)
                for name, stored in checkpoint.items()
                if name not in ("steps", "marks")
            }
            learner.restore(parts, source, fresh_seed)

    def _joined(self, parts_of: Callable[[Learner], State]) -> State:
        by_kind = {learner.kind: parts_of(learner) for learner in self.learners}
        names = by_kind[self.first.kind]
        parts = {name: packed({kind: own[name] for kind, own in by_kind.items()}) for name in names}
        return {"steps": self.steps, **parts}


class _KindWriter(KVWriter):
    """Puts what one kind's algorithm logs into the run's next row."""

    def __init__(self, kind: str, row: Logger) -> None:
        self._kind, self._row = kind, row

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0) -> None:
        for name, value in key_values.items():
            self._row.record(metric_of_kind(name, self._kind), value)
