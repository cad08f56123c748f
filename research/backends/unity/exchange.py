"""The server that the game calls. It holds each call until the trainer has its answer."""

import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue

import grpc

from research.backends.engines.link import LOOPBACK, MAX_MESSAGE_BYTES, BadMessage, free_port
from research.backends.engines.protos import GRPC_OPTIONS
from research.backends.unity.schema import METHOD

DRAIN_SECONDS = 1


class Exchange:
    def __init__(self, port: int) -> None:
        self.port = free_port(port)
        self._requests: SimpleQueue[bytes | None] = SimpleQueue()
        self._answers: SimpleQueue[bytes] = SimpleQueue()
        self._peer: str | None = None
        self._farewell: bytes | None = None
        _, service, method = METHOD.split("/")
        # Taken as a stream of one, a request that is too large shows here, and not only to the game.
        handler = grpc.method_handlers_generic_handler(
            service, {method: grpc.stream_unary_rpc_method_handler(self._serve)}
        )
        self._threads = ThreadPoolExecutor(2)
        self._server = grpc.server(
            self._threads, [handler], options=[*GRPC_OPTIONS, ("grpc.so_reuseport", 0)]
        )
        self._server.add_insecure_port(f"{LOOPBACK}:{self.port}")
        if _has_ipv6_loopback(self.port):  # The game dials localhost, which may mean either.
            self._server.add_insecure_port(f"[::1]:{self.port}")
        self._server.start()

    def poll(self, seconds: float) -> bytes | None:
        with suppress(Empty):
            if (request := self._requests.get(timeout=seconds)) is None:
                raise BadMessage(f"it is cut off, or is over the limit of {MAX_MESSAGE_BYTES:,} bytes.")
            return request
        return None

    def answer(self, payload: bytes) -> None:
        self._answers.put(payload)

    def close(self, farewell: bytes) -> None:
        self._farewell = farewell
        self.answer(farewell)
        self._server.stop(DRAIN_SECONDS).wait(2 * DRAIN_SECONDS)
        self._threads.shutdown(wait=False)

    def _serve(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        self._peer = self._peer or context.peer()
        if context.peer() != self._peer:
            context.abort(grpc.StatusCode.UNAVAILABLE, "This trainer already has its game.")
        request = None
        with suppress(grpc.RpcError, StopIteration):
            request = next(requests)
        self._requests.put(request)
        # The trainer may pause for any time. This ends with the call, which `close` or the game's death ends.
        while self._farewell is None and context.is_active():
            with suppress(Empty):
                return self._answers.get(timeout=DRAIN_SECONDS)
        return self._farewell or b""


def _has_ipv6_loopback(port: int) -> bool:
    with suppress(OSError), socket.create_server(("::1", port), family=socket.AF_INET6):
        return True
    return False
