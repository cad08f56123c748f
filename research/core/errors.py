"""The errors that are shown as a message instead of a traceback, and their wording."""

import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from functools import cache
from importlib.util import find_spec
from io import TextIOWrapper
from pkgutil import resolve_name
from typing import Any

from research.system.processes import collect_garbage_seldom, idle_threads_sleep

INTERRUPTED = 130  # A shell's exit code for Ctrl-C.
_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class _Secrets(dict[str, str]):
    """The values of environment variables that a config has read, each with its reference."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # An exported zip holds our error classes, with the globals that they use.
        return dict, ()


_secrets = _Secrets()


class UserError(ValueError):
    """Bad input. The message names the key or file, and the fix."""

    def __str__(self) -> str:
        return without_secrets(super().__str__())


class RunError(RuntimeError):
    """Something went wrong while running, such as a NaN or a dead worker."""

    def __str__(self) -> str:
        return without_secrets(super().__str__())


def keep_secret(value: str, reference: str) -> None:
    """Makes errors and warnings show `reference` in place of `value`."""
    for spelling in (value, repr(value)[1:-1], value.lower()):
        _secrets[spelling] = reference


def without_secrets(text: str) -> str:
    """The text with each secret replaced by its reference."""
    if not _secrets:
        return text
    longest_first = sorted(_secrets, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), lambda match: _secrets[match[0]], text)


def suggest(word: object, choices: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest of `choices`, or lists them when none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(str(word).lower(), by_lower_case, n=1):
        return f"Did you mean {prefix}{by_lower_case[nearest[0]]}?"
    if not by_lower_case:
        return "Remove it."
    return f"Choose from: {', '.join(by_lower_case.values())}."


def choose(key: str, word: str, choices: Iterable[str]) -> str:
    """The one of `choices` that `word` names, in any letter case."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if word.lower() not in by_lower_case:
        raise UserError(f"{key}: there is no {word!r}. {suggest(word, by_lower_case.values())}")
    return by_lower_case[word.lower()]


def import_named(key: str, path: str) -> Any:
    """The user's class or function that the option `key` names by its dotted `path`."""
    try:
        return resolve_name(path)
    except ImportError as error:
        if error.name == "godot_rl":  # A plain install would bring back an old SB3.
            raise UserError(f"{path} needs godot-rl. Run: pip install --no-deps godot-rl==0.8.2") from None
        searched = (folder for folder in sys.path if not folder.startswith((sys.prefix, sys.base_prefix)))
        folders = ", ".join(dict.fromkeys(folder or "." for folder in searched))
        raise UserError(
            f"{key}={path} cannot be imported: {error}.\n"
            f"Looked in {folders} and the installed packages. Put it in your --config-dir, or install it."
        ) from None
    except (AttributeError, ValueError) as error:
        raise UserError(f"{key}={path} names no class or function: {error}.") from None


def require_extra(module: str, extra: str, needed_by: str) -> None:
    if find_spec(module.partition(".")[0]) is None or find_spec(module) is None:
        raise UserError(f'{needed_by} needs {module}. In the checkout, run: pip install ".[{extra}]"')


@contextmanager
def refusals_prefixed(prefix: str) -> Iterator[None]:
    """Puts `prefix` before the message of any refusal."""
    try:
        yield
    except UserError as error:
        if prefix:
            error.args = (f"{prefix}{error}",)
        raise


def about_kind(kind: str) -> AbstractContextManager[None]:
    """Says which of several learners a refusal is about."""
    return refusals_prefixed(f"For {kind}: " if kind else "")


def warn(message: str) -> None:
    message = without_secrets(message)
    if (collected := _collected.get()) is not None:
        collected.append(message)
    else:
        print(f"Warning: {message}", file=sys.stderr)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Collects this thread's warnings in a list, for a user who is not looking at the terminal."""
    warnings: list[str] = []
    token = _collected.set(warnings)
    try:
        yield warnings
    finally:
        _collected.reset(token)


# For what each evaluation of a run would find again.
warn_once = cache(warn)


@contextmanager
def reported_briefly() -> Iterator[None]:
    """Ends a command with one message and a non-zero exit code when an expected error occurs."""
    if isinstance(sys.stdout, TextIOWrapper):
        # A pipe on Windows takes only the letters of one code page.
        sys.stdout.reconfigure(errors="backslashreplace")
    collect_garbage_seldom()
    with idle_threads_sleep():
        try:
            yield
        except (UserError, RunError, OSError) as error:
            lines = [f"Error: {error}", *getattr(error, "__notes__", ())]
            print(without_secrets("\n".join(lines)), file=sys.stderr)
            sys.exit(2 if isinstance(error, UserError) else 1)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except Exception:
            trace = traceback.format_exc()
            if without_secrets(trace) == trace:
                raise
            print(without_secrets(trace), end="", file=sys.stderr)
            sys.exit(1)
