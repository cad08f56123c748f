"""The options of a run that belong to no group."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator, TypeAdapter, ValidationError

from research.core.errors import UserError
from research.core.options import (
    AnyCase,
    Count,
    OneOrMore,
    PathKind,
    PlayerName,
    Positive,
    Real,
    Role,
    Seed,
    Text,
    Whole,
    option,
)

MAX_EPISODES = 1_000_000
LATEST = "latest"
BEST = "best"
ALL = "all"


def _known_device(name: str) -> str:
    family, _, index = name.partition(":")
    if family not in ("auto", "cpu", "cuda", "mps") or (index and not index.isdigit()):
        raise ValueError("Choose from: auto, cpu, cuda, cuda:N, mps")
    return name


def _step_or_one_of(*names: str) -> PlainValidator:
    def checked(value: Any) -> str | int:
        if str(value).lower() in names:
            return value.lower()
        try:
            return TypeAdapter(Whole).validate_python(value)
        except ValidationError:
            remark = ". Only research.evaluate takes all" if str(value).lower() == ALL else ""
            raise ValueError(f"It should be {', '.join(names)} or a step{remark}") from None

    return PlainValidator(checked)


Checkpoint = Annotated[str | int, _step_or_one_of(LATEST, BEST)]
CheckpointOrAll = Annotated[str | int, _step_or_one_of(LATEST, BEST, ALL)]
PlayerNames = Annotated[list[PlayerName], Field(max_length=64), OneOrMore]
Device = Annotated[str, AfterValidator(_known_device), AnyCase]
EpisodeCount = Annotated[Count, Field(le=MAX_EPISODES)]
Threads = Annotated[Count, Field(le=1024)]


@dataclass(frozen=True)
class Train:
    steps: Whole | None = option(
        "The budget in environment steps, which schedules follow when it is set; 0 only clones",
        Role.CHANGEABLE,
    )
    minutes: Positive | None = option(
        "The budget in minutes, with periodic evaluation and across resumes", Role.CHANGEABLE
    )
    until: dict[str, Real] = option(
        "Stop once all of these are reached, as in {success: 0.9}: scores, or what wrappers log",
        Role.CHANGEABLE,
    )
    threads: Threads | None = option(
        "The learner's most threads, on which the weights depend; null takes up to 4 cores"
    )
    fast_path: bool = option(
        "Compute the built-in MLPs by kernels on the CPU; false leaves all to torch and SB3", Role.CHANGEABLE
    )
    log_every: Count = option("The fewest steps between two rows of metrics", Role.INCIDENTAL)
    checkpoint_seconds: Positive = option("Seconds between checkpoints", Role.INCIDENTAL)
    keep_every: Whole | None = option(
        "Steps between the policies that are kept for good; null keeps ten over the budget, and 0 none",
        Role.INCIDENTAL,
    )
    ignore_masks: bool = option(
        "Train on a game with action masks even if the algorithm ignores them", Role.CHANGEABLE
    )
    inexact_resume: bool = option(
        "Resume even if some attributes of a custom part were not saved, and so start afresh", Role.INCIDENTAL
    )
    handles_idle_slots: bool = option(
        "Vouch that a custom collect_rollouts leaves out the steps of idle slots", Role.INCIDENTAL
    )

    def __post_init__(self) -> None:
        if self.steps is None and self.minutes is None:
            raise UserError("train.steps and train.minutes are both null. Set at least one budget.")


@dataclass(frozen=True)
class Versus:
    opponents: PlayerNames = option(
        "Who plays the other side, in equal shares: current, pool, random, a scripted player or a run",
        path=PathKind.PLAYER,
    )
    team_size: Count = option("How many agents in a row form one side, where the game does not say")
    pool_size: Annotated[Count, Field(le=256)] = option("How many earlier policies the pool keeps")
    pool_every: Count = option("Steps between two policies that enter the pool")


@dataclass(frozen=True)
class Eval:
    every: Whole | None = option("Steps between periodic evaluations; 0 or null runs none")
    episodes: EpisodeCount | None = option(
        "Episodes in a periodic evaluation; null plays 20, less often or fewer where time is short"
    )
    final_episodes: Annotated[Whole, Field(le=MAX_EPISODES)] | None = option(
        "Episodes in the evaluation that ends a run; null plays 100, or fewer where time is short; 0 skips it"
    )
    deterministic: bool = option("Take the most likely action instead of sampling one")
    opponent: PlayerName | None = option(
        "Whom evaluation plays; null takes random if training has opponents", path=PathKind.PLAYER
    )
    metric: str | None = option(
        "The score whose highest mean makes a checkpoint the best, such as success or SET/return; "
        "null takes win against an opponent, else return"
    )
    max_steps: Count = option("Evaluation cuts off an episode that lasts this long")
    seed: Seed = option("The seed of evaluation, apart from training's so that runs meet the same episodes")
    sets: dict[str, Any] = option(
        "Further evaluations by name, each with its changes, as in 'eval.sets.large={env.width: 20}'"
    )


@dataclass(frozen=True)
class OpenOptions:
    """What the user has decided about the code that a stored policy brings."""

    trust_zip: bool = option("Load SB3 zips, which runs whatever code they hold", Role.INCIDENTAL)
    trust_run: bool | Annotated[Literal["always"], AnyCase] = option(
        "Run the code and programs that someone else's run names; always also marks the run as yours",
        Role.INCIDENTAL,
    )
    code: Annotated[Literal["run", "current"], AnyCase] | None = option(
        "If your modules have changed since a run was trained: use the run's copy, or the current ones",
        Role.INCIDENTAL,
    )


@dataclass(frozen=True)
class RunOptions(OpenOptions):
    seed: Seed = option("The seed of the environments, the initial weights and the sampled actions")
    device: Device = option("Where the network runs: auto, cpu, cuda, cuda:N or mps")
    resume: Text | None = option("A run directory to continue", Role.INCIDENTAL)
    init_from: Text | None = option(
        "A run, a checkpoint or an SB3 zip whose weights start this run", path=PathKind.OTHER
    )
    checkpoint: Checkpoint = option(
        "Which checkpoint of the run in init_from: latest, best or a step", Role.INCIDENTAL
    )
    incidental: Annotated[list[str], OneOrMore] = option(
        "Keys of your own parts, such as a port, that may change on resuming and set no runs apart",
        Role.INCIDENTAL,
    )
    path_keys: Annotated[list[str], OneOrMore] = option(
        "Keys of your own parts that hold paths, which the run then finds from any working directory",
        Role.INCIDENTAL,
    )
    import_paths: list[Text] = option(
        "Folders searched for _target_ modules; --config-dir adds itself",
        Role.INCIDENTAL,
        path=PathKind.OTHER,
    )
    output_dirs: dict[str, str] = option(
        "Filled in for you: the keys whose values follow the run's directory, each with that directory",
        Role.INCIDENTAL,
    )
    from_env: dict[str, str | None] = option(
        "Filled in for you: the keys that are read from environment variables, each with a fingerprint",
        Role.INCIDENTAL,
    )
