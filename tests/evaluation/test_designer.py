import json
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from research import UserError, load_run
from research.core.errors import RunError
from research.core.traits import Traits
from research.generation.control import START_MAPS, grid_axes, score_grid
from research.generation.variety import Distances, count_unique, diversity
from research.pcgrl import level_stats, problems
from research.pcgrl.level_files import read_level
from research.pcgrl.rules import make_rules
from research.playing.episodes import Episodes
from tests.harness import ROOT, command, evaluated, generated, refusal, train
from tests.reference import records

pytestmark = pytest.mark.slow

TINY = ("vec.n_envs=4", "algo.n_steps=4", "algo.batch_size=16", "train.steps=16")
ROOM = "@....\n.###.\n....d\n"


@pytest.fixture(scope="module")
def control_run(tmp_path_factory):
    size = ("env.width=6", "env.height=6", "wrappers.alp_gmm.box.path-length=[1,20]")
    teaching = (
        "wrappers.alp_gmm.refit_steps=0",
        "wrappers.alp_gmm.refit_every=20",
        "wrappers.max_step.steps=8",
    )
    overrides = (
        "+experiment=binary_control_alp_gmm",
        *TINY,
        *size,
        *teaching,
        "train.steps=256",
        "logger=wandb",
    )
    return train(tmp_path_factory.mktemp("control") / "run", *overrides)


def test_the_curriculum_is_plotted_to_the_run_and_to_wandb(control_run):
    assert Image.open(next(control_run.media.glob("curriculum-*.png"))).width > 1000
    assert list(control_run.path.glob("wandb/offline-*/files/media/**/curriculum*.png"))


def test_generate_asks_for_targets(control_run):
    assert {
        level["targets"]["path-length"] for level in generated(control_run, "a", "+targets.Path-Length=7")
    } == {7}
    assert len({level["targets"]["path-length"] for level in generated(control_run, "b")}) > 5


def test_evaluate_adds_the_control_grids(control_run, capsys):
    command("evaluate", f"run={control_run.path}", "episodes=4", "out=scores.json")
    result = json.loads(Path("scores.json").read_text())
    assert {"success", "playable", "diversity", "path-length-error"} <= result["policy"].keys()
    assert list(result["control"]) == ["regions", "path-length", "regions and path-length"]
    assert np.shape(result["control"]["regions and path-length"]["cells"]["diversity"]) == (10, 10)
    assert "Control of path-length" in capsys.readouterr().out
    assert len(list(control_run.media.glob("control-*.png"))) == 3


def test_grids_have_the_published_targets():
    assert grid_axes(make_rules("binary_ctrl", "wide"), ("path-length",))["path-length"].tolist() == [
        *range(1, 137, 15)
    ]
    assert grid_axes(make_rules("zelda_ctrl", "wide"), ("path-length",))["path-length"][
        [0, -1]
    ] == pytest.approx([3, 271])
    axes = grid_axes(make_rules("sokoban_ctrl", "wide"), ("crate", "sol-length"))
    assert (axes["crate"].tolist(), len(axes["sol-length"])) == ([1, 2, 3, 4, 5, 6, 7], 10)


def test_grid_measures_follow_their_definitions():
    def play(count, options):
        """Every episode goes from 3 regions and a path of 10 to 2 regions and a path of 20."""
        assert np.array_equal(options["map"][:START_MAPS], options["map"][-START_MAPS:])
        before, after = (
            {"regions": np.full(count, r), "path-length": np.full(count, p)} for r, p in ((3, 10), (2, 20))
        )
        return Episodes(count, Traits(), after, before, last_info={"map": np.zeros_like(options["map"])})

    grid = score_grid(make_rules("binary_ctrl", "wide"), {}, ("path-length",), 0, play)
    at_1, _, at_31 = (
        {name: values[cell].mean() for name, values in grid.measures.items()} for cell in range(3)
    )
    assert at_31 == pytest.approx(
        {
            "progress": 11 / 23,
            "control progress": 10 / 21,
            "static progress": 0.5,
            "path-length error": 11,
            "diversity": 0,
        }
    )
    assert at_1["control progress"] == pytest.approx(-10 / 9)
    assert grid.summary()["control progress"]["mean"] > grid.measures["control progress"].mean()


def test_diversity_is_the_mean_share_of_differing_cells():
    maps = np.random.default_rng(0).integers(3, size=(6, 4, 5), dtype=np.uint8)
    assert diversity(maps) == pytest.approx(np.mean([(a != b).mean() for a, b in combinations(maps, 2)]))


