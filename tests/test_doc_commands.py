"""Runs the manual's commands in order, page by page, with tiny budgets, and checks what each leaves."""

import csv
import json
import re
import runpy
import shlex
import shutil
import zlib
from io import StringIO
from math import isfinite, prod
from pathlib import Path
from typing import NamedTuple
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import numpy as np
import onnxruntime
import pytest
import yaml
from PIL import Image

import research
from research.backends.godot.project import EXAMPLES
from research.config.values import leaves
from research.generation import control
from research.runs.directory import RunDirectory
from tests.designing.browser import design_process
from tests.harness import DEADLINE_SECONDS, ROOT, command, config, train
from tests.test_docs import PAGES

pytestmark = pytest.mark.slow

PLAYING = ("eval.max_steps=5",)
TRAINING = ("train.minutes=null", "logger=none", "eval.every=0", "eval.final_episodes=2", *PLAYING)
TINY = {
    "train": (*TRAINING, "train.steps=8", "vec.n_envs=4", "algo.n_steps=4", "algo.batch_size=8"),
    "tune": (*TRAINING, "train.steps=8", "search.trials=1", "search.pruner=none"),
    "evaluate": (*PLAYING, "episodes=2"),
    "play": (*PLAYING, "episodes=1", "fps=1000"),
    "generate": (*PLAYING, "count=2", "keep=all"),
}
# These need the reader's own game, a screen, a cluster or an account. Training's config is still checked.
OUTSIDE = re.compile(
    r"\.x86_64|Game\.sh|=Soccer|gym-pcgrl|examples/|env\.window|=slurm|YOUR_TEAM"
    r"|runs/arena human|coin_game|runs/coins|runs/sumo|sumo_game|skills=true"
)
# What the pages leave to the reader.
MY_GAME = """
import gymnasium
from stable_baselines3.common.vec_env import DummyVecEnv

def MyGame(difficulty):
    return gymnasium.make("CartPole-v1")

def MyVecEnv(difficulty, num_envs, seed):
    return DummyVecEnv([lambda: MyGame(difficulty)] * num_envs)
"""


