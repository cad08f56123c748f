"""Starts Python processes as forks of a server that has imported torch, which saves three seconds each.

A fork is a real child of the test's process, with the arguments, files, variables and working directory
that it was given. What the libraries read only as they load stays the server's, so a test of that uses
`subprocess` directly. This needs Linux. Elsewhere every process starts afresh.
"""

import atexit
import ctypes
import gc
import os
import pickle
import runpy
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import psutil

if sys.platform == "linux":
    import fcntl
    from _posixsubprocess import fork_exec

PRELOADED = (
    "hydra",
    "research.sweeps.sweep",
    "research.training.course",
    "research.api",
    "research.backends.unity.schema",
    "research.backends.unreal.schema",
    "grpc",
    "wandb",
    "torch._dynamo",
)
# The processes that the product starts for a sweep's jobs and for `vec=subproc` have one of these arguments.
ALWAYS_FORKED = {"research.sweeps.worker", "--multiprocessing-fork"}
# The `python -m` commands that are forked in place of these scripts, which only call them.
SCRIPTS = {}
SERVER = Path(__file__)
DEADLINE_SECONDS = 180
MAX_REQUEST_BYTES = 1 << 17
MAX_FILES = 64
LINE_BY_LINE = 1
PR_SET_CHILD_SUBREAPER = 36

_is_wanted = ContextVar("is_wanted", default=False)
_one_at_a_time = threading.Lock()
# The environment before any test has changed it.
_first_variables = {}


class Request(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]
    directory: str
    # The number that each of the files sent with it has in the fork.
    descriptors: list[int]
    is_detached: bool


def install(monkeypatch):
    """Replaces the function with which both `subprocess` and `multiprocessing` start a process."""
    _first_variables.update(os.environ)
    if sys.platform == "linux":
        monkeypatch.setattr("subprocess._fork_exec", _start)
        monkeypatch.setattr("_posixsubprocess.fork_exec", _start)


def popen(arguments, **options):
    """Like `subprocess.Popen` for `python -m` or `python -c`, but the process is a fork."""
    token = _is_wanted.set("preexec_fn" not in options)
    try:
        return subprocess.Popen(arguments, **options)
    finally:
        _is_wanted.reset(token)


def descendants():
    """The processes that this one has started, and theirs, without the server."""
    server = _server()[0].pid if _server.cache_info().currsize else None
    return {child for child in psutil.Process().children(recursive=True) if child.pid != server}


def _start(*given):
    arguments, _, _, kept, directory, variables, stdin, _, _, stdout, _, stderr, _, error_pipe, *rest = given
    arguments = [os.fsdecode(argument) for argument in arguments]
    if arguments[0] in SCRIPTS:
        arguments[:1] = SCRIPTS[arguments[0]]
    elif not _is_wanted.get() and ALWAYS_FORKED.isdisjoint(arguments):
        return fork_exec(*given)
    files = {number: number if file == -1 else file for number, file in enumerate((stdin, stdout, stderr))}
    files |= {file: file for file in kept if file != error_pipe}
    request = Request(
        arguments,
        dict(os.environ if variables is None else (os.fsdecode(line).split("=", 1) for line in variables)),
        os.fspath(Path(directory or "").absolute()),
        list(files),
        is_detached=rest[1],
    )
    with _one_at_a_time, _adopting():
        _, connection = _server()
        socket.send_fds(connection, [pickle.dumps(tuple(request))], list(files.values()))
        return int(connection.recv(MAX_REQUEST_BYTES))


@contextmanager
def _adopting():
    """Makes this process the parent of any descendant that loses its own meanwhile."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@cache
def _server():
    """Starts the server, which ends when this process does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.settimeout(DEADLINE_SECONDS)
    token = _is_wanted.set(False)
    with theirs:
        arguments = [sys.executable, "-P", SERVER]
        process = subprocess.Popen(arguments, stdin=theirs, stdout=subprocess.DEVNULL, env=_first_variables)
    _is_wanted.reset(token)
    return process, ours


def _serve():
    """Returns only in a fork, with what that is to run."""
    gc.disable()
    sys.path.append(str(SERVER.parents[1]))
    for name in PRELOADED:
        import_module(name)
    # Numba sets up its runtime as it loads the first kernel.
    import_module("research.compute.random_generators").uniform(import_module("numpy").zeros(1, "uint64"), 0)
    gc.freeze()
    gc.enable()
    with socket.socket(fileno=os.dup(0)) as connection:
        while True:
            message, files, _, _ = socket.recv_fds(connection, MAX_REQUEST_BYTES, MAX_FILES)
            if not message:
                os._exit(0)
            reader, writer = os.pipe()
            # The process between the two ends at once, so that the test's process adopts the fork.
            if (between := os.fork()) == 0:
                if fork := os.fork():
                    os.write(writer, str(fork).encode())
                    os._exit(0)
                os.close(reader)
                os.close(writer)
                return Request(*pickle.loads(message)), files
            os.waitpid(between, 0)
            connection.send(os.read(reader, MAX_REQUEST_BYTES))
            for file in (reader, writer, *files):
                os.close(file)


def _become(request, files):
    """Gives this fork what a new process would have."""
    if request.is_detached:
        os.setsid()
    out_of_the_way = [fcntl.fcntl(file, fcntl.F_DUPFD, max(request.descriptors) + 1) for file in files]
    for file in files:
        os.close(file)
    for file, number in zip(out_of_the_way, request.descriptors, strict=True):
        os.dup2(file, number)
        os.close(file)
    os.environ.clear()
    os.environ.update(request.variables)
    os.chdir(request.directory)
    sys.path[:0] = [request.directory, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    buffering = LINE_BY_LINE if "-u" in request.arguments else -1
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = sys.__stdout__ = open(1, "w", buffering, closefd=False)  # noqa: SIM115


def _run(arguments):
    start = next(index for index, argument in enumerate(arguments) if argument in ("-m", "-c"))
    option, program, *rest = arguments[start:]
    sys.argv = [option, *rest]
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        main = sys.modules["__main__"] = type(sys)("__main__")
        exec(program, vars(main))


def _exit(code):
    """Ends as Python does, but frees no module, for which it would copy most of the server's memory."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    request, files = _serve()
    _become(request, files)
    try:
        _run(request.arguments)
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        _exit(ending.code)
    _exit(0)
