"""`research.playtest run=RUN`: plays the game, judges the paths, and tells what was found."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import oslex

from research.backends.shared.backend import LEVEL_GENERATORS
from research.config.folders import built_in_values
from research.config.overrides import as_override, parse_override, single_value
from research.config.schemas.commands import LoadOptions
from research.config.schemas.playtest import PlaytestOptions
from research.core.errors import UserError, without_secrets
from research.core.options import option_names
from research.playing.episode_rows import name_of_game
from research.playing.saved_policy import open_policy

# The options on which a replay depends, beside the changes to the run's config.
_FOR_REPLAYS = (*option_names(LoadOptions), "kind", "deterministic", "position")


def playtest_game(command: PlaytestOptions, changes: Mapping[str, Any], out: Path) -> None:
    """Writes the playtest of a run's game into `out`, or with `watch` shows an episode of the one there."""
    if command.watch is None and (command.film or command.fps):
        raise UserError("film= and fps= show one episode. Name it with watch=NUMBER.")
    if command.problem:
        raise UserError("problem= is for levels=. A run has its own game, which env.KEY=VALUE changes.")
    options = LoadOptions(**{name: getattr(command, name) for name in option_names(LoadOptions)})
    policy = open_policy(options, changes, command.kind)
    backend = policy.config.values["env"].get("name")
    if backend in LEVEL_GENERATORS:
        raise UserError(f"run={command.run} makes levels. To test those, name it with levels= instead.")

    # These load torch, so bad input is refused first.
    from research.playtesting.games.report import Heading, Report, place_text
    from research.playtesting.games.sessions import Sessions
    from research.playtesting.games.watching import watch_episode

    if command.watch is not None:
        watch_episode(policy, command, out)
        return
    sessions = Sessions(policy, command)
    played = sessions.play(command.seed)
    report = Report(played)
    shown = [trail.number for trail in report.replayed]
    repeating = [each.plan for each in played.recordings if sessions.repeats(each, shown)]
    heading = Heading(
        game=name_of_game(policy.config),
        run=options.run,
        steps=policy.player.steps,
        kind=policy.source.kind,
        seed=command.seed,
        position=command.position,
        is_godot=backend in ("godot", "godot_rl"),
        can_be_reopened=policy.config.env.can_be_reopened(),
    )
    line = _command_line(command, changes, out)
    page = report.write(
        out,
        heading,
        lambda trail: (
            f"{line} watch={trail.number}" if any(p.holds(trail.number) for p in repeating) else None
        ),
    )
    for number, finding in enumerate(report.findings, start=1):
        level = f" in level {finding.level}" if finding.level else ""
        print(f"{number:>2}. {finding.title}, at {place_text(finding.position)}{level}")
    if not report.findings:
        print("Nothing stood out.")
    print(f"Page: {page}")


def _command_line(command: PlaytestOptions, changes: Mapping[str, Any], out: Path) -> str:
    """The command that opens the same game as this one, and the playtest in `out`."""
    defaults = built_in_values("playtest")
    given = {name: value for name, value in asdict(command).items() if name in _FOR_REPLAYS}
    options = {name: value for name, value in given.items() if value != defaults[name]}
    options |= {"out": out.as_posix(), **changes}
    folders = [f"--config-dir={folder}" for folder in options.pop("import_paths", ())]
    arguments = [*folders, *(_as_typed(key, value) for key, value in options.items())]
    return without_secrets(f"python -m research.playtest {oslex.join(arguments)}")


def _as_typed(key: str, value: Any) -> str:
    """An override as a person would type it, with quotes only where it needs them."""
    with suppress(UserError):
        if isinstance(value, str) and single_value(parse_override(f"{key}={value}")) == value:
            return f"{key}={value}"
    return as_override(key, value)
