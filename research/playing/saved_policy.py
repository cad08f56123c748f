"""A stored policy, ready to play. Torch takes seconds to load, so that waits until all input is checked."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from gymnasium.vector import VectorEnv

from research.config.eval_sets import UNCHANGED, about_set
from research.config.schemas.commands import EvaluateOptions, EvaluationRequest, LoadOptions, StartRequest
from research.config.schemas.run import BEST
from research.config.values import is_among
from research.core.contract import traits_of
from research.core.errors import UserError, choose, warn, warn_once
from research.core.rows import Array
from research.core.traits import ANY_NUMBER, Range, Traits, ends_of
from research.envs.stack import probe
from research.playing.assessor import Assessor, Starts, assessor_for, stand_in_for
from research.playing.episodes import Episodes, play_episodes, repeated
from research.playing.recorder import recorder_for, with_game_view
from research.playing.time_limit import USUAL_EPISODES, TimeLimit
from research.runs.paths import require_found
from research.runs.sources import Source, find_policy
from research.runs.stored_config import config_to_play

if TYPE_CHECKING:
    from research.playing.evaluator import Evaluator
    from research.playing.players import Player

# How many other configs, such as sizes of map, stay ready.
KEPT_VARIANTS = 8
N_SEEDS = 2**32
# A run's policies by their kind of agent.
Policies: TypeAlias = Mapping[str, "SavedPolicy"]


@dataclass
class _SharedByKinds:
    """What the policies of a run's several kinds share, so that each is loaded and played only once."""

    players: dict[str, "Player"] = field(default_factory=dict)
    # By request, the episodes that one kind's games have yielded for the others.
    episodes: dict[Hashable, dict[str, Episodes]] = field(default_factory=dict)


