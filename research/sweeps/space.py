"""A search's options, and the values that it tries."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from json import dumps
from typing import Annotated, Any, Literal

from pydantic import Field

from research.config.values import is_among, with_value
from research.core.errors import UserError, suggest
from research.core.options import AnyCase, Count, Real, Seed, Whole, option, validate

DEFAULTS = {"trials": 40, "parallel": None, "pruner": "median", "random_trials": 8, "seed": 0}


@dataclass(frozen=True)
class Search:
    trials: Annotated[Count, Field(le=100_000)] = option("How many trials the search has when it is done")
    parallel: Annotated[Count, Field(le=1024)] | None = option("Trials at a time; null runs one on each core")
    pruner: Annotated[Literal["median", "none"], AnyCase] = option(
        "median stops a trial whose best periodic evaluation is below the median of the finished ones"
    )
    random_trials: Whole = option("Trials that are drawn at random, and never pruned, before TPE takes over")
    seed: Seed = option("The sampler's seed")
    space: dict[str, Any] = option("By key, a list of values, or {low, high} with optional log and whole")


@dataclass(frozen=True)
class Range:
    low: Real
    high: Real
    log: bool = False
    whole: bool = False


class Space:
    """The keys that a search varies, each with its list or range of values."""

    def __init__(
        self, given: Mapping[str, Any], values: Mapping[str, Any], fixed: Collection[str] = ()
    ) -> None:
        """Checks the `given` space against the config's `values`. Keys that are `fixed` are not searched."""
        self.sides: dict[str, Range | list[Any]] = {}
        known = dict(_keys(values))
        for key, side in _sides(given):
            if typed := [other for other in fixed if is_among(key, [other]) or is_among(other, [key])]:
                if any(is_among(other, [f"search.space.{key}"]) for other in fixed):
                    raise UserError(f"{typed[0]} is both set and searched. Leave one of them out.")
                print(f"{key} is not searched, since the command line sets it.")
                continue
            # An open table, such as env.weights, and a user's class take keys that the config lacks.
            parent = key.rpartition(".")[0]
            is_open = key.count(".") > 1 and isinstance(known.get(parent), dict)
            if key not in known and not is_open and f"{parent}._target_" not in known:
                raise UserError(f"search.space: the config has no key {key}. {suggest(key, known)}")
            self.sides[key] = side if isinstance(side, list) and side else _range(key, side)
        if not self.sides:
            raise UserError(
                "search.space is empty. Give it a key, as in +search.space.algo.gamma=[0.9,0.99]."
            )

    def extremes(self) -> Iterator[dict[str, Any]]:
        """Each key's listed values or two ends, one key at a time."""
        for key, side in self.sides.items():
            ends = (
                side
                if isinstance(side, list)
                else [int(end) if side.whole else end for end in (side.low, side.high)]
            )
            yield from ({key: value} for value in ends)

    def draw(self, trial: Any) -> dict[str, Any]:
        """Draws a trial's values. One that has drawn before gets the same again."""
        settings = {}
        for key, side in self.sides.items():
            if isinstance(side, list):
                # Optuna stores only plain choices, and one of these may be a list or a schedule.
                by_text = {dumps(value): value for value in side}
                settings[key] = by_text[trial.suggest_categorical(key, list(by_text))]
            elif side.whole:
                settings[key] = trial.suggest_int(key, int(side.low), int(side.high), log=side.log)
            else:
                settings[key] = float(f"{trial.suggest_float(key, side.low, side.high, log=side.log):.4g}")
        return settings


def with_settings(values: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in settings.items():
        values = with_value(values, key, value)
    return values


def _range(key: str, side: Any) -> Range:
    where = f"search.space.{key}"
    if not isinstance(side, Mapping):
        raise UserError(f"{where} should be a list of values, or {{low: ..., high: ...}}.")
    found = validate(Range, side, where)
    if found.low >= found.high or (found.log and found.low <= 0):
        raise UserError(f"{where} needs a low below its high and, with log, above 0.")
    return found


def _sides(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each searched key with its values. Keys may be dotted or nested, and a null one is left out."""
    merged: dict[str, Any] = {}
    for name, value in node.items():
        nested = isinstance(value, Mapping) and not {"low", "high"} & value.keys()
        merged |= dict(_sides(value, f"{prefix}{name}.")) if nested else {f"{prefix}{name}": value}
    yield from ((key, side) for key, side in merged.items() if side is not None or prefix)


def _keys(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        yield f"{prefix}{name}", value
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{name}.")
