"""What a stack asks of its backend, and what a backend says about itself before anything is built."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import gymnasium

from research.backends.shared.vector.results import (
    Inspected,
    Inspector,
    checked_beneath,
    require_gymnasium_env,
)
from research.backends.shared.vector.scorekeeper import refuse_observation_statistics
from research.backends.shared.vector.single_envs import SingleEnvs
from research.core.contract import SEED_BITS, Batch, game_seed, slot_seeds
from research.core.errors import RunError
from research.core.traits import Range

EnvWrapper: TypeAlias = Callable[[gymnasium.Env], gymnasium.Env]
ENV_WRAPPERS = "Gymnasium wrappers around each environment, innermost first: MODULE.CLASS or {_target_: ...}"

# The backends whose policies make levels, by their names in `env=`.
LEVEL_GENERATORS = ("pcgrl", "gym_pcgrl")


class GameQuitError(RunError):
    """A launched game has ended in the ordinary way, as it does when its window is closed."""


@dataclass(frozen=True)
class EnvironmentSpec:
    """What a run asks of its backend: the batch's size, seed, opponents and so on."""

    vec: str
    n_envs: int
    threads: int
    # With vec=subproc, the seconds that a worker may take.
    worker_timeout: float | None
    # The seed of the first reset. An engine takes it when it is launched.
    seed: int
    opponents: tuple[str, ...]
    team_size: int
    # The side that the slots play against opponents. None shares them out between the two.
    side: int | None = None
    for_evaluation: bool = False
    # The other kinds of agent that the policy learned beside. Unless they oppose it, `current` plays them.
    other_learners: tuple[str, ...] = ()
    # Whether the policy keeps to action masks. An engine that can do that for it gives them only then.
    takes_masks: bool = False
    # The folder for an engine's logs. None keeps them only while it runs, or if something fails.
    logs: Path | None = None
    inspector: Inspector | None = None
    env_wrappers: Sequence[EnvWrapper] = ()

    def single_envs(self, make_single: Callable[[], gymnasium.Env]) -> SingleEnvs:
        """Makes the batch of `vec=dummy` or `vec=subproc`, with `env.wrappers` around each environment."""
        make_single = partial(_wrapped, make_single, self.env_wrappers, for_training=not self.for_evaluation)
        if self.inspector is not None:
            make_single = partial(Inspected, make_single, self.inspector)
        return SingleEnvs(make_single, self.n_envs, self.worker_timeout, can_save=not self.env_wrappers)

    @property
    def small_seed(self) -> int:
        """The seed in 31 bits. Those of evaluation and of a resumed run differ only in higher ones."""
        if self.seed < 2**SEED_BITS:
            return self.seed
        return game_seed(slot_seeds(self.seed, 1)[0])


def _wrapped(
    make_single: Callable[[], gymnasium.Env], wrappers: Sequence[EnvWrapper], *, for_training: bool
) -> gymnasium.Env:
    env = make_single()
    require_gymnasium_env(env)
    env = checked_beneath(env, gets_wrappers=bool(wrappers))
    for wrap in wrappers:
        env = wrap(env)
    if for_training:
        refuse_observation_statistics(env)
    return env


@dataclass(frozen=True)
class LevelCopy:
    """The files in which a run keeps its levels, and the options of `env` that then read them."""

    # By option: the contents of the file that it is to name.
    files: Mapping[str, str]
    # Further options, with their values.
    values: Mapping[str, Any]


class Backend(ABC):
    """A source of environments, which `env=` chooses. An instance holds its options, and makes batches."""

    # The choices of `vec` that it honours.
    vecs: ClassVar[tuple[str, ...]] = ("batched",)
    # Whether a small copy may be built just to look at it. One that starts a game is built only to be played.
    can_be_probed: ClassVar[bool] = True
    # For one with the option `_target_`: how many arguments it passes first, and which it offers by name.
    target_positionals: ClassVar[int] = 0
    target_offers: ClassVar[tuple[str, ...]] = ()
    # The options whose paths only training reads, so that a stored run is played without them.
    for_training_only: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def make(self, spec: EnvironmentSpec) -> Batch:
        """Makes a batch for training or for one evaluation. Its caller closes it."""

    def trains_by_kind(self) -> bool:
        """Whether there is a learner for each of several kinds of agent."""
        return False

    def has_second_instance(self) -> bool:
        """Whether evaluation can have an environment of its own while training's is open."""
        return True

    def can_be_reopened(self) -> bool:
        """Whether a new environment can be had, with nobody's help, once the first is closed."""
        return self.has_second_instance()

    def check_for_training(self) -> None:  # noqa: B027
        """Refuses, before a run begins, what could be played but not trained on."""

    def check_after_training(self, trained_in: Callable[[], "Backend"]) -> None:  # noqa: B027
        """Refuses changed options that would misname the scores of a policy which was `trained_in` others."""

    def game_files(self) -> dict[str, str]:
        """The contents, by relative path, that a run keeps of the game file in `env.problem`."""
        return {}

    def level_copy(self) -> LevelCopy | None:
        """What a run keeps of the levels that are played, if the options name any."""
        return None

    def eval_sets(self, given: dict[str, Any]) -> dict[str, Any]:
        """The run's `eval.sets` in their stored form: the `given` ones, and any that its options call for."""
        return given

    def game_report(self) -> Iterable[str]:
        """The lines in which `research.check` tells of that game file."""
        return ()

    def task_limits(self) -> Mapping[str, Range]:
        """The values that a teacher's tasks can take, as far as the options alone tell."""
        return {}

    def in_native_window(self, *, human: bool, movie: Path | None) -> dict[str, Any] | None:
        """The values by key under `env` that show the game at its natural speed, or None if it has no window.

        With `human`, the keyboard plays the first agent. With a `movie`, the game records itself there.
        """
        return None


class SingleBackend(Backend):
    """A backend that makes single Gymnasium environments, and has no native batch."""

    vecs = ("dummy", "subproc")

    @abstractmethod
    def make_single(self) -> gymnasium.Env: ...

    def make(self, spec: EnvironmentSpec) -> Batch:
        return spec.single_envs(self.make_single)
