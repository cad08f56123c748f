"""PettingZoo's games, whether their agents move at once or in turns. Each agent is a slot."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from research.backends.pettingzoo.world import ParallelWorld, TurnWorld, World
from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.vector.results import Inspector
from research.backends.shared.vector.single_envs import WorkerPool
from research.backends.shared.worlds.batch import worlds_batch
from research.backends.shared.worlds.game import Actions, Game, GroupResults
from research.backends.shared.worlds.options import KindOptions
from research.core.contract import Batch
from research.core.errors import UserError
from research.core.options import option
from research.core.reset_options import options_of_slot
from research.core.rows import Array, Info


@dataclass(frozen=True)
class Options(KindOptions):
    _target_: Any = option("What makes one ParallelEnv or AECEnv. It gets env's other keys as arguments")

    vecs = ("dummy", "subproc")

    def make(self, spec: EnvironmentSpec) -> Batch:
        games = PettingZooGames(self._target_, spec, by_name=bool(self.train or self.others))
        return worlds_batch(games, spec, self)


class PettingZooGames(Game):
    """Several PettingZoo games, in this process or in workers."""

    restarts_itself = False
    may_idle = True
    idle_reason = "a PettingZoo agent may wait for its turn, or finish before the others"

    def __init__(self, make_env: Callable[[], Any], spec: EnvironmentSpec, *, by_name: bool) -> None:
        make_world = partial(_world_of, make_env, spec.inspector, by_name, bool(spec.opponents))
        self._pool = WorkerPool(make_world, spec.n_envs, spec.worker_timeout)
        self.n_worlds = spec.n_envs
        self.agent_groups, self.always_idles = self._pool.call("describe", {0: ()})[0]

    def restart(self, seeds: Mapping[int, int | None], options: Mapping[int, Info]) -> list[GroupResults]:
        return self._pool.call(
            "reset", {world: (seed, options_of_slot(options[world], 0)) for world, seed in seeds.items()}
        )

    def advance(self, actions: Mapping[int, Actions]) -> list[GroupResults | None]:
        return self._pool.call("step", {world: (by_kind,) for world, by_kind in actions.items()})

    def rotate_sides(self, kind: str, n_sides: int, team_size: int) -> None:
        self._pool.call("rotate_sides", dict.fromkeys(range(self.n_worlds), (kind, n_sides, team_size)))

    def get_attr(self, name: str, worlds: Sequence[int]) -> list[Any]:
        return self._pool.call("get_attr", dict.fromkeys(worlds, (name,)))

    def set_attr(self, name: str, value: Any, worlds: Sequence[int]) -> None:
        self._pool.call("set_attr", dict.fromkeys(worlds, (name, value)))

    def env_method(self, name: str, worlds: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        return self._pool.call("env_method", dict.fromkeys(worlds, (name, args, kwargs)))

    def render(self, world: int, agent: int) -> Array | None:
        return self._pool.call("render", {world: ()})[0]

    def close(self) -> None:
        self._pool.close()


def _world_of(
    make_env: Callable[[], Any], inspector: Inspector | None, by_name: bool, has_sides: bool
) -> World:
    env = make_env()
    # That converter asks every agent for a move on each turn, and drops all but one.
    if type(env).__name__ == "turn_based_aec_to_parallel_wrapper":
        env = env.aec_env
    if not hasattr(env, "possible_agents"):
        raise UserError(
            f"env._target_ must make a PettingZoo ParallelEnv or AECEnv, but it made a {type(env).__name__}."
        )
    world_class = TurnWorld if hasattr(env, "agent_iter") else ParallelWorld
    return world_class(env, inspector, by_name=by_name, has_sides=has_sides)
