"""Records runs for `stored/`, and what this code makes of them: python -m tests.runs.record_stored NAMES

Run it once for each format, at the commit that is released, for the runs whose stored state has changed.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from research.config.values import leaves
from research.exporting.graph import open_session
from research.runs.directory import RunDirectory
from research.runs.migration import FORMAT
from tests.harness import ROOT, command, evaluated, rows, train, weights

STORED = Path(__file__).with_name("stored")
STEPS, RESUMED_STEPS = 128, 256

COMMON = ("device=cpu", "vec.n_envs=4", f"train.steps={STEPS}", "train.log_every=1", "eval.max_steps=12")
COMMON += ("eval.final_episodes=4", "eval.deterministic=true", "algo.learning_rate=0.01")
PPO = ("algo.n_steps=8", "algo.batch_size=16", "algo.n_epochs=1")
REPLAY = ("algo.learning_starts=32", "algo.buffer_size=96", "algo.batch_size=8", "policy.net_arch=[4]")
MAZE = ("env.width=5", "env.height=5", "env.change_percentage=1.0")
CONTROL = ("wrappers.conditional_reward.controls=[path-length]", "wrappers.max_step.steps=3", *MAZE)
RUNS = {
    "cnn": (
        *(*MAZE, *PPO, "wrappers=[crop,one_hot,frame_stack]", "wrappers.crop.size=5", "policy=cnn"),
        *("policy.filters=[2]", "policy.strides=[1]", "policy.features=4"),
    ),
    "fully_conv": (
        *(*MAZE, "env.representation=wide", "wrappers=[one_hot]", "algo=a2c", "algo.n_steps=8"),
        *("policy=fully_conv", "policy.filters=[2]", "policy.value_strides=[1]", "policy.value_filters=2"),
    ),
    "per_cell": ("+experiment=binary_wide", *MAZE, *PPO, "policy.net_arch=[4]", "policy.value_units=4"),
    "nca": (
        *("+experiment=binary_cellular", *MAZE, *PPO),
        *("policy.filters=[2]", "policy.features=4", "policy.inertia=0.1"),
    ),
    "taught": (
        *(*CONTROL, *PPO, "policy.net_arch=[4]"),
        "wrappers=[level_features,max_step,conditional_reward,alp_gmm,elite_bootstrap,normalize]",
        *("wrappers.alp_gmm.refit_every=30", "wrappers.alp_gmm.refit_steps=0"),
        *("wrappers.elite_bootstrap.ordinary=6", "wrappers.elite_bootstrap.elite=2"),
    ),
    "recurrent": (
        *(*CONTROL, *PPO, "policy.net_arch=[4]", "algo=recurrent_ppo", "algo.lstm_size=2", "vec=dummy"),
        "wrappers=[level_features,max_step,conditional_reward,uniform_targets]",
    ),
    "dqn": (*MAZE, *REPLAY, "algo=dqn", "wrappers=[crop,one_hot,budget_mix]", "wrappers.crop.size=3"),
    "sac": (
        *("env=gymnasium", "env.id=Pendulum-v1", *REPLAY, "algo=sac", "wrappers=[normalize,max_step]"),
        "wrappers.max_step.steps=10",
    ),
    "own_parts": (
        *("env=gymnasium", "~env.name", "~env.id", "~env.kwargs", "+env._target_=stored_parts.Dial"),
        *(*PPO, "policy.net_arch=[4]", "wrappers=[normalize]"),
        "+wrappers.by_class._target_=stored_parts.GrowingBonus",
        "+wrappers.by_function._target_=stored_parts.growing_bonus",
    ),
    "self_play": (
        *("env=simulator", "env._target_=sims.Nim", "algo=maskable_ppo", *PPO, "policy.net_arch=[4]"),
        *("versus.opponents=[current,pool,random]", "versus.pool_every=64"),
        "wrappers=[normalize,frame_stack]",
    ),
    "pinned": ("+experiment=zelda_varied", *MAZE, *PPO, "policy.net_arch=[4]", "env.layout=rooms"),
    "memory": ("env=gymnasium", "env.id=CartPole-v1", *PPO, "policy.net_arch=[4]", "policy.memory=2"),
    "several_learners": (
        *("env=pettingzoo", "env._target_=riddles.Signal", "env.train=all", *PPO, "policy.net_arch=[4]"),
    ),
    "imitating": (
        *("env=gymnasium", "env.id=CartPole-v1", *PPO, "policy.net_arch=[4]", "imitation=bc"),
        *("imitation.demos=random.episodes", "imitation.epochs=1"),
    ),
    "duel": ("+experiment=duel_selfplay", *PPO, "policy.net_arch=[4]", "versus.pool_every=64"),
    "arena": ("+experiment=godot_arena", *PPO, "policy.net_arch=[4]", "env.instances=1"),
    "lessons": (
        *("env=gymnasium", "env.id=CartPole-v1", *PPO, "policy.net_arch=[4]", "wrappers=[lessons]"),
        "wrappers.lessons.stages=[{parameters:{high:0.01},score:steps,reach:64},{parameters:{high:[0.01,0.1]}}]",
        *("imitation=gail", "imitation.demos=random.episodes", "imitation.net_arch=[4]"),
    ),
    "game_file": (*("+experiment=my_game", "env.problem=game/game.yaml", *PPO, "policy.net_arch=[4]"),),
    "mixture": (
        *(*CONTROL, *PPO, "policy.net_arch=[4]", "wrappers.own_levels.folder=levels"),
        "wrappers=[level_features,max_step,conditional_reward,pocket_cost,own_levels,alp_gmm]",
        *("wrappers.alp_gmm.refit_every=10", "wrappers.alp_gmm.refit_steps=0"),
    ),
}


def consent(run):
    """Only the runs that name code of their own need it. They use their copies, where they have any."""
    names_code = "_target_" in (run.path / "config.yaml").read_text()
    return ["trust_run=true", "code=run"] if names_code else []


def scores(run, checkpoint):
    options = (f"checkpoint={checkpoint}", "episodes=6", "baseline=false", "grid=false", *consent(run))
    result = evaluated(Path(), f"run={run.path}", *options)
    if "kinds" in result:
        result = next(iter(result["kinds"].values()))
    return {name: score["mean"] for name, score in result["policy"].items()}


def exported_actions(run):
    """What the ONNX export does on fixed inputs."""
    kind = [f"kind={kind}" for kind in run.read_spaces() if kind][:1]
    command(
        "export",
        f"run={run.path}",
        "out=policy.onnx",
        "overwrite=true",
        "deterministic=true",
        *kind,
        *consent(run),
    )
    session, generator = open_session(Path("policy.onnx").read_bytes()), np.random.default_rng(0)
    dtypes = {
        "tensor(float)": np.float32,
        "tensor(uint8)": np.uint8,
        "tensor(bool)": bool,
        "tensor(int64)": int,
    }
    inputs = {
        entry.name: (generator.random((8, *entry.shape[1:])) < 0.6).astype(dtypes[entry.type])
        for entry in session.get_inputs()
    }
    return session.run(["action"], inputs)[0].ravel().tolist()


def resumed(run):
    """The size of each layer's weights after further training, and the last row of metrics."""
    command("train", f"resume={run.path}", f"train.steps={RESUMED_STEPS}", *consent(run))
    sizes = [float(np.abs(layer).sum()) for _, layer in leaves(weights(run))]
    last_row = {name: value for name, value in rows(run)[-1].items() if not name.startswith("time/")}
    return {"weights": sizes, "last_row": last_row}


