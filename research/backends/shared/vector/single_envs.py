"""Single environments, or other objects, in this process (`vec=dummy`) or in workers (`vec=subproc`)."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from research.backends.shared.vector.scorekeeper import NO_STEP, batched_tallies, is_wrapped
from research.backends.shared.vector.workers import Outcome, Slot, Visit, Workers, make_slot
from research.core.contract import Batch, DescribedEnv, ResetResult, State, StepResult, slot_seeds
from research.core.reset_options import game_options, options_of_slot, reset_slots
from research.core.rows import WHOLE, Array, Info, Observations, parts_of
from research.core.traits import Traits

# The stack gives these a meaning, which a game's entry of the same name does not have.
_RESERVED = {
    "active",
    "cut_off",
    "episode",
    "game_goes_on",
    "raw_reward",
    "raw_steps",
    "seated",
    "slot_infos",
    "task",
    "unplayed",
}


_NUMBERS = (int, float, np.number, np.bool_)
# An array holds any values of one of these types as they are.
_FIXED_WIDTH = frozenset({float, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


def batched_infos(infos: Mapping[int, Mapping[Any, Any]], n_slots: int) -> Info:
    """Joins the infos of single games into a batch's.

    Each entry gets a row for each slot and a mask `_NAME`, as in Gymnasium. `infos` go by slot. Gymnasium's
    own way casts every value to the type and the shape of the first. `slot_infos` keeps the dicts as they
    are, for callbacks.
    """
    if not infos:
        return {}
    if (table := _table_of_numbers(infos, n_slots)) is not None:
        return {**table, "slot_infos": infos}
    entries = {name: values for name, values in _by_name(infos).items() if _fits_the_stack(name, values)}
    return {**_table(entries, n_slots), "slot_infos": infos}


def _table_of_numbers(infos: Mapping[int, Mapping[Any, Any]], n_slots: int) -> Info | None:
    """Joins infos quickly where every slot gives the same numbers, as MuJoCo's do at each step."""
    if list(infos) != list(range(n_slots)) or len(set(map(tuple, infos.values()))) > 1:
        return None
    table = {}
    masks = np.ones((len(infos[0]), n_slots), bool)
    columns = zip(*[info.values() for info in infos.values()], strict=True)
    for name, values, mask in zip(infos[0], columns, masks, strict=True):
        types = set(map(type, values))
        if len(types) > 1 or not types <= _FIXED_WIDTH or not _fits_the_stack(name, {0: values[0]}):
            return None
        table[name] = np.array(values)
        table[f"_{name}"] = mask
    return table


def _by_name(infos: Mapping[int, Mapping[Any, Any]]) -> dict[Any, dict[int, Any]]:
    entries: dict[Any, dict[int, Any]] = defaultdict(dict)
    for slot, info in infos.items():
        for name, value in info.items():
            entries[name][slot] = value
    return entries


def _fits_the_stack(name: Any, values: Mapping[int, Any]) -> bool:
    if name == "metrics":
        return all(map(_is_table, values.values()))
    return _is_name(name) and name not in _RESERVED


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and not name.startswith("_")


def _is_table(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_name, value))


def _table(entries: Mapping[str, Mapping[int, Any]], n_slots: int) -> Info:
    table = {}
    for name, values in entries.items():
        table[name] = _column(values, n_slots)
        table[f"_{name}"] = _mask(values, n_slots)
    return table


def _column(values: Mapping[int, Any], n_slots: int) -> Array | Info:
    given = list(values.values())
    if all(map(_is_table, given)):
        return _table(_by_name(values), n_slots)
    rows = _stacked(given)
    if rows is None:
        return _objects(values, n_slots)
    column = np.zeros((n_slots, *rows.shape[1:]), rows.dtype)
    column[list(values)] = rows
    return column


