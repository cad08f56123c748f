"""A search's `study.log`: Optuna's journal, with one JSON record on each line."""

import json
from pathlib import Path
from typing import Any

from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage

from research.errors import UserError, warn

_CREATE_STUDY = 0  # Optuna's `op_code`


def open_journal(path: Path) -> JournalStorage:
    """Clears away what a crash has left. The caller holds the search's lock, so nobody else is writing."""
    if path.exists():
        _drop_cut_off_end(path)
    path.with_name(f"{path.name}.lock").unlink(missing_ok=True)
    # Optuna's usual lock is a symbolic link, which Windows allows only to some users.
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))


def _drop_cut_off_end(path: Path) -> None:
    """Optuna would write its next record onto the cut-off one, and then fail to read it."""
    lines = path.read_bytes().splitlines(keepends=True)
    records = [_record(line) for line in lines]
    if None not in records:
        return
    whole = records.index(None)
    # Each attempt to continue has added a record that creates the study, which holds no result.
    if any(record and record["op_code"] != _CREATE_STUDY for record in records[whole:]):
        raise UserError(
            f"Line {whole + 1} of {path} is damaged, and trials follow it. Restore it from a copy."
        )
    warn(f"Line {whole + 1} of {path} was cut off. The search goes on from the line before it.")
    with path.open("r+b") as file:
        file.truncate(sum(map(len, lines[:whole])))


def _record(line: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except ValueError:
        return None
    return record if line.endswith(b"\n") and isinstance(record, dict) and "op_code" in record else None
