"""The flags of `research.train` that answer a question and train nothing. Hydra serves all but --help."""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Iterator, Sequence

from hydra.core.utils import env_override
from omegaconf import OmegaConf

from research.config.cleanup import chosen_parts, require_known_keys
from research.config.compose import composed
from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, Folders, built_in_names
from research.config.hydra_private import get_args_parser, isolated_hydra, within_limit
from research.config.overrides import for_hydra, quoted, search_path_overrides
from research.core.errors import UserError

_USAGE = """\
usage: python -m research.train [+experiment=NAME] [KEY=VALUE ...] [--config-dir DIR] [--config-name NAME]

Trains a policy. -m seed=0,1,2 sweeps, --cfg job prints the config, and --hydra-help lists the other flags.
"""
# Hydra's script completes `python FILE.py` only.
_COMPLETION_SCRIPTS = {
    "install=bash": """\
_research_train() {
    [[ $COMP_LINE == *" -m research.train "* ]] || return
    COMPREPLY=($(COMP_LINE=${COMP_LINE:0:COMP_POINT} "$1" -m research.train -sc query=bash 2> /dev/null))
}
COMP_WORDBREAKS=${COMP_WORDBREAKS//=}
complete -o nospace -o default -F _research_train python python3""",
    "uninstall=bash": "complete -r python python3",
}


def read_flags(arguments: Sequence[str] | None = None) -> Namespace:
    """Parses the command line as `hydra.main` does."""
    flags = get_args_parser().parse_intermixed_args(arguments)
    if flags.config_path or flags.experimental_rerun:
        raise UserError("Use --config-dir for --config-path, and resume=RUN for --experimental-rerun.")
    if (flags.resolve or flags.package) and not flags.cfg:
        raise UserError("--resolve and --package have no effect alone. Add --cfg job.")
    return flags


def is_question(flags: Namespace) -> bool:
    return bool(flags.help or flags.hydra_help or flags.cfg or flags.info or flags.shell_completion)


def answer(flags: Namespace, folders: Folders) -> None:
    """Prints what the flags ask for."""
    if flags.help:
        print(_USAGE, *_help_lines(flags.overrides, folders), sep="\n")
    elif flags.shell_completion:
        _complete(" ".join(flags.overrides))
    else:
        _show(flags, folders)


def _show(flags: Namespace, folders: Folders) -> None:
    placing = []
    if flags.resolve:
        with composed(flags.overrides, folders) as job:
            placing.append(f"hydra.runtime.output_dir={quoted(job.place_alone())}")
    with isolated_hydra(folders, search_path_overrides(flags.overrides)) as (hydra, folders), within_limit():
        lines = [*for_hydra(flags.overrides, folders), *placing]
        if flags.cfg:
            hydra.show_cfg(folders.primary, lines, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            hydra.show_info(flags.info, folders.primary, lines)
        else:
            hydra.hydra_help(folders.primary, get_args_parser(), Namespace(overrides=[]))


def _complete(request: str) -> None:
    if request in _COMPLETION_SCRIPTS:
        print(_COMPLETION_SCRIPTS[request])
        return
    if request != "query=bash":
        raise UserError(
            'Tab completion is for bash. Run: eval "$(python -m research.train -sc install=bash)"'
        )
    line = re.sub(r"^.*?\btrain(\.py)?(\s|$)", "", os.environ.get("COMP_LINE", ""))
    finished, _, word = line.rpartition(" ")
    flags = read_flags(shlex.split(finished))
    folders = Folders.at(flags.config_dir, flags.config_name)
    with isolated_hydra(folders, search_path_overrides(flags.overrides)) as (hydra, folders), within_limit():
        # Hydra splits the line at every space.
        lines = [line for line in for_hydra(flags.overrides, folders) if " " not in line]
        with env_override({"COMP_LINE": " ".join(["train", *lines, word])}):
            hydra.shell_completion(folders.primary, [request])


def _help_lines(overrides: Sequence[str], folders: Folders) -> Iterator[str]:
    # A run reaches its first check without pydantic.
    from research.config.commands import option_line, option_lines
    from research.config.schemas import SCHEMAS, SECTIONS, schema_of
    from research.config.schemas.run import RunOptions

    with composed(overrides, folders) as job:
        if OmegaConf.is_dict(job.cfg.get("env")) and OmegaConf.is_missing(job.cfg.env, "_target_"):
            job.cfg.env._target_ = "MODULE.CLASS"
        job.place_alone()
        values = job.values()
    require_known_keys(values)
    yield "experiments (+experiment=NAME):"
    for name, path in job.folders.choices("experiment").items():
        # Its first comment says what it is.
        summary = re.search(r"^#[ \t]*([^@\s].*)", path.read_text("utf-8-sig", "replace"), re.MULTILINE)
        yield f"  {name:<24}  {summary[1] if summary else ''}"
    yield "\ngroups (GROUP=NAME; wrappers, callbacks and logger take a list, as in wrappers=[crop,one_hot]):"
    for group in (*SINGLE_GROUPS, *LIST_GROUPS):
        yield f"  {group:<10}  {', '.join(job.folders.choices(group))}"
    yield "\noptions of this config (KEY=VALUE):"
    yield from option_lines(RunOptions, values)
    for name, schema in SECTIONS.items():
        yield from option_lines(
            schema, values[name] if isinstance(values.get(name), dict) else {}, f"{name}."
        )
    for group, where, node in chosen_parts(values):
        # The schemas of backends and wrappers lie beside their code, which takes as long again to import.
        if node.get("name") in built_in_names(group) and (overrides or group in SCHEMAS):
            yield from option_lines(schema_of(group, node["name"]), node, f"{where}.")
        else:
            yield from (option_line(f"{where}.{key}", value) for key, value in node.items() if key != "name")
    if not overrides:
        yield "\nAdd +experiment=NAME or env=NAME to have the options of env and wrappers described too."
