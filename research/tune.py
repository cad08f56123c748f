"""Searches hyperparameters: python -m research.tune +experiment=NAME +search=NAME [overrides]"""

from research.config.commands import composing_parser, option_lines
from research.config.folders import Folders
from research.core.errors import reported_briefly
from research.sweeps.search import run_search
from research.sweeps.space import DEFAULTS, Search

__all__: list[str] = []


def main() -> None:
    searches = f"searches (+search=NAME): {', '.join(Folders().choices('search'))}\n"
    options = [
        searches,
        "options, beside those of research.train:",
        *option_lines(Search, DEFAULTS, "search."),
    ]
    arguments = composing_parser(
        "tune", "Searches hyperparameters with Optuna.", options
    ).parse_intermixed_args()
    run_search(arguments.overrides, Folders.at(arguments.config_dir, arguments.config_name))


if __name__ == "__main__":
    with reported_briefly():
        main()