def commands(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    lines = re.findall(r"^python -m research\.(.*)$", blocks, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def is_outside(words):
    return bool(OUTSIDE.search(" ".join(words)))


def needs_godot(page):
    arguments = {word for words in commands(page) if not is_outside(words) for word in words}
    return bool(arguments & {"+experiment=godot_arena", "+experiment=godot_courtyard", "env=godot"})


def shrunk(name, words):
    tiny = TINY.get(name, ())
    if "--help" in words:
        return words
    if any(word.startswith("resume=") for word in words):
        tiny = ("train.steps=1100",) if len(words) > 1 else ()
    elif {"+experiment=pendulum", "+experiment=swing", "algo=dqn"} & set(words):
        tiny = tuple(word for word in tiny if "n_steps" not in word)
    if name == "evaluate" and not any(word.startswith("out=") for word in words):
        tiny = (*tiny, f"out=scores-{zlib.crc32(str(words).encode())}.json")
    if name == "playtest" and any(word.startswith("run=") for word in words):
        tiny = (*PLAYING, "episodes=2", "explorer_steps=0")
    if "+experiment=level_player" in words:
        tiny = (*tiny, "env.first_levels=4")
    if "imitation=bc" in words:
        tiny = (*tiny, "imitation.epochs=2")
    replaced = {word.partition("=")[0] for word in tiny}
    kept = [word for word in words if word.partition("=")[0] not in replaced]
    # Each job of a sweep starts a process, so a list of numbers or of experiments is cut to its first.
    return [*(re.sub(r"(=[\d.]+|experiment=\w+)(,[\w.]+)+$", r"\1", word) for word in kept), *tiny]


def prepare(page, request):
    """Makes the files that the page shows, and the runs that it takes from elsewhere."""
    text = page.read_text()
    Path("my_conf").mkdir()
    Path("my_conf/my_game.py").write_text(MY_GAME)
    for name, content in re.findall(r"`(my_conf/\S+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
        Path(name).parent.mkdir(exist_ok=True)
        with Path(name).open("a") as file:
            file.write(content)
    for names in re.findall(r"-m --config-dir my_conf .*experiment=(\S+)", text):
        for name in names.split(","):  # The sweep itself is cut to the first.
            research.load_config(f"+experiment={name}", config_dir="my_conf")
    if "RUN_DIR" in text:
        shutil.copytree(request.getfixturevalue("zelda_run").path, "RUN_DIR")
    if "=my_levels" in text:
        Path("my_levels").mkdir()
        Path("my_levels/room.txt").write_text("@..k..d\n")
    if page.name == "designer.md":
        with Path("my_conf/jumper.yaml").open("a") as file:
            file.write("examples: rooms\n")
    if page.name == "export.md":
        train(Path("runs/cartpole"), "+experiment=cartpole", *TINY["train"])
    if page.name == "reports.md":
        shutil.copytree(request.getfixturevalue("zelda_run").path, "runs/gamma/0")
    if needs_godot(page):
        request.getfixturevalue("godot")
    if "env.project=path/to/game" in text:
        shutil.copytree(EXAMPLES["example:arena"], "path/to/game")
    if page.name in ("playing.md", "self-play.md"):
        train(Path("runs/duel"), "+experiment=duel_selfplay", *TINY["train"])
        shutil.copytree("runs/duel", "runs/other")
        command("export", "run=runs/duel", "target=sb3", "out=model.zip")


def check_config(words):
    """Checks the config of a training that cannot run here."""
    for path in re.findall(r"env\.(?:executable|env_path)=(\S+)", " ".join(words)):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).touch(0o755)
    for path in re.findall(r"env\.project=(\S+)", " ".join(words)):
        shutil.copytree(EXAMPLES["example:arena"], path, dirs_exist_ok=True)
    config(*(word for word in shrunk("train", words) if word != "-m"))


class Outcome(NamedTuple):
    """What a command was given, and what came of it."""

    words: list[str]
    printed: str
    written: list[Path]

    def option(self, name, default=None):
        given = (word.partition("=")[2] for word in self.words if word.startswith(f"{name}="))
        return next(given, default)

    def members(self, name):
        return list(filter(None, self.option(name, "").strip("[]").split(",")))

    def files(self, pattern):
        """The written files that match. There must be one, and each must lie where the command said."""
        found = [path for path in self.written if path.match(pattern)]
        place = self.option("out") or self.option("hydra.run.dir") or self.option("hydra.sweep.dir") or ""
        assert found
        assert all(path.is_relative_to(place) for path in found)
        return found


def check_train(outcome):
    if outcome.words == ["resume=RUN_DIR"]:
        assert "has finished" in outcome.printed
        return
    runs = [RunDirectory(path.parent) for path in outcome.files("summary.json")]
    choices = [word.count(",") + 1 for word in outcome.words if "[" not in word and "{" not in word]
    assert len(runs) == prod(choices)
    for run in runs:
        summary = run.read_summary()
        assert summary["status"] == "finished"
        assert summary["steps"] >= int(outcome.option("train.steps"))
        assert isfinite(summary["scores"]["return"]["mean"])


def check_evaluate(outcome):
    (path,) = outcome.files(outcome.option("out"))
    result = json.loads(path.read_text())
    means = [value for key, value in leaves(result) if key.endswith(".mean")]
    assert result["episodes"] == int(outcome.option("episodes"))
    assert all(Path(opponent).stem in path.read_text() for opponent in outcome.members("opponents"))
    assert outcome.members("opponents") or (means and all(map(isfinite, means)))
    assert not outcome.option("record") or Path(outcome.option("record")) in outcome.written


def check_generate(outcome):
    (records,) = outcome.files("levels.jsonl")
    maps = [np.array(json.loads(line)["map"]) for line in records.read_text().splitlines()]
    assert [level.ndim for level in maps] == [2] * int(outcome.option("count"))
    assert is_a_picture(*outcome.files("levels.png"))
    for name in outcome.members("formats"):
        assert outcome.files(f"{name}/*")


def check_play(outcome):
    assert re.search(r"Episode 1: .* with a return of -?\d", outcome.printed)
    assert not outcome.option("out") or is_a_picture(*outcome.files("*.gif"))


def check_playtest(outcome):
    assert "<h1" in outcome.files("index.html")[0].read_text(encoding="utf-8")
    if outcome.option("levels"):
        rows = outcome.files("levels.jsonl")[0].read_text().splitlines()
        assert any(json.loads(row)["playable"] is not None for row in rows)


def check_export(outcome):
    (path,) = outcome.files(outcome.option("out"))
    if path.suffix == ".onnx":
        assert onnxruntime.InferenceSession(path).get_outputs()
    else:
        entry_points = {
            "gdscript": "func act(",
            "gdscript_generator": "func generate(",
            "csharp": "void Act(",
        }
        assert entry_points[outcome.option("target")] in path.read_text(encoding="utf-8")


def check_convert(outcome):
    (path,) = outcome.files("my_conf/experiment/*.yaml")
    assert yaml.safe_load(path.read_text())["algo"]["learning_rate"]


def check_check(outcome):
    """A fault would have ended it with an exit code."""
    assert re.search(r"No faults found|playable", outcome.printed, re.IGNORECASE)


def check_report(outcome):
    (results,) = outcome.files("results.csv")
    assert list(csv.DictReader(results.read_text().splitlines()))
    assert "<table" in outcome.files("*.html")[0].read_text()


def check_sync(outcome):
    assert "0 of 1 run(s)" in outcome.printed
    assert not outcome.written


def check_tune(outcome):
    assert [RunDirectory(path.parent).read_summary()["status"] for path in outcome.files("summary.json")] == [
        "finished"
    ]
    assert outcome.files("experiment/*.yaml")


CHECKS = {
    "check": check_check,
    "convert": check_convert,
    "evaluate": check_evaluate,
    "export": check_export,
    "generate": check_generate,
    "play": check_play,
    "playtest": check_playtest,
    "report": check_report,
    "sync": check_sync,
    "train": check_train,
    "tune": check_tune,
}


def is_a_picture(path):
    with Image.open(path) as picture:
        return np.ptp(np.asarray(picture.convert("L"))) > 0


def run_and_check(name, words, capsys):
    def versions():
        return {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()}

    before = versions()
    capsys.readouterr()
    command(name, *words)
    written = [path for path, version in versions().items() if version != before.get(path)]
    outcome = Outcome(words, capsys.readouterr().out, written)
    if "--help" in words:
        assert f"research.{name}" in outcome.printed
    else:
        CHECKS[name](outcome)


def serve_and_check(words):
    """The page's behaviour has its tests in a browser. This asks only whether the command serves it."""
    given = [word for word in words if not word.startswith("open=")]
    client = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    with design_process(*given) as (_, address), client.open(address, timeout=DEADLINE_SECONDS) as page:
        assert b"<canvas" in page.read()


def case_of(page):
    marks = [pytest.mark.external] if needs_godot(page) else []
    return pytest.param(page, id=page.relative_to(ROOT).as_posix(), marks=marks)


@pytest.mark.parametrize("page", [case_of(page) for page in PAGES if commands(page)])
def test_the_commands_of_a_page_run(page, request, capsys, monkeypatch):
    monkeypatch.setattr(control, "MAX_STEP", 5)
    monkeypatch.setattr("sys.stdin", StringIO("1\n" * 100))
    prepare(page, request)
    tested = [(name, words) for name, *words in commands(page) if name == "train" or not is_outside(words)]
    assert tested, "None of this page's commands can be tested."
    for name, words in tested:
        if is_outside(words):
            check_config(words)
        elif name == "design":
            serve_and_check(words)
        else:
            run_and_check(name, shrunk(name, words), capsys)


def test_the_python_on_its_page_runs(monkeypatch):
    load_config = research.load_config
    tiny = (*TINY["train"], "vec.n_envs=64")
    monkeypatch.setattr(research, "load_config", lambda *overrides: load_config(*tiny, *overrides))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    Path("page.py").write_text("".join(blocks))
    names = runpy.run_path("page.py")
    assert names["action"] in (0, 1)
    assert [level.map[0, 0] for level in names["levels"]] == [1] * 4
    assert len(names["observations"]) == 64