class SavedPolicy:
    """A run's or a zip's policy with its config, loaded on first use."""

    def __init__(
        self,
        source: Source,
        changes: Mapping[str, Any],
        *,
        best: bool = False,
        set_name: str = UNCHANGED,
        shared_by_kinds: _SharedByKinds | None = None,
    ) -> None:
        """Opens a stored policy.

        `changes` are config values by dotted key, and `set_name` is one of `eval.sets` to play in.
        With `best`, its opponents play their best too.
        """
        self.source = source
        self.changes = dict(changes)
        self.best = best
        self.set_name = set_name
        self.config = config_to_play(source, changes, set_name)
        self._require_found(["policy"])
        self._shared = shared_by_kinds or _SharedByKinds()
        self._variant = lru_cache(KEPT_VARIANTS)(self._make_variant)
        self.load_opponent = cache(self._load_opponent)

    @cached_property
    def probed(self) -> VectorEnv | None:
        if self.config.env.can_be_probed:
            custom = [key for key in self.config.run.path_keys if is_among(key, ("env", "wrappers"))]
            self._require_found(["versus", "env.others", *custom])
        return probe(self.config)

    @property
    def traits(self) -> Traits:
        """The stack's traits, as far as they can be known without starting a game."""
        return Traits() if self.probed is None else traits_of(self.probed)

    @property
    def assessor(self) -> Assessor:
        return assessor_for(self.traits)

    @property
    def plays_with_other_kinds(self) -> bool:
        """Whether all of its run's kinds of agent are scored in the same games."""
        return bool(self.source.kind) and not self.config.eval_opponent

    @cached_property
    def player(self) -> "Player":
        from research.playing.players import load_player, with_other_learners

        this_kind = self.source.kind
        shared = {key: value for key, value in self.changes.items() if key in ("device", "import_paths")}
        players = self._shared.players
        for kind, source in self.source.by_kind().items():
            if kind != this_kind and kind not in players:
                players[kind] = load_player(source, config_to_play(source, shared))
        return with_other_learners(
            this_kind, {**players, this_kind: load_player(self.source, self.config, self.probed)}
        )

    def changed(self, changes: Mapping[str, Hashable]) -> "SavedPolicy":
        """Returns the same weights in another config."""
        return self._variant(tuple(changes.items())) if changes else self

    def started(self, request: StartRequest) -> tuple["SavedPolicy", Starts]:
        """Returns this policy in a config that fits the request's starts, and those starts."""
        starts = self.assessor.starts(request)
        changes = starts.config_changes()
        for key, value in changes.items():
            if self.changes.get(key, value) != value:
                raise UserError(
                    f"{key}={self.changes[key]}, but the level file has {value}. Leave {key} out."
                )
        return self.changed(changes), starts

    def reset_options(self, request: StartRequest, starts: Starts, count: int, seed: int) -> dict[str, Array]:
        """Makes the reset options of a request, with a row for each of `count` episodes."""
        return starts.reset_options(count, seed) | repeated(self.target_options(request.targets), count)

    def target_options(self, targets: Mapping[str, Any]) -> dict[str, float | Range]:
        """The reset options that ask for `targets`."""
        options = self.assessor.target_options(targets)
        self.warn_of_untrained(options)
        return options

    def warn_of_untrained(self, targets: Mapping[str, float | Range]) -> None:
        """Warns of a target outside the range that was trained. A generator aims at the middle of a range."""
        for name, target in targets.items():
            lowest, highest = self._trained_targets.get(name, ANY_NUMBER)
            aim = sum(ends_of(target)) / 2
            if not lowest <= aim <= highest:
                asked = f"targets.{name}={aim:g}"
                if isinstance(target, tuple):
                    asked = f"The middle of targets.{name}, {aim:g},"
                trained = f"{lowest:g}" if lowest == highest else f"{lowest:g} to {highest:g}"
                warn_once(
                    f"{asked} is outside what the run trained on, which is "
                    f"{trained}. Its levels may miss it by far."
                )

    def evaluator(self, deterministic: bool | None) -> "Evaluator":
        """Makes the policy's evaluator. None follows the run's `eval.deterministic`."""
        from research.playing.evaluator import Evaluator

        needed = self.config.values["env"].keys() - set(self.config.env.for_training_only)
        self._require_found([*(f"env.{name}" for name in needed), "eval.opponent"])
        if self.source.run is not None and (kept := self._changes_beside_game) != self.changes:
            self.config.env.check_after_training(lambda: config_to_play(self.source, kept).env)
        if deterministic is None:
            deterministic = self.config.eval.deterministic
        return Evaluator(self.config, deterministic, load=self.load_opponent)

    def play(self, count: int, seed: int, deterministic: bool | None, **options: Any) -> Episodes:
        """Plays `count` episodes. `options` are those of `Evaluator.play`."""
        return self.evaluator(deterministic).play(self.player, count, seed, **options)

    def episodes(
        self,
        request: EvaluationRequest,
        starts: Starts,
        baseline: str | None = None,
        limit: TimeLimit | None = None,
    ) -> Episodes:
        """Plays a request's episodes with the policy, or with the `baseline` of that name in its place."""
        count = request.episodes or USUAL_EPISODES
        seed = (request.seed + self._seed_shift) % N_SEEDS
        options = self.reset_options(request, starts, count, seed)
        baselines = self.assessor.baselines()
        chosen = None if baseline is None else baselines[choose("baseline", baseline, baselines)]
        evaluator = self.evaluator(request.deterministic)
        if self.plays_with_other_kinds:
            kind = self.source.kind
            played = self._shared.episodes.setdefault((count, seed, request.deterministic, baseline), {})
            if kind not in played:
                players = {kind: self.player, **self.player.other_learners}
                played |= evaluator.play_together(players, count, seed, chosen, limit=limit)
            return played.pop(kind)
        if chosen is None:
            return evaluator.play(self.player, count, seed, options=options, limit=limit)
        return evaluator.play_baseline(chosen, self.player, count, seed, options=options, limit=limit)

    def recorded_episodes(self, request: EvaluateOptions, starts: Starts) -> Episodes:
        """Plays the policy or the request's `player`, and records it if the request has a `record`."""
        count = request.episodes or USUAL_EPISODES
        evaluator = self.evaluator(request.deterministic)
        options = self.reset_options(request, starts, count, request.seed)
        with evaluator.opened(with_game_view(self.config), self.player, count, request.seed) as (stack, seed):
            if request.player:
                actor = stand_in_for(request.player, stack, request.seed)
            else:
                actor = evaluator.actor_of(self.player, stack)
            with recorder_for(request.record, stack) as recorder:
                return play_episodes(stack, actor, count, seed, options=options, recorder=recorder)

    @property
    def _seed_shift(self) -> int:
        """How far a set's `eval.seed` is from the run's. A request's seed keeps that distance."""
        if not self.set_name:
            return 0
        return self.config.eval.seed - config_to_play(self.source, self.changes).eval.seed

    @property
    def _changes_beside_game(self) -> dict[str, Any]:
        return {key: value for key, value in self.changes.items() if not key.startswith(("env", "wrappers"))}

    @cached_property
    def _trained_targets(self) -> Mapping[str, Range]:
        if self.source.run is None:
            return {}
        kept = self._changes_beside_game
        as_trained = self if kept == self.changes and not self.set_name else SavedPolicy(self.source, kept)
        tasks = as_trained.traits.tasks
        return tasks.usual if tasks and tasks.needs_training else {}

    def _require_found(self, keys: list[str]) -> None:
        if self.source.run is not None:
            require_found(self.source.run, self.config.values, keys)

    def _make_variant(self, changes: tuple[tuple[str, Hashable], ...]) -> "SavedPolicy":
        return SavedPolicy(self.source, self.changes | dict(changes), best=self.best, set_name=self.set_name)

    def _load_opponent(self, path: str) -> "Player":
        from research.playing.players import load_opponent

        return load_opponent(path, self.config, best=self.best)


