"""The lazy infos of a native batch against plain dicts."""

import copy
import json
import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research.envs.infos import InfoLists

SLOTS = 3
USES = {
    "dict": dict,
    "unpacking": lambda info: {**info},
    "copy": lambda info: info.copy(),
    "deepcopy": copy.deepcopy,
    "pickle": lambda info: pickle.loads(pickle.dumps(info)),
    "json": json.dumps,
    "repr": repr,
    "len": len,
    "keys": lambda info: list(info.keys()),
    "items": lambda info: list(info.items()),
    "values": lambda info: list(info.values()),
    "in": lambda info: ("step" in info, "episode" in info),
    "index": lambda info: info["metrics"],
    "get": lambda info: (info.get("step"), info.get("episode", 7)),
    "or": lambda info: (info | {"a": 1}, {"a": 1} | info),
    "equal": lambda info: (info == plain(0, 1), plain(0, 1) == info, info != plain(0, 1)),
    "set": lambda info: operator.setitem(info, "step", -1),
    "del": lambda info: operator.delitem(info, "step"),
    "ior": lambda info: operator.ior(info, {"mine": 1}),
    "update": lambda info: info.update(mine=1),
    "setdefault": lambda info: info.setdefault("step", 1),
    "pop": lambda info: info.pop("step"),
    "popitem": lambda info: info.popitem(),
    "clear": lambda info: info.clear(),
}


def entries(step):
    slots = np.arange(SLOTS)
    return {"step": np.full(SLOTS, step), "metrics": {"slot": slots, "rare": slots / 2, "_rare": slots == 1}}


def plain(step, slot):
    return {"step": step, "metrics": {"slot": slot} | ({"rare": 0.5} if slot == 1 else {})}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_lazy_info_behaves_as_a_dict_and_leaves_no_trace_in_later_steps(use):
    lists = InfoLists(SLOTS)
    for step in range(5):
        info = lists.of({}, entries(step))[1]
        expected = plain(step, 1)
        assert use(info) == use(expected)
        assert info == expected


@given(st.lists(st.sampled_from(["nothing", "list", "one", "read one"]), max_size=10))
def test_infos_that_are_kept_still_show_their_own_step(keeping):
    lists = InfoLists(SLOTS)
    kept = []
    for step, what in enumerate(keeping):
        infos = lists.of({}, entries(step))
        if what == "list":
            kept.append((infos, [plain(step, slot) for slot in range(SLOTS)]))
        elif what != "nothing":
            kept.append((infos[2], plain(step, 2)))
        if what == "read one":
            assert infos[2]["step"] == step
    assert all(found == expected for found, expected in kept)


def test_infos_that_nobody_keeps_are_used_again():
    lists = InfoLists(SLOTS)
    tables = [lists.of({}, entries(step))[0].table for step in range(6)]
    assert len(set(map(id, tables))) == 2
