"""The options of the commands that work from stored runs, and of the Python functions behind them."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from research.config.schemas.run import (
    Checkpoint,
    CheckpointOrAll,
    Device,
    EpisodeCount,
    OpenOptions,
    PlayerNames,
)
from research.core.options import (
    AnyCase,
    Count,
    Fraction,
    OneOrMore,
    PlayerName,
    Positive,
    Real,
    Seed,
    Target,
    Text,
    Whole,
    option,
)

AsList = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


@dataclass(frozen=True)
class LoadOptions(OpenOptions):
    run: Text = option("A run directory, one of its checkpoints, or an SB3 zip with +experiment=NAME")
    checkpoint: Checkpoint = option("Which checkpoint: latest, best, or a step that was kept")
    device: Device = option("Where the network runs")


@dataclass(frozen=True)
class PlayRequest:
    seed: Seed = option("The seed of the start states and the sampled actions")
    deterministic: bool | None = option(
        "Take the most likely action; null follows the run's eval.deterministic"
    )
    targets: dict[str, Target] = option(
        "Targets for a controllable run, as in +targets.path-length=60 or +targets.path-length=[40,60]"
    )


@dataclass(frozen=True)
class StartRequest(PlayRequest):
    """Where a level generator's episodes begin."""

    # From Python, these two also take rows of tile ids.
    start: Any = option("A level file to start every episode from; it sets the map's size")
    pins: Any = option("A level file of tiles that may not change, with ? in the other cells")
    pin_tiles: Annotated[list[str], OneOrMore] = option(
        "Tiles of the start level that may not change, by name"
    )
    strength: Fraction = option("For variations of the start level: the share of it that is drawn anew")
    ignore_layers: Annotated[list[Text], OneOrMore] = option(
        "Layers or groups of a Tiled map or an LDtk level to leave out"
    )
    level: Text | None = option(
        "Which level of a Sokoban collection or an LDtk project: its number from 1, or its title"
    )

    @property
    def gives_a_level(self) -> bool:
        has_map = self.start is not None or self.pins is not None
        return has_map or any((self.pin_tiles, self.strength, self.ignore_layers, self.level))


@dataclass(frozen=True)
class EvaluationRequest(StartRequest):
    episodes: EpisodeCount | None = option(
        "How many episodes are scored; null plays 100, or fewer where time is short"
    )


@dataclass(frozen=True)
class RecordOptions:
    player: PlayerName | None = option(
        "Who plays in the policy's place: random, one of the game's scripted players, or MODULE.FUNCTION"
    )
    record: Text | None = option("A new .episodes file into which the episodes are recorded")


@dataclass(frozen=True)
class EvaluateOptions(RecordOptions, EvaluationRequest, LoadOptions):
    checkpoint: CheckpointOrAll = option(
        "Which checkpoint: latest, best, a step that was kept, or all for a curve or a tournament"
    )
    kind: Text | None = option("Which of a run's several policies is scored; null scores each")
    opponents: PlayerNames = option(
        "Runs, checkpoints, zips or scripted players who all meet the run and each other"
    )
    baseline: bool = option("Also score random actions, from the same start states")
    greedy: bool | None = option(
        "Also score PCGRL's hill-climber; null does with baseline, where that is quick"
    )
    grid: bool = option("Without targets, also score control on a grid of them, where the run has one")
    out: Text | None = option("A new JSON file for the scores")
    rows: Text | None = option("A new CSV file with a row for each episode")


@dataclass(frozen=True)
class PlayOptions(RecordOptions, PlayRequest, LoadOptions):
    kind: Text | None = option("Whose episodes count, if the run has several policies; null takes the first")
    episodes: Annotated[Count, Field(le=10_000)] = option("How many episodes are played")
    human: bool = option(
        "Play yourself, in the terminal or a window: against the policy if there are two sides"
    )
    side: Annotated[Whole, Field(le=1)] = option("Which side the policy plays, of 0 and 1, if there are two")
    out: Text | None = option("A new .gif, .mp4 or .webm file to write, in place of showing a window")
    fps: Annotated[Positive, Field(ge=0.01, le=1000)] | None = option(
        "Steps in a second; null takes the game's own rate"
    )


@dataclass(frozen=True)
class GenerationRequest(StartRequest):
    count: EpisodeCount = option("How many levels are written")
    keep: Annotated[list[str | dict[str, Target]], AsList] | None = option(
        "Which levels count: all, playable, successful, ranges as in {path-length:[20,30]} "
        "or {difficulty:[0.3,0.6]}, or a list; "
        "null is successful for a game file's repairs, playable with formats, and else all"
    )
    select: Annotated[Literal["first", "varied"], AnyCase] = option(
        "Which of those are taken: the first, or a varied set from all attempts"
    )
    order: Annotated[Literal["made", "difficulty"], AnyCase] = option(
        "The order of the levels: as they were made, or by difficulty from easy to hard"
    )
    distinct: bool = option("Count no level twice")
    attempts: Count | None = option(
        "The most episodes that are played; null allows 20 for each level, or 5 with repairs"
    )


@dataclass(frozen=True)
class ArtOptions:
    tileset: Text | None = option(
        "Your own art: a Tiled tileset or a Godot TileSet (.tres) that names the tiles"
    )
    scenes: dict[str, Text] = option(
        "For Godot: the scene that stands for a tile, as in +scenes.bat=res://bat.tscn"
    )


