"""Runs a few lines beside an exported script, in real Godot and under real Mono."""

import json
import subprocess
from pathlib import Path

from research.exporting.csharp.trial import mono_at_hand
from research.exporting.gdscript.trial import answers_from_godot
from tests.harness import DEADLINE_SECONDS
from tests.reference import unavailable


def require_mono():
    return mono_at_hand() or unavailable("Mono is missing; run: apt-get install mono-mcs")


def printed_by_csharp(statements, *files, classes=""):
    """The lines that the statements print. The files must compile as C# 7, without a warning."""
    mono = require_mono()
    Path("Main.cs").write_text(
        f"using System;\nusing System.Linq;\nusing static System.Math;\n{classes}\n"
        f"static class Test {{ static void Main() {{\n{statements}\n}} }}\n"
    )
    building = [
        mono.compiler,
        "-langversion:7",
        "-warn:4",
        "-warnaserror",
        "-out:main.exe",
        "Main.cs",
        *files,
    ]
    for command in (building, [mono.runtime, "main.exe"]):
        result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()


def returned_by_gdscript(godot, lines, *files):
    """What a function of these lines returns."""
    body = "".join(f"\t{line}\n" for line in lines)
    check = (
        "extends SceneTree\nfunc _initialize():\n\tquit()\n\tvar answer = ask()\n\tif answer != null:\n"
        f"\t\tFileAccess.open({json.dumps('res://answers.json')}, FileAccess.WRITE)"
        f".store_string(JSON.stringify(answer))\nfunc ask():\n{body}"
    )
    return answers_from_godot(godot, {"check.gd": check} | {name: Path(name).read_text() for name in files})
