"""A run's copy of its game file and examples, which it uses whatever becomes of the originals."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from research.config.parse import Config, parse_config
from research.config.values import with_value
from research.core.errors import UserError
from research.runs.directory import RunDirectory
from research.system.files import write_text

FOLDER = "game_copy"
KEY = "env.problem"


@contextmanager
def reading_copy(config: Config, run: RunDirectory) -> Iterator[Config]:
    """The config that names the run's copy. A new run gets one, which goes again if the run is refused."""
    files = config.env.game_files()
    if not files:
        yield config
        return
    folder = run.path.resolve() / FOLDER
    try:
        if not run.exists():
            shutil.rmtree(folder, ignore_errors=True)
            for name, text in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                write_text(folder / name, text)
        yield parse_config(with_value(config.values, KEY, str(next(folder.glob("*.yaml")))))
    finally:
        if not run.exists():
            shutil.rmtree(folder, ignore_errors=True)


def name_in_reports(given: str, config: Config) -> str:
    """The name that a game was given, with a mark of its content, which sets an edited game apart."""
    content = repr(list(config.env.game_files().values()))
    return f"{given} #{sha256(content.encode()).hexdigest()[:6]}"


def with_same_game(run: RunDirectory, stored: dict[str, Any], config: Config) -> dict[str, Any]:
    """The run's config `stored`, with the game file of `config`, which has to equal the run's copy."""
    files = config.env.game_files()
    kept = parse_config(stored).env.game_files() if files else {}
    if not kept:
        return stored
    wanted = config.values["env"]["problem"]
    if list(kept.values()) != list(files.values()):
        raise UserError(
            f"{run.path} was trained on another game file or other examples than {wanted} now has.\n"
            "Start a new run; init_from= keeps the weights. To go on with the run's copy, use resume= alone."
        )
    return with_value(stored, KEY, wanted)
