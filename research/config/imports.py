"""Where the user's modules are imported from. One process may meet several versions of a module."""

import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType

# It begins the name of a folder that offers a run's copies of its modules.
COPIES_PREFIX = "game-rl-lab-code-"
SCRIPT_NAMES = ("__main__", "__mp_main__")
_LIBRARIES = tuple(
    f"{Path(folder).resolve()}{os.sep}"
    for folder in (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
)
# The folders that were last put at the front of `sys.path`.
_front: list[str] = []
# The loaded modules that are known to be a library's. There are thousands, and a run asks several times.
_library_modules: dict[str, object] = {}


def make_importable(folders: Sequence[str]) -> None:
    """Puts `folders` before all others. A loaded module that another file now hides is imported anew."""
    folders = [str(Path(folder).absolute()) for folder in folders]
    if folders == _front == sys.path[: len(folders)]:
        return
    former = [folder for folder in _front if folder in sys.path]
    for folder in former:
        sys.path.remove(folder)
        # An earlier config's modules stay in reach, but a run's copies are only for that run.
        if folder not in sys.path and not offers_copies(folder):
            sys.path.append(folder)
    sys.path[:0] = folders
    _front[:] = folders
    invalidate_caches()
    forget([name for name, file in loaded_files().items() if _is_outdated(name, file, former)])


@contextmanager
def importing_from(folders: Sequence[str]) -> Iterator[None]:
    """Imports another run's modules for a while, then restores the former ones and their Gymnasium ids."""
    import gymnasium  # Composing a config does without it.

    front = list(_front)
    modules = dict(sys.modules)
    games = dict(gymnasium.registry)
    try:
        make_importable(folders)
        yield
    finally:
        make_importable(front)
        sys.modules.update(modules)
        gymnasium.registry.update(games)


def offers_copies(folder: str) -> bool:
    """Whether the folder holds a run's copies of its modules."""
    return Path(folder).name.startswith(COPIES_PREFIX)


def forget(names: Collection[str]) -> None:
    """Unloads the packages of these modules, so that the next import reads their files."""
    packages = {name.partition(".")[0] for name in names}.difference(SCRIPT_NAMES)
    for name in list(sys.modules):
        if name.partition(".")[0] in packages:
            del sys.modules[name]


def is_users(file: str) -> bool:
    """Whether a source file belongs neither to Python, nor to an installed package, nor to this one."""
    if not file.endswith(".py") or file.startswith(_LIBRARIES):
        return False
    path = Path(file).resolve()
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not is_installed and not str(path).startswith(_LIBRARIES) and path.is_file()


def loaded_files() -> dict[str, Path]:
    """The file that each of the user's loaded modules was read from."""
    files = {}
    for name, module in list(sys.modules.items()):
        if _library_modules.get(name) is module:
            continue
        attributes = vars(module) if isinstance(module, ModuleType) else {}
        file = getattr(attributes.get("__spec__"), "origin", None) or attributes.get("__file__")
        if not isinstance(file, str):
            continue
        if file.startswith(_LIBRARIES):
            _library_modules[name] = module
        elif is_users(file):
            files[name] = Path(file)
    return files


def import_path_of(name: str, file: Path) -> Path:
    """Where a module's file lies in a folder that it is imported from."""
    parts = name.split(".")
    return Path(*(parts if file.name == "__init__.py" else parts[:-1]), file.name)


def _is_outdated(name: str, file: Path, former: Sequence[str]) -> bool:
    relative = import_path_of(name, file)
    source = next((folder for folder in former if Path(folder, relative) == file), None)
    first = next((folder for folder in sys.path if Path(folder, relative).is_file()), None)
    if first is None:
        return source is not None and offers_copies(source)
    return (source is not None or first in _front) and not Path(first, relative).samefile(file)
