"""Paths as users write them."""

import os
from pathlib import Path

from research.errors import UserError


def user_path(path: str | os.PathLike[str]) -> Path:
    """`~` is the home folder. As in a shell, `~draft` is a plain name unless there is such a user."""
    text = os.fspath(path)
    try:
        is_possible = b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        is_possible = False
    if not is_possible:
        raise UserError(f"{text!r} has a character that no path can have.")
    expanded = Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for an unknown user.)
    name = Path(text).parts[0] if text.startswith("~") else "~"
    # Windows makes up a home for any name.
    has_home = name == "~" or Path(os.path.expanduser(name)).is_dir()  # noqa: PTH111
    return expanded if has_home else Path(text)
