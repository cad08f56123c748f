"""Finds the `VecNormalize` statistics that an SB3 zip was trained with. Reading them runs no code."""

import io
import json
import pickle
import re
from base64 import b64decode
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from gymnasium.vector import VectorEnv
from gymnasium.wrappers.utils import RunningMeanStd

from research.config.parse import Config
from research.core.contract import WrapperOptions
from research.core.errors import UserError
from research.core.rows import parts_of
from research.runs.sources import Source
from research.wrappers import frame_stack, normalize

# The attribute of a model in which the zips that are saved here carry their statistics.
ZIP_KEY = "vec_normalize_statistics"
_IN_A_NAME = re.compile(r"vec_?norm(ali[sz]e)?", re.IGNORECASE)
# A pickle names its class at its start.
_HEADER_BYTES = 200
_ARRAY_MAKERS = {"_reconstruct", "_frombuffer", "scalar", "ndarray", "dtype"}


@dataclass(frozen=True)
class ZipStatistics(WrapperOptions):
    """Standardises observations for a zip's policy, in the place of `normalize`."""

    # How to name them in a message.
    label: str
    moments: dict[str, RunningMeanStd]
    clip: float
    # Whether the zip's policy applies them by itself, as that of an export does.
    in_policy: bool
    # Whether frames were stacked after they had been standardised.
    precede_stacking: bool

    def wrap(self, env: VectorEnv) -> VectorEnv:
        shown = {key: part.shape for key, part in parts_of(env.single_observation_space).items()}
        for key, moments in self.moments.items():
            if shown.get(key) != moments.mean.shape:
                raise UserError(
                    f"{self.label} are for {key or 'observations'} of shape {moments.mean.shape}, but the "
                    f"game shows {env.single_observation_space}. Use the wrappers that it was trained with."
                )
        return normalize.FixedNormalize(env, self.moments, self.clip)


def with_zip_statistics(config: Config, source: Source) -> Config:
    """The config in which a zip plays: standardised by its statistics, and by no others."""
    statistics = statistics_of(source)
    wrappers = list(config.wrappers.items())
    listed = [place for place, (_, options) in enumerate(wrappers) if isinstance(options, normalize.Options)]
    if statistics is not None and not statistics.in_policy:
        stackers = [
            place for place, (_, part) in enumerate(wrappers) if isinstance(part, frame_stack.Options)
        ]
        places = listed or (stackers if statistics.precede_stacking else []) or [len(wrappers)]
        wrappers.insert(places[-1], (ZIP_KEY, statistics))
    kept = {label: options for label, options in wrappers if not isinstance(options, normalize.Options)}
    return replace(config, wrappers=kept)


def statistics_of(source: Source) -> ZipStatistics | None:
    """The statistics in a file beside the zip, or else in the zip. None if it was trained without."""
    assert source.file is not None
    data = _zip_data(source.file)
    inside = _unpacked(data.get(ZIP_KEY), source.label)
    # SB3 notes original observations under VecNormalize, and always for a replay buffer.
    has_originals = data.get("_last_original_obs") is not None
    may_need_file = has_originals or not data.get("num_timesteps")
    file = None if inside and inside["in_policy"] else _file_beside(source, may_need_file)
    if file is not None:
        return _statistics(_unpickled(file.read_bytes(), str(file)).state, f"The statistics in {file}", data)
    if inside is not None:
        return _statistics(inside, f"The statistics of {source.label}", data)
    if has_originals and "buffer_size" not in data:
        raise UserError(
            f"{source.label} was trained under VecNormalize, and its statistics are not beside it.\n"
            f"Save them as {_usual_file(source)}. If it scaled only rewards, any with norm_obs=False will do."
        )
    return None


