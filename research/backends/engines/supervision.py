"""Launches the instances of a game, steps them at once, and deals with those that fail."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from time import monotonic
from typing import TypeAlias

from research.backends.backend import Order
from research.backends.engines.link import BadMessage, GameLost, Link
from research.backends.engines.options import EngineOptions
from research.backends.engines.process import GameProcess
from research.backends.worlds.batch import Worlds
from research.backends.worlds.game import Actions, Game, Kind, Reports
from research.contract import Info, slot_seeds
from research.errors import RunError, warn

# From a port and a seed to a link that is ready for its game.
MakeLink: TypeAlias = Callable[[int, int], Link]

CONNECT_SECONDS, EDITOR_SECONDS = 60, 600
EXIT_SECONDS = 3
# Engines take signed 32-bit seeds.
SEEDS = 2**31


def supervised(link_class: type[Link], make_link: MakeLink, options: EngineOptions, order: Order) -> Worlds:
    return Worlds(Instances(link_class, make_link, options, order), order, options.train, options.others)


class Instance:
    def __init__(self, make_link: MakeLink, options: EngineOptions, port: int, seed: int, log: Path) -> None:
        self.seed, self.relaunches = seed, 0
        self.played = False
        self._make_link, self._options, self._port, self._log = make_link, options, port, log
        self._link: Link | None = None

    @property
    def running(self) -> bool:
        return self._link is not None

    @property
    def link(self) -> Link:
        assert self._link is not None
        return self._link

    def launch(self) -> None:
        self._link, self.played = self._make_link(self._port, self.seed), False
        if self._options.launches():
            self.link.process = GameProcess(self.link.command(self._log), self._log)
        else:
            print(
                f"Waiting for {self.link.engine} on port {self.link.port}. Press Play in the editor.",
                file=sys.stderr,
            )

    def connect(self, known: Mapping[str, Kind]) -> None:
        usual = CONNECT_SECONDS if self._options.launches() else EDITOR_SECONDS
        self.link.connect(self._options.connect_timeout or usual, known)

    def release(self) -> tuple[GameProcess | None, bool]:
        """Closes the link. Returns the process, and whether it is ending by itself."""
        link, self._link = self._link, None
        return (None, False) if link is None else (link.process, link.close())

    @contextmanager
    def watched(self, *, may_relaunch: bool) -> Iterator[None]:
        """Turns a failure into an error, or into a warning after which the instance is no longer running."""
        try:
            yield
        except (GameLost, BadMessage) as failure:
            account = self._account_of(failure)
            stop_all([self], grace_seconds=0)
            allowed = may_relaunch and self._options.launches() and self._options.relaunches
            if isinstance(failure, BadMessage) or not allowed:
                raise RunError(account) from None
            if self.relaunches == self._options.relaunches:
                raise RunError(
                    f"{account}\nIt was relaunched {self.relaunches} times (env.relaunches)."
                ) from None
            self.relaunches += 1
            # With its first seed, it would meet the same episodes and the same crash again.
            self.seed = slot_seeds(self.seed, 1)[0] % SEEDS
            warn(f"{account}\nLaunching it again ({self.relaunches} of {self._options.relaunches}).")

    def _account_of(self, failure: Exception) -> str:
        link, process = self.link, self.link.process
        what = (
            f"sent a message that cannot be used: {failure}"
            if isinstance(failure, BadMessage)
            else str(failure)
        )
        if process is None:
            return f"The {link.engine} game on port {link.port} {what}"
        # A connection closes a moment before its process is seen to end.
        if isinstance(failure, GameLost) and (code := process.exit_code(0.5)) is not None:
            how = f"was killed by signal {-code}" if code < 0 else f"quit with exit code {code}"
            if link.kinds:
                what = f"{how}. It crashed, or quit by itself."
            else:
                what = f"{how} before it connected. {link.why_unconnected}"
        return f"The {link.engine} game on port {link.port} {what}\n{process.log_tail()}"


def stop_all(instances: list[Instance], grace_seconds: float = EXIT_SECONDS) -> None:
    released, deadline = [instance.release() for instance in instances], monotonic() + grace_seconds
    for process, ending in released:
        if process is not None:
            process.stop(max(0, deadline - monotonic()) * ending)


def _first_port(link_class: type[Link], options: EngineOptions, order: Order) -> int | None:
    if not options.launches():
        return options.port or link_class.editor_port
    # Training's instances may be using the ports that the config names.
    return None if order.for_evaluation else options.port


class Instances(Game):
    def __init__(
        self, link_class: type[Link], make_link: MakeLink, options: EngineOptions, order: Order
    ) -> None:
        self.n_worlds = 1 if order.for_evaluation else options.instances
        self.takes_options, self.idle = link_class.takes_options, link_class.idle
        if options.relaunches and options.launches():
            self.idle = self.idle or "a game that crashes drops a transition, unless env.relaunches=0"
        self._options, self._reseeds = options, link_class.reseeds
        with ExitStack() as cleanup:
            logs = order.logs or Path(cleanup.enter_context(TemporaryDirectory()))
            port = _first_port(link_class, options, order)
            self.instances = [
                Instance(
                    make_link, options, port + index if port else 0, seed % SEEDS, logs / f"game-{index}.log"
                )
                for index, seed in enumerate(slot_seeds(order.seed, self.n_worlds))
            ]
            cleanup.callback(stop_all, self.instances)
            self.kinds = {}
            self._start(self.instances, may_relaunch=False)
            self._cleanup = cleanup.pop_all()

    def restart(self, seeds: Mapping[int, int | None], options: Mapping[int, Info]) -> list[Reports]:
        for world, seed in seeds.items():
            instance = self.instances[world]
            if seed is not None and (instance.played or instance.seed != seed % SEEDS):
                instance.seed = seed % SEEDS
                if self._options.launches() and not self._reseeds:
                    stop_all([instance])
        reports: dict[int, Reports] = {}
        while waiting := [world for world in seeds if world not in reports]:
            self._start(
                [self.instances[w] for w in waiting if not self.instances[w].running], may_relaunch=True
            )
            for world in waiting:
                if (instance := self.instances[world]).running:
                    with instance.watched(may_relaunch=True):
                        seeded = seeds[world] is not None or not instance.played
                        reports[world] = instance.link.reset(
                            instance.seed if seeded else None, options[world]
                        )
                        instance.played = True
        return [reports[world] for world in seeds]

    def advance(self, actions: Mapping[int, Actions]) -> list[Reports | None]:
        reports: dict[int, Reports | None] = dict.fromkeys(actions)
        for world in actions:
            with self.instances[world].watched(may_relaunch=True):
                self.instances[world].link.send(actions[world])
        for world in actions:
            if (instance := self.instances[world]).running:
                with instance.watched(may_relaunch=True):
                    reports[world] = instance.link.receive()
        return list(reports.values())

    def take_statistics(self) -> dict[str, float]:
        tables = [instance.link.take_statistics() for instance in self.instances if instance.running]
        names = dict.fromkeys(name for table in tables for name in table)
        return {name: fmean(table[name] for table in tables if name in table) for name in names}

    def close(self) -> None:
        self._cleanup.close()

    def _start(self, instances: list[Instance], *, may_relaunch: bool) -> None:
        for instance in instances:
            instance.launch()
        for instance in instances:
            with instance.watched(may_relaunch=may_relaunch):
                instance.connect(self.kinds)
                self.kinds = self.kinds or dict(instance.link.kinds)
                if instance.link.kinds != self.kinds:
                    raise BadMessage("its agents or their spaces differ from those of the first instance.")
