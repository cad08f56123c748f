from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research.core.reset_options import batched_options, options_of_slot, with_defaults
from tests.harness import stack

OPTIONS = st.dictionaries(st.sampled_from(["length", "speed", "size"]), st.integers(0, 9))


@given(st.lists(st.tuples(OPTIONS, OPTIONS), min_size=1, max_size=5))
def test_each_slot_gets_its_own_options_over_its_own_defaults(slots):
    given_options, defaults = (batched_options(each) for each in zip(*slots, strict=True))
    merged = with_defaults(given_options, defaults)
    for slot, (own, default) in enumerate(slots):
        assert options_of_slot(merged, slot) == default | own


@pytest.mark.slow
@pytest.mark.parametrize("vec", ["batched", "dummy", "subproc"])
def test_a_mask_keeps_an_option_from_the_other_slots(vec):
    options = {"max_changes": np.array([3, 3]), "_max_changes": np.array([True, False])}
    overrides = ("env.problem=binary", "env.representation=wide", "wrappers=[]", "vec.n_envs=2", f"vec={vec}")
    with closing(stack(*overrides)) as envs:
        corners = envs.reset(seed=0, options=options)[0]["map"][:, 0, 0].astype(int)
        ends = []
        for _ in range(39):
            corners = 1 - corners
            _, _, terminated, truncated, _ = envs.step(corners)
            ends.append(terminated | truncated)
            if ends[-1].any():
                envs.reset(options={"reset_mask": ends[-1]})
    changes_until_the_end = np.argmax(ends, axis=0) + 1
    assert changes_until_the_end.tolist() == [3, 39]


@pytest.mark.slow
@pytest.mark.parametrize("vec", ["dummy", "subproc"])
def test_so_it_does_for_a_gymnasium_environment(vec):
    options = {"length": np.array([2, 2]), "_length": np.array([False, True])}
    with closing(stack("env=counter", "vec.n_envs=2", f"vec={vec}")) as envs:
        envs.reset(seed=0, options=options)
        assert envs.unwrapped.get_slots("length", [0, 1]) == [5, 2]
