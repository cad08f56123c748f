"""Consent for the code that a run names. The user's runs need none, and are known by a signature.

As with Jupyter's notebooks, the signature is made with a key that stays in the user's data folder.
"""

import hmac
import os
import re
from collections.abc import Mapping
from pathlib import Path
from secrets import token_hex
from typing import Any

from platformdirs import user_data_path

from research.backends.godot.project import EXAMPLES
from research.config.values import is_among, texts_in
from research.core.errors import UserError
from research.runs.directory import RunDirectory
from research.runs.paths import located_config
from research.system.files import user_path, write_text

KEYS_VARIABLE = "GAME_RL_LAB_KEYS"
MOST_SHOWN = 3
_DOTTED = re.compile(r"[^/\\]*[.:][^/\\]*")
_CLASS = re.compile(r".*\W.*", re.DOTALL)
_PLAYER = re.compile(r"[^/\\]*\.(?!(zip|npz)\Z)[^/\\.]*")
_ANY = re.compile(r".+", re.DOTALL)
# Keys, each with the values by which it names code, starts or steers a program, or writes a file.
_CODE = {
    r"(.+\.)?_target_": _ANY,
    r"env\.wrappers(\..+)?": _ANY,
    r"env\.id": re.compile(r".*:.*", re.DOTALL),
    r"env\.representation": _CLASS,
    # A game file is data.
    r"env\.problem": re.compile(r"(?!example:|.*\.ya?ml\Z).*\W.*", re.DOTALL | re.IGNORECASE),
    r"(kinds\..+\.)?policy\.(activation|optimizer)": _CLASS,
    r"(kinds\..+\.)?algo\.(\w+_class|\w+_kwargs\..+)": _DOTTED,
    r"(versus\.opponents|eval\.opponent|env\.others)(\..+)?": _PLAYER,
    r"env\.(package|executable|project|scene|map|godot|blender|movie)": _ANY,
    r"env\.arguments(\..+)?": _ANY,
}


def named_code(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each key that names more than a built-in part, or reads the environment, with its text."""
    # A key in one of `eval.sets` means what it does outside.
    texts = [
        (".".join(place), place[3:] if place[:2] == ("eval", "sets") and place[3:] else place, text)
        for place, text in texts_in(values)
    ]
    targets = [place[:-1] for _, place, _ in texts if place[-1] == "_target_"]
    from_env = values.get("from_env", ())
    found = []
    for whole_key, place, text in texts:
        key = ".".join(place)
        is_code = is_among(whole_key, from_env) or any(
            re.fullmatch(keys, key, re.DOTALL) and pattern.fullmatch(text) for keys, pattern in _CODE.items()
        )
        # An argument of a class may name another, as `optimizer_class` does.
        is_argument = any(place[: len(target)] == target for target in targets)
        is_example = key == "env.project" and text.lower() in EXAMPLES
        if (is_code and not is_example) or (is_argument and _DOTTED.fullmatch(text)):
            found.append((whole_key, text))
    return found


def trusted_config(run: RunDirectory, trust_run: bool | str) -> dict[str, Any]:
    """The run's config, with its paths located. It is safe to parse, or the user has consented."""
    values = located_config(run)
    if is_signed(run):
        return values
    if trust_run == "always" and not sign(run):
        raise UserError(f"trust_run=always: no key can be kept. Name a folder for it in {KEYS_VARIABLE}.")
    if not trust_run:
        refuse_code(run, named_code(values))
        # Built-in parts need no folder, and a module in one could take a library's place.
        values["import_paths"] = []
    # What another user has consented to does not count.
    return values | {"trust_zip": False, "trust_run": False, "code": None}


def refuse_code(run: RunDirectory, named: list[tuple[str, str]]) -> None:
    """Refuses an unsigned run that has `named` any."""
    if named:
        shown = ", ".join(f"{key}={text!r}" for key, text in named[:MOST_SHOWN])
        more = f" and {len(named) - MOST_SHOWN} more" if len(named) > MOST_SHOWN else ""
        raise UserError(
            f"{run.path} is not signed as yours, and would run what its config.yaml names: {shown}{more}.\n"
            "If you trust it, add trust_run=true, or trust_run=always to be asked no more."
        )


def sign(run: RunDirectory) -> bool:
    """Marks the config and the copies of code as the user's. Returns False if no key can be kept."""
    try:
        key = next(iter(_keys()), None) or _new_key()
    except OSError:  # The run is whole without, and only asks for consent later.
        return False
    write_text(run.signature, f"{_signature(run, key)}\n")
    return True


def is_signed(run: RunDirectory) -> bool:
    if not run.signature.is_file():
        return False
    stored = run.signature.read_bytes().strip()
    return any(hmac.compare_digest(stored, _signature(run, key).encode()) for key in _keys())


def _signature(run: RunDirectory, key: bytes) -> str:
    """The signature of a run's config and code. Line endings do not count, since git may change them."""
    digest = hmac.new(key, digestmod="sha256")
    copies = [file for folder in run.code_folders() for file in folder.rglob("*.py")]
    for file in (run.config, *sorted(copies, key=Path.as_posix)):
        digest.update(ascii((file.relative_to(run.path).as_posix(), file.read_bytes().splitlines())).encode())
    return digest.hexdigest()


def _key_folder() -> Path:
    named = os.environ.get(KEYS_VARIABLE)
    return user_path(named) if named else user_data_path("game-rl-lab", appauthor=False) / "keys"


def _keys() -> list[bytes]:
    """The user's keys. Any of them will do, so jobs that start at once need not agree on one."""
    files = sorted(_key_folder().glob("*.key"))
    return [key for file in files if (key := file.read_bytes().strip())]


def _new_key() -> bytes:
    key = token_hex(32)
    _key_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    write_text(_key_folder() / f"{token_hex(4)}.key", key)
    return key.encode()
