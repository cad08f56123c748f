"""What PCGRL adds to evaluation: variety, the hill-climber, sheets of levels, and grids of targets."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from math import nan

from research.config.parse import Config
from research.config.schemas.commands import StartRequest
from research.core.contract import Drawing
from research.core.traits import Traits
from research.generation.control import grid_config, grid_table, score_grid
from research.generation.files import save_level_sheet
from research.generation.level import levels_of
from research.generation.sketch import Sketch
from research.generation.variety import Distances, count_unique, diversity
from research.pcgrl.greedy import HillClimber, can_climb, climbs_quickly
from research.pcgrl.representations import Repairs
from research.pcgrl.rules import Rules
from research.pcgrl.targets import StaticTargets
from research.playing.assessor import Assessor, Baseline, Play, Starts, Study
from research.playing.episodes import Episodes
from research.playing.scores import Score

SHEET_LEVELS = 16
# The more levels, the smaller the share that is unique. So that is always taken of this many.
UNIQUE_AMONG = 100
PLOTTED_LEVELS = 2000
GREEDY_REMARK = "greedy is a hill-climber. It tries each edit before it chooses, which the policy cannot."


class LevelAssessor(Assessor):
    def __init__(self, traits: Traits) -> None:
        super().__init__(traits)
        rules = traits.find(Rules)
        assert rules is not None
        self.rules = rules

    def score_names(self) -> list[str]:
        return ["return", "length", "success", "playable", "diversity", "unique", *self.rules.goals]

    def scores(self, episodes: Episodes) -> dict[str, Score]:
        scores = super().scores(episodes)
        if episodes.count > 1:
            scores["diversity"] = Score(diversity(episodes.last_info["map"]), nan, nan, is_rate=True)
            scores["unique"] = Score(self._unique_share(episodes), nan, nan, is_rate=True)
        return scores

    def baselines(self) -> dict[str, Baseline]:
        baselines = super().baselines()
        if can_climb(self.rules) and self.traits.find(StaticTargets) is None:
            baselines["greedy"] = Baseline(
                lambda stack, seed: HillClimber(self.rules, stack.num_envs, seed),
                sees_the_game=True,
                is_quick=climbs_quickly(self.rules),
                remark=GREEDY_REMARK,
            )
        return baselines

    def pictures(self, episodes: Episodes, config: Config, play: Play) -> dict[str, Drawing]:
        levels = list(islice(levels_of(self.rules, episodes), SHEET_LEVELS))
        pictures: dict[str, Drawing] = {"levels": partial(save_level_sheet, levels)}
        pictures |= self.plots(episodes)
        followed = [names for names in self._grid_statistics() if set(names) <= set(self._controls())]
        if followed:
            pictures["control"] = self._study(followed[0], config, config.eval.seed, play).picture
        return pictures

    def plots(self, episodes: Episodes) -> dict[str, Drawing]:
        from research.generation.plots import save_variety  # Matplotlib is slow to load.

        playable = (level for level in levels_of(self.rules, episodes) if level.playable)
        levels = list(islice(playable, PLOTTED_LEVELS))
        return {"variety": partial(save_variety, levels)} if len(levels) > 1 else {}

    def starts(self, request: StartRequest) -> Starts:
        return Sketch(request, self.rules)

    def studies(self, config: Config, seed: int, play: Play) -> Iterator[Study]:
        return (self._study(names, config, seed, play) for names in self._grid_statistics())

    def _unique_share(self, episodes: Episodes) -> float:
        maps, playable = episodes.last_info["map"][:UNIQUE_AMONG], episodes.scores["playable"][:UNIQUE_AMONG]
        return count_unique(Distances(self.rules.problem, list(maps[playable]))) / len(maps)

    def _controls(self) -> list[str]:
        """The statistics whose targets the policy has learned to follow. Repairs follow all, by search."""
        if self.traits.tasks is None or isinstance(self.rules.representation, Repairs):
            return []
        return list(self.traits.tasks.controls)

    def _grid_statistics(self) -> list[tuple[str, ...]]:
        """The problem's published grids, and one for each control that they leave out."""
        published = list(self.rules.problem.grids)
        return published + [(name,) for name in self._controls() if (name,) not in published]

    def _study(self, names: tuple[str, ...], config: Config, seed: int, play: Play) -> Study:
        from research.generation.plots import save_heat_maps

        static = self.traits.find(StaticTargets) or StaticTargets({})
        grid = score_grid(
            self.rules, static.by_statistic, names, seed, partial(play, config=grid_config(config))
        )
        return Study("control", grid.name, grid_table(grid), partial(save_heat_maps, grid), grid.as_json())
