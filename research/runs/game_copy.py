"""A run's copy of its game file, examples and levels, which it uses whatever becomes of the originals."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from research.config.parse import Config, parse_config
from research.config.values import with_value
from research.core.errors import UserError
from research.runs.directory import RunDirectory
from research.system.files import write_text

FOLDER = "game_copy"
_OTHERWISE = "Start a new run; init_from= keeps the weights. To go on with the run's copy, use resume= alone."


@contextmanager
def reading_copy(config: Config, run: RunDirectory) -> Iterator[Config]:
    """The config that names the run's copy. A new run gets one, which goes again if the run is refused."""
    game = config.env.game_files()
    levels = config.env.level_copy()
    if not game and levels is None:
        yield config
        return
    folder = run.path.resolve() / FOLDER
    files = dict(game)
    changes: dict[str, Any] = {}
    if levels is not None:
        files |= {f"{option}.jsonl": text for option, text in levels.files.items()}
        changes = {**levels.values, **{option: str(folder / f"{option}.jsonl") for option in levels.files}}
    try:
        if not run.exists():
            shutil.rmtree(folder, ignore_errors=True)
            for name, text in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                write_text(folder / name, text)
        if game:
            changes["problem"] = str(next(folder.glob("*.yaml")))
        yield parse_config(_with_env_values(config.values, changes))
    finally:
        if not run.exists():
            shutil.rmtree(folder, ignore_errors=True)


def names_in_reports(given: Mapping[str, Any], config: Config) -> dict[str, str]:
    """By the option of `env` that names a copy: what was `given` for it, with a mark of its content.

    The mark sets apart a game or levels that have been edited.
    """
    contents = {}
    if game := config.env.game_files():
        contents["problem"] = repr(list(game.values()))
    if levels := config.env.level_copy():
        contents |= levels.files
    return {
        option: f"{given['env'][option] or 'examples'} #{sha256(content.encode()).hexdigest()[:6]}"
        for option, content in contents.items()
    }


def with_same_game(run: RunDirectory, stored: dict[str, Any], config: Config) -> dict[str, Any]:
    """The run's config `stored`, with the game file and levels of `config`, which have to equal its copy."""
    game = config.env.game_files()
    levels = config.env.level_copy()
    if not game and levels is None:
        return stored
    kept = parse_config(stored).env
    wanted = config.values["env"]
    options = []
    if game and (kept_game := kept.game_files()):
        if list(kept_game.values()) != list(game.values()):
            raise UserError(
                f"{run.path} was trained on another game file or other examples than {wanted['problem']} "
                f"now has.\n{_OTHERWISE}"
            )
        options.append("problem")
    if levels and (kept_levels := kept.level_copy()):
        if kept_levels.files != levels.files:
            raise UserError(
                f"{run.path} was trained on other levels, or held out others, than env.levels and "
                f"env.held_out now give.\n{_OTHERWISE}"
            )
        options += [*levels.files, *(name for name, value in levels.values.items() if value != wanted[name])]
    return _with_env_values(stored, {option: wanted[option] for option in options})


def _with_env_values(values: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for option, value in changes.items():
        values = with_value(values, f"env.{option}", value)
    return values
