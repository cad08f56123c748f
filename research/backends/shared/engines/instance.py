"""Launches the copies of a game, steps them at once, and relaunches those that fail."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from shutil import rmtree
from statistics import fmean
from tempfile import mkdtemp
from time import monotonic
from typing import TypeAlias

from research.backends.shared.backend import EnvironmentSpec, GameQuitError
from research.backends.shared.engines.link import NO_DISPLAY, BadMessage, GameLost, Link
from research.backends.shared.engines.options import EngineOptions
from research.backends.shared.engines.process import GameLog, GameProcess
from research.backends.shared.worlds.batch import Worlds, worlds_batch
from research.backends.shared.worlds.game import Actions, AgentGroup, Game, GroupResults
from research.core.contract import game_seed, slot_seeds
from research.core.errors import RunError, UserError, warn
from research.core.rows import Info
from research.core.traits import ScriptErrors

# From a port and a seed to a link that is ready for its game.
MakeLink: TypeAlias = Callable[[int, int], Link]
CONNECT_SECONDS = 60
EDITOR_SECONDS = 600
EXIT_SECONDS = 3


class Instance:
    """One copy of a game: its process, its link, and how often it was relaunched."""

    def __init__(
        self,
        make_link: MakeLink,
        options: EngineOptions,
        port: int,
        seed: int,
        log: Path,
        errors: ScriptErrors,
    ) -> None:
        self.seed = seed
        self.relaunches = 0
        self.played = False
        self._make_link = make_link
        self._options = options
        self._port = port
        self._log = log
        self._errors = errors
        self._link: Link | None = None

    @property
    def running(self) -> bool:
        return self._link is not None

    @property
    def link(self) -> Link:
        assert self._link is not None
        return self._link

    def launch(self) -> None:
        self._link = self._make_link(self._port, self.seed)
        self.played = False
        if self._options.launches():
            log = GameLog(self._log, partial(self._read_output, self.link))
            self.link.process = GameProcess(self.link.command(), log)
        else:
            print(
                f"Waiting for {self.link.engine} on port {self.link.port}. Press Play in the editor.",
                file=sys.stderr,
            )

    def connect(self, known: Mapping[str, AgentGroup]) -> None:
        usual = CONNECT_SECONDS if self._options.launches() else EDITOR_SECONDS
        self.link.connect(self._options.connect_timeout or usual, known)

    def release(self) -> tuple[GameProcess | None, bool]:
        """Closes the link. Returns the process, and whether it is ending by itself."""
        link = self._link
        self._link = None
        return (None, False) if link is None else (link.process, link.close())

    @contextmanager
    def watched(self, *, may_relaunch: bool) -> Iterator[None]:
        """Turns a failure into an error, or into a warning after which the instance is no longer running."""
        try:
            yield
        except (GameLost, BadMessage) as failure:
            account, has_quit = self._stop_after(failure)
            allowed = may_relaunch and self._options.launches() and self._options.relaunches
            if isinstance(failure, BadMessage) or not allowed:
                raise (GameQuitError if has_quit else RunError)(account) from None
            if self.relaunches == self._options.relaunches:
                raise RunError(
                    f"{account}\nIt was relaunched {self.relaunches} times (env.relaunches)."
                ) from None
            self.relaunches += 1
            # With its first seed, it would meet the same episodes and the same crash again.
            self.seed = game_seed(slot_seeds(self.seed, 1)[0])
            warn(f"{account}\nLaunching it again ({self.relaunches} of {self._options.relaunches}).")
        except UserError as error:
            if self._options.launches():
                error.add_note(f"The game's log is {self._log}")
            raise

    def _read_output(self, link: Link, line: str) -> None:
        if error := link.read_output(line):
            self._errors.add(error, self._log)

    def _stop_after(self, failure: Exception) -> tuple[str, bool]:
        """Stops a failed game. Returns what happened, and whether it had connected and then quit normally."""
        link = self.link
        process = self.link.process
        what = (
            f"sent a message that cannot be used: {failure}"
            if isinstance(failure, BadMessage)
            else str(failure)
        )
        # A connection closes a moment before its process is seen to end.
        code = process.exit_code(1) if process and isinstance(failure, GameLost) else None
        stop_all([self], grace_seconds=0)
        if code is not None:
            how = f"was killed by signal {-code}" if code < 0 else f"quit with exit code {code}"
            if link.agent_groups:
                what = f"{how}. It crashed, or quit by itself."
            else:
                what = f"{how} before it connected. {self._why_unconnected(link)}"
        log = f"\n{process.log.tail()}" if process else ""
        has_quit = code == 0 and bool(link.agent_groups)
        return f"The {link.engine} game on port {link.port} {what}{log}", has_quit

    def _why_unconnected(self, link: Link) -> str:
        has_display = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
        if obstacle := link.obstacle():
            return obstacle
        return NO_DISPLAY if self._options.window and not has_display else link.why_unconnected


def stop_all(instances: list[Instance], grace_seconds: float = EXIT_SECONDS) -> None:
    released = [instance.release() for instance in instances]
    deadline = monotonic() + grace_seconds
    for process, ends_by_itself in released:
        if process is not None:
            process.stop(max(0, deadline - monotonic()) if ends_by_itself else 0)


def supervised(
    link_class: type[Link], make_link: MakeLink, options: EngineOptions, spec: EnvironmentSpec
) -> Worlds:
    """Launches an engine's instances, and makes the batch of their agents."""
    return worlds_batch(Instances(link_class, make_link, options, spec), spec, options)


