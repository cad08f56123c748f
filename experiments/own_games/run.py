"""Trains generators for four game files, and scores search alone, the policy alone and both."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from experiments.generators.training import QUIET, cpu_time
from experiments.own_games import measures
from experiments.own_games.games import Game, all_games, write_game
from experiments.own_games.judges import Judge, corpus_judge, plain_judge
from experiments.trials import parser_for
from research import Run, load_config, load_run, run_experiment
from research.config.overrides import quoted
from research.core.rows import Array
from research.pcgrl.rules import Rules, make_rules
from research.pcgrl.style.search import searched_levels

LEVELS = 100
# Tuning used none of these.
SEEDS = (211, 212, 213)
STEPS = 3072
BOTH = ("+experiment=my_game",)
# The preset for zelda, with rollouts that suit a training of under a minute.
POLICY_ALONE = (
    "+experiment=zelda_narrow",
    "wrappers=[level_features,normalize]",
    "env.change_percentage=1.0",
    "vec.n_envs=128",
    "algo.batch_size=512",
)
PILOT_STEPS = 200_000
# A generator by repairs gets so many attempts for each level.
ATTEMPTS_PER_LEVEL = 5
Row = dict[str, Any]
# A level, and whether the generator says that it meets the goals.
Made = tuple[Array, bool]


@dataclass
class Trial:
    name: str
    game: Game
    judge: Judge
    out: Path

    @cached_property
    def file(self) -> Path:
        path = self.out / f"{self.name}.yaml"
        write_game(self.game, path)
        return path

    @cached_property
    def rules(self) -> Rules:
        return make_rules(str(self.file), "repair")

    def train(
        self, method: str, seed: int, arguments: Sequence[str], steps: float | None
    ) -> tuple[Run, float]:
        """The run and its CPU-seconds. Without `steps`, it takes the preset's five minutes and threads."""
        budget = (*QUIET, f"train.steps={steps:.0f}", "train.minutes=null") if steps else ("logger=none",)
        config = load_config(*arguments, *budget, f"env.problem={quoted(self.file)}", f"seed={seed}")
        with cpu_time() as taken:
            run = run_experiment(config, self.out / self.name / f"{method}-{seed}")
        return run, taken.seconds

    def both(self, seed: int, steps: int | None) -> Row:
        method = "both" if steps else "both, five minutes"
        run, training = self.train(method.replace(",", ""), seed, BOTH, steps)
        with cpu_time() as taken:
            levels = run.generate(LEVELS, seed=seed)
        made = [(level.map, level.success) for level in levels]
        return self._row(method, seed, made, levels.attempts, taken.seconds, run, training)

    def search_alone(self, seed: int) -> Row:
        made: list[Made] = []
        attempts = 0
        with cpu_time() as taken:
            for level, _, success in islice(searched_levels(self.rules, seed), ATTEMPTS_PER_LEVEL * LEVELS):
                attempts += 1
                made += [(level, True)] * success
                if len(made) == LEVELS:
                    break
        return self._row("search alone", seed, made, attempts, taken.seconds)

    def policy_alone(self, seed: int, both: Row, pilot: tuple[float, float]) -> Row:
        """Scores a policy with the steps that fit into `both`'s time, by a `pilot`'s steps and seconds."""
        rate = pilot[0] / pilot[1]
        run, training = self.train("policy alone", seed, POLICY_ALONE, rate * both["training cpu seconds"])
        seconds = both["cpu seconds a level"]
        steps = rate * seconds
        # Playing is quicker than training, so a first round only tells how many steps fit.
        for _ in range(2):
            limited = load_run(run.path, changes={"eval.max_steps": round(steps)})
            with cpu_time() as taken:
                levels = limited.generate(LEVELS, seed=seed)
            steps *= seconds * LEVELS / taken.seconds
        made = [(level.map, level.success) for level in levels]
        return self._row("policy alone", seed, made, levels.attempts, taken.seconds, run, training)

    def _row(
        self,
        method: str,
        seed: int,
        made: list[Made],
        attempts: int,
        seconds: float,
        run: Run | None = None,
        training: float = 0,
    ) -> Row:
        examples = [Path(path).read_text().split() for path in self.game["examples"]]
        signs = [tile["sign"] for tile in self.game["tiles"].values()]
        levels = [["".join(signs[tile] for tile in row) for row in level] for level, _ in made]
        passes = [
            self.judge(rows, self.rules.problem.solution(level))
            for rows, (level, _) in zip(levels, made, strict=True)
        ]
        old, new = ([measures.terrain_of(self.game, rows) for rows in some] for some in (examples, levels))
        return {
            "game": self.name,
            "method": method,
            "seed": seed,
            "training steps": run.summary["steps"] if run else 0,
            "training cpu seconds": round(training),
            "attempts": attempts,
            "playable": sum(passes),
            "playable and meeting the goals": sum(
                passed and success for passed, (_, success) in zip(passes, made, strict=True)
            ),
            "style distance": round(measures.style_distance(old, new), 3),
            "novelty from the examples": round(measures.novelty(new, old), 3),
            "novelty from each other": round(measures.novelty(new, new), 3),
            "novelty of the examples": round(measures.novelty(old, old), 3),
            "cpu seconds a level": round(seconds / LEVELS, 3),
        }


def rows_of(trials: Sequence[Trial], seeds: Sequence[int]) -> Iterator[Row]:
    trials[0].train("compiling", 0, BOTH, 1)[0].generate(2)
    trials[0].train("compiling cells", 0, POLICY_ALONE, 1)
    both = {}
    for seed in seeds:
        for trial in trials:
            both[trial.name, seed] = trial.both(seed, STEPS)
            yield both[trial.name, seed]
            yield trial.search_alone(seed)
    for seed in seeds:
        for trial in trials:
            seconds = trial.train("pilot", seed, POLICY_ALONE, PILOT_STEPS)[1]
            yield trial.policy_alone(seed, both[trial.name, seed], (PILOT_STEPS, seconds))
    yield trials[-1].both(seeds[0], None)


def main() -> None:
    parser = parser_for(__doc__, "runs/own_games")
    parser.set_defaults(seeds=SEEDS)
    parser.add_argument("corpus", type=Path, help="a checkout of the Video Game Level Corpus")
    parser.add_argument("rooms", type=Path, help="the folder of the platformer's five rooms")
    options = parser.parse_args()
    if options.out.exists():
        parser.error(f"{options.out} exists, and its runs would not be timed. Name another --out.")
    options.out.mkdir(parents=True)
    trials = [
        Trial(
            name,
            game,
            corpus_judge(game, options.corpus) if name == "mario" else plain_judge(game),
            options.out.absolute(),
        )
        for name, game in all_games(options.corpus, options.rooms).items()
        if name in (options.only or [name])
    ]
    with (options.out / "results.csv").open("w", newline="", buffering=1) as file:
        table = csv.writer(file, lineterminator="\n")
        for number, row in enumerate(rows_of(trials, options.seeds)):
            table.writerows([row.values()] if number else [row.keys(), row.values()])


if __name__ == "__main__":
    main()