def test_generate_starts_from_the_users_level_and_keeps_its_pins(zelda_run):
    Path("room.txt").write_text(ROOM)
    Path("pins.csv").write_text("?,?,?,?,key\n?,?,?,?,?\n?,?,?,?,?\n")
    arguments = ("start=room.txt", "pins=pins.csv", "pin_tiles=[solid,door]", "env.change_percentage=1")
    levels = generated(zelda_run, "out", *arguments, "formats=[text,CSV,tiled]", "keep=all", "count=10")
    maps = np.array([level["map"] for level in levels])
    assert all(level["start"] == [[2, 0, 0, 0, 3], [0, 1, 1, 1, 0], [0, 0, 0, 0, 4]] for level in levels)
    assert (maps[:, 1, 1:4] == 1).all()
    assert (maps[:, [0, 2], 4] == [3, 4]).all()
    assert (maps[:, 0, 0] != 2).any()
    tiles = make_rules("zelda", "wide").tiles
    for name in ("text/level-10.txt", "csv/level-10.csv", "tiled/level-10.tmj"):
        assert np.array_equal(read_level(Path("out", name), tiles), maps[9])
    assert Image.open("out/tiled/tiles.png").width == 8 * 32


def test_files_hold_playable_levels_unless_any_are_asked_for(control_run):
    small = ("env.width=4", "env.height=4")
    assert not all(level["playable"] for level in generated(control_run, "records", *small))
    assert not all(
        level["playable"] for level in generated(control_run, "any", *small, "formats=csv", "keep=all")
    )
    generated(control_run, "game", *small, "formats=csv")
    levels = [read_level(path, ("empty", "solid")) for path in Path("game/csv").iterdir()]
    assert [level_stats("binary", level)["regions"] for level in levels] == [1] * 16


def test_python_gets_fewer_levels_only_if_it_bounds_the_attempts(control_run):
    run, rare = load_run(control_run.path), {"path-length": (99, None)}
    with pytest.raises(RunError, match="gave 0 of 2 levels"):
        run.generate(2, keep=rare)
    assert run.generate(2, keep=rare, attempts=9) == []


def test_long_generation_tells_how_far_it_is(control_run, monkeypatch, capsys):
    monkeypatch.setattr("research.system.progress.QUIET_SECONDS", 0)
    load_run(control_run.path).generate(4, select="varied")
    said = capsys.readouterr().err
    assert all(label in said for label in ("Generating: ", "Comparing: ", "Choosing: "))


def test_generate_keeps_distinct_successes_within_its_attempts(control_run, capsys):
    arguments = (
        "env.width=3",
        "env.height=3",
        "+targets.path-length=4",
    )
    arguments += ("keep=successful", "distinct=true")
    levels = generated(control_run, "some", *arguments, "count=12")
    assert len({str(level["map"]) for level in levels}) == 12
    assert all(level_stats("binary", level["map"]) == {"regions": 1, "path-length": 4} for level in levels)
    message = refusal(
        capsys, "generate", f"run={control_run.path}", "out=few", *arguments, "count=300", "attempts=400"
    )
    assert "400 attempts gave" in message
    assert 12 < len(Path("few/levels.jsonl").read_text().splitlines()) < 300


@pytest.mark.parametrize("experiment", ["binary_wide", "binary_wide_paper", "binary_cellular"])
def test_policies_shared_by_cells_generate_other_sizes(tmp_path, experiment):
    run = train(tmp_path / "run", f"+experiment={experiment}", *TINY)
    levels = generated(run, "out", "count=1", "env.width=21", "env.height=9", "eval.max_steps=5")
    assert np.shape(levels[0]["map"]) == (9, 21)


