"""Times the official mlagents-envs, in the interpreter that can run it: GAME SECONDS."""

import socket
import sys
from time import perf_counter, process_time
from typing import Any

import grpc

# Anything under mlagents_envs.envs would try to download a list of games.
from mlagents_envs.environment import UnityEnvironment

WARM_UP_STEPS = 200


def keep_to_loopback() -> None:
    """Binds mlagents-envs to loopback, since it would listen on every interface."""
    make_server = grpc.server

    def server(*args: Any, **kwargs: Any) -> Any:
        made = make_server(*args, **kwargs)
        add_port = made.add_insecure_port
        made.add_insecure_port = lambda address: add_port(address.replace("[::]", "127.0.0.1"))
        return made

    grpc.server = server


def main() -> None:
    keep_to_loopback()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = UnityEnvironment(sys.argv[1], base_port=port, no_graphics=True)
    env.reset()
    ((name, spec),) = env.behavior_specs.items()
    actions = spec.action_spec.random_action(agents := len(env.get_steps(name)[0]))

    def step() -> None:
        env.set_actions(name, actions)
        env.step()
        env.get_steps(name)

    for _ in range(WARM_UP_STEPS):
        step()
    steps = 0
    started = process_time()
    deadline = perf_counter() + float(sys.argv[2])
    while perf_counter() < deadline:
        step()
        steps += agents
    speed = steps / (process_time() - started)
    env.close()
    print(speed)


if __name__ == "__main__":
    main()
