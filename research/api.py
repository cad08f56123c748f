"""The Python interface: composing a config, training it, and using a stored run.

The commands are screens over the same functions.
"""

import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from research.backends.shared.opponents import (
    CURRENT,
    POOL,
    Opponent,
    Script,
    fill_opponents,
    is_saved_policy,
    script_of,
)
from research.backends.shared.worlds.batch import Worlds
from research.config.commands import RUN_SECTIONS, request_for
from research.config.compose import composed
from research.config.environment import as_dict_config, plain_values
from research.config.folders import Folders
from research.config.imports import make_importable
from research.config.parse import parse_config
from research.config.schemas.commands import (
    ComparisonRequest,
    EvaluationRequest,
    ExportRequest,
    GenerationRequest,
    LoadOptions,
)
from research.core.contract import LONE, Actor, batch_of
from research.core.errors import RunError, UserError, choose, warn
from research.core.options import validate
from research.core.rows import Array
from research.envs.stack import probe, training_stack
from research.evaluation.requests import (
    Played,
    by_set,
    n_plays,
    play_sets,
    rows_of,
    scores_of,
    shortest,
    time_limit,
)
from research.exporting.writing import write_export
from research.playing.episode_rows import Row
from research.playing.saved_policy import Policies, SavedPolicy, in_sets, open_policies
from research.playing.scores import Score, time_note
from research.runs.continuation import resumed_values
from research.runs.metrics import read_rows
from research.runs.stored_config import config_to_play
from research.system.files import user_path
from research.system.processes import idle_threads_sleep
from research.training.request import Request

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

    from research.envs.adapter import Sb3Adapter
    from research.generation.level import Levels
    from research.playing.prediction import Predictor
    from research.reporting.frames import Report


class Run:
    """A stored run, as `load_run` and `run_experiment` return it. It reads its checkpoint once."""

    def __init__(self, policies: Policies) -> None:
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
        return {kind: Run({LONE: policy}) for kind, policy in self._policies.items() if kind != LONE}

    @cached_property
    def sets(self) -> dict[str, "Run"]:
        """The same policy in each of `eval.sets`, by its name."""
        make_importable(self._first.config.run.import_paths)
        return {name: Run(policies) for name, policies in in_sets(self._policies).items()}

    @property
    def checkpoints(self) -> list[int]:
        """The steps whose policies the run has now, which `load_run` takes. The last is the latest."""
        directory = self._first.source.run
        return [] if directory is None else directory.checkpoints.steps()

    @property
    def config(self) -> DictConfig:
        """A copy of the run's config, which `run_experiment` and `make_vec_envs` take."""
        source = self._first.source
        if self.kinds and source.whole:
            source = source.whole
        if source.run is None:
            return as_dict_config(self._first.config.values)
        set_name = self._first.set_name
        if not set_name:
            return as_dict_config(source.values)
        return as_dict_config(config_to_play(source, self._first.changes, set_name).values)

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
        self, episodes: int | None = None, *, baseline: str | None = None, **options: Any
    ) -> dict[str, Score]:
        """Scores by name, with each set's as `SET/NAME`. Without `episodes`, 100 are played if time allows.

        With `baseline`, they are those of `random` or `greedy` from the same start states. `options` are
        `seed`, `deterministic`, `targets`, and `start` and `pins` with theirs, as in `research.evaluate`.
        """
        return scores_of(self._play(episodes, baseline, options)[1])

    def episodes(
        self, episodes: int | None = None, *, baseline: str | None = None, **options: Any
    ) -> list[Row]:
        """A row for each episode that `evaluate` would score: its seed, task, return, length and metrics."""
        return rows_of(*self._play(episodes, baseline, options))

    def _play(
        self, episodes: int | None, baseline: str | None, options: Mapping[str, Any]
    ) -> tuple[Mapping[str, Policies], Played]:
        request = request_for(EvaluationRequest, "evaluate", episodes=episodes, **options)
        make_importable(self._first.config.run.import_paths)  # Another run may have been used since.
        sets = by_set(self._policies, request)
        limit = time_limit(request, self._first, sum(map(n_plays, sets.values())))
        played = play_sets(sets, request, limit, baseline)
        if (fewest := shortest(played)).count < fewest.wanted:
            warn(f"Only {fewest.count} episodes were played. {time_note(fewest.wanted, 'episodes')}")
        return sets, played

    def generate(self, count: int = 16, **options: Any) -> "Levels":
        """Generates levels. `options` are those of `research.generate`, without those for its output."""
        from research.generation.attempts import generate_levels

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
        changes = {"import_paths": self._policy.config.run.import_paths}
        return write_export(self._policy.source, changes, request)[0]

    @property
    def _policy(self) -> SavedPolicy:
        """The run's only policy, with the run's version of the user's modules in force."""
        make_importable(self._first.config.run.import_paths)
        if len(self._policies) > 1:
            raise UserError(
                f"{self.path} has a policy for each of {', '.join(self.kinds)}. "
                f"Choose one, as in run.kinds[{next(iter(self.kinds))!r}]."
            )
        return self._first

    @cached_property
    def _predictor(self) -> "Predictor":
        from research.playing.prediction import Predictor

        return Predictor(self._policy)


