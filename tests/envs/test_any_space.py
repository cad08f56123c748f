"""Draws spaces, and holds training, evaluation, `predict` and the exports to the game that has them."""

import json
from importlib import import_module
from math import prod
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO, SAC

import research
from research.core.spaces.conversion import Conversion
from research.runs.spaces import GameSpaces
from tests.harness import QUIET, USER_CONF

SHAPES = st.sampled_from([(), (1,), (3,), (2, 2), (1, 2, 2)])
WHOLE = [np.int64, np.int32, np.int16, np.int8, np.uint8, np.uint16, np.uint32]
KEYS = st.sampled_from(["b", "a", "items", "hand.left", "größe", 7])


@st.composite
def boxes(draw):
    shape, dtype = draw(SHAPES), draw(st.sampled_from([np.float32, np.float64, np.float16, np.bool_, *WHOLE]))
    if dtype is np.bool_:
        return spaces.Box(0, 1, shape, dtype)
    unit = 0.1 if np.issubdtype(dtype, np.floating) else 1
    low = unit * _numbers(draw, shape, 0 if np.issubdtype(dtype, np.unsignedinteger) else -9, 9)
    high = low + unit * _numbers(draw, shape, 1, 9)
    return spaces.Box(np.array(low, dtype), np.array(high, dtype), shape, dtype)


@st.composite
def choices(draw):
    kind, shape = draw(st.sampled_from(["one", "several", "flags"])), draw(SHAPES)
    dtype = draw(st.sampled_from([np.int64, np.int64, np.int32, np.int8]))
    if kind == "flags":
        return spaces.MultiBinary(draw(st.sampled_from([2, [3], [2, 2]])))
    reach = draw(st.sampled_from([0, 100]))
    if kind == "one":
        return spaces.Discrete(draw(st.integers(1, 4)), start=draw(st.integers(-reach, reach)), dtype=dtype)
    return spaces.MultiDiscrete(
        _numbers(draw, shape, 1, 4), dtype, start=_numbers(draw, shape, -reach, reach)
    )


def _numbers(draw, shape, low, high):
    return np.reshape([draw(st.integers(low, high)) for _ in range(prod(shape))], shape)


def nestings(leaf):
    def containers(part):
        # A list of pairs keeps its order, where a dict would be sorted.
        pairs = st.lists(st.tuples(KEYS, part), min_size=1, max_size=3, unique_by=lambda pair: pair[0])
        return pairs.map(spaces.Dict) | st.lists(part, min_size=1, max_size=3).map(spaces.Tuple)

    return st.one_of(leaf, containers(leaf), containers(leaf | containers(leaf)))


ANY_SPACE = nestings(boxes() | choices())
BACKENDS = {
    "single": ("env=shaped",),
    "pettingzoo": ("env=pettingzoo", "env._target_=shaped.Pair"),
    "simulator": ("env=simulator", "env._target_=shaped.Simulator"),
    "sb3": ("env=vecenv", "env._target_=shaped.sb3_batch"),
    **{
        mode: ("env=vecenv", "env._target_=shaped.gymnasium_batch", f"+env.mode={mode}")
        for mode in ("NextStep", "SameStep", "Disabled")
    },
}
ON_POLICY = ("algo.n_steps=8", "algo.batch_size=8", "algo.n_epochs=1")
OFF_POLICY = ("algo.learning_starts=8", "algo.batch_size=4", "algo.buffer_size=32")
ALGORITHMS = {"ppo": PPO, "maskable_ppo": MaskablePPO, "sac": SAC, "dqn": DQN}


@pytest.fixture(scope="module")
def shaped():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(USER_CONF)
        module = import_module("shaped")
        patch.setattr(module, "SHAPE", module.SHAPE)
        yield module


def batch_of(space, values):
    return concatenate(space, values, create_empty_array(space, len(values)))


def assert_same(shaped, space, one, other):
    for (_, _, mine), (_, _, theirs) in zip(
        shaped.leaves(space, one), shaped.leaves(space, other), strict=True
    ):
        assert np.shape(mine) == np.shape(theirs)
        assert np.allclose(np.float64(mine), np.float64(theirs), atol=2e-3)


def tensor_name(stem, place):
    return f"{stem}_{'/'.join(map(str, place))}" if place else stem


@given(ANY_SPACE, ANY_SPACE)
def test_a_recorded_conversion_loses_nothing_and_gives_only_legal_actions(shaped, observation, action):
    first = Conversion(observation, action)
    made = GameSpaces(first.observations.space, first.actions.space, None, first, knows_game=True)
    stored = GameSpaces.from_json(json.loads(json.dumps(made.as_json(), allow_nan=False)))
    assert stored.difference(made) is None
    observations, actions = stored.conversion.observations, stored.conversion.actions
    for space in (observation, action, actions.space):
        space.seed(0)

    seen = [observation.sample() for _ in range(3)]
    assert all(observations.of_one(own) in observations.space for own in seen)
    if observations.flattens:
        assert np.array_equal(observations.of_one(seen[0]), spaces.flatten(observation, seen[0]))
    batch = batch_of(observation, seen)
    assert_same(shaped, observation, observations.restored(observations.of_batch(batch)), batch)

    ends = [actions.space.low, actions.space.high] if actions.is_continuous else []
    for own in (actions.space.sample(), actions.space.sample(), *ends):
        assert shaped.is_legal(action, actions.of_one(own))
    wanted = batch_of(action, [action.sample() for _ in range(3)])
    assert_same(shaped, action, actions.of_batch(actions.restored(wanted, 3)), wanted)


