"""Where a saved policy comes from: a run, one of its checkpoints, or an SB3 zip."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from research.backends.shared.worlds.options import is_by_kind, kind_named
from research.config.imports import importing_from
from research.config.parse import values_of_kind
from research.config.schemas.run import BEST, LATEST, OpenOptions
from research.core.contract import LONE, State
from research.core.errors import UserError
from research.core.options import option_names
from research.runs.checkpoints import PLAYING
from research.runs.directory import RunDirectory
from research.runs.spaces import GameSpaces
from research.runs.trust import trusted_config
from research.runs.user_code import with_chosen_code
from research.system.files import user_path


@dataclass(frozen=True)
class Source:
    # How to name it in a message, such as `init_from=runs/first`.
    label: str
    # None for a zip.
    run: RunDirectory | None
    # None for a run's latest checkpoint.
    file: Path | None
    options: OpenOptions
    # For one of a run's several policies: its kind, and the source of them all.
    kind: str = LONE
    whole: "Source | None" = None

    @property
    def home(self) -> Path:
        """Where a command writes what it makes of this policy."""
        return Path() if self.run is None else self.run.path

    @cached_property
    def kinds(self) -> list[str]:
        """The kinds of a run that has a policy for each of several. Each is played through `of_kind`."""
        if self.run is None or self.kind or not is_by_kind(self.values["env"].get("train")):
            return []
        return [kind for kind in self.spaces_by_kind if kind != LONE]

    def of_kind(self, name: str, key: str = "kind") -> "Source":
        kind = kind_named(key, name, self.kinds)
        return replace(self, label=f"{kind} of {self.label}", kind=kind, whole=self)

    def chosen(self, kind: str | None) -> Mapping[str, "Source"]:
        """The policy that a command's `kind` names, or without that all."""
        if kind is None:
            return self.by_kind()
        if not self.kinds:
            raise UserError(f"kind={kind}: {self.label} has only one policy. Leave kind out.")
        source = self.of_kind(kind)
        return {source.kind: source}

    def by_kind(self) -> Mapping[str, "Source"]:
        """Each policy of the run that this is, or is a part of."""
        whole = self.whole or self
        return {kind: whole.of_kind(kind) for kind in whole.kinds} or {LONE: self}

    def kept(self) -> dict[int, "Source"]:
        """The sources of the policies that its run has kept along the way, by their step."""
        whole = self.whole or self
        assert whole.run is not None
        return {
            steps: replace(whole, label=f"checkpoint={steps} of {whole.home}", file=file)
            for steps, file in whole.run.checkpoints.kept().items()
        }

    def with_code(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A config of this policy, ready to be parsed with the version of its modules that the user chose."""
        values = {**values, **{name: getattr(self.options, name) for name in option_names(OpenOptions)}}
        return values if self.run is None else with_chosen_code(self.run, values, self.options)

    def require_playable(self) -> None:
        """Refuses now what playing it would refuse: for lack of consent, or of a choice of code."""
        if self.run is not None:
            with importing_from(self.values["import_paths"]):
                self.with_code(self.values)

    # A run's files are each read once, so that a loaded policy stays as it is while its run goes on.

    @cached_property
    def values(self) -> dict[str, Any]:
        assert self.run is not None
        if self.whole and self.kind:
            return values_of_kind(self.whole.values, self.kind)
        return trusted_config(self.run, self.options.trust_run)

    @cached_property
    def spaces(self) -> GameSpaces:
        return (self.whole or self).spaces_by_kind[self.kind]

    @cached_property
    def checkpoint(self) -> State:
        assert self.run is not None
        if self.whole:
            stored = self.whole.checkpoint
            return {**stored, **{part: stored[part][self.kind] for part in ("policy", "wrappers")}}
        if self.file is None:
            return self.run.checkpoints.load_latest(PLAYING)
        checkpoint = self.run.checkpoints.read_if_whole(self.file, PLAYING)
        if checkpoint is None:
            raise UserError(
                f"{self.label}: {self.file} is missing or damaged. Use the run's latest checkpoint."
            )
        return checkpoint

    @property
    def seconds(self) -> float:
        """How long the latest checkpoint, or one that was kept, had trained."""
        assert self.run is not None
        kept = self.file and self.run.checkpoints.read_if_whole(self.file, ["marks"])
        return kept["marks"]["seconds"] if kept else self.run.read_summary().get("seconds", 0.0)

    @cached_property
    def spaces_by_kind(self) -> Mapping[str, GameSpaces]:
        assert self.run is not None
        return self.run.read_spaces()


def find_policy(path: str, key: str, options: OpenOptions, checkpoint: str | int = LATEST) -> Source:
    """The policy that the option `key` names. A run stands for its `checkpoint`: latest, best or a step."""
    file = user_path(path)
    label = f"{key}={path}"
    if file.is_file() and checkpoint not in (LATEST, BEST):
        raise UserError(f"{label} is one file, and checkpoint={checkpoint} chooses from a run's directory.")
    if file.is_file() and file.suffix.lower() == ".zip":
        if not options.trust_zip:
            raise UserError(
                f"{label} is an SB3 zip, and loading one runs its code. If you trust it, add trust_zip=true."
            )
        return Source(label, None, file, options)
    if file.is_file() and file.suffix == ".npz":
        return Source(label, RunDirectory.open(file.resolve().parents[1], key), file, options)
    if file.suffix.lower() in (".zip", ".npz") and not file.exists():
        raise UserError(f"{label}: there is no such file.")
    run = RunDirectory.open(path, key)
    if isinstance(checkpoint, int):
        return Source(f"checkpoint={checkpoint} of {path}", run, run.checkpoints.at_step(checkpoint), options)
    if checkpoint == BEST:
        return Source(f"checkpoint=best of {path}", run, run.checkpoints.best, options)
    return Source(label, run, None, options)
