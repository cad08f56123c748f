"""Reads the reference programs' outputs."""

import gzip
import json
import os
from pathlib import Path

import pytest

FOLDER = (Path(__file__).parents[1] / os.environ.get("REFERENCE_DATA", "../shared")).resolve()


def records(name):
    path = FOLDER / "pcgrl" / f"{name}.jsonl.gz"
    if not path.exists():
        reason = f"{path} is missing; set REFERENCE_DATA to the folder that holds pcgrl/"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with gzip.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]