def _first_port(link_class: type[Link], options: EngineOptions, spec: EnvironmentSpec) -> int | None:
    if not options.launches():
        return options.port or link_class.editor_port
    # Training's instances may be using the ports that the config names.
    return None if spec.for_evaluation else options.port


class Instances(Game):
    """All instances of a game. They step at once, and one that fails is relaunched."""

    def __init__(
        self, link_class: type[Link], make_link: MakeLink, options: EngineOptions, spec: EnvironmentSpec
    ) -> None:
        if not options.launches() and (keys := options.command_line_keys()):
            raise UserError(
                f"env.{keys[0]} goes on the command line of a launched game, and cannot reach the editor. "
                "Leave it out, and set it in the editor."
            )
        self.n_worlds = 1 if spec.for_evaluation else options.instances
        self.may_idle = link_class.may_idle
        self.idle_reason = link_class.idle_reason
        if options.relaunches and options.launches() and not self.may_idle:
            self.may_idle = True
            self.idle_reason = "a game that crashes drops a transition, unless env.relaunches=0"
        self._options = options
        self._reseeds = link_class.reseeds
        # The checker plays on, and reports them with its other findings.
        self._errors = ScriptErrors(are_accepted=not options.stops_on_errors() or spec.inspector is not None)
        self.details = (self._errors,) if link_class.reads_errors and options.launches() else ()
        with ExitStack() as cleanup:
            logs = self._logs = spec.logs or Path(mkdtemp(prefix="game-rl-lab-"))
            cleanup.callback(self._name_or_remove_logs, are_temporary=spec.logs is None)
            port = _first_port(link_class, options, spec)
            self.instances = [
                Instance(
                    make_link,
                    options,
                    port + index if port else 0,
                    game_seed(seed),
                    logs / f"game-{index}.log",
                    self._errors,
                )
                for index, seed in enumerate(slot_seeds(spec.seed, self.n_worlds))
            ]
            cleanup.callback(stop_all, self.instances)
            self.agent_groups = {}
            self._start(self.instances, may_relaunch=False)
            self._cleanup = cleanup.pop_all()

    def restart(self, seeds: Mapping[int, int | None], options: Mapping[int, Info]) -> list[GroupResults]:
        for world, seed in seeds.items():
            instance = self.instances[world]
            if seed is not None and (instance.played or instance.seed != game_seed(seed)):
                instance.seed = game_seed(seed)
                if self._options.launches() and not self._reseeds:
                    stop_all([instance])
        results: dict[int, GroupResults] = {}
        while waiting := [world for world in seeds if world not in results]:
            self._start(
                [self.instances[w] for w in waiting if not self.instances[w].running], may_relaunch=True
            )
            for world in waiting:
                if (instance := self.instances[world]).running:
                    with instance.watched(may_relaunch=True):
                        seeded = seeds[world] is not None or not instance.played
                        results[world] = instance.link.reset(
                            instance.seed if seeded else None, options[world]
                        )
                        instance.played = True
        self._errors.require_accepted()
        return [results[world] for world in seeds]

    def advance(self, actions: Mapping[int, Actions]) -> list[GroupResults | None]:
        results: dict[int, GroupResults | None] = dict.fromkeys(actions)
        for world in actions:
            with self.instances[world].watched(may_relaunch=True):
                self.instances[world].link.send(actions[world])
        for world in actions:
            if (instance := self.instances[world]).running:
                with instance.watched(may_relaunch=True):
                    results[world] = instance.link.receive()
        self._errors.require_accepted()
        return list(results.values())

    def take_statistics(self) -> dict[str, float]:
        tables = [instance.link.take_statistics() for instance in self.instances if instance.running]
        names = dict.fromkeys(name for table in tables for name in table)
        return {name: fmean(table[name] for table in tables if name in table) for name in names}

    def close(self) -> None:
        self._cleanup.close()

    def _name_or_remove_logs(self, *, are_temporary: bool) -> None:
        """Points a failure to the game's logs, or else removes temporary ones.

        Any layer may fail for what a game has sent, and each closes the game as it does.
        """
        failure = sys.exception() if self._options.launches() else None
        is_named = str(self._logs) in " ".join([str(failure), *getattr(failure, "__notes__", ())])
        if isinstance(failure, RunError) and not is_named:
            failure.add_note(f"The game's logs are in {self._logs}")
        elif are_temporary and not (is_named or self._errors.count):
            rmtree(self._logs, ignore_errors=True)

    def _start(self, instances: list[Instance], *, may_relaunch: bool) -> None:
        for instance in instances:
            instance.launch()
        for instance in instances:
            with instance.watched(may_relaunch=may_relaunch):
                instance.connect(self.agent_groups)
                self.agent_groups = self.agent_groups or dict(instance.link.agent_groups)
                if instance.link.agent_groups != self.agent_groups:
                    raise BadMessage("its agents or their spaces differ from those of the first instance.")
