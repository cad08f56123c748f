"""A run directory. docs/runs.md describes its files."""

import json
import platform
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, ClassVar, NotRequired

import yaml
from pydantic import AllowInfNan, Field, TypeAdapter

# Pydantic takes typing's own only from Python 3.12 on.
from typing_extensions import TypedDict
from yaml.composer import Composer

from research.config.values import moved_to
from research.core.contract import LONE
from research.core.errors import UserError, about_kind, warn_once, without_secrets
from research.runs.checkpoints import Checkpoints
from research.runs.migration import FORMAT, format_of_config, upgraded_config
from research.runs.spaces import GameSpaces
from research.system.files import (
    named_like,
    remove_partial_files,
    remove_unless_open,
    user_path,
    write_json,
    write_text,
)
from research.system.locks import is_locked, locked

_Finite = Annotated[float, AllowInfNan(False)]
_Steps = Annotated[int, Field(ge=0, lt=2**63)]
PACKAGES = (
    "game-rl-lab",
    "gymnasium",
    "hydra-core",
    "numba",
    "numpy",
    "sb3-contrib",
    "stable-baselines3",
    "torch",
)
RESERVE_BYTES = 64 * 1024


class _Part(TypedDict, total=False):
    _target_: str


class _Train(TypedDict):
    steps: _Finite | None
    minutes: _Finite | None
    threads: int | None


class _Eval(TypedDict):
    metric: NotRequired[str | None]
    sets: NotRequired[dict[str, dict[str, Any]]]


class _Config(TypedDict):
    """What is relied on without parsing the config, which would import the user's modules."""

    seed: int
    incidental: NotRequired[list[str]]
    path_keys: NotRequired[list[str]]
    import_paths: list[str]
    from_env: NotRequired[dict[str, Any]]
    train: _Train
    versus: dict[str, Any]
    eval: _Eval
    algo: _Part
    policy: _Part
    vec: _Part
    env: _Part
    logger: dict[str, _Part]
    wrappers: dict[str, _Part]


class _Score(TypedDict):
    mean: _Finite | None


class _Paths(TypedDict):
    # Only in format 2.
    run: NotRequired[str]
    given: dict[str, str]
    absent: NotRequired[list[str]]


class _Summary(TypedDict, total=False):
    format: Annotated[int, Field(ge=1)]
    status: str
    error: str | None
    steps: _Steps
    seconds: _Finite
    script_errors: _Steps
    evaluation_script_errors: _Steps
    scores: dict[str, _Score] | None
    random_scores: dict[str, _Score] | None
    arguments: list[str] | None
    paths: _Paths


class _Loader(Composer, yaml.CSafeLoader):
    """A loader without bytes or sets, in which a name could pass the check for consent unseen.

    It parses in C, but composes in Python, where deep nesting is an error and no crash.
    """

    yaml_constructors: ClassVar = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if not str(tag).endswith((":binary", ":set", ":omap", ":pairs"))
    }

    def __init__(self, stream: bytes) -> None:
        yaml.CSafeLoader.__init__(self, stream)
        Composer.__init__(self)


_CONFIG = TypeAdapter(_Config)
_SUMMARY = TypeAdapter(_Summary)


def config_text(values: dict[str, Any]) -> str:
    """A config as YAML. A required key comes last, so that a copy which was cut off is not valid."""
    ordered = dict(sorted(values.items(), key=lambda item: item[0] == "import_paths"))
    return yaml.safe_dump(ordered, sort_keys=False, allow_unicode=True)


def config_in(content: bytes) -> dict[str, Any] | None:
    """The config in a `config.yaml`, or None if it is damaged."""
    try:
        values = yaml.load(content, _Loader)
        _CONFIG.validate_python(values, strict=True)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    return values


def summary_in(content: bytes) -> dict[str, Any] | None:
    """The values in a `summary.json`, or None if it is damaged. That of a newer format is taken as it is."""
    try:
        summary = json.loads(content)
        stored_format = summary.get("format") if isinstance(summary, dict) else None
        if not isinstance(stored_format, int) or stored_format <= FORMAT:
            _SUMMARY.validate_python(summary, strict=True)
    except (ValueError, RecursionError):
        return None
    return summary


