"""How a Godot game takes reset options. docs/lessons.md has the game's side."""

from collections.abc import Collection
from typing import Any

import numpy as np

from research.errors import UserError, suggest
from research.rows import Info

# A controller's method that returns its present task, and the key under which `set_action` gets the next.
TASK_METHOD, TASK_KEY = "get_task", "new_task"


def task_names(returns: Any) -> list[str]:
    """From what the controllers have returned. One that lacks the method gives null."""
    tasks = [task for task in returns if isinstance(task, dict)] if isinstance(returns, list) else []
    return list(dict.fromkeys(name for task in tasks for name in task))


def checked_task(options: Info, names: Collection[str]) -> Info:
    for name in options:
        if not names:
            raise UserError(
                f"The Godot game takes no parameter {name}, nor any other. "
                f"Give its controller a {TASK_METHOD}(), as docs/lessons.md shows."
            )
        if name not in names:
            raise UserError(f"The Godot game takes no parameter {name}. {suggest(name, names)}")
    return {name: np.asarray(value).tolist() for name, value in options.items()}
