import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from research.backends.shared.vector.single_envs import batched_infos

FLOATS = st.floats(allow_nan=False, width=32)
NUMBERS = (
    FLOATS,
    FLOATS.map(np.float32),
    FLOATS.map(np.float64),
    st.booleans(),
    st.integers(-(2**70), 2**70),
)


@st.composite
def infos_with_the_same_names(draw):
    names = draw(st.lists(st.sampled_from(["x", "y", "episode", "metrics", "_x"]), min_size=1, unique=True))
    values = {name: draw(st.sampled_from([*NUMBERS, st.one_of(NUMBERS)])) for name in names}
    return draw(st.lists(st.fixed_dictionaries(values), min_size=1, max_size=3))


@given(infos_with_the_same_names())
def test_every_slots_numbers_are_kept_as_they_are_but_for_the_stacks_own_names(infos):
    table = batched_infos(dict(enumerate(infos)), len(infos))
    names = infos[0].keys() & {"x", "y"}
    assert table.keys() == {*names, *(f"_{name}" for name in names), "slot_infos"}
    for name in names:
        assert table[name].tolist() == [info[name] for info in infos]
        assert table[f"_{name}"].all()
