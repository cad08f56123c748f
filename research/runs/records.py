"""The text of `config.yaml` and `summary.json`. Damage is recognised here, before a value is used."""

import json
from typing import Annotated, Any, ClassVar, NotRequired

import yaml
from pydantic import AllowInfNan, Field, TypeAdapter

# Pydantic takes typing's own only from Python 3.12 on.
from typing_extensions import TypedDict

from research.runs.migration import FORMAT

# YAML that is cut off is often still valid, as another config.
_FIRST_LINE = "# The config of a run. Its last line shows that it is whole."
_LAST_LINE = "# End of the config."

_Finite = Annotated[float, AllowInfNan(False)]
_Steps = Annotated[int, Field(ge=0, lt=2**63)]


class _Part(TypedDict, total=False):
    _target_: str


class _Train(TypedDict):
    steps: _Finite | None
    minutes: _Finite | None
    threads: int | None


class _Eval(TypedDict):
    metric: NotRequired[str | None]


class _Config(TypedDict):
    """What is relied on without parsing the config, which would import the user's modules."""

    seed: int
    incidental: NotRequired[list[str]]
    path_keys: NotRequired[list[str]]
    import_paths: list[str]
    from_env: NotRequired[dict[str, Any]]
    train: _Train
    versus: dict[str, Any]
    eval: _Eval
    algo: _Part
    policy: _Part
    vec: _Part
    env: _Part
    logger: dict[str, _Part]
    wrappers: dict[str, _Part]


class _Score(TypedDict):
    mean: _Finite | None


class _Paths(TypedDict):
    # Only in format 2.
    run: NotRequired[str]
    given: dict[str, str]
    absent: NotRequired[list[str]]


class _Summary(TypedDict, total=False):
    format: Annotated[int, Field(ge=1)]
    status: str
    error: str | None
    steps: _Steps
    seconds: _Finite
    script_errors: _Steps
    evaluation_script_errors: _Steps
    scores: dict[str, _Score] | None
    arguments: list[str] | None
    paths: _Paths


class _Loader(yaml.SafeLoader):
    """Knows no bytes or sets, in which a name would pass the check for consent and still reach a schema."""

    yaml_constructors: ClassVar = {  # type: ignore[misc]
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if not str(tag).endswith((":binary", ":set", ":omap", ":pairs"))
    }


_CONFIG, _SUMMARY = TypeAdapter(_Config), TypeAdapter(_Summary)


def config_text(values: dict[str, Any]) -> str:
    return f"{_FIRST_LINE}\n{yaml.safe_dump(values, sort_keys=False, allow_unicode=True)}{_LAST_LINE}\n"


def config_in(content: bytes) -> dict[str, Any] | None:
    """None if it is damaged."""
    if _FIRST_LINE.encode() in content and _LAST_LINE.encode() not in content:
        return None
    try:
        values = yaml.load(content, _Loader)
        _CONFIG.validate_python(values, strict=True)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    return values


def summary_in(content: bytes) -> dict[str, Any] | None:
    """None if it is damaged. That of a newer format is taken as it is."""
    try:
        summary = json.loads(content)
        stored_format = summary.get("format") if isinstance(summary, dict) else None
        if not isinstance(stored_format, int) or stored_format <= FORMAT:
            _SUMMARY.validate_python(summary, strict=True)
    except (ValueError, RecursionError):
        return None
    return summary
