"""What this computer can offer."""

import os

import psutil

from research.core.errors import UserError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_memory(n_bytes: float, what: str, fix: str) -> None:
    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise UserError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB, but {available / 1e9:.1f} GB are free. {fix}"
        )
