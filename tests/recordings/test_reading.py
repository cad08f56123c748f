"""The three formats of recordings."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from research.backends.shared.worlds.layout import Layout
from research.core.errors import UserError
from research.core.rows import parts_of
from research.recordings import reading, recording
from research.recordings.native import write_episode, write_header
from research.recordings.reading import read_recordings
from research.recordings.recording import choices_in, numbers_in
from research.runs.spaces import GameSpaces
from tests.backends.test_unity_reference import DEMOS
from tests.reference import reference_file

IN_ONE_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def game_of(observations, actions, order=None, action_repeat=1):
    layout = Layout("Godot", observations, actions, order or tuple(actions), action_repeat)
    return GameSpaces(layout.observation_space, layout.action_space, layout)


SEEN = {"obs": spaces.Box(-np.inf, np.inf, (2,))}
DONE = {"move": spaces.Box(-1, 1, (2,)), "gear": spaces.Discrete(3)}
GAME = game_of(SEEN, DONE)
EPISODES = [
    [[[0, 1], [1, 1], [9, 9]], [[0.5, -2, 2], [0, 0.25, 0.0]]],
    [[[9, 9]], []],
    [[[0, 2], [1, 2], [2, 2], [9, 9]], [[1, 1, 1]] * 3],
]


def read(name, game):
    """Reads recordings that were sampled at every tick."""
    return read_recordings(name, game, action_repeat=1)


def written(content, name="demo.json"):
    Path(name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return name


def native_file(name="demo.episodes"):
    steps = read(written(EPISODES, "source.json"), GAME)
    with Path(name).open("wb") as file:
        write_header(file, GAME)
        write_episode(file, GAME, steps.observations[:2], steps.actions[:2], None)
        write_episode(
            file, GAME, steps.observations[2:], steps.actions[2:], np.tile([False, True, True], (3, 1))
        )
    return name


@pytest.mark.parametrize("order", [("move", "gear"), ("gear", "move")])
@pytest.mark.parametrize(
    "saved", [json.dumps(EPISODES), "\ufeff" + json.dumps(EPISODES, indent=2).replace("\n", "\r\n")]
)
def test_godots_last_observations_are_left_out_and_its_actions_reach_the_game_by_name(order, saved):
    game = game_of(SEEN, DONE, order)
    steps = read(written(saved.encode(), "DEMO.JSON"), game)
    assert steps.observations.tolist() == [[0, 1], [1, 1], [0, 2], [1, 2], [2, 2]]
    assert steps.episodes.tolist() == [[0, 2, 1], [2, 5, 1]]
    by_name = game.layout.split(steps.actions)
    assert (by_name["move"][:2].tolist(), by_name["gear"].tolist()) == (
        [[0.5, -1], [0, 0.25]],
        [2, 0, 1, 1, 1],
    )


def test_the_recorders_action_repeat_is_brought_to_the_games():
    game, name = game_of(SEEN, DONE, action_repeat=8), written(EPISODES)
    assert read_recordings(name, game, 2).episodes[:, 2].tolist() == [4, 4]
    assert read_recordings(native_file(), game).episodes[:, 2].tolist() == [8, 8]
    with pytest.raises(UserError, match=r"Set imitation\.action_repeat"):
        read_recordings(name, game)
    with pytest.raises(UserError, match="action_repeat of 3, and the game has 8"):
        read_recordings(name, game, 3)


def unity_game(expected):
    def space(shape):
        if len(shape) < 3:
            return spaces.Box(-np.inf, np.inf, shape)
        return spaces.Box(0, 255, shape if shape[2] == 3 else (*shape[1:], 3), np.uint8)

    sensors = enumerate(own["shape"] for own in expected["observations"])
    observations = {f"obs_{index}": space(shape) for index, shape in sensors if shape != [0]}
    actions = {}
    if expected["continuous_size"]:
        actions["continuous"] = spaces.Box(-1, 1, (expected["continuous_size"],))
    if expected["discrete_branches"]:
        actions["discrete"] = spaces.MultiDiscrete(expected["discrete_branches"])
    return game_of(observations, actions)


def unity_demo(name):
    expected = json.loads(reference_file(f"engines/unity_demos/{name}.expected.json").read_text())
    return reference_file(f"engines/unity_demos/{name}.demo"), unity_game(expected), expected


@pytest.mark.parametrize("name", DEMOS)
def test_each_of_unitys_observations_is_paired_with_the_next_records_action(name, capsys):
    path, game, expected = unity_demo(name)
    records, is_cut = expected["records"], "_first" in name
    if is_cut:
        records = records[: max((index + 1 for index, own in enumerate(records) if own["done"]), default=0)]
    if not records:
        with pytest.raises(UserError, match="before the end of its first episode"):
            read_recordings(str(path), game)
        return
    steps = read_recordings(str(path), game)
    assert ("is cut off" in capsys.readouterr().err) == is_cut
    pairs = [(one, other) for one, other in zip(records, records[1:], strict=False) if not one["done"]]  # noqa: RUF007
    pairs = [(seen, following) for seen, following in pairs if following["action"]]
    assert len(steps.actions) == len(pairs)
    actions = np.hstack([numbers_in(steps.actions, game.action), choices_in(steps.actions, game.action)])
    n_numbers = expected["continuous_size"]
    for row, (seen, following) in enumerate(pairs):
        taken = following["action"]
        values = [*taken.get("continuous_actions", []), *taken.get("discrete_actions", [])]
        values = values or taken["vector_actions_deprecated"]
        assert actions[row] == pytest.approx(
            [*np.clip(values[:n_numbers], -1, 1), *values[n_numbers:]], abs=1e-6
        )
        for key, part in zip(game.layout.observations, parts_of(steps.observations), strict=True):
            rows = parts_of(steps.observations)[key if part else ""]
            total = rows[row].sum(dtype=float) / (255 if rows.dtype == np.uint8 else 1)
            assert total == pytest.approx(seen["obs_sums"][int(key[4:])], rel=1e-2, abs=2e-3)


def test_a_folder_joins_its_files_and_their_masks(capsys):
    Path("demos").mkdir()
    written(EPISODES, "demos/a.json")
    native_file("demos/b.episodes")
    for name in ("c.json", "._a.json", "a.json.import"):
        written(b"", f"demos/{name}")
    steps = read("demos", GAME)
    assert steps.episodes[:, 1].tolist() == [2, 5, 7, 10]
    assert steps.masks[:, 0].tolist() == [True] * 7 + [False] * 3
    np.testing.assert_equal(steps.actions[:5], steps.actions[5:])
    assert capsys.readouterr().err.splitlines() == [
        f"Warning: The recording {Path('demos/c.json')} is empty, and is left out."
    ]


def sample(suffix):
    if suffix == ".demo":
        path, game, _ = unity_demo("ExpertBasic")
        return path.read_bytes(), game
    return Path(native_file() if suffix == ".episodes" else written(EPISODES)).read_bytes(), GAME


@IN_ONE_FOLDER
@pytest.mark.parametrize("suffix", reading.SUFFIXES)
@given(share=st.floats(0, 1))
def test_a_file_that_is_cut_anywhere_gives_its_whole_episodes(suffix, share):
    content, game = sample(suffix)
    whole = read(written(content, f"whole{suffix}"), game)
    try:
        cut = read(written(content[: int(share * len(content))], f"cut{suffix}"), game)
    except UserError as error:
        assert any(words in str(error) for words in ("is empty", "before the end of its first episode"))
        return
    np.testing.assert_equal(cut.episodes, whole.episodes[: len(cut.episodes)])
    np.testing.assert_equal(cut.observations, whole.observations[: cut.episodes[-1, 1]])
    np.testing.assert_equal(cut.actions, whole.actions[: cut.episodes[-1, 1]])


@IN_ONE_FOLDER
@pytest.mark.parametrize("suffix", reading.SUFFIXES)
@given(share=st.floats(0, 0.999), junk=st.binary(min_size=1, max_size=3))
def test_a_damaged_file_is_refused_by_name_or_gives_usable_steps(suffix, share, junk):
    content, game = sample(suffix)
    place = int(share * len(content))
    name = written(content[:place] + junk + content[place + len(junk) :], f"damaged{suffix}")
    try:
        steps = read(name, game)
    except UserError as error:
        assert name in str(error)
        return
    assert np.isfinite(steps.observations).all()
    assert all(map(game.action.contains, steps.actions))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        ([], "is empty"),
        ({"episodes": []}, "no list of"),
        (b"hello", "no list of"),
        ([[1, 2], [3]], "no list of"),
        ([[[[0, 1, 2]] * 2, [[0, 0, 0]]]], "have 3 values, but the game's have 2"),
        ([[[[0, 1]] * 2, [[0, 0]]]], r"have 2 value\(s\), but the game's have 3"),
        ([[[[0, 1]] * 2, [[0, 0, 3]]]], "action 3, where the game takes 0 to 2"),
        ([[[[0, 1]] * 2, [[0, 0, 0.5]]]], "action 0.5"),
        ([[[[0, None]] * 2, [[0, 0, 0]]]], "more than plain numbers"),
        ([[[[0, 1], [0]], [[0, 0, 0]]]], "both 2 and 1 values"),
        ([[[[0, 1]] * 2, [[0, 0, 0]] * 2]], "2 observations"),
    ],
)
def test_a_bad_godot_file_is_named(content, message):
    with pytest.raises(UserError, match=f"demo.json.*{message}"):
        read(written(content), GAME)


def test_a_recording_of_another_game_gives_both_sizes():
    path, game, _ = unity_demo("ExpertBasic")
    with pytest.raises(UserError, match="are 20 values, but the game's are 2 values"):
        read(str(path), GAME)
    with pytest.raises(UserError, match="among 3 options, but the game's are 2 number"):
        read(str(path), game_of(game.layout.observations, DONE))
    with pytest.raises(UserError, match=r"\(2,\).*\(20,\)"):
        read(native_file(), game_of({"obs": game.observation}, DONE))


def test_the_limit_holds_for_files_and_for_what_they_decode_to(monkeypatch):
    path, game, _ = unity_demo("testhybridvis")
    monkeypatch.setattr(recording, "MAX_BYTES", 100_000)
    with pytest.raises(UserError, match="decode to more than 100,000 bytes"):
        read(str(path), game)
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    with pytest.raises(UserError, match="the limit is 1,000"):
        read(str(path), game)


@pytest.mark.parametrize("n_episodes", [1, 100])
def test_reading_takes_under_three_times_the_data(n_episodes):
    game = game_of({"obs": spaces.Box(-1, 1, (100,))}, DONE)
    n_steps = 4000 // n_episodes
    name = written([[[[0, 1] * 50] * (n_steps + 1), [[0, 0, 0]] * n_steps]] * n_episodes)
    tracemalloc.start()
    steps = read(name, game)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * (steps.observations.nbytes + steps.actions.nbytes)
