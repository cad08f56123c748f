"""Steps all instances of a game at once, and relaunches those that fail."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from shutil import rmtree
from statistics import fmean
from tempfile import mkdtemp

from research.backends.backend import EnvironmentSpec
from research.backends.engines.instance import SEEDS, Instance, MakeLink, stop_all
from research.backends.engines.link import BadMessage, Link
from research.backends.engines.options import EngineOptions
from research.backends.worlds.batch import Worlds
from research.backends.worlds.game import Actions, Game, GroupResults
from research.backends.worlds.shared import SharedWorlds
from research.contract import slot_seeds
from research.errors import RunError, UserError
from research.rows import Info
from research.script_errors import ScriptErrors


def supervised(
    link_class: type[Link], make_link: MakeLink, options: EngineOptions, spec: EnvironmentSpec
) -> Worlds:
    return Worlds(SharedWorlds(Instances(link_class, make_link, options, spec), spec, options))


def _first_port(link_class: type[Link], options: EngineOptions, spec: EnvironmentSpec) -> int | None:
    if not options.launches():
        return options.port or link_class.editor_port
    # Training's instances may be using the ports that the config names.
    return None if spec.for_evaluation else options.port


class Instances(Game):
    def __init__(
        self, link_class: type[Link], make_link: MakeLink, options: EngineOptions, spec: EnvironmentSpec
    ) -> None:
        if not options.launches() and (keys := options.command_line_keys()):
            raise UserError(
                f"env.{keys[0]} goes on the command line of a launched game, and cannot reach the editor. "
                "Leave it out, and set it in the editor."
            )
        self.n_worlds = 1 if spec.for_evaluation else options.instances
        self.may_idle, self.idle_reason = link_class.may_idle, link_class.idle_reason
        if options.relaunches and options.launches() and not self.may_idle:
            self.may_idle = True
            self.idle_reason = "a game that crashes drops a transition, unless env.relaunches=0"
        self._options, self._reseeds = options, link_class.reseeds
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
                    seed % SEEDS,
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
            if seed is not None and (instance.played or instance.seed != seed % SEEDS):
                instance.seed = seed % SEEDS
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
        """Any layer may fail for what a game has sent, and each closes the game as it does."""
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