class RunDirectory:
    def __init__(self, path: Path | str) -> None:
        self.path = user_path(path)
        self.checkpoints = Checkpoints(self.path / "checkpoints", self.read_config)
        self.metrics = self.path / "metrics.jsonl"
        # The scores of each kept checkpoint, in rows like those of the metrics.
        self.checkpoint_scores = self.path / "checkpoint_scores.jsonl"
        self.media = self.path / "media"
        self.logs = self.path / "logs"
        self.code = self.path / "code"
        self.config = self.path / "config.yaml"
        self.signature = self.path / "signature"
        self._spaces = self.path / "spaces.json"
        self._summary = self.path / "summary.json"
        self._lock = self.path / ".lock"
        self._reserve = self.path / ".reserve"
        self._unwritten: dict[str, Any] = {}

    @classmethod
    def open(cls, path: Path | str, key: str) -> "RunDirectory":
        """The existing run that the option `key` names."""
        run = cls(path)
        if not run.exists():
            inside = max(run.path.glob("*/summary.json"), default=None)
            hint = (
                f"Did you mean {inside.parent}?" if inside else "Give the folder that holds its config.yaml."
            )
            raise UserError(f"{key}={path} is not a run directory. {hint}")
        return run

    def exists(self) -> bool:
        return self.config.is_file()

    def media_path(self, name: str, steps: int, suffix: str) -> Path:
        self.media.mkdir(exist_ok=True)
        return self.media / f"{'-'.join(re.findall(r'[A-Za-z0-9]+', name))}-{steps:013d}{suffix}"

    def media_files(self) -> list[Path]:
        """The files that `media_path` has named, from the earliest of each name to the latest."""
        return named_like(self.media, r"[A-Za-z0-9-]*-\d{13}\.(png|gif)")

    def code_folders(self) -> list[Path]:
        """The folders with copies of the user's modules, from the earliest to the latest."""
        return named_like(self.code, r"step-\d{13}\+*")

    def read_config(self) -> dict[str, Any]:
        """The stored config. To parse it, which imports what it names, take `trust.trusted_config`."""
        stored_format = self.read_summary().get("format")
        if stored_format is not None and stored_format > FORMAT:
            raise UserError(
                f"{self.path} has format {stored_format}, from a newer Game RL Lab. Upgrade to open it."
            )
        values = config_in(self.config.read_bytes())
        if values is None:
            raise UserError(
                f"{self.config} is damaged, or is not a run's. Restore it, or use another directory."
            )
        stored_format = stored_format or format_of_config(values)
        layout = None
        if stored_format < FORMAT:
            with suppress(UserError):  # Whatever needs the spaces reports their damage.
                layout = next(iter(self.read_spaces().values())).layout
        upgraded = upgraded_config(values, stored_format, layout)
        return moved_to(upgraded, self.path.resolve())

    def read_summary(self) -> dict[str, Any]:
        """The summary. It is empty if the file is missing or damaged, since training writes it anew."""
        try:
            return summary_in(self._summary.read_bytes()) or {}
        except FileNotFoundError:
            return {}

    def read_spaces(self) -> Mapping[str, GameSpaces]:
        try:
            stored = json.loads(self._spaces.read_bytes())
            by_kind = stored.get("kinds") or {LONE: stored}
            return {kind: GameSpaces.from_json(part) for kind, part in by_kind.items()}
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{self._spaces} is missing or damaged. Restore it from a copy.") from None

    def require_same_spaces(self, spaces: Mapping[str, GameSpaces]) -> None:
        """Refuses a game whose spaces have changed, since the policy would drive the wrong controls."""
        if not self._spaces.exists():
            return
        stored = self.read_spaces()
        if stored.keys() != spaces.keys():
            before, now = (", ".join(kinds) for kinds in (stored, spaces))
            raise UserError(
                f"{self.path} was trained on a game with the kinds {before}, but this one has {now}."
            )
        for kind, trained_on in stored.items():
            with about_kind(kind):
                if difference := trained_on.difference(spaces[kind]):
                    raise UserError(f"{self.path} was trained on a game {difference}")

    def is_live(self) -> bool:
        """Whether a process is training in it, or is about to."""
        return is_locked(self._lock)

    def require_idle(self) -> None:
        if self.is_live():
            raise UserError(self._in_use)

    def locked(self) -> AbstractContextManager[None]:
        """Locks the directory for this process. What was read of it before may have changed since."""
        self._require_folder()
        return locked(self._lock, self._in_use)

    def require_available(self) -> None:
        """Refuses a directory in which a new run would overwrite or hide files."""
        self._require_folder()
        if self.exists():
            return
        results = (self.metrics, self._summary, self._spaces, self.checkpoints.best)
        has_checkpoints = self.checkpoints.newest_first() or self.checkpoints.kept()
        if has_checkpoints or any(path.exists() for path in results):
            raise UserError(f"{self.path} holds results but no config.yaml. Choose another hydra.run.dir.")
        if any(self.path.glob("*/logs/job.json")):
            raise UserError(f"{self.path} holds a sweep or a search. Choose another hydra.run.dir.")

    def forget_after(self, steps: int) -> None:
        """Removes the policies that were kept after the step that training goes on from, and all scores."""
        for kept_steps, path in self.checkpoints.kept().items():
            if kept_steps > steps:
                remove_unless_open(self.checkpoint_scores)
                remove_unless_open(path)

    def start(self, values: dict[str, Any], spaces: Mapping[str, GameSpaces], **entries: Any) -> None:
        """Records that the run with the config `values` is training. `entries` are for its summary."""
        self.checkpoints.upgrade_best()
        write_text(self.config, config_text(values))
        by_kind = {kind: part.as_json() for kind, part in spaces.items()}
        write_json(self._spaces, by_kind.get(LONE) or {"kinds": by_kind})
        self.checkpoints.folder.mkdir(exist_ok=True)
        remove_partial_files(self.checkpoints.folder)
        self._reserve.write_bytes(bytes(RESERVE_BYTES))
        unknown = dict.fromkeys(("error", "scores", "random_scores"))
        self.update_summary(format=FORMAT, status="running", **unknown, **entries, **_provenance())

    @contextmanager
    def failure_recorded(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.end("interrupted")
            raise
        except BaseException as error:
            self.end("failed", error=without_secrets(f"{type(error).__name__}: {error}"))
            raise

    def update_summary(self, **entries: Any) -> None:
        """Changes entries of the summary. While another program locks it, they wait for the next update."""
        self._unwritten |= entries
        try:
            self._write_summary()
        except PermissionError:
            warn_once(f"{self._summary} cannot be brought up to date. Close the program that has it open.")

    def end(self, status: str, **entries: Any) -> None:
        # This makes room to record the failure when the disk is full.
        remove_unless_open(self._reserve)
        self._unwritten |= {"status": status, **entries}
        self._write_summary()

    def _write_summary(self) -> None:
        blank = {"format": FORMAT, "steps": 0, "seconds": 0.0}
        write_json(self._summary, blank | self.read_summary() | self._unwritten)
        self._unwritten = {}

    @property
    def _in_use(self) -> str:
        return f"{self.path} is in use by a live run. Stop that one, or choose another hydra.run.dir."

    def _require_folder(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"hydra.run.dir={self.path} is a file. Name a folder.")


def _provenance() -> dict[str, Any]:
    versions = {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}
    return {"versions": versions, "git_commit": _git_commit()}


def _git_commit() -> str | None:
    """The commit of the repository that the command was started in."""
    try:
        git = subprocess.run(
            ["git", "rev-parse", "HEAD"], capture_output=True, text=True, timeout=5, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return git.stdout.strip()
