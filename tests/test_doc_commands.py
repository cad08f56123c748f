"""Runs the manual's commands in order, page by page, with tiny budgets."""

import re
import runpy
import shlex
import shutil
from io import StringIO
from pathlib import Path

import pytest

import research
from research.backends.godot.project import EXAMPLES
from research.generation import control
from tests.harness import ROOT, command, config, train
from tests.test_docs import PAGES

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
    r"|runs/arena human|coin_game|runs/coins"
)
# What the pages leave to the reader.
MY_GAME = """
import gymnasium
from stable_baselines3.common.vec_env import DummyVecEnv

def MyGame(difficulty):
    return gymnasium.make("CartPole-v1")

def MyVecEnv(difficulty):
    return DummyVecEnv([lambda: MyGame(difficulty)])
"""


def commands(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    lines = re.findall(r"^python -m research\.(.*)$", blocks, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def shrunk(name, words):
    tiny = TINY.get(name, ())
    if "--help" in words:
        return words
    if any(word.startswith("resume=") for word in words):
        tiny = ("train.steps=1100",) if len(words) > 1 else ()
    elif {"+experiment=pendulum", "+experiment=swing", "algo=dqn"} & set(words):
        tiny = tuple(word for word in tiny if "n_steps" not in word)
    if "imitation=bc" in words:
        tiny = (*tiny, "imitation.epochs=2")
    replaced = {word.partition("=")[0] for word in tiny}
    kept = [word for word in words if word.partition("=")[0] not in replaced]
    # Each job of a sweep starts a process, so a list of numbers is cut to its first.
    return [*(re.sub(r"=([\d.]+)(,[\d.]+)+$", r"=\1", word) for word in kept), *tiny]


def prepare(page, request):
    """Makes the files that the page shows, and the runs that it takes from elsewhere."""
    text = page.read_text()
    Path("my_conf").mkdir()
    Path("my_conf/my_game.py").write_text(MY_GAME)
    for name, content in re.findall(r"`(my_conf/\S+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
        Path(name).parent.mkdir(exist_ok=True)
        with Path(name).open("a") as file:
            file.write(content)
    if "RUN_DIR" in text:
        shutil.copytree(request.getfixturevalue("zelda_run").path, "RUN_DIR")
    if "folder=my_levels" in text:
        Path("my_levels").mkdir()
        Path("my_levels/room.txt").write_text("@..k..d\n")
    if page.name == "export.md":
        train(Path("runs/cartpole"), "+experiment=cartpole", *TINY["train"])
    if page.name == "reports.md":
        shutil.copytree(request.getfixturevalue("zelda_run").path, "runs/gamma/0")
    if "+experiment=godot_arena" in text:
        request.getfixturevalue("godot")
    if "env.project=path/to/game" in text:
        request.getfixturevalue("godot")
        shutil.copytree(EXAMPLES["example:arena"], "path/to/game")
    if page.name in ("playing.md", "self-play.md"):
        train(Path("runs/duel"), "+experiment=duel_selfplay", *TINY["train"])
        shutil.copytree("runs/duel", "runs/other")
        command("export", "run=runs/duel", "target=sb3", "out=model.zip")


def check_only(name, words):
    for path in re.findall(r"env\.(?:executable|env_path)=(\S+)", " ".join(words)):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).touch(0o755)
    for path in re.findall(r"env\.project=(\S+)", " ".join(words)):
        shutil.copytree(EXAMPLES["example:arena"], path, dirs_exist_ok=True)
    if name == "train":
        config(*(word for word in shrunk(name, words) if word != "-m"))


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: str(page.relative_to(ROOT)))
def test_the_commands_of_a_page_run(page, request, capsys, monkeypatch):
    monkeypatch.setattr(control, "MAX_STEP", 5)
    monkeypatch.setattr("sys.stdin", StringIO("1\n"))
    prepare(page, request)
    for name, *words in commands(page):
        if name == "design" or OUTSIDE.search(" ".join(words)):
            check_only(name, words)
            continue
        capsys.readouterr()
        command(name, *shrunk(name, words))
        assert capsys.readouterr().out
        for path in re.findall(r"(?:\bout|\.dir)=(\S+)", " ".join(words)):
            assert Path(path).is_file() or any(Path(path).iterdir())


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
