"""A game file that the page is opened on: its rules can be edited, and its generator is trained there."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from research.config.schemas.commands import DesignOptions
from research.core.errors import RunError, UserError
from research.core.rows import Array
from research.designing.collection import Collection, Shelf, renumbered
from research.designing.game_edits import editable_rules, edited
from research.designing.generators import RepairGenerator
from research.designing.messages import RulesEdit
from research.designing.studio import Studio
from research.designing.training import STOP_SECONDS, Training
from research.generation.attempts import generator_rules
from research.pcgrl.game.file import (
    NO_SIZE,
    Game,
    copy_of,
    example_places,
    game_path,
    parse_game,
    with_examples,
)
from research.pcgrl.game.problem import GameProblem, require_possible_goals
from research.pcgrl.level_files.legend import read_bytes, read_text
from research.pcgrl.level_files.reading import read_examples
from research.pcgrl.problems import EXAMPLE_PREFIX, is_game_file
from research.pcgrl.rules import make_rules
from research.playing.saved_policy import SavedPolicy, open_policy
from research.runs.directory import RunDirectory
from research.system.files import named_like, replacing_path, user_path

# For a game that has neither a size nor an example yet.
FIRST_SIZE = (24, 14)
# Folders in the collection: the trained generators, the game that one trains on, and an example game's copy.
RUNS = "runs"
SCRATCH = ".training"
EXAMPLE_COPY = "game"
_BOM = "\ufeff"


@contextmanager
def opened_workshop(options: DesignOptions) -> Iterator[tuple["Workshop", Collection]]:
    """Opens the game file `options.problem` and its collection. No training goes on afterwards."""
    assert options.problem is not None
    if not is_game_file(options.problem):
        raise UserError(
            f"problem={options.problem} is no game file, whose name ends in .yaml. "
            "For a built-in problem, train a generator and give it as run=RUN_DIR."
        )
    path = game_path(options.problem)
    if not path.is_file():
        raise UserError(f"The game file {path} does not exist.")
    game = parse_game(path, read_text(path))
    is_example = options.problem.lower().startswith(EXAMPLE_PREFIX)
    beside = Path() if is_example else path.parent
    folder = user_path(options.collection or beside / f"{game.title}-collection").resolve()
    with Collection.opened(folder, game.palette) as collection:
        if is_example:  # Edits must not go into the installed package.
            copy = folder / EXAMPLE_COPY / path.parent.name
            if not copy.exists():
                shutil.copytree(path.parent, copy, copy_function=shutil.copyfile)
            path = copy / path.name
        workshop = Workshop(path, collection, options)
        try:
            yield workshop, collection
        finally:
            workshop.close()


class Workshop:
    """Keeps `studio` in step with the game file and with the latest training.

    The rules are always the file's. The examples are those of the latest training, or else the file's.
    """

    def __init__(self, path: Path, collection: Collection, options: DesignOptions) -> None:
        self._path = path
        self._collection = collection
        self._options = options
        self._changing = Lock()
        self._policy: SavedPolicy | None = None
        self._training: Training | None = None
        self._watcher: Thread | None = None
        self._is_closing = False
        # Why the latest training failed, and why the file as it is now cannot be followed.
        self._failure = ""
        self._file_fault = ""
        self._text = self._seen_text = read_text(path)
        # The page asks every two seconds, and a collection may be large.
        self._n_unlearned = lru_cache(1)(lambda studio, _: len(self._unlearned(_game_of(studio).examples)))
        self._tiles = parse_game(path, self._text).palette
        runs = named_like(collection.folder / RUNS, r"\d{8}-\d{6}-\d{6}")
        if latest := next(filter(_has_learned, map(RunDirectory, reversed(runs))), None):
            try:
                self._adopt(latest)
                return
            except UserError as error:
                self._failure = f"The last training cannot be used, so train again. {error}"
        self.studio = self._studio_for(self._text, None)

    def status(self) -> dict[str, Any]:
        """How the training stands. This also notices when the file has been edited elsewhere."""
        self._follow_file()
        studio, training = self.studio, self._training
        return {
            "training": training and training.progress(),
            "run": self._policy and str(self._policy.source.home),
            "nExamples": len(_game_of(studio).examples),
            "nUnlearned": self._n_unlearned(studio, self._collection.version(Shelf.KEPT)),
            "fault": self._file_fault or self._failure,
        }

    def rules(self) -> dict[str, Any]:
        self._follow_file()
        return {"file": str(self._path), **editable_rules(_game_of(self.studio))}

    def edit(self, edit: RulesEdit) -> None:
        """Changes the game file, unless the game would then be faulty."""
        with self._changing:
            has_bom = read_bytes(self._path).startswith(_BOM.encode())
            text = read_text(self._path)
            text = edited(text, parse_game(self._path, text), edit)
            studio = self._studio_for(text, self._policy)
            require_possible_goals(_game_of(studio), _game_of(studio).size)
            file = self._path.resolve()
            with replacing_path(file) as partial:
                partial.write_bytes((_BOM * has_bom + text).encode())
                shutil.copymode(file, partial)
            self._text = self._seen_text = text
            self._file_fault = ""
            self.studio = studio

    def train(self) -> None:
        """Starts a training on the file's examples and the kept levels."""
        self._follow_file()
        with self._changing:
            if self._training:
                raise UserError("A training is under way already.")
            game = parse_game(self._path, self._text)
            examples = self._examples_in_file(self._text, game)
            examples |= self._unlearned(examples)
            if not examples:
                raise UserError("There is nothing to learn from yet. Draw a level, and keep it.")
            folder = self._collection.folder
            self._failure = ""
            self._training = Training(
                copy_of(with_examples(game, examples), self._text),
                scratch=folder / SCRATCH,
                run=folder / RUNS / f"{datetime.now():%Y%m%d-%H%M%S-%f}",
                minutes=self._options.minutes,
                earlier=self._policy.source.home if self._policy else None,
            )
            self._watcher = Thread(target=self._watch, args=[self._training], daemon=True)
            self._watcher.start()

    def stop(self) -> None:
        if training := self._training:
            training.stop()

    def close(self) -> None:
        self._is_closing = True
        self.stop()
        if self._watcher:
            self._watcher.join(2 * STOP_SECONDS)

    def _watch(self, training: Training) -> None:
        try:
            self._failure = training.wait() or ""
            if self._failure or not _has_learned(training.run):
                shutil.rmtree(training.run.path, ignore_errors=True)
            elif not self._is_closing:
                self._adopt(training.run)
                self.studio.warm_up()
        except (UserError, RunError, OSError) as error:
            self._failure = str(error)
        finally:
            self._training = None

    def _adopt(self, run: RunDirectory) -> None:
        policy = open_policy(replace(self._options, run=str(run.path)), {})
        _ = policy.player
        with self._changing:
            self.studio = self._studio_for(self._text, policy)
            self._policy = policy

    def _follow_file(self) -> None:
        with self._changing:
            try:
                text = read_text(self._path)
                if text != self._seen_text:
                    self._seen_text = text
                    self.studio = self._studio_for(text, self._policy)
                    self._text = text
                    self._file_fault = ""
            except UserError as error:
                self._file_fault = f"{error} Meanwhile the page keeps the rules that it had."
                self._seen_text = ""

    def _studio_for(self, text: str, policy: SavedPolicy | None) -> Studio:
        game = parse_game(self._path, text)
        if game.palette != self._tiles:
            raise UserError(f"The tiles in {self._path} have changed. Start research.design again.")
        if policy is None:
            examples = self._examples_in_file(text, game)
        else:
            trained = generator_rules(policy).problem
            assert isinstance(trained, GameProblem)
            examples = {
                name: renumbered("An example", level.astype(int), trained.palette, game.palette)
                for name, level in trained.game.examples.items()
            }
        if not examples and game.size == NO_SIZE:
            game = replace(game, size=FIRST_SIZE)
        game = with_examples(game, examples)
        rules = make_rules(GameProblem(game=game, map_size=game.size), "repair")
        return Studio(RepairGenerator(rules, policy), self._path.name, self._options.tileset)

    def _examples_in_file(self, text: str, game: Game) -> dict[str, Array]:
        """The examples that a game file names. Their folder may be missing or empty, as none is drawn yet."""
        examples: dict[str, Array] = {}
        for place in example_places(self._path, text):
            has_files = any(not path.name.startswith(".") for path in place.glob("*"))
            if has_files or place.is_file() or (place.suffix and not place.exists()):
                examples |= read_examples(place, game.palette)
        return examples

    def _unlearned(self, examples: Mapping[str, Array]) -> dict[str, Array]:
        """The kept levels that are not among these examples, by their keys."""
        seen = {(level.shape, level.astype("u1").tobytes()) for level in examples.values()}
        kept = self._collection.levels(Shelf.KEPT)[0]
        levels = {key: self.studio.filled(sketch) for key, sketch in kept.items()}
        return {key: level for key, level in levels.items() if (level.shape, level.tobytes()) not in seen}


def _game_of(studio: Studio) -> Game:
    assert isinstance(studio.rules.problem, GameProblem)
    return studio.rules.problem.game


def _has_learned(run: RunDirectory) -> bool:
    return bool(run.exists() and run.read_summary().get("steps") and run.checkpoints.newest_first())
