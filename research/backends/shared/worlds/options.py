"""The options of a backend whose game may have several kinds of agent."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator

from research.backends.shared.backend import Backend
from research.core.errors import UserError
from research.core.options import PathKind, PlayerName, Text, option

ALL = "all"


def _one_or_several(value: Any) -> Any:
    # A kind's name may hold any sign, so the command line hands a list over as text.
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        value = [name.strip(" '\"") for name in value[1:-1].split(",")]
    names = value if isinstance(value, list) else [value]
    if not names or not all(type(name) in (str, int) and name != "" for name in names):
        raise ValueError("It should be a kind of agent, a list of kinds, or all")
    return names[0] if len(names) == 1 else names


KindNames = Annotated[Text | list[Text], BeforeValidator(_one_or_several)]


@dataclass(frozen=True)
class KindOptions(Backend):
    """The options of a backend whose game may have several kinds of agent."""

    train: KindNames | None = option(
        "Which kind of agent is trained, if the game has several; a list or all gives each its own policy",
    )
    others: dict[str, PlayerName] = option(
        "A player for each other kind: current, random, default, or a run", path=PathKind.PLAYER
    )

    def trains_by_kind(self) -> bool:
        return is_by_kind(self.train)

    def named_kinds(self) -> list[str]:
        """The kinds that the options name, which the game has to have."""
        trained = self.train if isinstance(self.train, list) else [self.train]
        return [name for name in (*trained, *self.others) if name and not is_by_kind(name)]


def is_by_kind(train: object) -> bool:
    """Whether that value of `env.train` asks for a learner for each of several kinds."""
    return isinstance(train, list) or str(train).lower() == ALL


def is_kind_named(kind: str, name: str) -> bool:
    """Tells whether `name` means `kind`, in any letter case. Unity's `?team=N` may be left out."""
    return name.lower() in (kind.lower(), kind.partition("?")[0].lower())


def kind_named(key: str, name: str, kinds: Collection[str]) -> str:
    """Finds the one of `kinds` that the option `key` names."""
    matches = [kind for kind in kinds if kind == name] or [
        kind for kind in kinds if is_kind_named(kind, name)
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UserError(f"{key}: {name!r} could be {' or '.join(matches)}. Name it in full.")
    advice = f"Choose from: {', '.join(kinds)}." if kinds else "Remove it."
    raise UserError(f"{key}: there is no {name!r}. {advice}")


def trained_kinds(train: str | list[str] | None, kinds: Collection[str]) -> list[str]:
    """Returns those of a game's `kinds` that `env.train` names."""
    if train is None and len(kinds) > 1:
        raise UserError(
            f"The game has several kinds of agent. Set env.train to one of: {', '.join(kinds)}. "
            "With env.train=all, each gets its own policy."
        )
    if train is None or str(train).lower() == ALL:
        return list(kinds)
    trained = [
        kind_named("env.train", name, kinds) for name in ([train] if isinstance(train, str) else train)
    ]
    if len(set(trained)) < len(trained):
        raise UserError("env.train names a kind twice. List each once.")
    return trained