def load_run(
    path: str | os.PathLike[str],
    checkpoint: str | float = "latest",
    *,
    device: str = "cpu",
    trust_zip: bool = False,
    trust_run: bool | str = False,
    code: str | None = None,
    config_dir: str | os.PathLike[str] | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Run:
    """Opens a run at a `checkpoint`: latest, best or a step. `changes` are config values by dotted key."""
    given: dict[str, Any] = {"run": os.fspath(path), "checkpoint": checkpoint, "device": device}
    given |= {"trust_zip": trust_zip, "trust_run": trust_run, "code": code}
    changes = dict(changes or {})
    for key in changes:
        if key.partition(".")[0] not in RUN_SECTIONS:
            raise UserError(f"changes: {key} cannot be changed. Choose keys from: {', '.join(RUN_SECTIONS)}.")
    if config_dir is not None:
        changes["import_paths"] = [str(Folders.at(config_dir).user)]
    return Run(open_policies(validate(LoadOptions, given, ""), changes))


def load_config(
    *overrides: str, config_dir: str | os.PathLike[str] | None = None, config_name: str | None = None
) -> DictConfig:
    """The checked config that `python -m research.train OVERRIDES --config-dir CONFIG_DIR` would use."""
    with composed(overrides, Folders.at(config_dir, config_name)) as job:
        job.place_alone()
        values = job.values()
        if values.get("resume"):
            values = resumed_values(values, list(job.typed))
    return as_dict_config(parse_config(values).values)


def run_experiment(cfg: DictConfig, directory: str | os.PathLike[str] | None = None) -> Run:
    """Trains as `research.train` does, and continues the run if the directory holds one.

    Ctrl-C and SIGTERM save first, and then end the caller as they usually would.
    """
    values = plain_values(cfg)
    usual = values.get("resume") or f"runs/custom/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
    path = user_path(directory or usual).resolve()
    # All of the config is meant, as it is when a command names an experiment.
    with idle_threads_sleep():
        stop = Request(values, ["experiment"], None, path).train()
    if stop.signal_number == signal.SIGINT:
        raise KeyboardInterrupt
    if stop:
        raise SystemExit(128 + stop.signal_number)
    # It has just been trained, whatever was edited meanwhile.
    return load_run(path, trust_run=True, code=values.get("code") or "run")


def compare_runs(runs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], **options: Any) -> "Report":
    """The tables of `research.report` as data frames. `options` are that command's, without `out`."""
    # These load pandas and Matplotlib.
    from research.reporting.comparison import Comparison
    from research.reporting.frames import Report

    folders = [os.fspath(folder) for folder in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    files = {key: os.fspath(value) for key, value in options.items() if isinstance(value, os.PathLike)}
    return Report(Comparison(request_for(ComparisonRequest, "report", runs=folders, **options | files)))


def make_vec_envs(
    cfg: DictConfig, *, idle_slots: bool = False, players: Mapping[str, Script] | None = None
) -> "VecEnv":
    """The environments that training uses, as an SB3 `VecEnv` whose first reset is seeded by `cfg.seed`.

    With `idle_slots`, the caller leaves out the steps whose `info["active"]` is False. `players` play the
    opponents `current` and `pool`. Each is a function from observations and masks to actions.
    """
    # These load torch, which `load_config` should not wait for.
    from research.envs.adapter import Sb3Adapter
    from research.envs.vec_normalize import with_vec_normalize
    from research.playing.players import WrappedActor, load_opponent
    from research.training.exploration import with_exploration

    config = parse_config(plain_values(cfg))
    scripts = {choose("players", name, (CURRENT, POOL)): script for name, script in (players or {}).items()}

    def actor_for(opponent: Opponent) -> Actor:
        if is_saved_policy(opponent.player):
            player = load_opponent(opponent.player, config)
            return WrappedActor.for_opponent(player, opponent, deterministic=False)
        if actor := script_of(opponent.player, opponent.action_space, scripts):
            return actor
        raise UserError(
            f"make_vec_envs has no policy for the opponent {opponent.player}. "
            f"Pass players={{{opponent.player!r}: FUNCTION}}, or name another opponent, such as random."
        )

    probe(config)
    envs = Sb3Adapter(training_stack(with_exploration(config)), whole_infos=True)
    with ExitStack() as on_error:
        on_error.callback(envs.close)
        fill_opponents(envs.stack, actor_for)
        if not idle_slots:
            _refuse_idle_slots(envs)
        on_error.pop_all()
    envs.seed(config.run.seed)
    return with_vec_normalize(envs)


def _refuse_idle_slots(envs: "Sb3Adapter") -> None:
    """Refuses a game with idle slots: at once where they are certain, and else at the first one."""
    reason = envs.traits.idle_reason or "a game has ended before the learner's first move"
    refusal = (
        f"This game has idle slots, since {reason}. A stock algorithm would learn from them. "
        "If your code leaves out the steps whose info['active'] is False, "
        "pass idle_slots=True to make_vec_envs."
    )
    batch = batch_of(envs.stack)
    if isinstance(batch, Worlds) and batch.game.always_idles:
        raise UserError(refusal)
    envs.stepper.idle_refusal = refusal
