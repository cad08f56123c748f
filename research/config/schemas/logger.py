"""The mirrors of a run directory."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from research.core.errors import require_extra
from research.core.options import AnyCase, Text, option


@dataclass(frozen=True)
class Wandb:
    mode: Annotated[Literal["auto", "offline", "online", "disabled"], AnyCase] = option(
        "offline writes into the run directory; online needs an earlier `wandb login` or WANDB_API_KEY; "
        "auto is online under a W&B Sweeps agent and offline otherwise; disabled logs nothing"
    )
    project: Annotated[Text, Field(pattern=r"^[^/\\#?%:]+$", max_length=128)] = option("The W&B project")
    entity: Text | None = option("The W&B team or user; null takes your default")
    tags: list[Annotated[Text, Field(min_length=1, max_length=64)]] = option("Tags for the run")
    save_best: bool = option("Log the best checkpoint as an artifact when the run finishes")


@dataclass(frozen=True)
class Tensorboard:
    def check_installed(self) -> None:
        require_extra("tensorboard", "tensorboard", "logger=tensorboard")


SCHEMAS = {"wandb": Wandb, "tensorboard": Tensorboard}