# Sokoban's is the shortest, where the reward measures the reference's.
@pytest.mark.parametrize("problem", [name for name in problems.NAMES if "sokoban" not in name])
def test_the_drawn_solution_is_a_walk_of_the_measured_length(problem):
    game = make_rules(problem, "wide").problem
    for record in [record for record in records(f"stats_{problem}") if record["playable"]][:30]:
        path, stats = game.solution(np.array(record["map"], np.uint8)), record["stats"]
        assert len(path) - 1 == stats.get("path-length", len((record.get("solver") or {}).get("moves", "")))
        assert all(max(abs(a[0] - b[0]), abs(a[1] - b[1])) <= 1 for a, b in pairwise(path))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("+targets.path-lenght=5", "Did you mean path-length?"),
        ("+targets.path-length=99", "Targets go from 0 up to 21"),
        ("+targets.regions=2", "Choose from: path-length"),
        ("start=absent.txt", "absent.txt cannot be read"),
        ("start=maze.txt env.width=9", "Leave env.width out"),
        ("start=maze.txt pin_tiles=[lava]", "Choose from: empty, solid"),
        ("pin_tiles=solid", "start=FILE"),
        ("formats=[png]", "'godot' or 'xsb'"),
        ("formats=ldtk", "Give that as start=FILE"),
        ("+scenes.solid=res://wall.tscn", "Add formats=godot"),
        ("+scenes.wall=res://wall.tscn formats=godot", "no tile 'wall'"),
        ("formats=[text,xsb]", "for Sokoban's tiles"),
        ("start=floor.txt pin_tiles=[empty,solid]", "has no solid to pin. Its tiles are: empty"),
        ("level=2", "start=FILE"),
        ("strength=0.3", "start=FILE"),
        ("start=maze.txt strength=30", "less than or equal to 1"),
        ("+targets.path-length=[9,5]", "lower end first"),
        ("keep=good", "all, playable, successful"),
        ("+keep.path=[1,2]", "path-length"),
        ("+keep.path-length=[9,5]", "lower end first"),
        ("select=best", "'first' or 'varied'"),
        ("select=varied attempts=1e6", "100,000 attempts"),
        ("start=maze.txt level=2", "not an XSB collection"),
        ("start=maze.txt ignore_layers=decor", "no layer 'decor'"),
    ],
)
def test_bad_input(control_run, capsys, arguments, expected):
    Path("maze.txt").write_text("..#\n...\n")
    Path("floor.txt").write_text("...\n")
    assert expected in refusal(capsys, "generate", f"run={control_run.path}", "out=out", *arguments.split())
    assert not Path("out").exists()


def test_a_target_may_be_a_range(control_run):
    levels = generated(control_run, "out", "+targets.path-length=[6,12]", "count=300")
    assert {tuple(level["targets"]["path-length"]) for level in levels} == {(6, 12)}
    at_least = generated(control_run, "open", "+targets.path-length=[6,null]", "count=1")
    assert at_least[0]["targets"]["path-length"] == [6, 20]
    lengths = {level["stats"]["path-length"] for level in levels if level["success"]}
    assert len(lengths) > 2
    assert lengths <= set(range(6, 13))


@pytest.mark.parametrize(
    ("keep", "all_playable"),
    [("+keep.path-length=[8,10]", True), ("keep=[ALL,{Path-Length:[8,10]}]", False)],
)
def test_keep_filters_on_a_range(control_run, keep, all_playable):
    levels = generated(control_run, "out", keep, "count=10", "attempts=5000")
    assert {level["stats"]["path-length"] for level in levels} <= {8, 9, 10}
    assert all(level["playable"] for level in levels) == all_playable


def test_a_varied_set_has_more_unique_levels_than_the_first(control_run):
    run = load_run(control_run.path)
    first = run.generate(12, keep="playable", attempts=3000)
    varied = run.generate(12, select="Varied", attempts=3000)
    assert varied.attempts == 3000
    assert all(level.playable for level in varied)
    varied = run.generate(12, select="varied", keep={"path-length": (8, None)}, attempts=3000)
    unique = [
        count_unique(Distances(first[0].rules.problem, [one.map for one in own])) for own in (first, varied)
    ]
    assert unique[0] < unique[1]


def test_variations_differ_more_with_their_strength(zelda_run, capsys):
    good = np.zeros((7, 11), int)
    good[0, [0, 10]], good[6, [0, 9, 10]] = (2, 3), (4, 5, 6)
    run = load_run(zelda_run.path, changes={"eval.max_steps": 1})

    def differences(strength):
        levels = run.generate(32, start=good, strength=strength, pin_tiles="player")
        assert all(level.map[0, 0] == 2 for level in levels)
        return np.array([(level.map != good).sum() for level in levels])

    slight, strong = differences(0.05), differences(0.8)
    assert 1 <= slight.min() <= slight.max() <= 5 < strong.min()
    run.generate(4, start=good, pins=good)
    assert "add strength" in capsys.readouterr().err


def test_evaluate_takes_pins_and_draws_the_variety(control_run, tmp_path, capsys):
    free = evaluated(tmp_path, f"run={control_run.path}", "episodes=400", "grid=false")["policy"]
    assert 0 < free["unique"]["mean"] <= free["playable"]["high"]
    assert Image.open(next(control_run.media.glob("variety-*.png"))).width > 1000
    Path("pins.txt").write_text(".#.\r\n.#?\r\n")
    split = evaluated(tmp_path, f"run={control_run.path}", "episodes=20", "pins=pins.txt")
    assert split["policy"]["regions"]["mean"] == split["random"]["regions"]["mean"] == 2
    assert load_run(control_run.path).evaluate(4, pins=[[0, 1, 0, 1, 0, -1]])["regions"].mean == 3


