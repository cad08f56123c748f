"""What a stack asks of its backend, and what a backend says about itself before anything is built."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

import gymnasium

from research.backends.inspection import Inspected, Inspector
from research.backends.singles import Singles
from research.contract import Batch


@dataclass(frozen=True)
class Order:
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
    # The folder for an engine's logs. None keeps them only while it runs.
    logs: Path | None = None
    inspector: Inspector | None = None

    def singles(self, make_single: Callable[[], gymnasium.Env]) -> Singles:
        if self.inspector is not None:
            make_single = partial(Inspected, make_single, self.inspector)
        return Singles(make_single, self.n_envs, self.worker_timeout)


class Backend(ABC):
    vecs: ClassVar[tuple[str, ...]] = ("batched", "dummy", "subproc")
    # Whether a small copy may be built just to look at it. One that starts a game is built only to be played.
    can_be_probed: ClassVar[bool] = True
    # For one with the option `_target_`: how many arguments it passes first, and which it offers by name.
    target_positionals: ClassVar[int] = 0
    target_offers: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def make(self, order: Order) -> Batch: ...

    def has_second_instance(self) -> bool:
        """Whether evaluation can have an environment of its own while training's is open."""
        return True

    def can_be_reopened(self) -> bool:
        """Whether another can be had, with nobody's help, once the first is closed."""
        return self.has_second_instance()


class SingleBackend(Backend):
    """A backend without a batch of its own."""

    vecs = ("dummy", "subproc")

    @abstractmethod
    def make_single(self) -> gymnasium.Env: ...

    def make(self, order: Order) -> Batch:
        return order.singles(self.make_single)