def open_policies(options: LoadOptions, changes: Mapping[str, Any], kind: str | None = None) -> Policies:
    """Opens the policy of one `kind`, or else all of the run's."""
    source = find_policy(options.run, "run", options, options.checkpoint)
    if source.kinds and "env.train" in changes:
        raise UserError(f"{source.label} has a policy for each kind. Choose one with kind=, not env.train=.")
    changes = {**changes, "device": options.device}
    return _policies_of(source.chosen(kind), changes, best=options.checkpoint == BEST)


def first_of(policies: Policies) -> SavedPolicy:
    return next(iter(policies.values()))


def in_sets(policies: Policies) -> dict[str, Policies]:
    """The same policies in each of their `eval.sets`, by its name."""
    first = first_of(policies)
    sources = {kind: policy.source for kind, policy in policies.items()}
    by_set = {}
    for name in first.config.eval.sets:
        if first.source.run is not None:
            require_found(first.source.run, first.config.values, [f"eval.sets.{name}"])
        with about_set(name):
            by_set[name] = _policies_of(sources, first.changes, best=first.best, set_name=name)
    return by_set


def at_each_checkpoint(latest: Policies) -> Iterator[Policies]:
    """Yields the policies that a run has kept along the way, from the earliest, and then its `latest`.

    Each is read only when its turn comes. One that is damaged is left out with a warning.
    """
    first = first_of(latest)
    latest_steps = first.source.checkpoint["steps"]
    kept = first.source.kept()
    for steps in [steps for steps in kept if steps < latest_steps]:
        source = kept.pop(steps)
        try:
            _ = source.checkpoint
        except UserError:
            warn(f"{source.file} is damaged, and is left out.")
            continue
        by_kind = source.by_kind()
        yield _policies_of({kind: by_kind[kind] for kind in latest}, first.changes)
    yield latest


def _policies_of(sources: Mapping[str, Source], changes: Mapping[str, Any], **options: Any) -> Policies:
    shared = _SharedByKinds()
    return {
        kind: SavedPolicy(source, changes, shared_by_kinds=shared, **options)
        for kind, source in sources.items()
    }


def open_policy(options: LoadOptions, changes: Mapping[str, Any], kind: str | None = None) -> SavedPolicy:
    """Opens the policy of one `kind`, or else the run's first."""
    return first_of(open_policies(options, changes, kind))