def test_a_run_without_controls_refuses_targets(zelda_run, capsys):
    assert "follows none" in refusal(capsys, "generate", f"run={zelda_run.path}", "+targets.path-length=20")


def test_layers_are_ignored_from_the_command_line_and_from_python(zelda_run):
    path = ROOT / "tests/pcgrl/tiled_maps/layered.tmx"
    without_walls = [[2, 0, 0, 0, 3], [0, 0, 0, 0, 0], [0, 0, 0, 0, 4]]
    assert generated(zelda_run, "out", f"start={path}", "ignore_layers=walls")[0]["start"] == without_walls
    level = load_run(zelda_run.path).generate(1, start=path, pins=np.full((3, 5), -1), ignore_layers="walls")[
        0
    ]
    assert level.start.tolist() == without_walls


def test_a_level_of_a_collection_goes_in_and_xsb_comes_out(tmp_path):
    run = train(tmp_path / "run", "+experiment=sokoban_narrow", *TINY)
    Path("mine.xsb").write_text("; Long\n######\n#@ $.#\n######\n\n; Short\n#####\n#@$.#\n#####\n")
    short = [[1] * 5, [1, 2, 3, 4, 1], [1] * 5]
    (level,) = generated(run, "out", "start=mine.xsb", "level=2", "formats=xsb", "keep=all", "count=1")
    assert level["start"] == short
    loaded = load_run(run.path)
    assert loaded.generate(1, start="mine.xsb", level="short")[0].start.tolist() == short
    assert loaded.generate(1, start="mine.xsb", level=2)[0].start.tolist() == short
    assert loaded.generate(1, start="out/xsb/level-1.xsb")[0].start.tolist() == level["map"]


def test_pins_with_two_players_are_refused_wherever_they_come_from(zelda_run):
    run = load_run(zelda_run.path)
    with pytest.raises(UserError, match="2 player tiles, as at row 1, column 1 and row 2, column 3"):
        run.generate(1, start=[[2, 0, 0], [0, 0, 0]], pin_tiles="player", pins=[[-1, -1, -1], [-1, -1, 2]])
    with pytest.raises(UserError, match="2 door tiles"):
        run.generate(1, pins=[[4, -1, 4]])


@pytest.mark.parametrize("problem", problems.NAMES)
def test_no_recorded_playable_level_holds_a_unique_tile_twice(problem):
    rules = make_rules(problem, "wide")
    unique = [rules.tiles.index(name) for name in rules.problem.unique_tiles]
    playable = [np.array(record["map"]) for record in records(f"stats_{problem}") if record["playable"]]
    assert all((level == tile).sum() == 1 for level in playable for tile in unique)


@pytest.mark.parametrize(("gap", "is_hopeless"), [("#", True), ("?", False)])
def test_pins_are_blamed_only_if_no_playable_level_fits_them(zelda_run, capsys, gap, is_hopeless):
    Path("pins.txt").write_text(f"@???#????\n????{gap}????\n????#???k\n")
    levels = generated(zelda_run, "out", "pins=pins.txt", "count=2")
    assert not any(level["playable"] for level in levels)
    message = capsys.readouterr().err
    assert ("no playable level" in message, "regions=2" in message) == (is_hopeless, is_hopeless)


def test_a_target_that_the_run_never_trained_on_gets_a_warning(control_run, capsys):
    run = load_run(control_run.path)
    run.generate(1, targets={"path-length": 20})
    assert not capsys.readouterr().err
    run.evaluate(1, targets={"path-length": 21})
    assert "path-length=21 is outside what the run trained on, which is 1 to 20" in capsys.readouterr().err
    wider = ("env.width=12", "wrappers.alp_gmm.box.path-length=[1,35]", "+targets.path-length=30")
    assert generated(control_run, "out", *wider, "count=1")[0]["targets"] == {"path-length": 30}
    assert "which is 1 to 20" in capsys.readouterr().err


def test_two_generators_are_compared_each_in_its_own_config(zelda_run, control_run, tmp_path):
    other = train(tmp_path / "other", "+experiment=zelda_narrow", *TINY, "seed=5")
    opponents = f"opponents=[{other.path},{control_run.path}]"
    scores = evaluated(tmp_path, f"run={zelda_run.path}", opponents, "episodes=4")["alone"]
    for run in (zelda_run, other, control_run):
        alone = load_run(run.path).evaluate(4)["return"].mean
        assert scores[f"{run.path}, without an opponent"]["return"]["mean"] == pytest.approx(alone)
