"""A generator's run as the source of `env=levels`, which loads this module by its name."""

from functools import lru_cache

from research.config.commands import request_for
from research.config.imports import importing_from
from research.config.schemas.commands import GenerationRequest
from research.config.schemas.run import OpenOptions
from research.core.errors import UserError
from research.core.rows import Array
from research.generation.attempts import generate_levels, generator_rules
from research.pcgrl.representations import Repairs
from research.playing.saved_policy import SavedPolicy
from research.runs.sources import find_policy
from research.system.files import user_path

# A run opens its source several times as it starts. So many answers of a generator are kept for that.
KEPT_ANSWERS = 2


class SavedGenerator:
    """A generator with the code and the checkpoint that it had when it was opened."""

    def __init__(self, path: str) -> None:
        source = find_policy(path, "run", OpenOptions(trust_zip=False, trust_run=False, code="run"))
        try:
            import_paths = source.values["import_paths"]
        except UserError as error:
            raise UserError(
                f"{error} Give that to research.generate run={path}, and then try again."
            ) from None
        with importing_from(import_paths):
            self._policy = SavedPolicy(source, {"device": "cpu"})
            rules = generator_rules(self._policy)
        self.tiles = rules.tiles
        self._keep = "successful" if isinstance(rules.representation, Repairs) else "playable"
        self.maps = lru_cache(KEPT_ANSWERS)(self._generate)

    def _generate(self, count: int, seed: int) -> list[Array]:
        request = request_for(
            GenerationRequest, "generate", count=count, seed=seed, keep=[self._keep], distinct=True
        )
        with importing_from(self._policy.config.run.import_paths):
            return [level.map for level in generate_levels(self._policy, request)]


def open_generator(path: str) -> SavedGenerator:
    """Opens a run or one of its checkpoints, unless it is open and has not been trained since."""
    place = user_path(path).resolve()
    files = [place] if place.is_file() else sorted(place.glob("checkpoints/*"))
    return _opened(str(place), tuple((file, file.stat().st_mtime_ns) for file in files))


@lru_cache(maxsize=2)
def _opened(path: str, _stamps: object) -> SavedGenerator:
    return SavedGenerator(path)
