"""Compiles a C# class with Mono, runs it, and holds its actions to the policy's."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from research.core.errors import RunError
from research.exporting.checking import DECISIONS, STEPS
from research.exporting.csharp.script import interface_of, rendered
from research.exporting.flat import Script
from research.exporting.trial import Answers, Trial, printed_by

_CHECK = Path(__file__).with_name("Check.cs.jinja")


class Mono(NamedTuple):
    """The paths of Mono's two programs."""

    compiler: str
    runtime: str


def mono_at_hand() -> Mono | None:
    compiler = shutil.which("mcs")
    runtime = shutil.which("mono")
    return Mono(compiler, runtime) if compiler and runtime else None


def try_in_mono(mono: Mono, text: str, name: str, script: Script) -> float:
    """Holds the class `name` in `text` to the policy. Returns the median seconds of a decision."""
    trial = Trial(script)
    interface = interface_of(script.decision)
    check = rendered(
        _CHECK,
        name=name,
        has_skills=bool(script.levels),
        observation_type=interface.observation_type,
        steps=STEPS,
    )
    questions = np.concatenate([trial.observations, trial.masks], axis=2).astype("<f8")
    places = interface.continuous + interface.discrete
    answers = np.frombuffer(_answers(mono, text, check, questions.tobytes()), "<f8")
    answers = answers.reshape(-1, len(Answers._fields), DECISIONS, 1 + len(places))
    actions = answers[..., 1:][..., np.argsort(places)]
    trial.judge([Answers(*level) for level in actions], "Mono")
    return float(np.median(answers[:, 0, :, 0]))


def _answers(mono: Mono, text: str, check: str, questions: bytes) -> bytes:
    with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary)
        files = {"Script.cs": text.encode(), "Check.cs": check.encode(), "questions": questions}
        for name, content in files.items():
            (folder / name).write_bytes(content)
        program = folder / "check.exe"
        answers = folder / "answers"
        sources = [str(source) for source in folder.glob("*.cs")]
        said = printed_by(
            [mono.compiler, "-optimize+", "-codepage:utf8", f"-out:{program}", *sources], folder
        )
        if program.exists():
            said = printed_by([mono.runtime, str(program), str(folder / "questions"), str(answers)], folder)
        if not answers.exists():
            raise RunError(
                f"{mono.compiler} could not build or run the class. Such files are tested on Mono 6.8. "
                f"Nothing was written.{said}"
            )
        return answers.read_bytes()
