"""How environments are batched."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from research.config.schemas.run import Threads
from research.core.options import Count, Positive, Role, option


@dataclass(frozen=True)
class Vec:
    n_envs: Annotated[Count, Field(le=2**18)] = option("How many environments are stepped together")


@dataclass(frozen=True)
class Batched(Vec):
    """The backend's own batch."""

    threads: Threads | None = option(
        "The most threads that share a slow step; null takes all cores", Role.INCIDENTAL
    )


@dataclass(frozen=True)
class Dummy(Vec):
    """Single environments in this process."""


@dataclass(frozen=True)
class Subproc(Vec):
    """Single environments, each in a worker process."""

    timeout: Positive = option("Seconds that a worker may take to start or to answer", Role.INCIDENTAL)


SCHEMAS = {"batched": Batched, "dummy": Dummy, "subproc": Subproc}
