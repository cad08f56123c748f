"""Runs a stand-in: python -m tests.stand_ins.launch NAME [arguments]

It needs only its protocol's schema. The modules around that would take a second to load Numba and
Gymnasium, so blanks take their place.
"""

import runpy
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

if __name__ == "__main__":
    for name in ("research.backends", "research.backends.unity", "research.backends.unreal"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(Path(__file__).parents[2].joinpath(*name.split(".")))]
    link = SimpleNamespace(MAX_MESSAGE_BYTES=-1, BadMessage=ValueError)
    sys.modules["research.backends.shared.engines.link"] = link
    runpy.run_module(f"tests.stand_ins.{sys.argv.pop(1)}", run_name="__main__")
