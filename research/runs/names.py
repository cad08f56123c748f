"""Plain names for tasks and methods, as reports and W&B show them."""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

from research.config.folders import built_in_names, built_in_values
from research.config.values import is_among, leaves
from research.runs.settings import CHOICES, Keys, as_text, last_word, task_and_method

# It begins a key that holds the name of a group's file, such as an experiment's.
FILE = "file:"
_SPELLINGS = {
    "maskable_ppo": "MaskablePPO",
    "recurrent_ppo": "RecurrentPPO",
    "qrdqn": "QR-DQN",
    "crossq": "CrossQ",
    **{name: name.upper() for name in ("mlp", "cnn", "nca", "rnd", "bc", "gail")},
}
# The first of these that a game has is its name.
_GAME_KEYS = ("id", "problem", "project", "executable", "env_path", "_target_", "name")
# The words of a key that a reader can do without.
_UNSPOKEN = ("algo", "policy", "env", "kwargs", "wrappers", "train", "parameters", "arguments")
_NAMING_VALUES = ("policy", "env.representation")
_ADDITIONS = ("exploration", "imitation")


def typed_in(arguments: list[str] | None) -> dict[str, str]:
    """What a run's command set, by key or group."""
    overrides = (line.lstrip("+~").partition("=") for line in arguments or () if not line.startswith("-"))
    return {key: value.strip("'\"") for key, _, value in overrides}


def is_typed(key: str, typed: Mapping[str, str]) -> bool:
    """Whether a command set a key. Choosing a group's file does not set that file's options."""
    names = (key, f"{key}.name", f"{key}._target_")
    return any(name in typed for name in names) or is_among(key, [name for name in typed if "." in name])


def game_name(task: Keys) -> str:
    for name in _GAME_KEYS:
        value = str(task.get(f"env.{name}", "null"))
        if value == "null":
            continue
        # A game file's name is followed by a mark of its content.
        path = PureWindowsPath(value.partition(" #")[0].rpartition(":")[2])
        if name == "id":
            return value.rpartition(":")[2]
        is_class = name == "_target_" or (name == "problem" and path.suffix.lower() not in (".yaml", ".yml"))
        return last_word(value) if is_class else path.stem or value
    return "game"


def algorithm_name(algo: str) -> str:
    return _SPELLINGS.get(algo, algo.upper()) if algo in built_in_names("algo") else last_word(algo)


def name_of(first: str, keys: Mapping[str, str | tuple[str, ...] | None]) -> str:
    """Names something by its `first` word and by `keys`, as in `PPO + normalize, gamma 0.9`."""
    for key in (f"{FILE}algo", f"{FILE}experiment"):
        first = str(keys.get(key) or first)
    additions: list[str] = []
    remarks = []
    for key, value in keys.items():
        # The name of a user's file says more than that of the class in it.
        is_said = key in ("algo", f"{FILE}algo", f"{FILE}experiment") or keys.get(f"{FILE}{key}")
        if is_said or value is None or value == "null":
            continue
        if isinstance(value, tuple):
            additions += value
        elif key in _ADDITIONS:
            additions.append(_spelled(value))
        elif key in _NAMING_VALUES or key.startswith(FILE):
            remarks.append(_spelled(value))
        else:
            remarks.append(_remark(key, value))
    return ", ".join(filter(None, [" + ".join(filter(None, [first, *additions])), *remarks])) or "default"


def names_of_run(values: Mapping[str, Any], arguments: list[str] | None) -> tuple[str, str]:
    """Names the task and the method of a run that knows nothing of the runs beside it.

    The task is named by how it differs from its backend's defaults, and the method by what was typed.
    """
    task, method = task_and_method(values)
    backend = values["env"].get("name")
    built_in = [("config",), ("env", backend)] if backend in built_in_names("env") else [("config",)]
    defaults = {key: as_text(value) for file in built_in for key, value in leaves(built_in_values(*file))}
    game = game_name(task)
    changed = {
        key: value
        for key, value in task.items()
        if value != defaults.get(key) and not key.endswith("._target_") and game_name({key: value}) != game
    }
    typed = typed_in(arguments)
    # Budgets and the like are set for each task, and would keep a method's runs apart.
    chosen = {
        key: value
        for key, value in method.items()
        if is_typed(key, typed) and not is_among(key, ("train", "eval", "device", "vec"))
    }
    files = {
        f"{FILE}{group}": typed[group]
        for group in CHOICES
        if group in chosen and group in typed and typed[group] != chosen[group]
    }
    return name_of(game, changed), name_of(algorithm_name(str(method.get("algo"))), files | chosen)


def _spelled(choice: str) -> str:
    return _SPELLINGS.get(choice, last_word(choice))


def _remark(key: str, value: str) -> str:
    *sections, last = key.split(".")
    if key == "env.name":
        return value
    words = [word for word in sections if word not in _UNSPOKEN] + [last]
    if value.isdecimal() and value.endswith("000") and len(value) > len("1000"):
        value = f"{value[:-6]}M" if value.endswith("000000") else f"{value[:-3]}k"
    spoken = {"true": "on", "false": "off"}.get(value, value)
    return f"{' '.join(words).replace('_', ' ').strip()} {spoken}"
