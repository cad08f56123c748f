"""Learning from recordings and in lessons. See README.md in this folder."""

import shutil
import subprocess
from functools import partial
from pathlib import Path

from experiments.trials import DEADLINE_SECONDS, Case, call, parser_for, run_cases
from research.backends.godot.project import find_godot
from research.config.overrides import quoted

HERE = Path(__file__).parent
CONFIGS = HERE / "conf"
RECORDED_EPISODES = 30


def record_thief(project: Path, seed: int, folder: Path) -> list[str]:
    """Records the vault's scripted player with the addon's recorder, at every tick."""
    demos = folder.resolve() / "scripted.json"
    godot = [str(find_godot(None)), "--headless", "--path", str(project)]
    for words in (["--import"], ["--fixed-fps", "60", f"--env_seed={seed}", f"--record={demos}"]):
        subprocess.run([*godot, *words], capture_output=True, check=True, timeout=DEADLINE_SECONDS)
    return ["imitation=bc", f"imitation.demos={quoted(demos)}", "imitation.action_repeat=1"]


def record_script(experiment: str, script: str, seed: int, folder: Path) -> list[str]:
    """Records a scripted player, and leaves its scores in scripted.json."""
    blank = quoted(folder / "blank")
    demos = folder / "scripted.episodes"
    if not demos.exists():
        briefly = ("imitation=none", "train.steps=1", "eval.final_episodes=0", "logger=none")
        call(
            "train",
            f"--config-dir={CONFIGS}",
            f"+experiment={experiment}",
            *briefly,
            f"hydra.run.dir={blank}",
        )
        player = f"player=experiments.imitation.stand_ins.{script}"
        # Other start states than those on which the policy is scored.
        playing = (f"run={blank}", player, f"seed={1000 + seed}", f"episodes={RECORDED_EPISODES}")
        call("evaluate", *playing, f"record={quoted(demos)}", f"out={quoted(folder / 'scripted.json')}")
    return [f"imitation.demos={quoted(demos)}"]


def cases_with(project: Path, hallway: Path) -> dict[str, Case]:
    game = f"env.project={quoted(project)}"
    briefly = (game, "train.minutes=1")
    vault = partial(Case, score="success", episodes=300)
    cloning = ("env=hallway", "imitation=bc", f"imitation.demos={quoted(hallway)}", "train.steps=0")
    return {
        "vault_plain": vault(("+experiment=vault", game)),
        "vault_cloned": vault(("+experiment=vault", *briefly), prepare=partial(record_thief, project)),
        "vault_lessons": vault(("+experiment=vault_lessons", *briefly)),
        "gail_pendulum": Case(
            ("+experiment=gail_pendulum",),
            episodes=300,
            prepare=partial(record_script, "gail_pendulum", "swing_up"),
        ),
        "gail_cartpole": Case(
            ("+experiment=gail_cartpole",),
            episodes=100,
            prepare=partial(record_script, "gail_cartpole", "balance"),
        ),
        "hallway": Case(cloning, score="accuracy", episodes=0),
    }


def main() -> None:
    parser = parser_for(__doc__, "runs/imitation")
    parser.add_argument("addons", type=Path, help="the folder addons of godot_rl_agents_plugin")
    parser.add_argument("hallway", type=Path, help="ML-Agents' ExpertHallway.demo")
    options = parser.parse_args()
    project = options.out.resolve() / "vault"
    shutil.copytree(HERE / "vault", project, dirs_exist_ok=True)
    shutil.copytree(options.addons, project / "addons", dirs_exist_ok=True)
    run_cases(cases_with(project, options.hallway), CONFIGS, options)


if __name__ == "__main__":
    main()
