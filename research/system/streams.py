"""Keeps a closed pipe or a full disk behind the standard streams from ending the work that prints to them."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import UnsupportedOperation
from typing import Any, TextIO

_STDOUT = 1
_STDERR = 2
# Nobody reads any more, as after `| head`. Windows reports that as EINVAL.
_READER_LEFT = (errno.EPIPE, errno.EINVAL)


class _ForgivingStream:
    """From its first failure on, it discards what it is given."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._has_failed = False

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except UnicodeEncodeError:  # A pipe on Windows takes only the letters of one code page.
            self.write(text.encode("ascii", "backslashreplace").decode())
        except OSError as error:
            self._give_up(error)
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._give_up(error)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _give_up(self, error: OSError) -> None:
        if self._has_failed:
            return
        self._has_failed = True
        # Python's own flush at exit, and the processes that start from now on, would fail in the same way.
        with suppress(UnsupportedOperation):
            _discard(self._stream.fileno())
        if error.errno not in _READER_LEFT:
            print(
                f"Warning: The output cannot be written ({error.strerror}), so it is left out.",
                file=sys.stderr,
            )


def forgive_output_errors() -> None:
    """For the rest of this process."""
    for descriptor in (_STDOUT, _STDERR):
        try:
            os.fstat(descriptor)
        except OSError:
            # The next file that is opened would take its number, and with it whatever a library prints.
            _discard(descriptor)
    sys.stdout = _forgiving(sys.stdout)
    sys.stderr = _forgiving(sys.stderr)


@contextmanager
def output_errors_forgiven() -> Iterator[None]:
    before = sys.stdout, sys.stderr
    forgive_output_errors()
    try:
        yield
    finally:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        sys.stdout, sys.stderr = before


def _forgiving(stream: Any) -> Any:
    """Python has None for a stream that was closed at its start, and prints nothing to that."""
    return stream if stream is None or isinstance(stream, _ForgivingStream) else _ForgivingStream(stream)


def _discard(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)
