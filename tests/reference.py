"""Reads the reference programs' outputs."""

import gzip
import json
import os
from pathlib import Path

import pytest

FOLDER = (Path(__file__).parents[1] / os.environ.get("REFERENCE_DATA", "../shared")).resolve()


def unavailable(reason):
    """CI has everything, so there a test may not skip."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def reference_file(name):
    if not (path := FOLDER / name).exists():
        unavailable(f"{path} is missing; set REFERENCE_DATA to the folder that holds pcgrl/ and engines/")
    return path


def records(name):
    with gzip.open(reference_file(f"pcgrl/{name}.jsonl.gz"), "rt") as lines:
        return [json.loads(line) for line in lines]


def engine_records(name):
    return [json.loads(line) for line in reference_file(f"engines/{name}.jsonl").read_text().splitlines()]
