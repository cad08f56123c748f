"""An SB3 `VecEnv` as a game. Hand-written ones leave methods out, so it needs only `reset` and `step`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.vector.results import Inspector, unpacked
from research.backends.shared.vector.scorekeeper import is_instance_of, unsaved_statistics
from research.backends.shared.worlds.game import AGENTS, Actions, GroupResult, GroupResults
from research.backends.shared.worlds.group_state import numbers_in
from research.backends.vecenv.batch import (
    BatchScores,
    Counter,
    ForeignGame,
    MonitorsInWorkers,
    counter_in_process,
    counter_in_workers,
)
from research.core.errors import UserError, warn_once
from research.core.reset_options import options_of_slot
from research.core.rows import Array, Info, Observations, parts_of
from research.core.spaces.leaves import NESTED

_LEFT_OUT = (AttributeError, NotImplementedError, TypeError)
_VEC_ENVS = "stable_baselines3.common.vec_env"
_STEP = ("observations", "rewards", "dones", "infos")


class Sb3Game(ForeignGame):
    """An SB3 `VecEnv` as one world."""

    def __init__(self, envs: Any, spec: EnvironmentSpec) -> None:
        self._monitors: MonitorsInWorkers | None = None
        super().__init__(envs, envs.observation_space, envs.action_space, spec)
        self._ask_masks = self._mask_source()
        self._totals = np.zeros((self.size, 2))
        if (inspector := spec.inspector) is not None:
            inspector.extra_checks += ["totals", "attributes"]
            self._inspect_attributes(inspector)

    def restart(self, seeds: Mapping[int, int | None], options: Mapping[int, Info]) -> list[GroupResults]:
        if seeds[0] is not None:
            with suppress(*_LEFT_OUT):
                self.envs.seed(self.first_seed(seeds[0]))
        if options[0]:
            self.envs.set_options([options_of_slot(options[0], row) for row in range(self.size)])
        observations = self.envs.reset()
        if isinstance(observations, tuple) and not isinstance(self.envs.observation_space, spaces.Tuple):
            raise UserError(f"{self.name}.reset must return the observations alone, as an SB3 VecEnv's does.")
        self._totals[:] = 0
        if self._monitors is not None:
            self._monitors.forget()
        return self.opening(self.shown(observations), self._masks(observations, [], np.ones(self.size, bool)))

    def advance(self, actions: Mapping[int, Actions]) -> list[GroupResults | None]:
        stepped = self.envs.step(self._for_game(actions[0][AGENTS]))
        observations, rewards, dones, infos = unpacked(stepped, _STEP, f"{self.name}.step")
        rewards = self.per_slot("rewards", rewards, float)
        ended = self.per_slot("dones", dones, bool)
        result = GroupResult(self.shown(observations), np.ones(self.size, bool), rewards, ended, ended.copy())
        finished = {row: infos[row] for row in ended.nonzero()[0].tolist()}
        for row, info in finished.items():
            result.timed_out[row] = info.get("TimeLimit.truncated", False)
            if info.get("terminal_observation") is not None:
                result.last[row] = self.shown_one(info["terminal_observation"])
            else:
                self._miss_last_observation()
        result.metrics = numbers_in(finished.items(), self.size)
        result.masks = self._masks(observations, infos, ended)
        result.infos = {row: info for row, info in enumerate(infos) if info}
        results = self.with_whole_games(result)
        # Under wrappers, the totals that it reports may rightly be of other rewards.
        if self.inspector is not None and self.tally is None:
            self._inspect_totals(self.inspector, rewards, finished)
        return results

    def render(self, world: int, agent: int) -> Array | None:
        with suppress(*_LEFT_OUT):
            return self.envs.get_images()[agent] if self.envs.render_mode == "rgb_array" else None
        return None

    def scores_below_wrappers(self, *, must_be_exact: bool) -> BatchScores | None:
        innermost = self._layers()[-1]
        count: Counter | None = None
        if is_instance_of(innermost, f"{_VEC_ENVS}.dummy_vec_env.DummyVecEnv"):
            count = counter_in_process(innermost.envs)
        elif is_instance_of(innermost, f"{_VEC_ENVS}.subproc_vec_env.SubprocVecEnv"):
            count = self._monitors = counter_in_workers(innermost, must_be_exact=must_be_exact)
        if count is None and innermost is self.envs:
            return None
        return BatchScores(innermost, "step_wait", count)

    def refuse_observation_statistics(self) -> None:
        for layer in self._layers():
            if (
                is_instance_of(layer, f"{_VEC_ENVS}.vec_normalize.VecNormalize")
                and layer.norm_obs
                and layer.training
            ):
                raise unsaved_statistics("VecNormalize with norm_obs=True")
        is_sb3s = type(self._layers()[-1]).__module__.startswith(_VEC_ENVS)
        if is_sb3s and any(self.rows_wrapped(NormalizeObservation, [0])):
            raise unsaved_statistics("NormalizeObservation")

    def get_rows(self, name: str, rows: list[int]) -> list[Any]:
        return self.envs.get_attr(name, rows)

    def set_rows(self, name: str, value: Any, rows: list[int]) -> None:
        self.envs.set_attr(name, value, rows)

    def call_rows(self, name: str, rows: list[int], args: tuple, kwargs: dict[str, Any]) -> list[Any]:
        return self.envs.env_method(name, *args, indices=rows, **kwargs)

    def rows_wrapped(self, wrapper_class: type, rows: list[int]) -> list[bool]:
        with suppress(*_LEFT_OUT):
            return list(self.envs.env_is_wrapped(wrapper_class, rows))
        return super().rows_wrapped(wrapper_class, rows)

    def _layers(self) -> list[Any]:
        """Lists the `VecEnv`'s wrappers, outermost first, and then the batch inside them."""
        layers = [self.envs]
        while is_instance_of(layers[-1], f"{_VEC_ENVS}.base_vec_env.VecEnvWrapper"):
            layers.append(layers[-1].venv)
        return layers

    def _for_game(self, actions: Array) -> Any:
        conversion = self.conversion.actions
        if conversion.is_plain:
            return actions.copy()
        # A `VecEnv` finds a slot's action by its index.
        is_nested = isinstance(conversion.game_space, NESTED)
        return conversion.of_each(actions) if is_nested else conversion.of_batch(actions)

    def _mask_source(self) -> Callable[[], Any] | None:
        with suppress(*_LEFT_OUT):
            if hasattr(type(self.envs), "action_masks"):
                return self.envs.action_masks
            if self.envs.has_attr("action_masks") and self._answers_for_masks():
                return lambda: self.envs.env_method("action_masks")
        return None

    def _answers_for_masks(self) -> bool:
        """Tells whether the games really have `action_masks`.

        SB3 takes a `get_attr` that never raises for one that has everything.
        """
        if type(self.envs).__module__.startswith("stable_baselines3."):
            return True
        self.envs.reset()
        answers = self.envs.env_method("action_masks")
        return answers is not None and len(answers) > 0 and answers[0] is not None

    def _masks(self, observations: Observations, infos: Any, restarted: Array) -> Array | None:
        if self._ask_masks is not None:
            return self.as_masks(self._ask_masks())
        if "action_mask" in parts_of(observations):
            return self.as_masks(observations["action_mask"])
        # After a restart, the step's info describes the episode that ended.
        fresh = getattr(self.envs, "reset_infos", None) or infos
        if not len(fresh) or fresh[0].get("action_mask") is None:
            return None
        return self.as_masks(
            [(fresh if restarted[row] else infos)[row]["action_mask"] for row in range(self.size)]
        )

    def _miss_last_observation(self) -> None:
        finding = (
            "Episodes end without info['terminal_observation'], so a timeout cannot be told from a "
            "termination, and each end counts as one."
        )
        if self.inspector is None:
            warn_once(f"{self.name}: {finding}")
        else:
            self.inspector.note("final", finding)

    def _inspect_attributes(self, inspector: Inspector) -> None:
        answers = None
        with suppress(*_LEFT_OUT):
            answers = self.envs.get_attr("render_mode")
        if not isinstance(answers, list) or len(answers) != self.size:
            inspector.note("attributes", f"get_attr gives {answers!r} where SB3 needs a value for each slot.")

    def _inspect_totals(self, inspector: Inspector, rewards: Array, finished: Mapping[int, Info]) -> None:
        self._totals += np.column_stack([rewards, np.ones(self.size)])
        for row, info in finished.items():
            earned, length = self._totals[row]
            told = info.get("episode", {"r": earned, "l": length})
            if told.get("l") != length or not np.isclose(told.get("r", np.nan), earned, rtol=1e-3, atol=1e-3):
                inspector.note(
                    "totals",
                    f"info['episode'] claims the return {told.get('r')} in {told.get('l')} steps, but its "
                    f"rewards came to {earned:g} in {length:g}. Runs here count for themselves.",
                )
            self._totals[row] = 0