def _statistics(state: dict[str, Any], label: str, data: dict[str, Any]) -> ZipStatistics | None:
    if "norm_obs" not in state:
        raise UserError(f"{label} are not those of a VecNormalize. Move that file away from the zip.")
    if not state["norm_obs"]:
        return None
    given = state["obs_rms"]
    by_key = {"": given.state} if isinstance(given, _Inert) and given.state else None
    moments = {}
    for key, values in (by_key or {key: part.state for key, part in given.items()}).items():
        if key in (state.get("norm_obs_keys") or [key]):
            moments[key] = RunningMeanStd()
            variance = values["var"] + (state["epsilon"] - normalize.EPSILON)
            vars(moments[key]).update(mean=values["mean"], var=variance, count=float(values["count"]))
    space = data.get("observation_space", {})
    policy_shape = tuple(space.get("_shape") or space.get("shape") or ())
    precede_stacking = "" in moments and moments[""].mean.shape != policy_shape
    return ZipStatistics(label, moments, state["clip_obs"], state.get("in_policy", False), precede_stacking)


def _file_beside(source: Source, may_need_file: bool) -> Path | None:
    """The file of statistics that is named after the zip, or else the only one that is named after no zip.

    RL Zoo keeps that in a folder below.
    """
    assert source.file is not None
    folder = source.file.parent
    beside = sorted(folder.iterdir())
    files = [file for file in beside if file.suffix.lower() == ".pkl" and _holds_vec_normalize(file)]
    found = [file for file in files if _name_parts(file) == _name_parts(source.file)]
    if not found and may_need_file:
        taken = [_name_parts(file) for file in beside if file.suffix.lower() == ".zip"]
        found = [file for file in files if _name_parts(file) not in taken]
        below = sorted(folder.glob("*/vecnormalize.pkl"))
        found = found or [file for file in below if not any(file.parent.glob("*.zip"))]
    if len(found) > 1:
        raise UserError(
            f"{source.label} has several VecNormalize files beside it: {', '.join(map(str, found))}.\n"
            f"Keep only its own under that name, or name it {_usual_file(source).name}."
        )
    return found[0] if found else None


def _usual_file(source: Source) -> Path:
    assert source.file is not None
    return source.file.with_name(f"{source.file.stem}_vecnormalize.pkl")


def _name_parts(file: Path) -> list[str]:
    """The parts of a file's name but for `vecnormalize`, which SB3 puts in the middle of a zip's."""
    return re.findall(r"[^\W_]+", _IN_A_NAME.sub("", file.stem).lower())


def _holds_vec_normalize(file: Path) -> bool:
    if not file.is_file() or file.name.startswith("."):
        return False
    with file.open("rb") as opened:
        return bool(_IN_A_NAME.search(file.stem)) or b"VecNormalize" in opened.read(_HEADER_BYTES)


def _zip_data(file: Path) -> dict[str, Any]:
    """A model's attributes. Empty for a damaged zip, which is refused when its policy is loaded."""
    try:
        with ZipFile(file) as archive:
            return dict(json.loads(archive.read("data")))
    except (BadZipFile, KeyError, TypeError, ValueError):
        return {}


def _unpacked(attribute: Any, label: str) -> Any:
    if attribute is None or ":serialized:" not in attribute:
        return attribute
    return _unpickled(b64decode(attribute[":serialized:"]), label)


def _unpickled(content: bytes, label: str) -> Any:
    try:
        loaded = _ArraysOnly(io.BytesIO(content)).load()
    except Exception as error:  # Damage raises nearly anything.
        raise UserError(f"{label} cannot be read as VecNormalize statistics: {error}.") from None
    if not isinstance(loaded, dict):
        raise UserError(f"{label} holds no VecNormalize statistics. Move it away from the zip.")
    return loaded


class _Inert(dict):
    """Takes the place of any class or function in a pickle, and keeps the state that it is given."""

    state: Any = {}  # noqa: RUF012

    def __init__(self, *arguments: Any) -> None:
        pass

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert()

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArraysOnly(pickle.Unpickler):
    """An unpickler that runs no code, since trusting a zip says nothing of the files beside it."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _ARRAY_MAKERS:
            return super().find_class(module, name)
        return _Inert
