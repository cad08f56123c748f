"""The built-in problems. Each module holds one, and its variant for control where there is one."""

from importlib import import_module
from inspect import getattr_static

from numba.extending import is_jitted

from research.core.errors import UserError, choose, import_named
from research.pcgrl.problem import MAX_TILES, Problem

NAMES = (
    "binary",
    "binary_ctrl",
    "ddave",
    "mdungeon",
    "smb",
    "sokoban",
    "sokoban_ctrl",
    "zelda",
    "zelda_ctrl",
)
EXAMPLE_PREFIX = "example:"
EXAMPLE_GAMES = ("example:dungeon", "example:platformer")


def is_game_file(name: str) -> bool:
    """Whether `env.problem` names a game file, and not a class."""
    lower = name.lower()
    return lower.startswith(EXAMPLE_PREFIX) or lower.endswith((".yaml", ".yml"))


def find_problem(name: str) -> type[Problem]:
    """The class of a built-in problem, or the one that `MODULE.CLASS` names."""
    if "/" in name or "\\" in name:
        raise UserError(f"env.problem={name} is no game file. The name of one ends in .yaml.")
    if "." not in name:
        name = choose("env.problem", name, [*NAMES, *EXAMPLE_GAMES])
        module = import_module(f"{__name__}.{name.removesuffix('_ctrl')}")
        return getattr(module, name.title().replace("_", ""))
    problem = import_named("env.problem", name)
    if fault := _fault(problem):
        raise UserError(f"env.problem={name} {fault}.")
    return problem


def _fault(problem: object) -> str | None:
    if not (isinstance(problem, type) and issubclass(problem, Problem)):
        return "must be a subclass of research.pcgrl.Problem"
    has_game_file = hasattr(problem, "game_file")
    if problem.moves == "game" and not has_game_file:
        return "must define game_file"
    missing = [
        name for name in (() if has_game_file else ("tiles", "size", "measure")) if not hasattr(problem, name)
    ]
    if missing := [*missing, *problem.__abstractmethods__]:
        return f"must define {' and '.join(missing)}"
    if not is_jitted(problem.measure):
        return "has a measure that is not compiled. Decorate it with @research.pcgrl.kernel"
    if isinstance(problem.feature_names, str):
        return f"has one text as its feature_names. Make it a tuple: ({problem.feature_names!r},)"
    if is_jitted(getattr(problem, "describe", None)) and not problem.feature_names:
        return "has a describe, and so needs feature_names, with a name for each of its entries"
    if problem.feature_names and not is_jitted(getattr(problem, "describe", None)):
        return "has feature_names, and so needs a describe that is decorated with @research.pcgrl.kernel"
    for name in ("measure", "describe"):
        function = getattr_static(problem, name, None)
        if is_jitted(function):  # It would be called as a method.
            return f"must have {name} = staticmethod({function.py_func.__name__})"
    if has_game_file:
        return None
    if not isinstance(problem.tiles, dict) or not 2 <= len(problem.tiles) <= MAX_TILES:
        return f"must have tiles that map 2 to {MAX_TILES} names to their start probabilities"
    for attribute, names in (
        ("border", [problem.border]),
        ("obstacles", problem.obstacles),
        ("landmarks", problem.landmarks),
        ("unique_tiles", problem.unique_tiles),
    ):
        if unknown := [name for name in names if name not in problem.tiles]:
            return f"has no tile {unknown[0]!r}. Set its {attribute} from: {', '.join(problem.tiles)}"
    return None
