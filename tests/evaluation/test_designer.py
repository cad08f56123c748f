import json
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from research.evaluation.episodes import Episodes
from research.evaluation.levels.control import START_MAPS, grid_axes, score_grid
from research.evaluation.levels.diversity import diversity
from research.pcgrl import level_stats, problems
from research.pcgrl.level_files import read_level
from research.pcgrl.rules import make_rules
from research.traits import Traits
from tests.harness import command, generated, refusal, train
from tests.reference import records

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
    levels = generated(zelda_run, "out", *arguments, "formats=[text,CSV,tiled]", "count=10")
    maps = np.array([level["map"] for level in levels])
    assert all(level["start"] == [[2, 0, 0, 0, 3], [0, 1, 1, 1, 0], [0, 0, 0, 0, 4]] for level in levels)
    assert (maps[:, 1, 1:4] == 1).all()
    assert (maps[:, [0, 2], 4] == [3, 4]).all()
    assert (maps[:, 0, 0] != 2).any()
    tiles = make_rules("zelda", "wide").tiles
    for name in ("text/level-10.txt", "csv/level-10.csv", "tiled/level-10.tmj"):
        assert np.array_equal(read_level(Path("out", name), tiles), maps[9])
    assert Image.open("out/tiled/tiles.png").size == (8 * 32, 32)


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


@pytest.mark.parametrize("problem", problems.NAMES)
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
        ("formats=[png]", "'text', 'csv' or 'tiled'"),
    ],
)
def test_bad_input(control_run, capsys, arguments, expected):
    Path("maze.txt").write_text("..#\n...\n")
    assert expected in refusal(capsys, "generate", f"run={control_run.path}", "out=out", *arguments.split())
    assert not Path("out").exists()


def test_a_run_without_controls_refuses_targets(zelda_run, capsys):
    assert "follows none" in refusal(capsys, "generate", f"run={zelda_run.path}", "+targets.path-length=20")