@dataclass(frozen=True)
class DesignOptions(ArtOptions, LoadOptions):
    run: Text | None = option("A generator's run, or one of its checkpoints")  # type: ignore[assignment]
    problem: Text | None = option(
        "A game file to design for, with no run: FILE.yaml, example:platformer or example:dungeon"
    )
    minutes: Positive = option("How long the page's Train takes")
    open: bool = option("Open the page in your browser")
    port: Annotated[Whole, Field(le=65_535)] = option("The page's port on this machine; 0 takes a free one")
    collection: Text | None = option(
        "The folder of the levels that you keep; null takes collection/ in the run, "
        "or NAME-collection/ beside the game file"
    )


@dataclass(frozen=True)
class GenerateOptions(ArtOptions, GenerationRequest, LoadOptions):
    out: Text | None = option("The folder to write into; null makes a new one under the run's levels/")
    formats: Annotated[
        list[Annotated[Literal["text", "csv", "tiled", "ldtk", "godot", "xsb"], AnyCase]], OneOrMore
    ] = option(
        "Also write a file for each level, in any of text, csv, tiled and godot; "
        "xsb for Sokoban, and ldtk for a start= in LDtk"
    )
    solutions: bool = option("Draw the way through each playable level")


@dataclass(frozen=True)
class ExportRequest:
    target: Annotated[
        Literal[
            "onnx",
            "sb3",
            "gdscript",
            "gdscript_generator",
            "csharp",
            "godot",
            "unity",
            "schola_1.1",
            "schola_2.0",
            "schola_2.1",
        ],
        AnyCase,
    ] = option(
        "The layout: onnx, sb3, gdscript, gdscript_generator, csharp, godot, unity, "
        "schola_1.1 (up to 1.3), schola_2.0 or schola_2.1"
    )
    out: Text | None = option("The file to write; null puts policy-TARGET into the run directory")
    overwrite: bool = option("Replace that file if it exists")
    deterministic: bool | None = option(
        "Take the most likely action, or else sample one; null follows the run's eval.deterministic"
    )
    without_wrappers: bool = option(
        "Leave out custom wrappers that change observations or actions; your game then has to do what they do"
    )
    skills: bool = option("Play the run's game to find easy, medium and hard, and give the script a skill")
    gap: Annotated[Positive, Field(lt=0.5)] = option(
        "With skills: how far each level is below the next; at 0.25 it takes 25% of their points, and not 50%"
    )
    episodes: Annotated[EpisodeCount, Field(ge=10)] = option(
        "With skills: the episodes of each attempt at a level; its final score has twice as many"
    )


@dataclass(frozen=True)
class ExportOptions(ExportRequest, OpenOptions):
    run: Text = option("A run directory, or one of its checkpoints")
    kind: Text | None = option("Which of a run's several policies is written; null writes a file for each")
    checkpoint: Checkpoint = option("Which checkpoint: latest, best, or a step that was kept")


@dataclass(frozen=True)
class ComparisonRequest:
    runs: Annotated[list[Text], Field(min_length=1), OneOrMore] = option(
        "A folder with runs at any depth, or a list of such"
    )
    metric: str | None = option(
        "A score such as success, or any logged name; null takes each task's eval.metric"
    )
    lower_is_better: bool = option("Rank the methods from the lowest score")
    task_keys: Annotated[list[str], OneOrMore] = option("Further keys or sections that set tasks apart")
    method_keys: Annotated[list[str], OneOrMore] = option(
        "Further keys or sections that set methods apart, such as env.weights"
    )
    reference: Text | None = option(
        "A YAML file with each task's low and high score; null takes random play and the best method"
    )
    threshold: Real | None = option(
        "The score to which steps and time are counted; null takes 80% of the way from low to high"
    )
    curves: Annotated[Literal["auto", "checkpoints", "evaluation", "training"], AnyCase] = option(
        "What the curves show: checkpoints, evaluation, training, or auto for the first that all runs have"
    )
    style: Text | None = option("A YAML file with names, order, colours and size")


@dataclass(frozen=True)
class ReportOptions(ComparisonRequest):
    out: Text | None = option("The folder to write into; null takes report/ in the first folder of runs")


@dataclass(frozen=True)
class ConvertOptions:
    file: Text = option("An ML-Agents trainer config, or a file of RL Zoo's hyperparameters")
    name: Text | None = option("Which entry of the Zoo's, or which one behaviour; null takes all behaviours")
    algo: Annotated[str, AnyCase] | None = option("The Zoo's algorithm; null goes by the file's name")
    agents: Count = option("How many agents of a behaviour one instance of the Unity game has")
    out: Text | None = option("The new file; null writes into my_conf/experiment")


@dataclass(frozen=True)
class DashboardOptions:
    entity: Text = option("The W&B team or user")
    project: Text = option("The W&B project")
    name: Text = option("The name of the saved view")


@dataclass(frozen=True)
class Sync:
    runs: Annotated[list[Text], Field(min_length=1), OneOrMore] = option(
        "A run, a folder with runs at any depth, or a list of such"
    )
    dry_run: bool = option("List what would be uploaded, without a login or a server")
    timeout: Annotated[Positive, Field(le=1_000_000)] = option("The seconds that one run's upload may take")