BLACKJACK = spaces.Tuple([spaces.Discrete(32), spaces.Discrete(11), spaces.Discrete(2)])
GRID = spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[-1, 5], [0, 10_000]])
PARTS = spaces.Dict([("items", GRID), ("fuel", spaces.Box(0, 9, ())), ("a", spaces.Box(0, 1, (2,), bool))])


@pytest.mark.slow
@settings(max_examples=6)
@given(
    observation=ANY_SPACE,
    action=ANY_SPACE | nestings(choices()),
    backend=st.sampled_from(list(BACKENDS)),
    usual=st.booleans(),
    normalises=st.booleans(),
)
@example(BLACKJACK, spaces.Discrete(3, start=10), "single", False, False)
@example(PARTS, spaces.Box(-10, 10, (1,), np.int64), "sb3", False, True)
@example(spaces.Discrete(4, start=-2), GRID, "pettingzoo", False, False)
@example(spaces.Box(0, 1, ()), spaces.MultiBinary([2, 2]), "simulator", False, True)
@example(spaces.Dict(deep=PARTS), spaces.Tuple([GRID, spaces.Box(0, 1, (), bool)]), "SameStep", True, True)
@example(GRID, spaces.Box(-0.1, 0.3, (2, 2), np.float64), "Disabled", False, False)
def test_every_action_is_legal_and_every_export_acts_as_the_policy_did(
    shaped, observation, action, backend, usual, normalises
):
    conversion = Conversion(observation, action)
    is_flat = not any(isinstance(part, spaces.Dict | spaces.Tuple) for part in _parts(observation))
    backend = "single" if backend == "sb3" and not is_flat else backend  # SB3's own batch refuses these.
    if usual:
        algorithm = "ppo"
    elif conversion.actions.is_continuous:
        algorithm = "sac"
    else:
        algorithm = "dqn" if normalises and isinstance(action, spaces.Discrete) else "maskable_ppo"
    has_numbers = any(isinstance(part, spaces.Box) for part in _parts(conversion.observations.space))
    shaped.SHAPE = shape = shaped.Shape(observation, action, masked=algorithm == "maskable_ppo")
    config = research.load_config(
        *(
            *QUIET,
            *BACKENDS[backend],
            f"algo={algorithm}",
            *(ON_POLICY if "ppo" in algorithm else OFF_POLICY),
        ),
        *("train.steps=16", "vec.n_envs=2", "policy.net_arch=[8]", "algo.learning_rate=0.1"),
        f"wrappers=[{'normalize' if normalises and has_numbers else ''}]",
        config_dir=USER_CONF,
    )
    with TemporaryDirectory() as folder:
        run = research.run_experiment(config, folder)
        run.evaluate(episodes=4, deterministic=True)
        # The last moves are the policy's, also where a backend rehearses at random first.
        played = (
            shape.played[-2:] if backend in ("NextStep", "SameStep", "Disabled", "sb3") else shape.played[-8:]
        )
        shaped.SHAPE = None  # Nothing below needs the game.
        run = research.load_run(folder)
        session = onnxruntime.InferenceSession(run.export(deterministic=True))
        model = ALGORITHMS[algorithm].load(run.export(target="sb3"))

    for seen, mask, taken in played:
        masking = {} if mask is None else {"action_masks": mask}
        predicted = run.predict(seen, deterministic=True, **masking)[0]
        assert shaped.is_legal(action, predicted)
        assert_same(shaped, action, predicted, taken)
        assert_same(shaped, action, model.predict(seen, deterministic=True, **masking)[0], taken)

        inputs = {tensor_name("obs", place): value for place, _, value in shaped.leaves(observation, seen)}
        feed = {name: np.asarray(value)[None] for name, value in (inputs | masking).items()}
        for place, leaf, value in shaped.leaves(action, taken):
            (rows,) = session.run([tensor_name("action", place)], feed)
            assert shaped.is_legal(leaf, rows[0])
            assert_same(shaped, leaf, rows[0], value)

    seen, masks, taken = zip(*played, strict=True)
    for batch in (batch_of(observation, seen), list(seen)):
        actions = run.predict(batch, deterministic=True, action_masks=masks if shape.masked else None)[0]
        assert_same(shaped, action, actions, batch_of(action, taken))


def _parts(space):
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return list(space.values() if isinstance(space, spaces.Dict) else space)
    return [space]
