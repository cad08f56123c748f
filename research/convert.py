"""python -m research.convert file=TRAINER.yaml [name=ENTRY] [out=my_conf/experiment/NAME.yaml]"""

from pathlib import Path

import oslex

from research.config.commands import read_command
from research.config.folders import Folders
from research.config.schemas.commands import ConvertOptions
from research.core.errors import UserError, reported_briefly
from research.migrating.files import account_of, converted, experiment_text
from research.system.files import user_path, write_text

__all__: list[str] = []


def main() -> None:
    description = "Turns an ML-Agents trainer config, or an RL Zoo entry, into an experiment file."
    command = read_command("convert", description, ConvertOptions)
    experiment = converted(command)
    out = user_path(command.out) if command.out else Path("my_conf", "experiment", f"{experiment.name}.yaml")
    if out.suffix != ".yaml":
        raise UserError(f"out={out} should end in .yaml, as in my_conf/experiment/NAME.yaml.")
    if out.stem in Folders().choices("experiment"):
        raise UserError(f"{out.stem} is a built-in experiment. Give out= another name.")
    if out.exists():
        raise UserError(f"{out} exists. Name a new file in out=.")
    out.parent.mkdir(parents=True, exist_ok=True)
    write_text(out, experiment_text(experiment, user_path(command.file).name))
    print(*account_of(experiment), f"Wrote {out}", sep="\n")
    if out.parent.name == "experiment":
        arguments = ["--config-dir", str(out.parents[1]), f"+experiment={out.stem}"]
        print(f"To train:\n  python -m research.train {oslex.join(arguments)}")
    else:
        print("To train, move it into the folder experiment of your --config-dir.")


if __name__ == "__main__":
    with reported_briefly():
        main()