def _stacked(given: list[Any]) -> Array | None:
    """Stacks values into one array. Returns None if that would change any."""
    if all(isinstance(value, _NUMBERS) for value in given):
        rows = np.array(given)
        # A float cannot hold every whole number.
        is_exact = rows.dtype.kind != "f" or len(set(map(type, given))) == 1 or rows.tolist() == given
        is_whole = rows.dtype.kind != "f" or not all(isinstance(value, int) for value in given)
        return rows if is_exact and is_whole else None
    if all(type(value) is np.ndarray for value in given):
        forms = {(value.shape, value.dtype) for value in given}
        return np.array(given) if len(forms) == 1 else None
    return None


def _objects(values: Mapping[int, Any], n_slots: int) -> Array:
    column = np.full(n_slots, None)
    for slot, value in values.items():
        column[slot] = value
    return column


def _mask(values: Mapping[int, Any], n_slots: int) -> Array:
    mask = np.zeros(n_slots, bool)
    mask[list(values)] = True
    return mask


class SingleEnvs(Batch):
    """A batch of single Gymnasium environments."""

    def __init__(
        self,
        make_single: Callable[[], gymnasium.Env],
        n_envs: int,
        worker_timeout: float | None = None,
        *,
        can_save: bool = True,
    ) -> None:
        """With a `worker_timeout`, each environment runs in a process of its own.

        `can_save` is False where wrappers hold a state that the environments' own would leave out.
        """
        makers = [partial(make_slot, make_single, os.getpid())] * n_envs
        self._envs = InProcess(makers) if worker_timeout is None else Workers(makers, worker_timeout)
        self._can_save = can_save
        self.num_envs = n_envs
        self.metadata = self._envs.metadata
        self.render_mode = self._envs.render_mode
        self.single_observation_space = self._envs.single_observation_space
        self.single_action_space = self._envs.single_action_space
        (self.traits,) = self.visit({0: _traits})

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        # Gymnasium would send each environment the options of all.
        if for_game := game_options(options):
            by_slot = {slot: options_of_slot(for_game, slot) for slot in slots.tolist()}
            self.visit({slot: methodcaller("expect_options", values) for slot, values in by_slot.items()})
        seeds: Any = None if seed is None else slot_seeds(seed, self.num_envs)
        mask = {"reset_mask": options["reset_mask"]} if options and "reset_mask" in options else None
        observations, info = self._envs.reset(seed=seeds, options=mask)
        return observations, self._info_from(info)

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        return observations, rewards, terminated, truncated, self._info_from(info)

    def render_slot(self, slot: int) -> Array | None:
        return self.call_slots("render", [slot])[0] if self.render_mode == "rgb_array" else None

    def get_state(self) -> State | None:
        slots = range(self.num_envs)
        if not (self._can_save and all(self._visit_each(slots, _has_state))):
            return None
        return {"slots": self.call_slots("get_state", slots)}

    def set_state(self, state: State) -> None:
        self.visit(
            {slot: partial(_call, "set_state", (saved,), {}) for slot, saved in enumerate(state["slots"])}
        )

    def get_slots(self, name: str, slots: Sequence[int]) -> list[Any]:
        return self._visit_each(slots, lambda slot: slot.env.get_wrapper_attr(name))

    def set_slots(self, name: str, value: Any, slots: Sequence[int]) -> None:
        self._visit_each(slots, lambda slot: slot.env.set_wrapper_attr(name, value))

    def call_slots(self, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        return self._visit_each(slots, partial(_call, name, args, kwargs))

    def slots_wrapped(self, wrapper_class: type, slots: Sequence[int]) -> list[bool]:
        return self._visit_each(slots, lambda slot: is_wrapped(slot.env, wrapper_class))

    def close_extras(self, **kwargs: Any) -> None:
        self._envs.close()

    def visit(self, visits: Mapping[int, Visit]) -> list[Any]:
        """Calls each function with its slot, where that slot lives, and returns the results."""
        outcomes = self._envs.visit(visits)
        for _, error in outcomes:
            if error is not None:
                raise error
        return [result for result, _ in outcomes]

    def _info_from(self, merged: Info) -> Info:
        """Makes the batch's info from the reports of those slots that have made one."""
        reports = {slot: report for slot, report in enumerate(merged.get("report", ())) if report}
        if not reports:
            return {}
        info = batched_infos(
            {slot: report.info for slot, report in reports.items() if report.info}, self.num_envs
        )
        if "action_mask" in info:  # An environment that gave no mask allows every action.
            info["action_mask"][~info.pop("_action_mask")] = True
        if any(report.tally for report in reports.values()):
            tallies = [reports[slot].tally if slot in reports else NO_STEP for slot in range(self.num_envs)]
            info |= batched_tallies(tallies).as_info()
        return info

    def _visit_each(self, slots: Sequence[int], visit: Visit) -> list[Any]:
        visits = dict.fromkeys(slots, visit)
        results = dict(zip(visits, self.visit(visits), strict=True))
        return [results[slot] for slot in slots]


class InProcess(SyncVectorEnv):
    """Slots that all run in this process."""

    def __init__(self, makers: Sequence[Callable[[], gymnasium.Env]]) -> None:
        super().__init__(makers, autoreset_mode=AutoresetMode.DISABLED)
        self._dtypes = {key: part.dtype for key, part in parts_of(self.single_observation_space).items()}

    def step(self, actions: Array) -> StepResult:
        """Steps every slot.

        Gymnasium's method serves any space and way of resetting, and is slow beside a quick game.
        """
        results = [env.step(action) for env, action in zip(self.envs, actions, strict=True)]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        info = {"report": [given.get("report") for given in infos]} if any(infos) else {}
        flags = np.array(terminated, bool), np.array(truncated, bool)
        return self._stacked(observations), np.array(rewards, float), *flags, info

    def _stacked(self, observations: Sequence[Any]) -> Observations:
        parts = {}
        for key, dtype in self._dtypes.items():
            rows = np.array(observations if key == WHOLE else [row[key] for row in observations])
            parts[key] = rows.astype(dtype, casting="same_kind", copy=False)
        return parts.get(WHOLE, parts)

    def visit(self, visits: Mapping[int, Visit]) -> list[Outcome]:
        return [cast(Slot, self.envs[slot]).visit(visit) for slot, visit in visits.items()]


def _traits(slot: Slot) -> Traits:
    traits = slot.unwrapped.traits if isinstance(slot.unwrapped, DescribedEnv) else Traits()
    return replace(traits, details=(*traits.details, slot.conversion))


def _has_state(slot: Slot) -> bool:
    return slot.env.has_wrapper_attr("get_state") and slot.env.has_wrapper_attr("set_state")


def _call(name: str, args: tuple, kwargs: dict[str, Any], slot: Slot) -> Any:
    return slot.env.get_wrapper_attr(name)(*args, **kwargs)


class WorkerPool:
    """One object for each of `vec.n_envs`, in this process or in workers."""

    def __init__(self, make_member: Callable[[], Any], size: int, worker_timeout: float | None) -> None:
        self._envs = SingleEnvs(partial(_Holder, make_member), size, worker_timeout)

    def call(self, method: str, arguments: Mapping[int, tuple]) -> list[Any]:
        """Calls a method of the members whose indices `arguments` holds, each with its own."""
        return self._envs.visit(
            {index: partial(_call_member, method, given) for index, given in arguments.items()}
        )

    def close(self) -> None:
        self._envs.close()


def _call_member(method: str, arguments: tuple, slot: Slot) -> Any:
    return getattr(cast(_Holder, slot.env).member, method)(*arguments)


class _Holder(gymnasium.Env):
    observation_space = action_space = spaces.Discrete(1)

    def __init__(self, make_member: Callable[[], Any]) -> None:
        self.member = make_member()

    def close(self) -> None:
        self.member.close()
