"""A place for caches where neither the installation nor the home folder can be written."""

import os
import stat
from pathlib import Path
from tempfile import gettempdir


def spare_cache() -> Path | None:
    """This user's folder among the temporary files. None if there is none that only they can write to."""
    # Windows has no user ids, and gives each user a temporary folder.
    user = os.getuid() if hasattr(os, "getuid") else None
    try:
        folder = Path(gettempdir(), f"game-rl-lab-cache-{user}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    # Numba runs the code that it finds in its cache.
    is_private = status.st_uid == user and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return folder if stat.S_ISDIR(status.st_mode) and (user is None or is_private) else None