def store(name, home):
    """As if it came from another machine."""
    run = train(Path(name), *COMMON, *RUNS[name])
    run.checkpoints.newest_first()[-1].unlink()  # That of step 0.
    shutil.copytree(run.path, home / name, ignore=shutil.ignore_patterns(".*", "media", "tests", "signature"))
    for file in (home / name / "config.yaml", home / name / "summary.json"):
        file.write_text(file.read_text().replace(str(Path.cwd()), "/recorded").replace(str(ROOT), "/project"))


def record(name, home):
    if not (home / name).exists():
        store(name, home)
    copy = RunDirectory(shutil.copytree(home / name, f"copy-of-{name}"))
    played = {checkpoint: scores(copy, checkpoint) for checkpoint in ("latest", "best")}
    return {**played, "export": exported_actions(copy), **resumed(copy)}


if __name__ == "__main__":
    sys.path += [str(STORED / "modules"), str(STORED.parents[1] / "user_conf")]
    home = STORED / f"format-{FORMAT}"
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        shutil.copytree(STORED / "levels", "levels")
        shutil.copytree(STORED / "game", "game")
        train(Path("recorded"), *COMMON, *RUNS["memory"])
        command("evaluate", "run=recorded", "player=random", "episodes=4", "record=random.episodes")
        home.mkdir(exist_ok=True)
        shutil.copy("random.episodes", home)
        names = sorted({*sys.argv[1:], *(path.parent.name for path in home.glob("*/config.yaml"))})
        lines = [f"{json.dumps(name)}: {json.dumps(record(name, home))}" for name in names]
    (home / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
