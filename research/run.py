"""A stored run, as Python users meet it. The commands are screens over the same functions."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from research.config.commands import RUN_SECTIONS, request_for
from research.config.dict_config import as_dict_config
from research.config.folders import Folders
from research.config.imports import make_importable
from research.config.schemas.commands import EvaluationRequest, ExportRequest, GenerationRequest, LoadOptions
from research.errors import RunError, UserError
from research.evaluation.assessor import score_together
from research.evaluation.saved_policy import SavedPolicy, open_policies
from research.evaluation.scores import Score
from research.exporting.writing import write_export
from research.options import validate
from research.rows import Array
from research.runs.by_kind import ByKind
from research.runs.metrics import read_rows

if TYPE_CHECKING:
    from research.evaluation.levels.level import Levels
    from research.evaluation.prediction import Predictor


class Run:
    """What `load_run` and `run_experiment` return. It reads its checkpoint once."""

    def __init__(self, policies: ByKind[SavedPolicy]) -> None:
        self._policies = policies
        self._first = next(iter(policies.values()))
        for source in (policy.source for policy in policies.values()):
            if source.run is not None:
                _ = source.checkpoint, source.spaces  # Read now, as the run may go on training.

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._first.source.home

    @cached_property
    def kinds(self) -> dict[str, "Run"]:
        """Each policy of a run that trained several, by its kind of agent. Other runs have none."""
        return {kind: Run({None: policy}) for kind, policy in self._policies.items() if kind is not None}

    @property
    def config(self) -> DictConfig:
        """A copy, which `run_experiment` and `make_vec_envs` take."""
        source = self._first.source
        if self.kinds and source.whole:
            source = source.whole
        return as_dict_config(self._first.config.values if source.run is None else source.values)

    @property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds now."""
        directory = self._first.source.run
        return {} if directory is None else directory.read_summary()

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The rows that `metrics.jsonl` holds now."""
        directory = self._first.source.run
        return [] if directory is None else read_rows(directory.metrics)[0]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
        action_masks: Array | None = None,
        *,
        targets: Mapping[str, float] | None = None,
    ) -> tuple[Any, Any]:
        """The actions for one of the game's own observations or a batch of them, and the next `state`.

        Without a `state`, every observation is an episode's first. `targets` count from an episode's start.
        """
        return self._predictor(observation, state, episode_start, deterministic, action_masks, targets or {})

    def evaluate(
        self, episodes: int = 100, *, baseline: str | None = None, **options: Any
    ) -> dict[str, Score]:
        """Scores by name. With `baseline`, those of `random` or `greedy` from the same start states.

        `options` are `seed`, `deterministic`, `targets`, and `start` and `pins` with theirs, as in
        `research.evaluate`.
        """
        request = request_for(EvaluationRequest, "evaluate", episodes=episodes, **options)
        make_importable(self._first.config.run.import_paths)  # Another run may have been used since.
        played = {}
        for kind, policy in self._policies.items():
            fitted, starts = policy.started(request)
            played[kind] = fitted.episodes(request, starts, baseline)
        return score_together(played)

    def generate(self, count: int = 16, **options: Any) -> "Levels":
        """A list of levels. `options` are those of `research.generate`, without those for its output."""
        from research.evaluation.levels.generation import generate_levels

        levels = generate_levels(
            self._policy, request_for(GenerationRequest, "generate", count=count, **options)
        )
        if len(levels) < count and options.get("attempts") is None:
            raise RunError(
                f"{levels.attempts} attempts gave {len(levels)} of {count} levels. "
                "Keep more, or give attempts= to take whatever so many episodes yield."
            )
        return levels

    def export(self, out: str | os.PathLike[str] | None = None, **options: Any) -> Path:
        """Writes the policy, and returns the file. `options` are those of `research.export`."""
        request = request_for(ExportRequest, "export", out=out and os.fspath(out), **options)
        return write_export(self._policy.source, self._policy.config.run.import_paths, request)[0]

    @property
    def _policy(self) -> SavedPolicy:
        """The only one, with its own version of the user's modules in force."""
        make_importable(self._first.config.run.import_paths)
        if len(self._policies) > 1:
            raise UserError(
                f"{self.path} has a policy for each of {', '.join(self.kinds)}. "
                f"Choose one, as in run.kinds[{next(iter(self.kinds))!r}]."
            )
        return self._first

    @cached_property
    def _predictor(self) -> "Predictor":
        from research.evaluation.prediction import Predictor

        return Predictor(self._policy)


def load_run(
    path: str | os.PathLike[str],
    checkpoint: str = "latest",
    *,
    device: str = "cpu",
    trust_zip: bool = False,
    trust_run: bool | str = False,
    code: str | None = None,
    config_dir: str | os.PathLike[str] | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Run:
    """Opens a run, or one of its checkpoints. `changes` are config values by dotted key."""
    given: dict[str, Any] = {"run": os.fspath(path), "checkpoint": checkpoint, "device": device}
    given |= {"trust_zip": trust_zip, "trust_run": trust_run, "code": code}
    changes = dict(changes or {})
    for key in changes:
        if key.partition(".")[0] not in RUN_SECTIONS:
            raise UserError(f"changes: {key} cannot be changed. Choose keys from: {', '.join(RUN_SECTIONS)}.")
    if config_dir is not None:
        changes["import_paths"] = [str(Folders.at(config_dir).user)]
    return Run(open_policies(validate(LoadOptions, given, ""), changes))
