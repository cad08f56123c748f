from contextlib import closing
from multiprocessing.connection import Connection

import numpy as np
import pytest

from tests.harness import stack

pytestmark = pytest.mark.slow


def test_a_worker_is_sent_only_its_own_options(monkeypatch):
    payloads = [f"only for {slot}" for slot in range(3)]
    sent, send = [], Connection._send_bytes

    def noting(pipe, message):
        sent.append(bytes(message))
        send(pipe, message)

    with closing(stack("env=counter", "vec=subproc", "vec.n_envs=3")) as envs:
        monkeypatch.setattr(Connection, "_send_bytes", noting)
        envs.reset(seed=0, options={"note": np.array(payloads)})
    for payload in payloads:
        spellings = (payload.encode(), payload.encode("utf-32-le"))
        assert sum(any(spelling in message for spelling in spellings) for message in sent) == 1
